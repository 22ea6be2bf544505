package strategies

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/clock"
	"github.com/writeproof/writeproof/internal/task"
)

// Strategy 6, human confirmation, after a send: what happened?

func idsOf(items []Item) (ids []string) {
	for _, item := range items {
		if item.Resource.ID != "" {
			ids = append(ids, item.Resource.ID)
		}
	}
	return ids
}

func (e *evaluation) reviewSeveral(items []Item) Action {
	ids := idsOf(items)
	e.t.SetCandidates(ids)
	// A lookup stops at the first page with a match, keeps only the first few, and leaves out those that were ruled out.
	summary := fmt.Sprintf("The target holds at least %d resources that could be this write", len(items))
	if len(ids) > 0 {
		summary += ": " + strings.Join(ids, ", ")
	}
	return e.review(wire.SeveralMatches, summary+".")
}

// reviewOnceOver hands an unaccounted send to a person. Before that it keeps observing until every such
// send is over, lag is ruled out, and notBefore has passed.
func (e *evaluation) reviewOnceOver(v view, notBefore time.Time, why string) Action {
	over, _ := e.t.DoubtEnds()
	last := e.t.LastSend()
	until, seen := clock.Later(over, notBefore), "There is no way to look for it"
	if v.observed {
		until, seen = clock.Later(until, last.RespondedAt.Add(e.plan.ReadWait)), "A look did not show it"
	}
	if e.isWritten(v) {
		seen = "The compared fields match, but are not known to have changed, so they say nothing about " +
			cmp.Or(namesOf(e.t.Comparison.Unchecked), "what the write leaves out")
	}
	if v.inconclusive != "" {
		seen = "A look could not tell, because " + v.inconclusive
	}
	if v.otherProfile {
		seen = "The profile has changed since, so finding nothing proves nothing"
	}
	if action := e.observeAgain(v, last.At, until); action != nil {
		return action
	}
	if len(v.unproven) > 0 {
		e.t.SetCandidates(idsOf(v.unproven[:min(len(v.unproven), maxCandidates)]))
	}
	return e.review(wire.OutcomeUnknown, e.sendsInDoubt()+", so the write may be there. "+seen+", and "+why+".")
}

// ownID is the id that the task knew for its resource before a person named one.
func (e *evaluation) ownID() string { return cmp.Or(e.t.Resource.ID, e.plan.ID) }

// namesOtherID reports whether the person named a resource other than the task's own.
func (e *evaluation) namesOtherID() bool {
	named := e.t.Attestation.ResourceID
	return named != "" && named != e.ownID()
}

// checkAttestation reads back, where it can, a write that a person says is there. Their word confirms the
// task's own resource, but only the read says anything about its content. Any other resource that they
// name must have the intent's content, unless they force the decision.
func (e *evaluation) checkAttestation() Action {
	a := e.t.Attestation
	if e.namesOtherID() && e.plan.Kind != task.Create {
		return e.refuseOtherID()
	}
	v, action := e.observeAttested(cmp.Or(a.ResourceID, e.ownID()))
	if action != nil {
		return action
	}
	mustMatch := e.namesOtherID() && v.observed && !a.Force
	switch {
	case e.isWritten(v):
		return e.confirmAttested(v, "It reads back as the intent wants it.")
	case v.empty() && (mustMatch || a.ResourceID != "" && !v.searched && !a.Force && e.plan.Kind != task.Delete):
		return e.refuseAttestation("the target has no such resource", nil)
	case mustMatch && v.content() == wire.Mismatch:
		return e.refuseAttestation("its "+differences(v.items[0].Comparison), v.items[0].Comparison.Diff)
	case mustMatch && e.plan.Compares:
		return e.refuseAttestation("its content could not be compared with the intent's", nil)
	case v.content() == wire.Mismatch || v.single() && e.plan.Kind == task.Delete:
		return e.confirmAttested(v, "It reads back with other content.")
	}
	return e.confirmAttested(v, unconvincing(v))
}

// unconvincing says what was found by a look that neither matches the intent nor differs from it.
func unconvincing(v view) string {
	switch {
	case !v.observed:
		return "There is no way to look for it, so its content was not checked."
	case v.absent():
		return "The worker looked for it just then, and did not find it."
	case v.empty():
		return "The worker did not find it, which proves nothing, since the profile has changed after the send."
	case v.several():
		return fmt.Sprintf("The worker found at least %d resources that could be this write, and compared none of them.", len(v.items))
	case v.single():
		return "The worker found the resource, but not one field could be compared."
	case v.listedOnly:
		return "The lookup lists a resource that the read does not find."
	}
	return "A look could not tell, because " + v.inconclusive + "."
}

// observeAttested observes the resource with that id. A read that takes no id cannot tell about another resource.
func (e *evaluation) observeAttested(id string) (view, Action) {
	if !e.namesOtherID() || e.plan.HasRead && e.plan.ReadNeedsID {
		return e.observe(id)
	} else if !e.hasLookup() {
		return view{}, nil
	}
	v, action := e.require(Lookup, id)
	v.items = slices.DeleteFunc(slices.Clone(v.items), func(item Item) bool { return item.Resource.ID != "" && item.Resource.ID != id })
	if action == nil && v.single() && v.content() == wire.Unverified && e.canRead(id) {
		return e.require(Read, id)
	}
	return v, action
}

// attestedButUnreadable deals with a person's statement whose read-back has failed for good.
func (e *evaluation) attestedButUnreadable(cause string) Action {
	switch kind := cmp.Or(e.plan.Kind, e.t.Kind); {
	case e.namesOtherID() && (kind == task.Update || kind == task.Delete):
		return e.refuseOtherID()
	case e.namesOtherID() && !e.t.Attestation.Force:
		return e.refuseAttestation("it could not be read: "+cause, nil)
	}
	return e.confirmAttested(view{}, "It could not be read back: "+cause+".")
}

func (e *evaluation) confirmAttested(v view, readBack string) Action {
	a := e.t.Attestation
	if e.namesOtherID() && !e.isWritten(v) { // the lookup before the send says nothing about this resource
		e.t.SawBeforeWrite(false, "")
	}
	e.record(v)
	e.t.Identify(a.ResourceID)
	e.t.WriteFound()
	statement := a.By + " says that the write is there. "
	if a.Force {
		statement = a.By + " says that the write is there, and forced that decision. "
	}
	return e.confirm(wire.Reviewed, statement+readBack)
}

func (e *evaluation) refuseOtherID() Action {
	return e.refuseAttestation("an update or a delete takes no other id than its own", nil)
}

func (e *evaluation) refuseAttestation(why string, diff []wire.Difference) Action {
	a := e.t.Attestation
	return e.stopped(e.t.RefuseAttestation(a.By+" named resource "+a.ResourceID+" as the write, but "+why+".", diff, e.now))
}
