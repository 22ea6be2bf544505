package target

import (
	"fmt"
	"maps"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/writeproof/writeproof/internal/config/expr"
	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/target/httptarget"
	"github.com/writeproof/writeproof/internal/target/transport"
)

const (
	maxRequestBytes = 8 << 20
	maxURLBytes     = 64 << 10
)

// rendered is a request with its expressions evaluated. It has no address or credential yet.
type rendered struct {
	spec        *profile.Request
	method      string
	path, query string // both escaped
	// header has the caller's headers, if the request is for a proxied write.
	header http.Header
	// value is the body before encoding, or a tool's arguments. It is nil if there is none.
	value       any
	body        []byte
	contentType string
}

// inputs is what a request is rendered with.
type inputs struct {
	// role is the request's key in the profile, for error messages.
	role string
	vars *expr.Vars
	// id is the value of {id} in the path, or empty.
	id string
	// defaultBody is sent if the profile has no expression for the body. rawBody is its JSON.
	defaultBody any
	rawBody     []byte
	header      http.Header
	// early ignores an expression's error if a variable that it uses is not known yet.
	early bool
}

func (in inputs) eval(e *expr.Expr) (any, error) {
	value, err := e.One(nil, in.vars)
	waiting := in.early && ((in.vars.ID == nil && e.Uses("$id")) || e.Uses("$sent_at") || e.Uses("$job"))
	if err != nil && !waiting {
		return nil, err
	}
	return value, nil
}

// pathValue gives the value of a path's variable.
func (in inputs) pathValue(name string) (string, bool) {
	params, _ := in.vars.Params.(map[string]any)
	switch {
	case name == "id" && in.id != "":
		return in.id, true
	case name == "job" && in.vars.Job != nil:
		return scalar(in.vars.Job)
	case name == profile.ParamID && params[name] == nil:
		return scalar(params["id"])
	case in.role == "lookup" && strings.HasPrefix(name, profile.BodyPrefix) && params[name] == nil:
		return scalar(bodyMember(in.vars.Body, name))
	}
	return scalar(params[name])
}

// bodyMember gives the value of a path's variable such as body.metadata.name, or nil.
func bodyMember(body any, variable string) any {
	for name := range strings.SplitSeq(strings.TrimPrefix(variable, profile.BodyPrefix), ".") {
		object, _ := body.(map[string]any)
		body = object[name]
	}
	return body
}

func render(spec *profile.Request, in inputs) (*rendered, error) {
	r := &rendered{spec: spec, method: spec.Method, header: in.header, value: in.defaultBody}
	var err error
	if r.path, r.query, err = spec.Path.Expand(in.pathValue); err != nil {
		return nil, fmt.Errorf("%s.path: %w", in.role, err)
	}
	for _, q := range spec.Query {
		value, err := in.eval(q.Value)
		if err == nil {
			r.query, err = addQuery(r.query, q.Name, value, spec.Arrays)
		}
		if err != nil {
			return nil, fmt.Errorf("%s.query.%s: %w", in.role, q.Name, err)
		}
	}
	if size := len(r.path) + len(r.query); size > maxURLBytes {
		return nil, fmt.Errorf("the %s's path and query have %d bytes, and the limit is %d KiB", in.role, size, maxURLBytes>>10)
	}
	raw := in.rawBody
	if spec.Body != nil {
		raw = nil
		r.value, err = in.eval(spec.Body)
	}
	if err == nil && r.value != nil {
		r.body, r.contentType, err = encode(spec, r.value, raw)
	}
	if err != nil && spec.Tool != "" {
		return nil, fmt.Errorf("%s.arguments: %w", in.role, err)
	} else if err != nil {
		return nil, fmt.Errorf("%s.body: %w", in.role, err)
	}
	return r, nil
}

// at addresses the request.
func (r *rendered) at(base profile.Base) *transport.Request {
	req := &transport.Request{Spec: r.spec, Base: base, Method: r.method, Body: r.body, Defaults: http.Header{}, Header: http.Header{}}
	if r.spec.Tool != "" {
		return req
	}
	req.URL = httptarget.URL(base.URL, r.path, r.query)
	maps.Copy(req.Defaults, r.header)
	switch {
	case r.contentType == "":
	case strings.HasPrefix(strings.ToLower(r.contentType), "multipart/"): // the type names the boundary, so no header of the profile may replace it
		req.Header.Set("Content-Type", r.contentType)
	default:
		req.Defaults.Set("Content-Type", r.contentType)
	}
	return req
}

// currentBase has the credentials as they are now, but never another address than the plan's.
func (w *Write) currentBase() (profile.Base, error) {
	base, err := w.client.target.Base()
	if base.Address != w.base.Address {
		return w.base, err
	}
	return base, err
}

func (w *Write) writeRequest(k strategies.Known) (*transport.Request, error) {
	r, err := w.renderWrite(k)
	if err != nil {
		return nil, err
	}
	base, err := w.currentBase()
	if err != nil {
		return nil, err
	}
	req, idem, token := r.at(base), w.op.Idempotency, w.token
	req.Key = w.intent.Key
	req.Repeatable = w.plan.Guarantees.HonoredFor > 0 || w.plan.Guarantees.Conditional
	if w.trial != nil {
		idem.Header = w.trial.KeyHeader
	}
	if idem.Quoted {
		token = `"` + token + `"`
	}
	if idem.Header != "" {
		req.Header.Set(idem.Header, token)
	}
	if w.intent.IfMatch != "" && r.spec.Tool == "" && !r.spec.Uses("$if_match") {
		req.Header.Set("If-Match", w.intent.IfMatch)
	}
	return req, nil
}

// Request is a write request for people to read.
type Request = transport.Preview

// Preview gives the request that Send would make, with its secrets masked. A body that is not text is
// shown as it is before encoding.
func (w *Write) Preview() (Request, error) {
	req, err := w.writeRequest(strategies.Known{})
	if err != nil {
		return Request{}, err
	}
	p, err := w.client.transport.Preview(req)
	body, redact := req.Body, w.client.target.Secrets.Redact
	if !utf8.Valid(body) && w.write.value == nil {
		body = fmt.Appendf(nil, "(%d bytes that are not text)", len(body))
	} else if !utf8.Valid(body) {
		body = expr.Marshal(w.write.value)
	}
	p.URL, p.Body = redact(p.URL), redact(string(body))
	for name, value := range p.Header {
		p.Header[name] = redact(value)
	}
	return p, err
}
