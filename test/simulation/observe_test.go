package simulation

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/task"
)

func (o *operation) Lookup(_ context.Context, k strategies.Known) strategies.Observation {
	found := o.observe(func(at time.Duration) []strategies.Item {
		items := o.itemsAt(!o.plan.HasRead, func(_ *resource, s state) bool { return s.listedAt <= at })
		if o.scenario.paged {
			return o.searchPages(items, k.ExcludedIDs)
		}
		return items
	})
	o.listed = len(found.Items) > 0
	return found
}

// searchPages runs the real rule for pages over a list that shifts, at most once, while it is read.
func (o *operation) searchPages(matches []strategies.Item, excluded []string) []strategies.Item {
	list := append(make([]strategies.Item, 1), matches...)
	list = append(list, strategies.Item{})
	shifts := o.mishap(0.5)
	return strategies.SearchPages(false, func(page int) (found strategies.Observation, more bool) {
		if page == 1 && shifts {
			list, shifts = list[1:], false
			o.reached["shifting pages"]++
		}
		if page < len(list) && list[page].Resource.ID != "" && !slices.Contains(excluded, list[page].Resource.ID) {
			found.Items = list[page : page+1]
		}
		return found, page+1 < len(list)
	}).Items
}

func (o *operation) Read(_ context.Context, k strategies.Known) strategies.Observation {
	o.lastRead = noResource
	return o.observe(func(at time.Duration) []strategies.Item {
		if k.ID == foreignID {
			return []strategies.Item{o.item(foreignID, state{content: "somebody else's"}, true)}
		}
		return o.itemsAt(true, func(r *resource, s state) bool { return r.id == k.ID && s.readAt <= at })
	})
}

func (o *operation) Job(_ context.Context, k strategies.Known) strategies.Observation {
	if failure := o.failure(); failure != nil {
		return strategies.Observation{Failure: failure}
	}
	n, _ := strconv.Atoi(k.Job)
	job := strategies.JobStatus{State: task.JobRunning}
	switch r := o.target.jobs[n]; {
	case r.done && r.jobFails:
		job.State = task.JobFailed
		o.reached["failed job"]++
	case r.done:
		job.State, job.ResourceID = task.JobDone, r.answer.ID
	}
	return strategies.Observation{Job: job}
}

// failure takes a request's time, and may have it fail. If the lookup after a 401 gets one too, the
// first is believed, so a target that has lied does not do that.
func (o *operation) failure() *task.Response {
	if o.sleep(o.upTo(4*ms)) == nil && !o.mishap(o.faults/4) {
		return nil
	} else if o.truth.denied {
		return &task.Response{Class: task.Unknown}
	}
	class := pick(o.world, task.Unknown, task.Unknown, task.Throttled, task.Unauthorized)
	return &task.Response{Class: class, Transient: class == task.Unknown && o.chance(0.5)}
}

// observe answers with the items as they are, or as they were when a cache stored them.
func (o *operation) observe(itemsAt func(time.Duration) []strategies.Item) (found strategies.Observation) {
	began := o.now
	if found.Failure = o.failure(); found.Failure != nil {
		return found
	}
	if o.mishap(o.faults / 8) {
		return strategies.Observation{Failure: o.emptyPage()}
	}
	asOf := o.now
	if o.scenario.cache && o.mishap(0.4) {
		found.HasAge, found.Age = true, ms+o.upTo(pick(o.world, 50*ms, 400*ms, 3*time.Second))
		asOf = began - found.Age
		o.reached["cached"]++
	}
	if o.lookedAt == -1 {
		o.lookedAt = asOf
	}
	if o.address == "right" {
		found.Items = itemsAt(asOf)
	}
	if found.Age > readWait {
		o.lastRead = o.currentContent() // a worker takes nothing from a response this old
	}
	if len(found.Items) == 0 {
		// A real Age is in whole seconds. The rules allow for that only where they prove absence.
		found.Age = found.Age.Truncate(time.Second)
	}
	if o.mishap(o.faults / 2) {
		_ = o.sleep(o.upTo(timeout)) // the response is old by the time it arrives
	}
	_ = o.upset()
	return found
}

// itemsAt returns each resource in the latest of its states that shows.
func (o *operation) itemsAt(compare bool, shows func(*resource, state) bool) (items []strategies.Item) {
	for _, r := range o.target.resources {
		for _, s := range slices.Backward(r.states) {
			if shows(r, s) {
				if !s.deleted {
					items = append(items, o.item(r.id, s, compare))
				}
				break
			}
		}
	}
	return items
}

func (o *operation) item(id string, s state, compare bool) strategies.Item {
	item := strategies.Item{Resource: wire.Resource{ID: id, Version: pick(o.world, "", "", "W/") + strconv.Itoa(s.version)}}
	o.lastRead = s.content
	if o.plan.NeedsApproval && o.plan.Kind != task.Create {
		item.Snapshot = o.snapshot(s.content)
	}
	if o.scenario.unchecked {
		item.Comparison.Unchecked = []string{"slug"}
	}
	if compare && o.plan.Kind != task.Delete {
		item.Comparison.Digest.Found = s.content
		if item.Comparison.Content = wire.Mismatch; s.content == o.truth.content {
			item.Comparison.Content = wire.Match
		}
	}
	return item
}
