package target

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/writeproof/writeproof/internal/config/expr"
	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/target/proxied"
	"github.com/writeproof/writeproof/internal/task/canon"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// This file decides what a proxied request is: a read, a write of one operation, or nothing that may be sent.

// The ways in which the profile does not take a proxied request. With any other error the request is malformed.
var (
	ErrUnlisted     = errors.New("no operation describes the write")
	ErrNoFit        = errors.New("the request does not fit what the profile describes at its path")
	ErrNeedsVersion = errors.New("the operation needs If-Match")
)

// refuse gives an error of one of those kinds, in words of its own.
func refuse(kind error, format string, args ...any) error {
	return cleanedError{fmt.Sprintf(format, args...), kind}
}

// Resolved is what the profile makes of a proxied request. One of its members is nil.
type Resolved struct {
	Read  *ProxiedRead
	Write *ProxiedWrite
}

// ProxiedRead is a request that passes through.
type ProxiedRead struct {
	// Names has the queries that the request is, or else profile.UnlistedRead. Its agent must be allowed one of them,
	// and each of the Lookalikes.
	Names, Lookalikes []string

	request *proxied.Request
	spec    *profile.Request
}

// ProxiedWrite has what the intent of a proxied write is made of, beside the request itself.
type ProxiedWrite struct {
	Operation string
	Params    json.RawMessage
	IfMatch   string
	// Path is the same for all spellings of the request's path. Identity and Variant are as in package proxied.
	Path, Identity, Variant string
}

// Resolve finds out what a proxied request is. The intent has the key and the user, as far as the caller gave them.
func (c *Client) Resolve(agent string, in *intent.Intent, r *proxied.Request) (Resolved, error) {
	c, err := c.ForUser(in.User)
	if err != nil {
		return Resolved{}, err
	}
	read, w, err := c.route(agent, in, "", r)
	if err != nil {
		return Resolved{}, c.cleanError(err)
	}
	if read != nil {
		return Resolved{Read: read}, nil
	}
	return Resolved{Write: &ProxiedWrite{
		Operation: w.op.Name, Params: expr.Marshal(w.call.shownParams), IfMatch: w.intent.IfMatch, Path: w.write.path,
		Identity: r.Identity(w.write.path, c.target.Proxy.Headers), Variant: r.Variant(w.headersOfProfile(&w.op.Write.Request)),
	}}, nil
}

// route gives a read or a bound write.
func (c *Client) route(agent string, in *intent.Intent, fingerprint string, r *proxied.Request) (*ProxiedRead, *Write, error) {
	routing := c.target.Route(r.Method, r.Path)
	read := &ProxiedRead{request: r}
	for _, other := range routing.Lookalikes {
		// A write that only looks like a query is no worse than any other that is unlisted.
		if other.Operation != nil {
			return nil, nil, refuse(ErrNoFit, "the target may take this request for %s, which is %s: spell it as the profile does", other.Name(), other)
		}
		read.Lookalikes = append(read.Lookalikes, other.Name())
	}
	operations := slices.DeleteFunc(slices.Clone(routing.Matches), func(m profile.Match) bool { return m.Operation == nil })
	queries := slices.DeleteFunc(routing.Matches, func(m profile.Match) bool { return m.Query == nil })

	// Where a query and an operation share a route, as in GraphQL, the operation has the first claim.
	var refusal error
	if len(operations) > 0 {
		w, err := c.firstThatFits(agent, in, fingerprint, r, operations)
		if _, passed := errors.AsType[passedOver](err); !passed {
			return nil, w, err
		}
		refusal = refuse(ErrNoFit, "%v", err)
	}
	mayWrite := !r.IsSafe() || len(operations) > 0
	for _, m := range queries {
		if !mayWrite || isQuery(agent, r, m) {
			read.Names, read.spec = append(read.Names, m.Name()), cmp.Or(read.spec, &m.Query.Request)
		}
	}
	switch {
	case len(read.Names) == 0 && refusal != nil:
		return nil, nil, refusal
	case len(read.Names) == 0 && mayWrite:
		w, err := c.bindUnlisted(agent, in, fingerprint, r, slices.Concat(routing.Lookalikes, routesOf(queries)))
		return nil, w, err
	case len(read.Names) == 0:
		read.Names, read.spec = []string{profile.UnlistedRead}, new(c.target.BareRequest())
	}
	return read, nil, r.CheckMethod(r.Content(read.spec, nil))
}

func routesOf(matches []profile.Match) []*profile.Route {
	var routes []*profile.Route
	for _, m := range matches {
		routes = append(routes, m.Route)
	}
	return routes
}

// passedOver says why none of the operations at a path is the one that a request asks for.
type passedOver []string

func (p passedOver) Error() string {
	return "no operation at this path takes the request: " + strings.Join(p, "; ")
}

// firstThatFits binds the request to the first operation that it fits. Only what the profile chooses by may
// lead on to the next. Were any fault to, a caller could dodge one operation's approval by making that fault.
func (c *Client) firstThatFits(agent string, in *intent.Intent, fingerprint string, r *proxied.Request, matches []profile.Match) (*Write, error) {
	var reasons passedOver
	for _, m := range matches {
		op := m.Operation
		if !op.Proxied {
			reasons = append(reasons, op.Name+` is not for the proxy, which needs "proxy: true" on an operation that has a write.body`)
			continue
		}
		if r.Method != op.Write.Method {
			reasons = append(reasons, "the target may run "+op.Name+" for a HEAD")
			continue
		}
		if err := checkFixedQuery(r, m, matches); err != nil {
			reasons = append(reasons, err.Error())
			continue
		}
		w := c.newProxiedWrite(op, agent, in, fingerprint, r, m.Values)
		if doubt := w.misleads(op.Require); doubt != "" {
			return nil, fmt.Errorf("%s has a rule that cannot be checked for this request, because %s", op.Name, doubt)
		}
		_ = w.bindID() // "require" sees the id, and bindRequest reports an error
		if err := w.checkRequire(); err != nil {
			reasons = append(reasons, err.Error())
			continue
		}
		if err := w.bindRequest(); err != nil {
			return nil, err
		}
		return w, nil
	}
	return nil, reasons
}

// bindUnlisted binds a write that no operation describes. The routes are those of queries that it comes close to.
func (c *Client) bindUnlisted(agent string, in *intent.Intent, fingerprint string, r *proxied.Request, near []*profile.Route) (*Write, error) {
	op := c.target.Proxy.UnlistedOperation(r.Method)
	if op == nil {
		note := ""
		if len(near) > 0 {
			note = fmt.Sprintf(", and it is not what the query %s sends", near[0].Name())
		}
		return nil, refuse(ErrUnlisted, `no operation of %s describes %s %.200s%s. Add one to the profile, or set "unlisted: send" under proxy`,
			c.target.Name, r.Method, r.Path, note)
	}
	w := c.newProxiedWrite(op, agent, in, fingerprint, r, nil)
	if err := w.bindRequest(); err != nil {
		return nil, err
	}
	return w, nil
}

// isQuery reports whether a request that could write is one that the query could send. Method and path are not enough:
// what keeps a POST to /graphql from being a mutation is the body that the profile gives it.
func isQuery(agent string, r *proxied.Request, m profile.Match) bool {
	q := m.Query
	content := r.Content(&q.Request, q.Schema)
	if checkFixedQuery(r, m, nil) != nil {
		return false
	}
	if q.Schema != nil && (content.Doubt != "" || q.CheckBody(content.Value) != nil) {
		return false
	}
	if q.Body == nil || strings.TrimSpace(q.Body.String()) == "$body" {
		return true
	}
	params := paramsOf(r, &q.Request, q.About, m.Values)
	members, _ := content.Value.(map[string]any)
	for name, member := range members {
		if params[name] == nil { // as for the body {q: $params.q}
			params[name] = member
		}
	}
	body, err := q.Body.One(nil, &expr.Vars{Agent: agent, Body: content.Value, Params: params, ID: params["id"]})
	inQuery := func(f proxied.Field) bool { return members[f.Name] != nil }
	return err == nil && content.Doubt == "" && canon.Equal(body, content.Value) && !slices.ContainsFunc(proxied.SplitQuery(r.Query), inQuery)
}
