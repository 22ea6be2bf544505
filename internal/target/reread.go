package target

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/config/expr"
	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/target/transport"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/canon"
)

// Reread reads the resource of a confirmed task again. It works from the task's record, which as a
// rule no longer has the body, and it cannot send a write.
type Reread struct {
	Kind task.Kind
	// Address is the same for all tasks whose read is the same request. It is empty without a read.
	Address string
	// ByLookup is true if the operation has no read. Then finding nothing does not prove absence.
	ByLookup bool

	w      *Write
	known  strategies.Known
	fields []profile.Field
	read   *rendered
}

// Reread prepares the read of a task's resource. Whole says whether the task still has its whole
// intent. An error says why the resource cannot be read.
func (c *Client) Reread(t *task.Task, whole bool) (*Reread, error) {
	if t.Erased {
		return nil, errors.New("its user has been erased, and with them its resource's id")
	}
	in := t.Intent
	c, err := c.ForUser(in.User)
	if err != nil {
		return nil, err
	}
	op := c.target.Operations[in.Operation]
	if op == nil {
		return nil, fmt.Errorf("the profile no longer has the operation %s", in.Operation)
	}
	w := c.uncheckedWrite(op, t.Agent, in, t.Fingerprint)
	w.plan.Guarantees = op.Guarantees(w.base)
	_ = w.bindID() // without the body this can fail, and then the record has the id
	r := &Reread{Kind: op.Kind, ByLookup: op.Read == nil, w: w, known: strategies.Known{ID: cmp.Or(t.Resource.ID, w.plan.ID), SentAt: t.SentAt}}
	for _, name := range t.Comparison.Compared {
		i := slices.IndexFunc(op.Compare, func(f profile.Field) bool { return f.Name == name })
		if i < 0 {
			return nil, fmt.Errorf("the profile no longer compares %s", name)
		}
		r.fields = append(r.fields, op.Compare[i])
	}
	switch {
	case op.Read == nil && op.Lookup == nil:
		return nil, errors.New("the operation has neither a read nor a lookup")
	case !whole && (r.uses("$body") || r.uses("$if_match")):
		return nil, errors.New("the profile needs the intent's body to read the resource, and that was not kept (see keep_bodies)")
	case op.Read == nil:
		return r, nil
	case op.Read.NeedsID() && r.known.ID == "":
		return nil, errors.New("the resource's id is not known")
	}
	if r.read, err = render(&op.Read.Request, inputs{role: "read", vars: w.varsFor(r.known), id: r.known.ID, header: w.readBackHeader(&op.Read.Request)}); err != nil {
		return nil, c.cleanError(err)
	}
	r.Address = canon.Sum([]any{op.Read.Tool, c.usersOwn(r.read.path), r.read.query, r.read.value})
	return r, nil
}

// uses reports whether anything that Run evaluates needs a variable.
func (r *Reread) uses(variable string) bool {
	var request *profile.Request
	var others []*expr.Expr
	if op := r.w.op; r.ByLookup {
		request, others = &op.Lookup.Request, []*expr.Expr{op.Lookup.Matches, op.Lookup.ID, op.Lookup.Next, op.Lookup.Absent}
	} else {
		request, others = &op.Read.Request, []*expr.Expr{op.Read.Absent}
	}
	for _, f := range r.fields {
		others = append(others, f.Remote, f.Normalize)
	}
	return request.Uses(variable) || slices.ContainsFunc(others, func(e *expr.Expr) bool { return e.Uses(variable) })
}

// SameProfile reports whether the task was confirmed under this profile, as far as its record tells.
// If not, a difference or an absence may be due to the profile and not to the resource.
func (r *Reread) SameProfile(t *task.Task) bool {
	if basis := t.Comparison.Basis; basis != "" {
		return basis == r.w.basis()
	}
	return len(t.Sends) == 0 || t.LastSend().Profile == r.w.plan.Guarantees.Profile
}

// basis is a short digest of the profile and of its compared fields.
func (w *Write) basis() string {
	parts := []any{w.plan.Guarantees.Profile}
	for _, f := range slices.SortedFunc(slices.Values(w.op.Compare), func(a, b profile.Field) int { return cmp.Compare(a.Name, b.Name) }) {
		parts = append(parts, f.Name, f.Remote.String(), f.Normalize.String())
	}
	return canon.Sum(parts)[:12]
}

// Run makes the read. If the resource is there, the observation has one item, whose comparison has
// only Digest.Found: the digest of the fields that the task compared.
func (r *Reread) Run(ctx context.Context) strategies.Observation {
	w, c := r.w, r.w.client
	if r.ByLookup {
		var trial Trial
		seen := w.Try(&trial).Lookup(ctx, r.known)
		i := slices.IndexFunc(seen.Items, func(item strategies.Item) bool { return item.Resource.ID == r.known.ID })
		if i < 0 || r.known.ID == "" && len(seen.Items) > 1 {
			seen.Items = nil
		} else {
			seen.Items = []strategies.Item{r.item(seen.Items[i].Resource, trial.Remotes[i].Value, w.varsFor(r.known))}
		}
		return seen
	}
	base, err := w.currentBase()
	if err != nil {
		return failedWith(c.failure(transport.Unsent(err)))
	}
	return c.read(ctx, w.op.Read, r.read.at(base), w.expectResource(r.fields), w.varsFor(r.known), func(response *response, resource wire.Resource) strategies.Observation {
		resource.ID = r.known.ID
		return response.observed(r.item(resource, response.value, &response.vars))
	})
}

// item must make its digest as compare does.
func (r *Reread) item(resource wire.Resource, remote any, vars *expr.Vars) strategies.Item {
	found := map[string]any{}
	for _, f := range r.fields {
		if s := readSide(f.Remote, f.Normalize, remote, vars); s.present && s.err == nil {
			found[f.Name] = s.value
		}
	}
	return strategies.Item{Resource: resource, Comparison: task.Comparison{Digest: wire.Digest{Found: canon.Sum(found)}}}
}
