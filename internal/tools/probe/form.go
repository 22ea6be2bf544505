package probe

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/target"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/canon"
	"github.com/writeproof/writeproof/internal/task/intent"
)

const (
	agent = "probe"
	// usualKeyHeader is tried where the profile names none.
	usualKeyHeader = "Idempotency-Key"
	// anyVersion stands in for if_match where an intent is bound only to be checked, or to read.
	anyVersion = `"probe"`
)

// A form is an operation together with the user's intent, which serves as a pattern for samples.
type form struct {
	target *profile.Target
	client *target.Client
	op     *profile.Operation
	// user is the first intent's, for whom all of the probe's requests are made.
	user string
	// pattern is the intent's body and params, under those names.
	pattern map[string]any
	marks   []markedString
	// deleter deletes what this form creates, or is nil.
	deleter *form

	request                  string
	needsApproval, choosesID bool
	// distinguishable is true if samples differ in a compared field, so that a match shows which one is there.
	distinguishable bool
}

// findable reports whether a write can be found without its response.
func (f *form) findable() bool { return f.op.Lookup != nil || (f.choosesID && f.op.Read != nil) }

func (f *form) keyHeader() string { return cmp.Or(f.op.Idempotency.Header, usualKeyHeader) }

// bind gives the same token for the same key, whatever the content: the fingerprint is left out of it.
func (f *form) bind(key string, filled map[string]any, ifMatch string) (*target.Write, error) {
	fields := maps.Clone(filled)
	fields["key"], fields["operation"] = key, f.op.Name
	if ifMatch != "" {
		fields["if_match"] = ifMatch
	}
	in, err := intent.ParseFor(f.user, canon.Append(nil, fields))
	if err != nil {
		return nil, err
	}
	return f.client.Bind(agent, in, "")
}

func (p *Probe) prepare() (err error) {
	o := p.options
	name := o.Intents[0].Operation
	for i, in := range o.Intents[1:] {
		named := in.Operation == o.Other || in.Operation == o.Update || slices.Contains(o.Deletes, in.Operation)
		if !named || slices.ContainsFunc(o.Intents[:i+1], func(earlier *intent.Intent) bool { return earlier.Operation == in.Operation }) {
			return fmt.Errorf("intent %d, for %s, would not be used. After the first intent, give at most one for each operation "+
				"that --update, --delete or --other names", i+2, in.Operation)
		}
	}
	if p.create, err = p.createForm(o.Target, name); err != nil {
		return err
	}
	if s := p.create.sample(p.mark, p.mark, p.create.fill(p.mark, p.mark)); s.err == nil {
		if err := s.write.CheckCompares(); err != nil {
			return err
		}
	}
	if o.Other == name {
		return fmt.Errorf("--other must name another operation than %s", name)
	} else if o.Other != "" {
		if p.other, err = p.createForm(o.Target, o.Other); err != nil {
			return err
		}
	}
	if o.SecondAccount != nil {
		if p.second, err = p.createForm(o.SecondAccount, name); err != nil {
			return err
		}
	}
	for _, name := range o.Deletes {
		if !p.create.removedBy(name) && !p.other.removedBy(name) {
			return fmt.Errorf("%s does not address what %s creates, or is not the first to, so the probe will not use it. "+
				"Name the delete operation that has the same read path", name, p.create.op.Name)
		}
	}
	if o.Update == "" {
		return nil
	}
	if p.update, err = p.newForm(o.Target, o.Update, task.Update); err != nil {
		return err
	}
	if !addresses(p.update.op, p.create.op) || p.update.op.Read == nil {
		return fmt.Errorf("%s does not read what %s creates, so the probe will not use it. Name the update operation that has the same read path", o.Update, name)
	}
	return p.checkChange(p.update, p.create)
}

func (f *form) removedBy(name string) bool {
	return f != nil && f.deleter != nil && f.deleter.op.Name == name
}

func (p *Probe) newForm(t *profile.Target, name string, kind task.Kind) (*form, error) {
	op := t.Operations[name]
	if op == nil {
		return nil, fmt.Errorf("%s has no operation %q. It has: %s", t.Name, name, strings.Join(slices.Sorted(maps.Keys(t.Operations)), ", "))
	} else if op.Kind != kind {
		return nil, fmt.Errorf("the kind of %s is %s, and the probe needs %s here. The first intent and --other are creates", name, op.Kind, kind)
	}
	in := p.options.Intents[0]
	own := slices.IndexFunc(p.options.Intents, func(in *intent.Intent) bool { return in.Operation == name })
	if own >= 0 {
		in = p.options.Intents[own]
	}
	if p.clients[t] == nil {
		p.clients[t] = target.New(t)
	}
	f := &form{target: t, client: p.clients[t], op: op, user: p.options.Intents[0].User, pattern: map[string]any{"params": map[string]any{}}}
	if in.Params != nil {
		f.pattern["params"] = in.Params
	}
	if own >= 0 || kind != task.Delete {
		f.pattern["body"] = in.Body
	}
	return f, nil
}

func (p *Probe) createForm(t *profile.Target, name string) (*form, error) {
	f, err := p.newForm(t, name, task.Create)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(f.findMarks(), f.checkDistinct(p.mark)); err != nil {
		return nil, fmt.Errorf("the intent for %s cannot be probed: %w", name, err)
	}
	for _, name := range p.options.Deletes {
		deleter, err := p.newForm(t, name, task.Delete)
		if err != nil {
			return nil, err
		}
		if f.deleter == nil && addresses(deleter.op, f.op) {
			f.deleter = deleter
		}
	}
	if f.deleter != nil {
		err = p.checkChange(f.deleter, f)
	}
	return f, err
}

// checkDistinct makes sure that two samples are two resources, so that none replaces something of the user's.
func (f *form) checkDistinct(mark string) error {
	var writes [2]*target.Write
	var requests [2]target.Request
	for i := range writes {
		mark := fmt.Sprintf("%s-%02d", mark, i+1)
		var err error
		if writes[i], err = f.bind(mark, f.fill(mark, mark), ""); err != nil {
			return fmt.Errorf("with its marks, %w. Write %s where a mark may go", err, Placeholder)
		}
		if requests[i], err = writes[i].Preview(); err != nil {
			return err
		}
	}
	plan, method := writes[0].Plan(), requests[0].Method
	f.request, f.needsApproval, f.choosesID = method+" "+requests[0].URL, plan.NeedsApproval, plan.ID != ""
	replaces := (method == http.MethodPut || method == http.MethodPatch) && requests[0].URL == requests[1].URL
	if replaces || (f.choosesID && plan.ID == writes[1].Plan().ID) {
		return fmt.Errorf("every write would go to the same resource. Write %s in the text that names it", Placeholder)
	}
	remarked, err := f.bind(mark+"-01", f.fill(mark+"-02", mark+"-02"), "")
	if err != nil {
		return err
	}
	if request, err := remarked.Preview(); err != nil {
		return err
	} else if request.URL == requests[0].URL && request.Body == requests[0].Body {
		return errors.New("nothing in its request is free text that could carry a mark. Write " + Placeholder + " in a text that is sent")
	}
	retexted, err := f.bind(mark+"-01", f.fill(mark+"-01", mark+"-02"), "")
	f.distinguishable = err == nil && len(changedFields(writes[0], retexted)) > 0
	return nil
}

// checkChange finds out before anything is created whether an update or a delete could be made.
func (p *Probe) checkChange(change, create *form) error {
	mark := p.mark + "-00"
	if change.op.Kind == task.Update {
		change.marks = create.marksLike(change.pattern)
	}
	made := &sample{form: create, mark: mark, filled: create.fill(mark, mark)}
	id := "1"
	if w, err := create.bind(mark, made.filled, ""); err == nil {
		id = cmp.Or(w.Plan().ID, id)
	}
	a, err := change.change(made, id, mark, anyVersion)
	if err != nil {
		return fmt.Errorf("%s cannot be made of the first intent: %w. Add an intent for it to the file, with the body and params that it needs", change.op.Name, err)
	}
	b, err := change.change(made, id, p.mark+"-01", anyVersion)
	change.needsApproval, change.distinguishable = a.write.Plan().NeedsApproval, err == nil && len(changedFields(a.write, b.write)) > 0
	return cmp.Or(err, change.op.CheckCompare())
}

// addresses reports whether an update or a delete is about the resources that a create makes. If it
// were about another collection, the same id could name something that the probe did not create.
func addresses(change, create *profile.Operation) bool {
	path := func(r *profile.Request) string {
		if r.Tool != "" {
			return r.Tool + " " + r.Body.String()
		}
		text, _, _ := strings.Cut(r.Path.String(), "?")
		return strings.TrimRight(text, "/")
	}
	at, written := path(&change.Write.Request), path(&create.Write.Request)
	if change.Read != nil {
		at = path(&change.Read.Request)
	}
	return at == written+"/{id}" || (at == written && create.Write.Path.Uses("id")) || (create.Read != nil && at == path(&create.Read.Request))
}

// changedFields names the compared fields in which two writes differ.
func changedFields(a, b *target.Write) []string {
	before, after := a.SentFields(), b.SentFields()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(after)), func(name string) bool { return same(before[name], after[name]) })
}

func same(a, b any) bool { return canon.Sum(a) == canon.Sum(b) }
