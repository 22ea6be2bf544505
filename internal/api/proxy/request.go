package proxy

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/config/secret"
	"github.com/writeproof/writeproof/internal/limit"
	"github.com/writeproof/writeproof/internal/target/httptarget"
	"github.com/writeproof/writeproof/internal/target/proxied"
)

var (
	// methodForm refuses "delete", which some servers take for DELETE.
	methodForm = regexp.MustCompile(`^[A-Z][A-Z-]{0,31}$`)
	// refusedMethods would open a tunnel, or echo the workers' credentials.
	refusedMethods = []string{http.MethodConnect, http.MethodTrace, "TRACK"}
)

// readRequest gives the caller's request as it may go on: inside base_url, and without the agent's token.
func (x *exchange) readRequest(ctx context.Context, token string) (*proxied.Request, *problem) {
	r := x.r
	if !methodForm.MatchString(r.Method) || slices.Contains(refusedMethods, r.Method) {
		return nil, fail(methodNotAllowed, "the proxy does not take the method %.40q", r.Method)
	}
	path, err := profile.PathWithin(x.base.URL, escapedPath(r.URL))
	if err != nil {
		return nil, fail(outsideBase, "%v", err)
	}
	header, err := proxied.Forwarded(r.Method, r.Header, x.profile.Proxy.Headers)
	if err != nil {
		return nil, refusal(err)
	}
	holdsToken := func(text string) bool {
		return text == token || len(token) >= secret.MinGuessed && strings.Contains(text, token)
	}
	maps.DeleteFunc(header, func(name string, values []string) bool {
		return slices.Contains(x.profile.Proxy.CredentialHeaders(), name) || slices.ContainsFunc(values, holdsToken)
	})
	if problem := x.redirectDestination(header); problem != nil {
		return nil, problem
	}
	body, problem := x.readBody(ctx)
	if problem != nil {
		return nil, problem
	}
	request := &proxied.Request{Method: r.Method, Path: path, Query: x.forwardedQuery(holdsToken), Header: header, Body: body}
	request.DropCredentialField(token)
	// Anywhere else the token is content, and taking it out would change the write without a word.
	if request.Mentions(holdsToken) {
		return nil, fail(badRequest, "the path or the body holds the agent's token, which must not reach the target. Nothing was sent")
	}
	return request, nil
}

// escapedPath is the path as the caller spelled it. URL.EscapedPath spells it anew if it has a character such
// as "|", and then loses the difference between / and %2F.
func escapedPath(u *url.URL) string {
	if u.RawPath != "" {
		return u.RawPath
	}
	return u.EscapedPath()
}

// forwardedQuery is the query as it came, without the agent's token and the names that base_url sets.
func (x *exchange) forwardedQuery(holdsToken func(string) bool) string {
	ofBase := proxied.SplitQuery(x.base.URL.RawQuery)
	isDropped := func(f proxied.Field) bool {
		root, _, _ := strings.Cut(f.Name, "[")
		isOfBase := func(own proxied.Field) bool { return own.Name == f.Name || strings.EqualFold(own.Name, root) }
		return holdsToken(f.Value) || slices.ContainsFunc(ofBase, isOfBase)
	}
	// A "#" is no part of a query. Some servers would end the query there, and so miss what the profile adds to it.
	pairs := strings.Split(strings.ReplaceAll(x.r.URL.RawQuery, "#", "%23"), "&")
	return strings.Join(slices.DeleteFunc(pairs, func(pair string) bool {
		return slices.ContainsFunc(proxied.SplitQuery(strings.ReplaceAll(pair, ";", "&")), isDropped)
	}), "&")
}

// redirectDestination holds the second address of a COPY or a MOVE to base_url too, and makes it the target's.
func (x *exchange) redirectDestination(header http.Header) *problem {
	destination := header.Get("Destination")
	if destination == "" || (x.r.Method != "COPY" && x.r.Method != "MOVE") {
		return nil
	}
	u, err := x.r.URL.Parse(destination)
	if err != nil || (u.Host != "" && u.Host != x.r.Host) {
		return fail(outsideBase, "Destination must be an address of this proxy")
	}
	path, err := profile.PathWithin(x.base.URL, escapedPath(u))
	if err != nil {
		return fail(outsideBase, "in Destination, %v", err)
	}
	// CouchDB's Destination is the id of a document, and must stay so.
	if u, _ := url.Parse(destination); u.Host != "" {
		inside := httptarget.URL(x.base.URL, path, "")
		inside.RawQuery = ""
		destination = inside.String()
	}
	header.Set("Destination", destination)
	return nil
}

// readBody reads the body once there is room for its bytes, and reserves the memory to parse it.
func (x *exchange) readBody(ctx context.Context) ([]byte, *problem) {
	size := x.r.ContentLength
	if size == 0 {
		return nil, nil
	}
	control := http.NewResponseController(x.w)
	_ = control.SetReadDeadline(time.Now().Add(transferTimeout)) // it fails only with the connection, and so does the read
	if size > proxied.MaxBodyBytes {
		return nil, x.overLimit()
	}
	if size < 0 { // it is not known
		size = proxied.MaxBodyBytes
	}
	if !limit.IsSmall(size) {
		waiting, cancel := context.WithTimeout(ctx, memoryPatience)
		defer cancel()
		release, ok := x.memory.Unparsed.Acquire(waiting, x.owner.Agent, size)
		if !ok {
			return nil, noRoom()
		}
		defer release()
	}
	body, err := io.ReadAll(io.LimitReader(x.r.Body, proxied.MaxBodyBytes+1))
	switch {
	case err != nil:
		return nil, fail(badRequest, "the body did not arrive whole, so nothing was sent: %v", err)
	case len(body) > proxied.MaxBodyBytes:
		return nil, x.overLimit()
	}
	_ = control.SetReadDeadline(time.Time{}) // or it would end the wait for the task
	if errors.Is(limit.Reserve(ctx, body), limit.ErrBusy) {
		return nil, noRoom()
	}
	return body, nil
}

// maxDrainedBytes is how much of a body that is too large is read all the same. Many clients read no answer until
// they have sent it all, and would see only a broken connection, which they take for a reason to try again.
const maxDrainedBytes = 32 << 20

func (x *exchange) overLimit() *problem {
	if x.r.Header.Get("Expect") == "" {
		_, _ = io.CopyN(io.Discard, x.r.Body, maxDrainedBytes) // the answer is the same
	}
	return fail(tooLarge, "a request's body has at most 512 KiB. Nothing was sent")
}

func noRoom() *problem { return fail(tooMany, "%v, and sent nothing: try again", limit.ErrBusy) }
