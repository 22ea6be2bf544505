package target

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/http"
	"strings"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/config/expr"
	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/target/httptarget"
	"github.com/writeproof/writeproof/internal/target/transport"
	"github.com/writeproof/writeproof/internal/task"
)

// maxLabelBytes bounds a resource's version and URL.
const maxLabelBytes = 4096

// Read fetches the resource with the id k.ID, and compares it with what the intent sends. An id that
// cannot be put in the request fails as Refused.
func (w *Write) Read(ctx context.Context, k strategies.Known) strategies.Observation {
	spec, c := w.op.Read, w.client
	k.ID = cmp.Or(k.ID, w.plan.ID)
	if spec == nil {
		return c.failed(0, "the operation has no read")
	}
	if w.plan.ReadNeedsID && k.ID == "" {
		return c.failed(0, "the read needs an id, and none is known")
	}
	vars := w.varsFor(k)
	rendered, err := render(&spec.Request, inputs{role: "read", vars: vars, id: k.ID, header: w.readBackHeader(&spec.Request)})
	if err != nil {
		return failedWith(task.Response{Class: task.Refused, Detail: c.clean(err.Error(), maxDetail)})
	}
	base, err := w.currentBase()
	if err != nil {
		return failedWith(c.failure(transport.Unsent(err)))
	}
	return c.read(ctx, spec, rendered.at(base), w.expectResource(w.op.Compare), vars, func(r *response, resource wire.Resource) strategies.Observation {
		resource.ID = k.ID
		item := w.item(k, resource, r.value, r.vars)
		if w.op.Kind != task.Create && (w.plan.NeedsApproval || w.trial != nil) {
			item.Snapshot = snapshot(item, r.value, r.vars.Bytes)
		}
		return r.observed(item)
	})
}

// read makes the request of a read or a query. It calls found if the resource is there.
func (c *Client) read(ctx context.Context, spec *profile.Read, req *transport.Request, e expectation, vars *expr.Vars,
	found func(*response, wire.Resource) strategies.Observation,
) strategies.Observation {
	if spec.Version == nil || strings.Contains(strings.ToLower(spec.Version.String()), "etag") {
		// A proxy that compresses a response weakens or changes its ETag, which then fails as If-Match.
		req.Defaults.Set("Accept-Encoding", "identity")
	}
	return c.fetch(ctx, req, e, vars, func(r *response) strategies.Observation {
		// A profile may class 404 as ok for the sake of a delete. The 404 of an MCP server is not about the resource.
		gone := r.isGone() && spec.Tool == ""
		switch {
		case gone && spec.Absent == nil && (r.Class == task.Refused || r.Class == task.OK):
			return r.observed()
		case r.Class != task.OK:
			return failedWith(r.Response)
		case e.isNotice(r):
			c.overrule(r, req.Spec, "it holds no resource")
			return failedWith(r.Response)
		}
		var resource wire.Resource
		var err error
		if resource.Version, err = c.label(r, spec.Version, r.header.Get("Etag")); err != nil {
			return c.failed(r.HTTPStatus, "read.version: "+expr.Cause(err))
		}
		if resource.URL, err = c.label(r, spec.URL, ""); err != nil {
			return c.failed(r.HTTPStatus, "read.url: "+expr.Cause(err))
		}
		return found(r, resource)
	})
}

// label gives a resource's version or URL: the expression's value or, without one, the fallback.
func (c *Client) label(r *response, e *expr.Expr, fallback string) (string, error) {
	text, err := labelOf(e, r.value, &r.vars, fallback)
	// A version that equals if_match must go on doing so, even if a short secret happens to occur in it.
	if err != nil || text == r.vars.IfMatch {
		return text, err
	}
	value, vars := c.redacted(r.value, r.vars)
	text, err = labelOf(e, value, vars, fallback)
	return c.clean(text, maxLabelBytes), err
}

func labelOf(e *expr.Expr, input any, vars *expr.Vars, fallback string) (string, error) {
	var value any = fallback
	var err error
	if e != nil {
		value, err = e.One(input, vars)
	}
	if err != nil || value == "" {
		return "", err
	}
	return identifier(value, maxLabelBytes)
}

// fetch makes one request that changes nothing, and asks caches to pass it on. It calls use with the
// response, unless there is none, it shows nothing, or the absent condition holds. The response is released afterwards.
func (c *Client) fetch(ctx context.Context, req *transport.Request, e expectation, vars *expr.Vars,
	use func(*response) strategies.Observation,
) strategies.Observation {
	req.Defaults.Set("Cache-Control", "no-cache")
	if name := c.target.CacheBust; name != "" {
		busted, u := *req, *req.URL
		u.RawQuery = httptarget.JoinQuery(httptarget.WithoutQuery(u.RawQuery, name), profile.Escape(name)+"="+rand.Text())
		busted.URL, req = &u, &busted
	}
	seen := c.fetchOnce(ctx, req, e, vars, use)
	if c.user != "" && seen.Failure != nil && seen.Failure.TokenRenewed {
		return c.fetchOnce(ctx, req, e, vars, use) // at once, since nothing would ask a query again
	}
	return seen
}

func (c *Client) fetchOnce(ctx context.Context, req *transport.Request, e expectation, vars *expr.Vars,
	use func(*response) strategies.Observation,
) strategies.Observation {
	received, failure := c.transport.Fetch(ctx, req)
	if failure != nil {
		if failure.NoUserToken { // in a verdict, "nothing was sent" would seem to be said of the write
			failure.Detail = strings.TrimPrefix(failure.Detail, transport.NothingSent)
		}
		return failedWith(c.failure(failure))
	}
	r := c.interpret(received, req.Spec, vars)
	defer r.release()
	defer observe(ctx, received, r)
	if e.isQuery {
		value, vars := c.redacted(r.value, r.vars)
		r.value, r.vars = value, *vars
	}
	// Of the other responses none can be evidence, and their class says what to do next.
	isEvidence := r.Class == task.OK || r.Class == task.Refused || r.HTTPStatus/100 == 3
	if isEvidence && !e.isQuery && !r.classified && transport.HidesAge(r.header) {
		return c.failed(r.HTTPStatus, "the response came from a cache that does not state its age: have cache_bust name a parameter that the cache does not ignore")
	}
	errorPage := e.errorPage(r)
	if e.absent != nil && !r.unreadable {
		value, err := e.absent.One(r.value, &r.vars)
		if value == true && r.canShowAbsence(e.absent) && (errorPage == "" || namesError(e.absent, r)) {
			return r.observed()
		}
		if err != nil && r.Class == task.OK && errorPage == "" {
			return c.failed(r.HTTPStatus, "absent: "+expr.Cause(err))
		}
	}
	if errorPage != "" {
		c.overrule(r, req.Spec, errorPage)
		return failedWith(r.Response)
	}
	return use(r)
}

// observed is the observation of these items, or without any of absence, in this response.
func (r *response) observed(items ...strategies.Item) strategies.Observation {
	o := strategies.Observation{HTTPStatus: r.HTTPStatus, Items: items}
	o.Age, o.HasAge = transport.Age(r.header)
	return o
}

func failedWith(r task.Response) strategies.Observation {
	// A 500 is mostly about the one request, and comes again.
	gatewayError := r.HTTPStatus >= http.StatusBadGateway && r.HTTPStatus <= http.StatusGatewayTimeout
	brokeDown := gatewayError || r.Cause == wire.CauseConnectionBroke
	r.Transient = r.Class == task.Unknown && r.RetryAfter == 0 && brokeDown
	return strategies.Observation{Failure: &r, HTTPStatus: r.HTTPStatus}
}

// failed is an observation that failed for another reason than the class of a response.
func (c *Client) failed(status int, detail string) strategies.Observation {
	return failedWith(task.Response{Class: task.Unknown, HTTPStatus: status, Detail: c.clean(detail, maxDetail)})
}
