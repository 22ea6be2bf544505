package profile

import (
	"cmp"
	"slices"
	"time"

	"github.com/writeproof/writeproof/internal/config/duration"
	"github.com/writeproof/writeproof/internal/config/secret"
	"github.com/writeproof/writeproof/internal/config/source"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/canon"
)

// Guarantees is what the operation promises about a write to that address.
func (o *Operation) Guarantees(base Base) task.Guarantees {
	g := o.guarantees
	if base.Address != o.target.base.Address {
		g.Profile = canon.Sum([]any{base.Address, o.definition})
	}
	return g
}

// digest covers everything that a ground for sending again depends on, and no credential. Claims store it,
// so it must not change for an unchanged profile: a new key enters it only where a profile uses that key.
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
		all["user"] = t.user.WithoutCredentials()
	}
	if t.OAuth2 != nil {
		all["oauth2"] = t.OAuth2.identity
	}
	if t.UserToken != nil {
		all["user_token"] = t.UserToken.identity
	}
	if t.subject != "" {
		all["certificate"] = t.subject
	}
	if l := o.Lookup; l != nil {
		all["lookup"] = []any{t.describe(&l.Request), l.Matches.String(), l.ID.String(), l.Next.String(), l.Absent.String()}
	}
	if r := o.Read; r != nil {
		all["read"] = []any{t.describe(&r.Request), r.Absent.String()}
	}
	if l := o.Lookup; l != nil && l.StablePages {
		all["stable_pages"] = true
	}
	if l := o.Lookup; l != nil && l.By != ByKey {
		all["lookup_by"] = []any{string(l.By), l.CreatedAt.String()}
	}
	if l := o.Lookup; l != nil && l.By == ByContent { // the compared fields say what the lookup finds
		var fields []any
		for _, f := range o.Compare {
			fields = append(fields, []any{f.Sent.String(), f.Remote.String(), f.Normalize.String()})
		}
		all["compare"] = fields
	}
	if r := o.Read; r != nil && r.Tentative {
		all["tentative"] = true
	}
	if j := o.Job; j != nil && j.Header != "" {
		all["job_header"] = j.Header
	}
	if j := o.Job; j != nil {
		all["job"] = []any{t.describe(&j.Request), j.ID.String(), j.State.String(), int64(j.Wait)}
	}
	return canon.Sum(all)
}

// WriteHeadersDigest is a digest of the headers that the profile gives the write, without credentials.
func (o *Operation) WriteHeadersDigest() string {
	return canon.Sum(o.target.describeHeaders(&o.Write.Request))
}

func (t *Target) describeHeaders(r *Request) map[string]any {
	headers := map[string]any{}
	for _, h := range slices.Concat(t.headers, r.headers) {
		headers[h.name] = secret.Mask
		if !secret.IsCredential(h.name) {
			headers[h.name] = h.value.WithoutCredentials()
		}
	}
	return headers
}

func (t *Target) describe(r *Request) []any {
	query, headers, classify := map[string]any{}, t.describeHeaders(r), []any{}
	for _, q := range r.Query {
		query[q.Name] = q.Value.String()
	}
	for _, e := range r.Classify {
		classify = append(classify, e.String())
	}
	all := []any{cmp.Or(r.Tool, r.Method), r.Path.String(), query, headers, r.Body.String(), string(r.Encoding), classify}
	if arrays := r.Arrays.describe(); arrays != nil {
		all = append(all, arrays)
	}
	return all
}

func (t *Target) noteIdentityFiles(v source.Value) {
	for _, p := range v {
		if p.File != "" && !p.Credential && !slices.Contains(t.identityFiles, p) {
			t.identityFiles = append(t.identityFiles, p)
		}
	}
}

// withIdentityFiles reads the identity files once, so that the digest and the requests see the same content.
func (t *Target) withIdentityFiles(base Base) (Base, error) {
	base.files = map[string]string{}
	for _, p := range t.identityFiles {
		text, err := p.Read()
		if err != nil {
			return base, err
		}
		base.files[p.File] = text
		base.Address += " " + canon.Sum(text)
	}
	return base, nil
}

// Finish does what depends on the worker's settings. Call it once the whole configuration has been read without a fault.
func (t *Target) Finish(margin, retention time.Duration) {
	for _, o := range t.allOperations() {
		if o.DuplicateWindow > retention {
			o.windowNode.Fail("duplicate_window is longer than retention (%s), after which tasks are forgotten. Shorten it.", duration.Format(retention))
		}
		g := &o.guarantees
		g.HonoredFor, g.Conditional, g.Timeout, g.Margin = o.Idempotency.HonoredFor, o.Write.Conditional, t.Timeout, margin
		if g.MaxResends = o.MaxResends; o.Job != nil {
			g.JobWait = o.Job.Wait
		}
		o.definition = o.digest()
		g.Profile = canon.Sum([]any{t.base.Address, o.definition})
	}
	t.Secrets.Pin()
}
