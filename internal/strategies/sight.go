package strategies

import (
	"cmp"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// Before a call is given the result of an earlier write, a read shows whether that write still stands.

// Sight is what a read shows of a write that was confirmed earlier.
type Sight struct {
	Shows Showing
	At    time.Time
}

// Showing is the outcome of such a read.
type Showing int

const (
	// NotRead means that the resource cannot be read, or that the read has failed.
	NotRead Showing = iota
	// AsWritten means that the resource is as the write left it.
	AsWritten
	// Changed means that it has other content, or that it is there although it was deleted.
	Changed
	// Gone means that it was written and is not there.
	Gone
)

// HowToRevisit returns the request that can observe a confirmed task's resource, or "" if none can.
func HowToRevisit(t *task.Task, p Plan) (Source, Known) {
	known := Known{ID: cmp.Or(t.Resource.ID, p.ID), SentAt: t.SentAt}
	hasID := known.ID != "" || !p.ReadNeedsID
	switch {
	case p.HasRead && hasID && (!p.ReadIsTentative || t.ReadWorked):
		return Read, known
	case p.LookupRequest != "":
		known.Since = t.SentAt.Add(-p.Guarantees.Margin)
		return Lookup, known
	}
	return "", known
}

// SightOf says what an observation shows of a confirmed task's write. Only a read by id can show that it has gone.
func SightOf(t *task.Task, p Plan, source Source, o Observation) Showing {
	switch {
	case o.Failure != nil || o.Age > 0 || t.Comparison.Content != wire.Match || t.LastSend().Profile != p.Guarantees.Profile:
		return NotRead
	case p.Kind == task.Delete && len(o.Items) == 0:
		return AsWritten
	case p.Kind == task.Delete:
		return Changed
	case len(o.Items) == 0 && source == Read:
		return Gone
	case len(o.Items) != 1:
		return NotRead
	}
	switch o.Items[0].Comparison.Content {
	case wire.Match:
		return AsWritten
	case wire.Mismatch:
		return Changed
	}
	return NotRead
}
