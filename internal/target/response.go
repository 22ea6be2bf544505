package target

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"golang.org/x/sync/semaphore"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/config/expr"
	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/target/transport"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/canon"
)

const (
	maxDetail        = 300
	maxProblem       = 1536
	maxResponseDepth = 1000
	// A decoded body takes about 20 times its size, so all targets share a budget for the bodies that
	// are decoded at once. It is never held while waiting for a target. Small bodies do not count.
	decodeBudgetBytes = 2 * transport.MaxResponseBytes
	smallBodyBytes    = 32 << 10
)

var decodeBudget = semaphore.NewWeighted(decodeBudgetBytes)

// response is a complete response, with what expressions see of it.
type response struct {
	task.Response
	header http.Header
	value  any
	vars   expr.Vars
	// classified is true if the profile's "classify" gave the class, and unreadable if that expression failed.
	classified, unreadable bool
	// release returns the response's share of the memory budgets.
	release func()
}

// interpret decodes and classifies a response. The caller must release it.
func (c *Client) interpret(received *transport.Response, spec *profile.Request, vars *expr.Vars) *response {
	r := &response{header: received.Header, vars: *vars, release: reserve(received)}
	headers := make(map[string]any, len(received.Header))
	for name, values := range received.Header {
		headers[strings.ToLower(name)] = strings.Join(values, ", ")
	}
	r.value, r.HTTPStatus, r.Class, r.ToolError = decode(received.Body), received.Status, received.Class, received.ToolError != ""
	r.Over = received.Over
	r.vars.Headers, r.vars.Bytes, r.vars.IsError = headers, received.Body, spec.Tool != "" && r.Class != task.OK
	if r.HTTPStatus != 0 {
		r.vars.Status = r.HTTPStatus
	}
	value, asReceived := r.value, r.vars
	r.vars.Confidential = sync.OnceValue(func() bool { return c.holdsSecret(value, &asReceived) })
	err := r.classify(spec.Classify)
	renewed := received.RenewToken != nil && received.RenewToken(r.HTTPStatus, r.Class)
	if r.Class == task.OK {
		return r
	}
	r.RetryAfter, r.OfUser = r.retryAfter(spec.RetryAfter), c.concernsOneUser(r.Response)
	if r.ToolError {
		r.Detail, r.Problem = "the tool "+spec.Tool+" gave an error", c.problem(0, "Tool error", received.ToolError)
	} else {
		c.describe(r, spec)
	}
	switch {
	case err != nil:
		r.Detail = c.clean(r.Detail+", and classify failed: "+expr.Cause(err), maxDetail)
	case r.classified:
		r.Detail += ", which the profile classes as " + string(r.Class)
	case r.HTTPStatus/100 == 3:
		r.Detail += ", and redirects are never followed"
	}
	if renewed {
		// The request is made again like a throttled one: a write under a new claim.
		r.Class, r.Detail = task.Throttled, r.Detail+"; the access token will be replaced"
		r.TokenRenewed = true
	}
	return r
}

// describe sets the detail and the problem of a response that is not a tool's error.
func (c *Client) describe(r *response, spec *profile.Request) {
	if spec.Tool != "" && r.vars.IsError == false {
		r.Detail, r.Problem = "the tool "+spec.Tool+" gave a result", c.problem(0, "Tool result", r.value)
		return
	}
	r.Detail = strings.TrimSpace(fmt.Sprintf("the target answered %d %s", r.HTTPStatus, http.StatusText(r.HTTPStatus)))
	r.Problem = c.problem(r.HTTPStatus, http.StatusText(r.HTTPStatus), r.value)
}

// overrule makes a response unknown, for a reason that is found in it.
func (c *Client) overrule(r *response, spec *profile.Request, why string) {
	c.describe(r, spec)
	r.Class, r.ToolError, r.RetryAfter = task.Unknown, spec.Tool != "", r.retryAfter(spec.RetryAfter)
	r.Detail += ", but " + why
	// The failure may be in any member, so a title and a detail of the body's own do not stand for it.
	r.Problem = c.problem(r.Problem.Status, "Unexpected response", asText(r.value))
}

// asText is a string's own text, or another value's JSON. Null, as of an empty body, has none.
func asText(value any) string {
	text, isText := value.(string)
	if isText || value == nil {
		return text
	}
	return string(expr.Marshal(value))
}

// reserve waits until the body may be decoded.
func reserve(received *transport.Response) (release func()) {
	size := int64(min(len(received.Body), decodeBudgetBytes))
	if size > smallBodyBytes {
		_ = decodeBudget.Acquire(context.Background(), size) // it fails only when the context ends
	}
	return func() {
		if size > smallBodyBytes {
			decodeBudget.Release(size)
		}
		if received.Release != nil {
			received.Release()
		}
	}
}

// failure is the outcome of a request that has no complete response.
func (c *Client) failure(f *transport.Failure) task.Response {
	r := task.Response{Class: f.Class, HTTPStatus: f.Status, RetryAfter: f.RetryAfter, Detail: c.clean(f.Detail, maxDetail), Cause: f.Cause, Over: f.Over}
	r.NoUserToken, r.TokenRenewed = f.NoUserToken, f.TokenRenewed
	r.OfUser = c.concernsOneUser(r)
	if f.Class != task.Unsent && f.Class != task.Unknown {
		title := cmp.Or(http.StatusText(f.Status), "Not sent")
		if f.NoUserToken {
			title = "No token"
		}
		r.Problem = c.problem(f.Status, title, f.Detail)
	}
	return r
}

// decode gives null for an empty body, and a string for one that is not JSON.
func decode(body []byte) any {
	if len(body) == 0 {
		return nil
	}
	if value, err := canon.ParseLenient(bytes.TrimPrefix(body, []byte("\uFEFF")), maxResponseDepth); err == nil {
		return value
	}
	return strings.ToValidUTF8(string(body), "\uFFFD")
}

// first gives the first value that is not null.
func (r *response) first(list []*expr.Expr) (any, error) {
	for _, e := range list {
		if value, err := e.One(r.value, &r.vars); err != nil || value != nil {
			return value, err
		}
	}
	return nil, nil
}

func (r *response) classify(list []*expr.Expr) error {
	value, err := r.first(list)
	if value == nil && err == nil {
		return nil
	}
	text, _ := value.(string)
	switch class := task.Class(strings.ToLower(text)); class {
	case task.OK, task.Throttled, task.Unauthorized, task.Stale, task.Refused, task.Unknown:
		r.Class, r.classified = class, true
		return nil
	}
	r.Class, r.unreadable = task.Unknown, true
	return cmp.Or(err, errors.New("it must give ok, throttled, unauthorized, stale, refused, unknown or null"))
}

// retryAfter falls back on the header where the profile's expression gives no number.
func (r *response) retryAfter(list []*expr.Expr) time.Duration {
	value, _ := r.first(list)
	text, _ := scalar(value)
	if wait, ok := transport.ParseWait(text); ok {
		return wait
	}
	return transport.RetryAfter(r.header)
}

// problem is the target's own error. Where the body is no problem document, or says more than its
// title, the detail is the body.
func (c *Client) problem(status int, title string, body any) *wire.Problem {
	p := &wire.Problem{Status: status}
	fields, _ := body.(map[string]any)
	p.Title, _ = fields["title"].(string)
	p.Detail, _ = fields["detail"].(string)
	if p.Title != "" || p.Detail != "" {
		p.Type, _ = fields["type"].(string)
	}
	more := p.Title == "" && body != nil
	for name := range fields {
		more = more || (name != "type" && name != "title" && name != "status" && name != "instance")
	}
	if text, isText := body.(string); isText {
		p.Detail = strings.TrimSpace(text)
	} else if p.Detail == "" && more {
		p.Detail = string(expr.Marshal(body))
	}
	p.Type, p.Title, p.Detail = c.clean(p.Type, 256), c.clean(cmp.Or(p.Title, title), 256), c.clean(p.Detail, maxProblem)
	return p
}

// cleanedError has a message that is safe to store, and still unwraps to its cause.
type cleanedError struct {
	text  string
	cause error
}

func (e cleanedError) Error() string { return e.text }
func (e cleanedError) Unwrap() error { return e.cause }

func (c *Client) cleanError(err error) error {
	return cleanedError{c.clean(err.Error(), maxProblem), err}
}

// clean makes a text safe to store: without secrets, valid UTF-8, and of about limit bytes at most.
func (c *Client) clean(text string, limit int) string {
	return excerpt(strings.ToValidUTF8(c.target.Secrets.Redact(text), "\uFFFD"), 0, limit)
}

// excerpt takes about size bytes from an offset, in whole characters, and marks what it left out.
func excerpt(text string, from, size int) string {
	if len(text) <= size {
		return text
	}
	from = min(from, len(text)-1)
	for from > 0 && !utf8.RuneStart(text[from]) {
		from--
	}
	to := min(from+size, len(text))
	for to > from && to < len(text) && !utf8.RuneStart(text[to]) {
		to--
	}
	part := text[from:to]
	if from > 0 {
		part = "…" + part
	}
	if to < len(text) {
		part += "…"
	}
	return part
}
