package profile

import (
	"slices"

	"github.com/writeproof/writeproof/internal/canon"
	"github.com/writeproof/writeproof/internal/task"
)

// Guarantees is what the operation promises about a write to that address.
func (o *Operation) Guarantees(base Base) task.Guarantees {
	g := o.guarantees
	if base.Address != o.target.base.Address {
		g.Profile = canon.Sum([]any{base.Address, o.definition})
	}
	return g
}

// digest covers all that a ground for sending again rests on, and no secret. Claims store it, so a
// new key may enter it only where a profile uses that key.
func (o *Operation) digest() string {
	t, g := o.target, o.guarantees
	all := map[string]any{
		"kind":        string(o.Kind),
		"write":       []any{t.describe(&o.Write.Request), o.Write.ID.String()},
		"idempotency": []any{o.Idempotency.Header, o.Idempotency.Quoted, int64(g.HonoredFor)},
		"conditional": g.Conditional,
	}
	if g.Settles {
		all["settles_in"] = int64(g.SettlesIn)
	}
	if t.basicAuth && len(t.password) > 0 { // without a password, the user is the credential
		all["user"] = t.user.masked()
	}
	if l := o.Lookup; l != nil {
		all["lookup"] = []any{t.describe(&l.Request), l.Matches.String(), l.ID.String(), l.Next.String(), l.Absent.String()}
	}
	if r := o.Read; r != nil {
		all["read"] = []any{t.describe(&r.Request), r.Absent.String()}
	}
	return canon.Sum(all)
}

func (t *Target) describe(r *Request) []any {
	query, headers, classify := map[string]any{}, map[string]any{}, []any{}
	for _, q := range r.Query {
		query[q.Name] = q.Value.String()
	}
	for _, h := range slices.Concat(t.headers, r.headers) {
		headers[h.name] = h.masked()
	}
	for _, e := range r.Classify {
		classify = append(classify, e.String())
	}
	return []any{r.Method, r.Path.String(), query, headers, r.Body.String(), string(r.Encoding), classify}
}
