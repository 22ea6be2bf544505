package simulation

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/consumer/handler"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// targetModel holds the resources that share the history's one business key.
type targetModel struct {
	resources []*resource
	// seeded is true if the first resource was there before the history began.
	seeded bool
	jobs   []*request
}

// A resource that has nothing to do with the history has foreignID, and none has unknownID.
const (
	foreignID = "77"
	unknownID = "404"
)

// resource keeps its past, because looks lag.
type resource struct {
	id     string
	states []state
}

type state struct {
	content          string
	version          int
	deleted          bool
	by               *write
	madeAt           time.Duration
	readAt, listedAt time.Duration
}

func (t *targetModel) insert(r *resource) {
	t.resources = append(t.resources, r)
	r.id = strconv.Itoa(len(t.resources))
}

// current is the first resource as it is, or nil if there is none.
func (t *targetModel) current() *state {
	if len(t.resources) == 0 {
		return nil
	}
	states := t.resources[0].states
	if last := &states[len(states)-1]; !last.deleted {
		return last
	}
	return nil
}

// write is the truth about one intent's content under one key.
type write struct {
	key, content string
	// pending counts requests that have left and may still be applied.
	applied, pending int
	// askedAt is when a worker first saw the intent.
	askedAt time.Duration
	// asked is what the task last began to wait for approval with, and approved what each approver saw.
	asked    screen
	approved map[string]screen
	// accepted is true once the target has said yes to it, whether or not it was applied.
	accepted bool
	// denied is true once the target has answered with an error although it applied the write.
	denied bool
	// keyed is the first request under the token, for as long as the target remembers it.
	keyed *request
	// showsBy is the last moment at which a request that was applied may first show.
	showsBy time.Duration
}

type request struct {
	arrived, deadline time.Duration
	// cut makes the target store other content, and prompt makes the write show within read.wait of its response.
	cut, prompt, done bool
	// jobFails is true if the request's job ends as failed, whether or not it is applied.
	jobFails bool
	answer   task.Response
}

// operation is one intent under the profile as it was when a holder bound it.
type operation struct {
	*holder
	in    *intent.Intent
	truth *write
	plan  strategies.Plan
}

func (h *holder) bind(_, _ string, in *intent.Intent, fingerprint string) handler.Binding {
	s := h.scenario
	switch {
	case h.now < s.knownFrom:
		return handler.Binding{Unbound: &handler.Unbound{Reason: wire.UnknownOperation, Cause: "not in the profile yet"}}
	case h.message.invalid || in.Unfilled():
		return handler.Binding{Unbound: &handler.Unbound{Reason: wire.InvalidIntent, Cause: "require is not true"}}
	}
	truth := h.writes[fingerprint+in.Key]
	if truth == nil {
		truth = &write{key: in.Key, content: in.Body.(string), askedAt: h.now}
		h.writes[fingerprint+in.Key] = truth
	}
	plan := strategies.Plan{
		Kind: s.kind, Retry: task.Retry{Attempts: s.attempts, Backoff: 20 * ms, MaxBackoff: 80 * ms},
		Guarantees: task.Guarantees{Profile: "first", Conditional: s.conditional, Settles: s.settles, Timeout: timeout, Margin: margin},
		LowRisk:    !s.read && !s.lookup, Compares: s.read || s.lookup, NeedsApproval: s.approval, Replaces: s.replaces,
		LookupFirst: s.lookupFirst, HasRead: s.read, ReadNeedsID: true, ReadWait: readWait, DuplicateWindow: h.steps.window,
	}
	if h.now >= s.keysFrom {
		plan.Guarantees.Profile, plan.Guarantees.HonoredFor = "second", s.honoredFor
	}
	h.address = h.addressNow()
	plan.SendsUnchecked = s.unchecked
	plan.Guarantees.Profile += h.address
	plan.RequestDigest, plan.Approvals, plan.Guarantees.MaxResends = h.address, s.approvals, s.maxResends
	if s.recheck {
		plan.Recheck = strategies.Recheck{After: 60 * ms, For: time.Second}
	}
	if s.jobs {
		plan.Guarantees.JobWait = jobWait
	}
	if s.settles {
		plan.Guarantees.SettlesIn = settlesIn
	}
	if s.locks {
		plan.ResourceKey = "the resource"
	}
	if s.lookup {
		plan.LookupRequest = "the lookup at " + h.address
	}
	if s.kind != task.Create || s.chosenID {
		plan.ID = "1"
	}
	if in.Call != nil {
		return handler.Binding{Operation: calledOperation{&operation{h, in, truth, plan}}}
	}
	if h.list != nil {
		return handler.Binding{Operation: listedOperation{&operation{h, in, truth, plan}}}
	}
	return handler.Binding{Operation: &operation{h, in, truth, plan}}
}

func (o *operation) Plan() strategies.Plan { return o.plan }

func (o *operation) Send(_ context.Context, _ strategies.Known, window strategies.Window) task.Response {
	if o.upset() != nil || o.clock().After(window.StartBy) || o.mishap(o.faults/8) {
		return task.Response{Class: task.Unsent}
	}
	w, left := o.world, window.Deadline.Sub(o.clock())
	r := &request{deadline: w.now + left}
	o.checkSteps()
	if o.checkSend(r); o.address != "right" {
		return task.Response{Class: task.Refused, NotFound: true}
	}
	// travel is how long the request takes to arrive, and work how long the target then takes to apply it.
	travel, work := min(w.upTo(3*ms), left), time.Duration(0)
	var instead *task.Response
	applies, fault := true, -1
	if w.mishap(w.faults) {
		fault = w.IntN(15)
	}
	unknown := &task.Response{Class: task.Unknown}
	switch fault {
	case 0, 1: // the request is lost
		applies, instead = false, unknown
	case 2, 3: // the answer is lost
		instead = unknown
	case 4, 5: // the commit comes late
		w.reached["late commit"]++
		travel, instead = w.upTo(left), unknown
		if work = w.upTo(time.Second); w.scenario.settles {
			work = w.upTo(left - travel + settlesIn)
		}
	case 6:
		applies, instead = false, &task.Response{Class: task.Throttled, RetryAfter: w.upTo(50 * ms)}
	case 7:
		applies, instead = false, &task.Response{Class: pick(w, task.Unauthorized, task.Refused), HTTPStatus: 400}
	case 8, 11: // it stores the write and answers with an error, where a look can show that
		applies, r.prompt, instead = w.scenario.lookup || o.readShowsWrite(), true, &task.Response{Class: pick(w, task.Refused, task.Throttled, task.Unauthorized)}
		if applies {
			o.truth.denied = true
			w.reached["error after commit"]++
		}
	case 12: // it is busy
		applies, instead = false, &task.Response{Class: task.Stale}
	case 13: // it queues the write for longer than read.wait
		if w.scenario.kind == task.Create && !w.scenario.settles && w.scenario.honoredFor == 0 {
			work, instead = ms+w.upTo(time.Second), &task.Response{Class: task.OK, Queued: true}
			o.truth.accepted = true
		}
	case 14: // it reports a failure in a 2xx, and may have written
		applies, instead = w.chance(0.3), w.failedWrite()
	case 9:
		r.cut = true
	case 10: // it says yes and does nothing
		applies, instead = false, &task.Response{Class: task.OK, HTTPStatus: 200, Flag: task.Deduplicated}
		o.truth.accepted = true
	}
	if w.scenario.jobs && applies && !r.prompt {
		work += w.upTo(jobWait - ms)
		if instead == nil {
			instead = &task.Response{Class: task.OK, Queued: true, Job: strconv.Itoa(len(w.target.jobs))}
			w.target.jobs = append(w.target.jobs, r)
			r.jobFails = w.chance(0.3)
			r.done = r.jobFails && w.chance(0.7)
			applies = !r.done
		}
	}
	w.log("%s sends: fault %d, arrives in %s, works %s", o.truth.key, fault, travel, work)
	if truth := o.truth; applies {
		truth.pending++
		truth.showsBy = r.deadline + settlesIn + o.plan.Guarantees.JobWait
		w.after(travel, func() { w.arrive(truth, r, work) })
	}
	if w.scenario.edits && !applies && w.chance(0.5) {
		w.edit() // between this send and the next
	}
	wait := travel + ms
	if instead == unknown {
		wait = w.upTo(left)
	}
	if cmp.Or(o.sleep(wait), o.upset()) != nil {
		return *unknown
	}
	return *cmp.Or(instead, &r.answer)
}

// readShowsWrite reports whether a read by a known id could tell that the write has been applied: nobody else
// overwrites it, and it changes a compared field.
func (o *operation) readShowsWrite() bool {
	s := o.scenario
	return s.read && o.plan.ID != "" && s.alone && !s.unchecked
}

// arrive applies a request after the time that it takes, unless its token is remembered.
func (w *world) arrive(truth *write, r *request, work time.Duration) {
	r.arrived = w.now
	if first := truth.keyed; first != nil && w.now < first.arrived+w.scenario.honoredFor {
		first.prompt = first.prompt || r.prompt
		w.apply(truth, first)
		if r.answer = first.answer; r.answer.Class == task.OK && w.chance(0.5) {
			r.answer.Created, r.answer.Flag = nil, task.Deduplicated
		}
		truth.pending--
		return
	}
	if w.now >= w.scenario.keysFrom {
		truth.keyed = r
	}
	if work == 0 {
		w.apply(truth, r)
	} else {
		w.after(work, func() { w.apply(truth, r) })
	}
}

func (w *world) apply(truth *write, r *request) {
	if r.done {
		return
	}
	r.done = true
	truth.pending--
	s, current := w.scenario, w.target.current()
	switch {
	case s.kind != task.Create && current == nil:
		r.answer = task.Response{Class: task.Refused, NotFound: true}
		return
	case s.conditional && current != nil && (s.kind == task.Create || current.version != 1):
		r.answer = task.Response{Class: task.Stale, HTTPStatus: 412}
		return
	}

	next := state{content: truth.content, version: 1, deleted: s.kind == task.Delete, by: truth, madeAt: w.now, readAt: w.now, listedAt: w.now}
	if r.cut {
		next.content = "cut from " + truth.key
	}
	if w.chance(0.4) {
		readLag, listLag := readWait-margin, readWait-margin
		if s.settles {
			listLag = r.deadline + settlesIn - w.now
			readLag = min(readLag, listLag)
		}
		if r.prompt {
			listLag = readLag
			w.reached["lag after an error"]++
		}
		next.readAt, next.listedAt = w.now+w.upTo(readLag), w.now+w.upTo(listLag)
	}
	w.checkApply(truth)
	w.checkDuplicate(truth)
	truth.applied++
	r.answer = task.Response{Class: task.OK, HTTPStatus: 200, ID: "1"}
	if s.kind == task.Create {
		created := &resource{states: []state{next}}
		w.target.insert(created)
		r.answer.Created, r.answer.ID = new(true), created.id
	} else {
		next.version = current.version + 1
		w.target.resources[0].states = append(w.target.resources[0].states, next)
	}
	w.log("%s is applied to resource %s, readable at %s, listed at %s", truth.key, r.answer.ID, next.readAt, next.listedAt)
}
