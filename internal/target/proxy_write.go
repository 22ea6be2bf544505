package target

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/writeproof/writeproof/internal/config/expr"
	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/target/proxied"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/canon"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// This file binds a proxied request to an operation. All that the operation sees is derived from the request
// here, and nothing is taken from the intent's own body or params. So what is checked is what is sent.

// proxiedCall is the part of a Write that only a proxied one has.
type proxiedCall struct {
	request *proxied.Request
	content proxied.Content
	inPath  map[string]string
	// shownParams are the params that go into the intent, and so into verdicts.
	shownParams map[string]any
}

// isProxied is false for the calls of wrap, whose intents have an ordinary body.
func (c *Client) isProxied(in *intent.Intent) bool { return in.Call != nil && c.target.MCP == nil }

// bindProxied routes the stored request again, since the profile may have changed. A worker needs no proxy of its
// own for that: the call may have come through another's.
func (c *Client) bindProxied(agent string, in *intent.Intent, fingerprint string) (*Write, error) {
	if !c.HasOperation(in.Operation) {
		return nil, fmt.Errorf("%w %.80q of %s", ErrUnknownOperation, in.Operation, c.target.Name)
	}
	r, err := proxied.Restore(in.Call.Request, in.Call.Payload)
	if err != nil {
		return nil, err
	}
	_, w, err := c.route(agent, in, fingerprint, r)
	if err != nil {
		return nil, c.cleanError(err)
	}
	if w == nil || w.op.Name != in.Operation {
		return nil, fmt.Errorf("the profile does not take the request for %.80q", in.Operation)
	}
	return w, nil
}

// uncheckedWrite gives the write of an intent, with the variables that expressions see, and checks nothing.
func (c *Client) uncheckedWrite(op *profile.Operation, agent string, in *intent.Intent, fingerprint string) *Write {
	if !c.isProxied(in) {
		return c.newWrite(op, agent, in, fingerprint)
	}
	r, err := proxied.Restore(in.Call.Request, in.Call.Payload)
	if err != nil {
		return c.newWrite(op, agent, in, fingerprint)
	}
	// The intent's params have the path's variables, even if the profile's path has changed since.
	inPath := map[string]string{}
	for name, value := range in.Params {
		if text, ok := scalar(value); ok {
			inPath[name] = text
		}
	}
	return c.newProxiedWrite(op, agent, in, fingerprint, r, inPath)
}

func (c *Client) newProxiedWrite(op *profile.Operation, agent string, in *intent.Intent, fingerprint string, r *proxied.Request, inPath map[string]string) *Write {
	spec := &op.Write.Request
	call := &proxiedCall{request: r, content: r.Content(spec, op.Schema), inPath: inPath, shownParams: map[string]any{}}
	derived := *in
	derived.Body, derived.RawBody = call.content.Value, nil
	derived.Params = paramsOf(r, spec, op.About, inPath)
	for name := range op.Params() {
		if value := derived.Params[name]; isScalar(value) {
			call.shownParams[name] = value
		}
	}
	if op.Name == profile.UnlistedWrite {
		derived.Params = map[string]any{"method": r.Method, "path": r.Path}
		call.shownParams = derived.Params
	}

	// A version that the worker could not check, or that is none, is left to the target as any other header is.
	version := givenVersion(r, spec)
	derived.IfMatch = ""
	if op.Kind != task.Create && (op.Write.Conditional || op.Read != nil) && version != "*" {
		derived.IfMatch = version
	}
	w := c.newWrite(op, agent, &derived, fingerprint)
	w.call, w.vars.IfMatch = call, orNull(version)
	return w
}

// givenVersion is If-Match, or the value in the query where the profile would put if_match.
func givenVersion(r *proxied.Request, spec *profile.Request) string {
	version := strings.Join(r.Header.Values("If-Match"), ", ")
	for _, q := range spec.Query {
		if strings.TrimSpace(q.Value.String()) == "$if_match" {
			inQuery, _ := r.QueryValues()[q.Name].(string)
			version = cmp.Or(version, inQuery)
		}
	}
	return version
}

// bindRequest is bind for a proxied write.
func (w *Write) bindRequest() error {
	call, op := w.call, w.op
	if err := call.request.CheckMethod(call.content); err != nil {
		return err
	}
	if op.Write.Conditional && op.Kind != task.Create && w.intent.IfMatch == "" {
		return refuse(ErrNeedsVersion, "%s needs the header If-Match, with the version that this change is based on", op.Name)
	}
	if op.Write.Body != nil && call.content.Value == nil && call.content.Doubt != "" {
		return w.cannotAdd(call.content.Doubt)
	}
	if err := w.bind(); err != nil {
		return err
	}
	// The read would look for another resource than the one that is written.
	if id := call.inPath["id"]; id != "" && op.Write.Path.EndsIn("id") && op.Write.ChoosesID() && id != w.plan.ID {
		return refuse(ErrNoFit, "%s chooses the id in its path itself", op.Name)
	}
	return nil
}

func (w *Write) cannotAdd(why string) error {
	return fmt.Errorf("%s adds to the body, and cannot, because %s", w.op.Name, why)
}

// misleads says why a guard may be wrong about a proxied request, or gives the empty string.
func (w *Write) misleads(guard *expr.Expr) string {
	takesList := func(name string) bool {
		return w.op.ParamDocs[name].Type == "array" || proxied.TakesList(w.op.Schema, name)
	}
	aliases := map[string]string{}
	for name, param := range querySources(&w.op.Write.Request) {
		aliases[param] = name
	}
	return w.call.request.Misleads(guard, w.call.content, proxied.Params{InPath: w.call.inPath, NameInQuery: aliases, TakesList: takesList})
}

// callAsksApproval is true if "approval" may have been misled. That includes a form's "true", which is not true.
func (w *Write) callAsksApproval() bool {
	if w.call == nil || w.op.Approval == nil {
		return false
	}
	if w.misleads(w.op.Approval) != "" {
		return true
	}
	if !w.sendsForm() {
		return false
	}
	vars := w.vars
	vars.Body = proxied.GuessAll(vars.Body)
	value, _ := w.op.Approval.One(nil, &vars) // an error is one of types, and the form as it came has been judged
	return value == true
}

// renderProxied is render for a proxied write. The caller's bytes go out unless the profile's body differs from them.
func (w *Write) renderProxied(in inputs) (*rendered, error) {
	request, content, spec := w.call.request, w.call.content, &w.op.Write.Request
	in.header = request.HeaderWithout(w.headersOfProfile(spec))
	r, err := render(spec, in)
	if err != nil {
		return nil, err
	}
	if r.query, err = w.joinQueries(r.query); err != nil {
		return nil, err
	}
	r.method = request.Method
	// An operation's path is made anew from its template, so that no character in a value means more to the
	// target than it would in an intent.
	if w.op.Name == profile.UnlistedWrite {
		r.path = request.Path
	} else if !sameDecoded(r.path, request.Path) {
		return nil, refuse(ErrNoFit, "%s cannot send this path", w.op.Name)
	}

	if spec.Body != nil && !canon.Equal(r.value, content.Value) {
		if content.Loss != "" {
			return nil, w.cannotAdd(content.Loss)
		}
		if given, added := shadowedMember(content.Value, r.value); given != "" {
			return nil, fmt.Errorf("%s adds %.40q to the body, and the target may take that in place of %.40q: spell it as the profile does", w.op.Name, added, given)
		}
		maps.DeleteFunc(r.header, func(name string, _ []string) bool { return describesBytes.MatchString(name) })
		if content.Encoding == spec.Encoding && spec.Encoding != profile.Multipart {
			r.contentType = cmp.Or(request.Header.Get("Content-Type"), r.contentType) // as for application/merge-patch+json
		}
		return r, nil
	}
	r.value, r.body, r.contentType = content.Value, request.Body, ""
	if content.Encoding == profile.Multipart {
		r.contentType = request.Header.Get("Content-Type")
	}
	return r, nil
}

// shadowedMember finds a member of the caller's body beside which the profile has put one that differs only in case.
// Go's decoder takes "Body" and "body" for one member, so a marker in the second would replace the text in the first.
func shadowedMember(givenBody, sentBody any) (given, added string) {
	givenMembers, _ := givenBody.(map[string]any)
	sentMembers, _ := sentBody.(map[string]any)
	for added := range sentMembers {
		if _, isGiven := givenMembers[added]; isGiven {
			continue
		}
		for given := range givenMembers {
			if _, isSent := sentMembers[given]; isSent && strings.EqualFold(given, added) {
				return given, added
			}
		}
	}
	return "", ""
}

// describesBytes has the headers that are untrue of a body that has been encoded again.
var describesBytes = regexp.MustCompile(`^(Content-Md5|(Content-|Repr-)?Digest)$`)

func sameDecoded(a, b string) bool {
	plainA, errA := url.PathUnescape(cmp.Or(a, "/"))
	plainB, errB := url.PathUnescape(cmp.Or(b, "/"))
	return errors.Join(errA, errB) == nil && plainA == plainB
}

// headersOfProfile names the headers of a request in which the caller has no say.
func (w *Write) headersOfProfile(spec *profile.Request) []string {
	return slices.Concat(w.client.target.HeaderNames(spec), []string{w.op.Idempotency.Header})
}

// readBackHeader gives the caller's headers for a lookup, a read or a job. It is nil unless the write is proxied.
func (w *Write) readBackHeader(spec *profile.Request) http.Header {
	if w.call == nil {
		return nil
	}
	return w.call.request.ReadBackHeader(w.headersOfProfile(spec))
}

// equal reports whether a compared field is as it was sent.
func (w *Write) equal(sent, found any) bool {
	return canon.Equal(sent, found) || w.sendsForm() && proxied.SameText(sent, found)
}

// sendsForm reports whether the write is a caller's form, whose values have lost their types.
func (w *Write) sendsForm() bool { return w.call != nil && w.call.content.IsForm() }
