package strategies

import (
	"slices"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// Strategy 2, lookup by business key: is it there already?

// looksUpBeforeWrite is true unless the lookup is kept for recovery and no send has reached the target yet.
// A call's lookup always is, so that its caller gets the target's own answer to a resource that exists.
func (e *evaluation) looksUpBeforeWrite() bool {
	return e.hasLookup() && (e.plan.LookupFirst && !e.t.IsCall() || e.t.Sent > 0 || e.t.WasUnclear)
}

// checkAbsent lets a create pass only if its resource is not there.
func (e *evaluation) checkAbsent() Action {
	if e.listed() {
		return e.takeListSnapshot()
	}
	if !e.looksUpBeforeWrite() {
		return nil
	}
	v, trustedFrom, action := e.searchBeforeWrite()
	if action != nil {
		return action
	}
	e.record(v)
	switch {
	case v.listedOnly:
		if action := e.allowForLag(v); action != nil {
			return action
		}
		return e.unreadableMatch()
	case !v.absent():
		return e.alreadyThere(v)
	}
	if action := e.observeAgain(v, e.heldLock().Made.At, trustedFrom); action != nil {
		return action
	}
	// A person may have asked for this send soon after an error.
	if action := e.allowForLagAfterError(v); action != nil {
		return action
	}
	e.t.SawBeforeWrite(true, "")
	return nil
}

// searchBeforeWrite allows for a lookup that does not yet show what the lock's last holder created.
// It reads that resource by its id first. trustedFrom is when an empty lookup can be believed.
func (e *evaluation) searchBeforeWrite() (v view, trustedFrom time.Time, action Action) {
	made, g := e.heldLock().Made, e.plan.Guarantees
	if made.LookupRequest != e.plan.LookupRequest || slices.Contains(e.t.ExcludedIDs, made.ID) {
		v, action = e.search()
		return v, time.Time{}, action
	}
	lagEnds := made.At.Add(e.plan.ReadWait + g.Margin)
	remembered := e.plan.ReadWait
	trustedFrom = lagEnds
	if g.Settles {
		remembered, trustedFrom = g.SettlesIn, made.Settled
	}
	// deleted is true if the request that once showed the resource no longer does.
	deleted := made.Seen && !e.plan.HasRead
	if e.canRead(made.ID) && e.now.Before(made.At.Add(remembered)) {
		v, action = e.require(Read, made.ID)
		if action != nil || !v.absent() {
			return v, trustedFrom, action
		}
		deleted = made.Seen && v.date.After(lagEnds)
	}
	if deleted && lagEnds.Before(trustedFrom) {
		trustedFrom = lagEnds
	}
	v, action = e.search()
	return v, trustedFrom, action
}

// alreadyThere ends a create that finds its resource, with no send of its own in doubt.
func (e *evaluation) alreadyThere(v view) Action {
	switch {
	case v.several():
		return e.reviewSeveral(v.items)
	case v.content() == wire.Match:
		return e.alreadyPresent()
	case v.content() == wire.Mismatch:
		return e.finish(wire.Conflict, wire.ExistsWithOtherContent,
			"The target already has "+e.resource()+", and its "+differences(e.t.Comparison)+". Nothing was changed.")
	}
	return e.reviewIncomparable(v)
}

// checkSingle catches a broken guarantee: after a second send, the target must still hold only one resource.
func (e *evaluation) checkSingle(v view) Action {
	if e.plan.Kind != task.Create {
		return nil
	}
	var items []Item
	add := func(id string) {
		if id != "" && !slices.ContainsFunc(items, func(item Item) bool { return item.Resource.ID == id }) {
			items = append(items, Item{Resource: wire.Resource{ID: id}})
		}
	}
	for _, send := range e.t.AcceptedSends() {
		add(send.Response.ID)
	}
	add(e.t.Resource.ID)
	if e.t.Sent > 1 && e.hasLookup() && !v.searched && (!e.listed() || e.t.WasUnclear) {
		again, action := e.lookUpNew()
		if action != nil {
			return action
		} else if again.several() {
			return e.reviewSeveral(again.items)
		}
		for _, item := range again.items {
			add(item.Resource.ID)
		}
	}
	if len(items) > 1 {
		return e.reviewSeveral(items)
	}
	return nil
}
