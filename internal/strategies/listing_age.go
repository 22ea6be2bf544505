package strategies

import (
	"slices"
	"time"

	"github.com/writeproof/writeproof/internal/task"
)

// Is a match new since the send? The snapshot from before the send is the main evidence. A time of creation
// seldom does alone: it is in whole seconds, and most writes are made within the second of their send, as
// an older item may have been. Times are held against the target's own clock, never against the worker's.

// age is what is shown about when an item was made.
type age int

const (
	unknownAge age = iota
	olderThanSend
	newSinceSend
)

// sortByAge drops the matches that are shown to be older than the send.
func (e *evaluation) sortByAge(v view) (fresh, unproven []Item) {
	snapshot := e.t.ListSnapshot
	if snapshot.Profile != e.plan.Guarantees.Profile {
		snapshot = task.ListSnapshot{} // it may be of another list
	}
	clock := e.serverClock(snapshot, v)
	unpaired := slices.Clone(snapshot.Items)
	for _, item := range v.items {
		// Items without an id can only be counted, and only if all of them are in view.
		i := slices.Index(unpaired, task.ListedAs(item.Resource.ID, item.Differs))
		if i >= 0 && (item.Resource.ID != "" || !v.source.Partial) {
			unpaired = slices.Delete(unpaired, i, i+1)
			continue
		}
		switch ageOf(item, snapshot, clock) {
		case newSinceSend:
			fresh = append(fresh, item)
		case unknownAge:
			unproven = append(unproven, item)
		case olderThanSend:
		}
	}
	return fresh, unproven
}

// ageOf judges an item that the snapshot does not have as it is now.
func ageOf(item Item, snapshot task.ListSnapshot, clock serverClock) age {
	id, created := task.ListedAs(item.Resource.ID, false).ID, item.CreatedAt
	if slices.ContainsFunc(snapshot.Items, func(was task.Listed) bool { return was.ID == id }) {
		return unknownAge // it has changed, or has no id to tell it from the one that was there
	}
	if created.IsZero() {
		if snapshot.Complete {
			return newSinceSend
		}
		return unknownAge
	}
	createdBefore := created
	if created.Nanosecond() == 0 {
		createdBefore = created.Add(time.Second)
	}
	wouldBeInSnapshot := snapshot.Complete || !snapshot.CompleteAfter.IsZero() && created.After(snapshot.CompleteAfter)
	switch {
	case wouldBeInSnapshot && createdBefore.After(clock.earliest):
		return newSinceSend
	case wouldBeInSnapshot: // the list lags, or the times are by another clock
		return unknownAge
	case !clock.known:
		return unknownAge
	case createdBefore.Add(clock.margin).Before(clock.earliest):
		return olderThanSend
	case created.After(clock.latest.Add(clock.margin)) && created.Before(clock.settled.Add(clock.margin)):
		return newSinceSend
	}
	return unknownAge
}

// serverClock bounds what the target's clock said just before the send.
type serverClock struct {
	// known is false if the target does not tell its time. The bounds are then by the worker's clock.
	known            bool
	earliest, latest time.Time
	// settled is the latest time at which the task's last send should have been applied.
	settled time.Time
	// margin allows for a target whose servers do not quite agree.
	margin time.Duration
}

func (e *evaluation) serverClock(snapshot task.ListSnapshot, v view) serverClock {
	at, last := e.snapshotTime(), e.t.LastSend()
	c := serverClock{known: true, margin: e.plan.Guarantees.Margin}
	switch later := v.source.ServerTime; {
	case !snapshot.ServerTime.IsZero():
		c.earliest, c.latest = snapshot.ServerTime, snapshot.ServerTime.Add(time.Second)
	case !later.IsZero() && !v.source.HasAge:
		// Count back from a later response. Another worker may have made the send.
		c.earliest, c.latest = later.Add(at.Sub(v.ended)-c.margin), later.Add(at.Sub(v.began)+time.Second+c.margin)
	default:
		c.known, c.earliest, c.latest = false, at.Add(-c.margin), at.Add(c.margin)
	}
	c.settled = c.latest.Add(last.Settled.Sub(at) + last.JobWait)
	return c
}
