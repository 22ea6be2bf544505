package proxy

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/writeproof/writeproof/internal/consumer/flow"
	"github.com/writeproof/writeproof/internal/service/agents"
	"github.com/writeproof/writeproof/internal/target"
	"github.com/writeproof/writeproof/internal/target/proxied"
	"github.com/writeproof/writeproof/internal/target/transport"
	"github.com/writeproof/writeproof/internal/task"
)

// maxWholeBytes is the largest response that is read whole before it is passed on, so that it keeps a
// Content-Length although its addresses change.
const maxWholeBytes = 32 << 10

// read passes a request through, and stores nothing.
func (x *exchange) read(ctx context.Context, read *target.ProxiedRead) *problem {
	response, err := x.Agents.PassRead(ctx, x.client, x.owner, read)
	if err != nil {
		return x.readProblem(ctx, err)
	}
	defer response.Body.Close()
	if response.StatusCode < http.StatusOK {
		return fail(readFailed, "the target switched to another protocol")
	}
	if x.r.Method == http.MethodHead || !hasBody(response.StatusCode) {
		x.copyHeader(response.Header)
		x.beginAnswer(response.StatusCode)
		return nil
	}
	body, err := decoded(response)
	if err != nil {
		return fail(readFailed, "the target answered %d, but %v", response.StatusCode, err)
	}
	// A part of a file must keep its length, as a stream does.
	if response.ContentLength < 0 || response.ContentLength > maxWholeBytes || response.StatusCode == http.StatusPartialContent {
		x.stream(response, body)
		return nil
	}
	whole, err := io.ReadAll(body)
	if err != nil {
		return fail(readFailed, "the target answered %d, but its body did not arrive whole", response.StatusCode)
	}
	x.copyHeader(response.Header)
	shown := x.rewriteBody([]byte(x.client.RedactBody(whole)))
	if !bytes.Equal(shown, whole) {
		x.dropDigests()
	}
	_ = x.sendWhole(response.StatusCode, shown) // the caller has gone
	return nil
}

func (x *exchange) readProblem(ctx context.Context, err error) *problem {
	held, isHeld := errors.AsType[*flow.HeldError](err)
	failure, _ := errors.AsType[*transport.Failure](err)
	switch {
	case callerLeft(ctx):
		return nil
	case errors.Is(err, agents.ErrNotAllowed):
		return fail(notAllowed, "%v", err)
	case failure != nil && failure.NoUserToken && failure.Class == task.Unauthorized:
		return fail(forbidden, "%v", err)
	case !isHeld:
		return fail(readFailed, "the target gave no answer: %v", err)
	}
	k := unavailable
	if held.Throttled {
		k = tooMany
	}
	p := fail(k, "the read was not made, because %s", held.Why)
	p.RetryAfter = max(int(math.Ceil(time.Until(held.RetryAt).Seconds())), 1)
	return p
}

func isPlain(header http.Header) bool {
	encoding := strings.Join(header.Values("Content-Encoding"), ",")
	return encoding == "" || strings.EqualFold(encoding, "identity")
}

func isGzip(header http.Header) bool {
	return strings.EqualFold(strings.Join(header.Values("Content-Encoding"), ","), "gzip")
}

// decoded gives the body in a form that can be redacted, and makes the response describe that form.
func decoded(response *http.Response) (io.Reader, error) {
	if isPlain(response.Header) || response.ContentLength == 0 {
		return response.Body, nil
	}
	if !isGzip(response.Header) {
		return nil, errors.New("in an encoding that was not asked for, and that cannot be redacted")
	}
	body, err := gzip.NewReader(response.Body)
	if err != nil {
		return nil, errors.New("its body is not the gzip that it is said to be")
	}
	response.ContentLength = -1
	for _, name := range append([]string{"Content-Encoding", "Content-Length"}, digestHeaders...) {
		response.Header.Del(name)
	}
	return body, nil
}

// stream passes on each part of a body as it comes.
func (x *exchange) stream(response *http.Response, body io.Reader) {
	x.copyHeader(response.Header)
	caller := callerWriter{x.w}
	redactor := x.profile.Secrets.NewWriter(caller)
	var first io.WriteCloser = redactor
	if proxied.IsJSON(response.Header.Get("Content-Type")) && response.StatusCode != http.StatusPartialContent {
		first = &jsonRewriter{out: redactor, rewrite: x.rewriteAddress, plainLetters: true}
		x.w.Header().Del("Content-Length")
		x.dropDigests()
	}
	x.beginAnswer(response.StatusCode)
	_, err := caller.Write(nil) // the headers of an event stream come long before its first event
	if err == nil {
		_, err = io.Copy(first, body)
	}
	if err == nil {
		err = errors.Join(first.Close(), redactor.Close())
	}
	if err != nil {
		panic(http.ErrAbortHandler) // only a broken connection can now tell the caller that the body is not whole
	}
}
