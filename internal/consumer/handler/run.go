package handler

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/task"
)

// run is the executor: it carries out each action of strategies.Next, and feeds the result back as an event.
type run struct {
	*work
	state strategies.State
	// drives is true if the message is the task's driver.
	drives bool
	// readOnly is true for a run that saves nothing: that of a timer, or of the check of a wait list.
	readOnly bool
	// permit is nil if the run needs no flow control.
	permit Permit
	// unsaved is a response that the task holds and the store may not.
	unsaved *response
}

// response is the response to a send, which exists nowhere else until it is stored.
type response struct {
	strategies.Responded
	at time.Time
}

// execute runs the task from its first event to the action that ends the run, and saves it.
// After an error the task must be loaded again.
func (w *work) execute(ctx context.Context, t *task.Task, event strategies.Event) (strategies.Action, error) {
	w.bindTask(t)
	r := &run{work: w, state: strategies.State{Task: *t}}
	defer r.closePermit(ctx)
	switch event.(type) {
	case strategies.Started:
		r.drives = true
	case strategies.TimerFired:
		r.readOnly = true
		r.openPermit()
	}
	action, err := r.toEnd(ctx, event)
	if _, unchanged := action.(strategies.NoChange); !unchanged {
		*t = r.state.Task
	}
	return action, err
}

// toEnd feeds events to strategies.Next, and returns the action that ends the run.
func (r *run) toEnd(ctx context.Context, event strategies.Event) (action strategies.Action, err error) {
	for event != nil && err == nil {
		now := r.Now()
		responded, isResponse := event.(strategies.Responded)
		if isResponse {
			r.unsaved = &response{responded, now}
		}
		r.state, action = strategies.Next(r.state, r.plan, event, now)
		if isResponse && r.mustSaveBefore(action, now) {
			err = r.save(ctx)
		}
		if err == nil {
			event, err = r.carryOut(ctx, action)
		}
	}
	if err != nil && r.unsaved != nil {
		err = r.rescue(ctx, err)
	}
	return action, err
}

// openPermit begins flow control's side of the run, if the task has an operation to make requests for.
func (r *run) openPermit() {
	if r.binding.Operation != nil {
		r.permit = r.Flow(&r.state.Task)
	}
}

func (r *run) closePermit(ctx context.Context) {
	if r.permit != nil {
		r.permit.Release(ctx)
	}
}

// mustSaveBefore reports whether a new response must be stored before the action, which may be slow.
func (r *run) mustSaveBefore(action strategies.Action, now time.Time) bool {
	switch action.(type) {
	case strategies.Observe, strategies.Acquire, strategies.CheckOutage:
		return !strategies.SaveCanWait(&r.state.Task, r.plan, now)
	}
	return false // the other actions begin with a save
}

// carryOut returns the event that an action leads to, or nil if the action ends the run.
func (r *run) carryOut(ctx context.Context, action strategies.Action) (strategies.Event, error) {
	switch action := action.(type) {
	case strategies.Acquire:
		if delayed, err := r.acquire(ctx, action.Step); delayed != nil || err != nil {
			return delayed, err
		}
		return strategies.Permitted{Step: action.Step, NeedsPreflight: r.permit.NeedsPreflight()}, nil
	case strategies.CheckOutage:
		return strategies.OutageChecked{Outage: r.permit.IsOutage(ctx)}, nil
	case strategies.ReadLock:
		return r.readLock(ctx)
	case strategies.TakeLock:
		err := r.Store.SaveLock(ctx, r.state.Task.Lock, &action.Lock)
		if errors.Is(err, task.ErrConflict) {
			return strategies.LockLost{}, nil
		}
		return strategies.Locked(action), err
	case strategies.Observe:
		return r.observe(ctx, action)
	case strategies.Send:
		return r.send(ctx, action)
	case strategies.NoChange, strategies.ComeBack, strategies.Wake, strategies.KeepWaiting:
		return nil, nil
	case strategies.Abort:
		return nil, action.Err
	case strategies.Finish, strategies.AskPerson:
		r.delivery.Exit()
	case strategies.WaitUntil:
		if !r.drives {
			return nil, nil // a new revision would outdate the decision that waits
		}
	case strategies.Wait, strategies.CancelRefused:
	default:
		return r.carryOutStart(ctx, action)
	}
	if r.readOnly {
		return nil, nil
	}
	return nil, r.save(ctx)
}

func (r *run) readLock(ctx context.Context) (strategies.Event, error) {
	t := &r.state.Task
	if r.drives {
		if err := r.save(ctx); err != nil {
			return nil, err
		}
	}
	lock, err := r.Store.LoadLock(ctx, t.Lock)
	if task.Unreadable(err) {
		return strategies.LockRead{Unreadable: err}, nil
	}
	read := strategies.LockRead{Lock: lock}
	if holderKey, named := task.RecordKeyOf(lock.Task); err == nil && named && lock.Task != t.ID {
		read.Holder, err = r.loadRecord(ctx, holderKey)
	}
	return read, err
}

func (r *run) held() bool { return r.permit != nil && r.permit.Held() }

// acquire returns nil if the step may be taken now, and otherwise the event that delays it.
func (r *run) acquire(ctx context.Context, step Step) (strategies.Event, error) {
	if step == strategies.Answering {
		return nil, nil
	}
	if step == Rechecking {
		if retryAt, ok := r.delivery.Enter(r.state.Task.Agent); !ok {
			return strategies.Delayed{Until: retryAt}, nil
		}
	}
	switch retryAt, err := r.permit.Acquire(ctx, step); {
	case err != nil:
		return nil, err
	case !retryAt.IsZero():
		return strategies.Delayed{Until: retryAt}, nil
	case step == Sending && r.Stopping():
		return strategies.Delayed{Until: r.Now()}, nil
	}
	return nil, nil
}

func (r *run) observe(ctx context.Context, request strategies.Observe) (strategies.Event, error) {
	if request.Source == strategies.Others {
		began := r.Now()
		found, err := r.readOthers(ctx, request.Others)
		return strategies.Observed{Request: request, Began: began, Observation: found, Held: r.held()}, err
	}
	// A new task is stored before any request is made for it. One that goes straight to its send needs
	// no save but the claim.
	if r.state.Task.KVRevision == 0 {
		if err := r.save(ctx); err != nil {
			return nil, err
		}
	}
	if delayed, err := r.acquire(ctx, request.Step); delayed != nil || err != nil {
		return delayed, err
	}
	observed := strategies.Observed{Request: request, Began: r.Now()}
	switch request.Source {
	case strategies.Lookup:
		observed.Observation = r.binding.Operation.Lookup(ctx, request.Known)
	case strategies.Read:
		observed.Observation = r.binding.Operation.Read(ctx, request.Known)
	case strategies.Job:
		observed.Observation = r.binding.Operation.Job(ctx, request.Known)
	}
	result := task.Response{Class: task.OK}
	if observed.Failure != nil {
		if err := ctx.Err(); err != nil {
			return nil, err // our own shutdown is not the target's failure
		}
		result = *observed.Failure
	}
	if request.Step != strategies.Answering {
		r.permit.Report(ctx, request.Step, result)
	}
	observed.Held = r.held()
	return observed, nil
}

// send makes the write request, but only if this worker's save of the claim wins the compare-and-set.
func (r *run) send(ctx context.Context, claim strategies.Send) (strategies.Event, error) {
	if claim.Notice.List != "" {
		if err := r.Store.AddNotice(ctx, claim.Notice); err != nil {
			return nil, err
		}
	}
	if err := r.save(ctx); err != nil {
		return nil, err
	}
	inTime := r.Now().Before(claim.Window.StartBy)
	result := r.binding.Operation.Send(ctx, claim.Known, claim.Window)
	if inTime { // a claim that took the send's whole time to store says nothing about the target
		r.permit.Report(ctx, Sending, result)
	}
	return strategies.Responded{Send: claim.N, Response: result, Held: r.held()}, nil
}

func (r *run) save(ctx context.Context) error {
	err := r.work.save(ctx, &r.state.Task)
	if err == nil {
		r.unsaved = nil
	}
	return err
}

// save stores a task if it has changed.
func (h *Handler) save(ctx context.Context, t *task.Task) error {
	if !t.BumpRevision(h.Now()) {
		return nil
	}
	if !h.KeepBodies() {
		t.DropBody()
	}
	return h.Store.Save(ctx, t)
}

// rescuePause is the pause between two tries at storing a response.
const rescuePause = 250 * time.Millisecond

// rescue puts a response that a failed run has left unsaved into the latest record, and keeps trying
// while the store is full or unreachable. It returns task.ErrConflict, so that the task is loaded again.
func (r *run) rescue(ctx context.Context, err error) error {
	for !task.Unreadable(err) {
		if !errors.Is(err, task.ErrConflict) && r.Sleep(ctx, rescuePause) != nil {
			break
		}
		err = r.recordInLatest(ctx)
		if err == nil {
			return task.ErrConflict
		}
	}
	return fmt.Errorf("record the response to send %d: %w", r.unsaved.Send, err)
}

// recordInLatest returns nil if the stored task has the unsaved response now, or has no use for it.
func (r *run) recordInLatest(ctx context.Context) error {
	unsaved := r.unsaved
	latest, err := r.Store.Load(ctx, r.state.Task.RecordKey())
	switch {
	case errors.Is(err, task.ErrMissing):
		return nil
	case err != nil || latest.ID != r.state.Task.ID:
		return err
	}
	recorded := latest.Record(unsaved.Send, unsaved.Response, r.plan.Retry, unsaved.Held, unsaved.at)
	if !recorded {
		return nil
	}
	return r.work.save(ctx, latest)
}
