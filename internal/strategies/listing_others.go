package strategies

import (
	"slices"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// Can a match be another task's? Every send to a list is preceded by a notice. A task that has found a
// match then reads the list's notices, and the records of the tasks that they name. In that order, it
// learns of every task that can have made the match.
//
// A lock on the list would be simpler, but would make all its writes wait for each other, and for any
// review. One on the content would miss a task that sends the same and one field more.

// noticeHorizon is how long before a task's own send another's is still thought able to make a new item,
// beyond the time in which a send should settle.
const noticeHorizon = time.Hour

// MaxOthers bounds the notices that one observation of Others deals with.
const MaxOthers = 1000

// OthersQuery picks the notices of a list that matter to a task.
type OthersQuery struct {
	List  string
	Since time.Time

	content task.ContentDigest
	// anySince, unless zero, is from when on a send matters whatever its content.
	anySince time.Time
}

// Picks reports whether a notice matters.
func (q OthersQuery) Picks(n task.Notice) bool {
	return q.content.Overlaps(n.Content) || !q.anySince.IsZero() && n.At.After(q.anySince)
}

// Other is a notice, with its task's record. That is nil if it is gone or cannot be read.
type Other struct {
	task.Notice
	Record *task.Task
}

// notice is zero unless the lookup goes by name or content.
func (e *evaluation) notice(claim task.Send) task.Notice {
	if !e.listed() {
		return task.Notice{}
	}
	return task.Notice{List: e.listName(), Task: e.t.ID, Send: claim.N, At: claim.At, Content: e.plan.Listing.Content}
}

func (e *evaluation) listName() string { return task.ListName(e.t.Target, e.plan.Listing.Name) }

// leaveOthersTheirs drops the matches that other tasks have made, and leaves unproven those that they may have.
func (e *evaluation) leaveOthersTheirs(v *view, horizon time.Duration) Action {
	last, at := e.t.LastSend(), e.snapshotTime()
	recently := at.Add(-last.Settled.Sub(last.At) - last.JobWait)
	query := OthersQuery{List: e.listName(), Since: recently.Add(-horizon), content: e.plan.Listing.Content}
	if slices.ContainsFunc(slices.Concat(v.items, v.unproven), func(item Item) bool { return item.Differs }) {
		query.anySince = recently
	}
	found, action := e.fetch(Observe{Source: Others, Others: query, Optional: true})
	if action != nil {
		return action
	}

	others := slices.DeleteFunc(slices.Clone(found.source.Others), func(o Other) bool { return o.Task == e.t.ID })
	taken := func(item Item) bool {
		return slices.ContainsFunc(others, func(o Other) bool { return o.made(item.Resource.ID) })
	}
	// If the task's own notice is gone, as after a restore, then those of others may be too.
	hasOwn := slices.ContainsFunc(found.source.Others, func(o Other) bool { return o.Task == e.t.ID && o.Send == e.t.ListSnapshot.Send })
	complete := hasOwn && !found.source.Partial && e.now.Sub(query.Since) < task.NoticeLife

	fresh := slices.DeleteFunc(v.items, taken)
	v.items, v.unproven = nil, slices.DeleteFunc(v.unproven, taken)
	for _, item := range fresh {
		// A snapshot that a cache gave with an Age of 0 can be a second old.
		mayBeTheirs := func(o Other) bool {
			return (item.Differs || query.content.Overlaps(o.Content)) && o.mayHaveMade(item, at.Add(-time.Second))
		}
		if complete && !slices.ContainsFunc(others, mayBeTheirs) {
			v.items = append(v.items, item)
		} else {
			v.unproven, v.contested = append(v.unproven, item), true
		}
	}
	return nil
}

// made reports whether the other task is known to have made the resource with that id.
func (o Other) made(id string) bool {
	t := o.Record
	if id == "" || t == nil || !t.MayHaveWritten() {
		return false
	}
	// A task whose accepted send was given no id has only picked a match.
	if accepted := t.AcceptedSends(); len(accepted) > 0 {
		return slices.ContainsFunc(accepted, func(s task.Send) bool { return s.Response.ID == id })
	}
	return t.Resource.ID == id
}

// mayHaveMade reports whether the other task may have made an item that is new since a time, without knowing its id.
func (o Other) mayHaveMade(item Item, since time.Time) bool {
	t := o.Record
	if t == nil {
		return true
	}
	if !t.Status.Final() && t.LastSend().N < o.Send {
		return true // the claim is yet to be stored, or a server that is behind gave the record
	}
	// An id tells one resource from another only once it has proved to be the kind of id that is read back.
	idsTell := item.Resource.ID != "" && t.Resource.ID != "" && (t.Seen || t.Status == wire.Confirmed)
	for _, s := range t.Sends {
		accepted := s.Response.Class == task.OK && s.Account != task.NotThere
		switch {
		case s.Unaccounted(), s.NeedsLookup:
			return true
		case !accepted && s.Account != task.Found: // it wrote nothing
		case idsTell && (s.Response.ID != "" || !accepted): // its resource is another
		case s.Response.Queued && s.JobState != task.JobDone: // what it saw may be an older match, with its own yet to come
			return true
		case t.Seen && t.UpdatedAt.Before(since) && s.Settled.Before(since): // its resource is older
		default:
			return true
		}
	}
	return false
}
