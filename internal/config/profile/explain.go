package profile

import (
	"fmt"
	"strings"

	"github.com/writeproof/writeproof/internal/config/duration"
	"github.com/writeproof/writeproof/internal/task"
)

// Explanation says in sentences what an operation's profile guarantees.
type Explanation struct {
	Kind task.Kind `json:"kind"`
	Risk Risk      `json:"risk"`
	// Guaranteed is what the worker can prove or recover by itself.
	Guaranteed []string `json:"guaranteed"`
	// Review is what would wait for a person.
	Review []string `json:"review"`
	// Notes lists limits that the profile accepts, and keys that have no effect.
	Notes []string `json:"notes"`
}

// Explain says what is guaranteed for one of the target's operations, and what would go to review.
func (t *Target) Explain(operation string) Explanation {
	o := t.Operations[operation]
	e := Explanation{Kind: o.Kind, Risk: o.Risk, Guaranteed: []string{}, Review: []string{}, Notes: []string{}}
	e.verifying(o)
	e.recovering(o)
	e.racing(o)
	e.steps(o)
	e.repeating(t, o)
	if t.Wrapped || t.Proxy != nil {
		e.calls(o)
	}
	if o.Unattended {
		say(&e.Notes, "Nobody is asked about a call that ends unconfirmed. The model is told.")
	}
	if o.Risk == High {
		say(&e.Review, "Every intent waits for approval, because the risk is high.")
	} else if o.Approval != nil {
		say(&e.Review, "%s", approvalRule(strings.TrimSpace(o.Approval.String())))
	}
	if o.Approvals > 1 {
		say(&e.Review, "An approval takes %d different people.", o.Approvals)
	}
	return e
}

func say(list *[]string, format string, args ...any) {
	*list = append(*list, fmt.Sprintf(format, args...))
}

// unsettled adds a sentence about a task that the worker cannot settle. Its %s is what becomes of that task.
func (e *Explanation) unsettled(o *Operation, format string) {
	if o.Unattended {
		say(&e.Notes, format, "ends unconfirmed")
		return
	}
	say(&e.Review, format, "goes to review")
}

func (e *Explanation) verifying(o *Operation) {
	if names := o.neverSent(); len(names) > 0 {
		say(&e.Notes, `The write's body never has %s, so that is never compared. Give "sent" for it.`, strings.Join(names, ", "))
	}
	if o.Write.Tool != "" {
		say(&e.Notes, "An error from the tool is an unclear send, unless classify says otherwise.")
	}
	if o.Write.Tool != "" && o.Read != nil && o.Read.Absent == nil {
		say(&e.Notes, `The read has no "absent", and a tool has no 404, so the read can never show that a resource is missing.`)
	}
	switch {
	case !o.Verifies() && o.Write.Tool != "":
		say(&e.Notes, "A result is confirmed with its content unverified, because the risk is low.")
	case !o.Verifies():
		say(&e.Notes, "A 2xx answer is confirmed with its content unverified, because the risk is low.")
	case o.comparesOnlyOptional() && o.Risk == Low:
		say(&e.Guaranteed, "A write is read back, and compared in the fields that the target shows.")
		e.unsettled(o, "A write that reads back with other content %s.")
		say(&e.Notes, "If the target shows none of the fields, a write is confirmed with its content unverified, because the risk is low.")
	case o.Read != nil && o.Read.Tentative:
		say(&e.Guaranteed, "A write is read back if the read has worked just before the send.")
		e.unsettled(o, "A write that does not read back as it should %s.")
		say(&e.Notes, "Otherwise it is confirmed with its content unverified, because the risk is low.")
	case o.Kind == task.Delete:
		say(&e.Guaranteed, "Short of a person's word, a delete is confirmed only after a read shows that the resource is gone.")
		e.unsettled(o, "A resource that is still there after the delete %s.")
	case !o.readsBack():
		e.unsettled(o, "Every write %s as unverifiable: the read needs an id, and there is no write.id.")
	default:
		names := make([]string, len(o.Compare))
		for i, f := range o.Compare {
			names[i] = f.Name
		}
		if o.Risk == Low {
			say(&e.Guaranteed, "A write is read back and compared (%s).", strings.Join(names, ", "))
			e.unsettled(o, "A write that reads back with other content %s.")
			say(&e.Notes, "One that sends none of those fields, or is not seen in a long list, may be confirmed unverified, because the risk is low.")
			return
		}
		say(&e.Guaranteed, "Short of a person's word, a write is confirmed only after it is read back and compared (%s).", strings.Join(names, ", "))
		e.unsettled(o, "A write that reads back with other content, or cannot be read back, %s.")
	}
}

func (e *Explanation) recovering(o *Operation) {
	g := o.guarantees
	looks, honored := o.looksForLostWrite(), o.isHonored()
	switch {
	case o.findsLostWrite() && o.Lookup != nil && o.Lookup.By != ByKey:
		say(&e.Guaranteed, "After an unclear send the write is looked for by its %s, and confirmed if a match is new and cannot be another task's.", o.Lookup.By)
	case o.findsLostWrite():
		say(&e.Guaranteed, "After an unclear send the write is looked for, and confirmed if it is found.")
	}
	switch {
	case honored:
		say(&e.Guaranteed, "An unclear send is repeated with the same token, which the target honors for %s.", duration.Format(g.HonoredFor))
	case g.HonoredFor > 0:
		say(&e.Notes, "honored_for is no longer than timeout and margin together, so it never covers a second send.")
	case o.Idempotency.Header != "":
		say(&e.Notes, "The token goes out as %s, but without honored_for nothing rests on it.", o.Idempotency.Header)
	}
	if g.Conditional {
		say(&e.Guaranteed, "An unclear send is repeated, because the target enforces the write's precondition.")
	}
	switch {
	case g.Settles && looks:
		say(&e.Guaranteed, "A send that has left no trace %s after its timeout is repeated, %s.", duration.Format(g.SettlesIn+g.JobWait),
			[]string{"once", "twice at most", "three times at most"}[o.MaxResends-1])
	case g.Settles:
		say(&e.Notes, "settles_in has no effect: without a lookup or a chosen id, a lost write cannot be looked for.")
	case o.MaxResends > 1:
		say(&e.Notes, "max_resends has no effect without settles_in.")
	}
	if recheck := o.target.Recheck; o.findsLostWrite() && recheck.For > 0 && !o.Unattended {
		say(&e.Guaranteed, "A write in review is looked for again for %s, and confirmed if it is found.", duration.Format(recheck.For))
	}
	switch {
	case g.Conditional:
		e.unsettled(o, "An unclear send %s if its attempts run out, or if other content is found in its place.")
	case g.Settles && looks:
		e.unsettled(o, "An unclear send %s if the look keeps failing, or if its repeat is lost too.")
	case honored:
		e.unsettled(o, "A send that is still unclear when honored_for or its attempts run out %s.")
	case looks:
		e.unsettled(o, "An unclear send that is not found %s: no guarantee allows sending it again.")
	default:
		e.unsettled(o, "Every unclear send (a timeout, a 5xx, a crash) %s: it can be neither looked for nor sent again.")
	}
}

func (e *Explanation) steps(o *Operation) {
	if o.Job != nil {
		say(&e.Guaranteed, "A job that the target names is polled for up to %s before the write is verified.", duration.Format(o.Job.Wait))
	}
	if o.Ordered {
		say(&e.Guaranteed, "Tasks with the same resource_key run in the order in which their intents were stored.")
	}
}

func (e *Explanation) repeating(t *Target, o *Operation) {
	switch {
	case t.Wrapped:
		say(&e.Notes, "An identical call is a new write where the model plainly means it, as after a quick success in the same session.")
	case o.DuplicateWindow > 0:
		say(&e.Guaranteed, "The same content under a new key of the same agent and user is refused for %s, unless a duplicate is asked for or the first changed nothing.",
			duration.Format(o.DuplicateWindow))
	}
}

// calls says where a call through wrap or the proxy gets less than an intent.
func (e *Explanation) calls(o *Operation) {
	if o.Lookup != nil && o.Lookup.BeforeWrite {
		say(&e.Notes, "A call through wrap or the proxy is sent without a lookup before it, even if the resource is there already.")
	}
	if o.Risk != Low && len(o.Compare) > 0 {
		say(&e.Notes, "A call through wrap or the proxy that sends none of the compared fields is confirmed unverified.")
	}
}

func (e *Explanation) racing(o *Operation) {
	if o.Lookup != nil {
		if o.Lookup.BeforeWrite {
			say(&e.Guaranteed, "An intent writes nothing if the lookup finds the resource there already.")
		}
		if o.Lookup.By == ByKey {
			e.unsettled(o, "A lookup with several matches %s.")
		} else {
			e.listing(o)
		}
	}
	if o.ResourceKey != nil {
		say(&e.Guaranteed, "Tasks with the same resource_key run one at a time.")
	} else if o.Lookup != nil && o.Lookup.BeforeWrite && !o.Write.Conditional {
		say(&e.Notes, "Without resource_key, two intents for one resource can both pass the lookup and both write.")
	}
	if o.Replaces {
		say(&e.Guaranteed, "An update that came before one already applied ends as superseded.")
	}
	switch {
	case o.Kind == task.Create:
	case o.Write.Conditional:
		say(&e.Guaranteed, "An intent needs if_match, and a resource that has changed since is left alone.")
	case o.Read != nil:
		say(&e.Notes, "if_match is checked by reading first, which narrows the race with other writers and cannot close it.")
	default:
		say(&e.Notes, "An intent with if_match is invalid, since nothing could check it.")
	}
}

// listing explains a lookup by name or content.
func (e *Explanation) listing(o *Operation) {
	say(&e.Guaranteed, "The lookup by %s never skips a write. It counts only a match that is new since the send, and no other task's.", o.Lookup.By)
	e.unsettled(o, "An unclear send %s if no match can be shown to be its own, as in a long list that is not sorted by created_at.")
	if o.Read == nil && o.Risk == Low {
		say(&e.Notes, "An accepted write is confirmed unverified if its list is long or cannot be read, because the risk is low.")
	}
	if o.target.settles && !o.guarantees.Settles {
		say(&e.Notes, "The target's settles_in does not apply to a lookup by content.")
	}
}

func approvalRule(condition string) string {
	if condition == "true" {
		return "Every intent waits for approval."
	}
	return "An intent waits for approval unless `" + condition + "` is false."
}
