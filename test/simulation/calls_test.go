package simulation

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/writeproof/writeproof/internal/fleet"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/service/calls"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// This file is the world as calls.Service sees it. A front end is a holder too, so it pauses and crashes as workers do.

// callsModel is what the store holds for calls, and who waits.
type callsModel struct {
	records   map[task.CallName]task.CallRecord
	cancelled map[string]*task.CancelledKey
	responses map[string]*kv.KeptResponse
	callers   map[string]*caller
	ids       int

	// session is empty for the proxy's calls.
	session string
	// wishes holds each write that a client has meant to make.
	wishes []*wish
}

func (h *holder) callService() *calls.Service {
	return &calls.Service{
		Store: h, Callers: h, Bind: h.bindCall, Now: h.clock,
		Sleep: func(ctx context.Context, d time.Duration) error { return errors.Join(h.sleep(d), ctx.Err()) },
		NewID: h.calls.newID,
	}
}

func (c *callsModel) newID() string {
	c.ids++
	return fmt.Sprint(c.ids)
}

func (h *holder) bindCall(agent, target string, in *intent.Intent, fingerprint string) calls.Bound {
	op := h.bind(agent, target, in, fingerprint).Operation
	revisit := func(ctx context.Context, source strategies.Source, k strategies.Known) (strategies.Observation, json.RawMessage) {
		h.reached["read before a replay"]++
		if source == strategies.Lookup {
			return op.Lookup(ctx, k), nil
		}
		return op.Read(ctx, k), nil
	}
	return calls.Bound{Plan: op.Plan(), Revisit: revisit}
}

func (h *holder) CancelKey(_ context.Context, slot string, c task.CancelledKey) error {
	return h.swap(func() bool {
		if h.nats.tasks[slot] != nil || h.calls.cancelled[slot] != nil {
			return false
		}
		h.reached["fenced call"]++
		h.nats.seq++
		c.KVRevision = h.nats.seq
		h.calls.cancelled[slot] = &c
		return true
	})
}

// cancelledKey returns the cancellation that stands in place of a key's task, if any.
func (w *world) cancelledKey(slot string) *task.CancelledKey {
	if w.calls == nil || w.nats.tasks[slot] != nil {
		return nil
	}
	return w.calls.cancelled[slot]
}

func (h *holder) StoreIntent(_ context.Context, _, _ string, data []byte) (uint64, error) {
	m := &message{data: data}
	err := h.call(func() { h.store(m) })
	return m.Seq, err
}

func (h *holder) LoadResponse(_ context.Context, owner task.Owner, key string) (kept *kv.KeptResponse, err error) {
	err = h.call(func() { kept = h.calls.responses[owner.RecordKey(key)] })
	return kept, err
}

func (h *holder) LoadCall(_ context.Context, name task.CallName) (record task.CallRecord, err error) {
	err = h.call(func() { record = h.calls.records[name] })
	if err != nil {
		return task.CallRecord{}, err
	}
	return record, nil
}

func (h *holder) SaveCall(_ context.Context, name task.CallName, record *task.CallRecord) error {
	return h.swap(func() bool {
		if h.calls.records[name].KVRevision != record.KVRevision {
			return false
		}
		h.nats.seq++
		record.KVRevision = h.nats.seq
		if record.BeganSeq == 0 {
			record.BeganSeq = h.nats.seq
		}
		h.calls.records[name] = *record
		return true
	})
}

func (h *holder) CallsSavedAfter(_ context.Context, name task.CallName, seq uint64) iter.Seq2[task.CallRecord, error] {
	return func(yield func(task.CallRecord, error) bool) {
		var others map[task.CallName]task.CallRecord
		if err := h.call(func() { others = maps.Clone(h.calls.records) }); err != nil {
			yield(task.CallRecord{}, err)
			return
		}
		delete(others, name)
		bySeq := func(a, b task.CallRecord) int { return int(a.KVRevision) - int(b.KVRevision) }
		for _, record := range slices.SortedFunc(maps.Values(others), bySeq) {
			if record.KVRevision > seq && !yield(record, nil) {
				return
			}
		}
	}
}

// caller is one caller in a front end.
type caller struct {
	front *holder
	ctx   context.Context
	id    string
	state fleet.CallerState
	// stoppedAt is when it stopped waiting.
	stoppedAt time.Duration
	told      *kv.KeptResponse
}

func (h *holder) Enter(ctx context.Context, _ task.Owner, _ string) calls.Caller {
	c := &caller{front: h, ctx: ctx, id: h.calls.newID(), state: fleet.CallerWaits}
	h.calls.callers[c.id] = c
	return c
}

func (c *caller) ID() string { return c.id }

func (c *caller) Pause(_ context.Context, longest time.Duration) *kv.KeptResponse {
	h := c.front
	if c.told == nil && h.sleep(min(longest, 5*ms+h.upTo(40*ms))) != nil {
		h.hangUp()
	}
	told := c.told
	c.told = nil
	return told
}

func (c *caller) StopWaiting() {
	if c.state == fleet.CallerWaits {
		c.state, c.stoppedAt = fleet.CallerLeaving, c.front.now
	}
}

func (c *caller) Close() {
	c.StopWaiting()
	c.state = fleet.CallerLeft
}

// Ask sometimes gets no answer in time.
func (h *holder) Ask(_ context.Context, id, _ string) (state fleet.CallerState, err error) {
	err = h.call(func() {
		c := h.calls.callers[id]
		switch {
		case c.state == fleet.CallerLeft || c.front.dead:
			state = fleet.CallerLeft
		case h.mishap(h.upsets / 4):
			state = fleet.CallerUnknown
		case c.ctx.Err() != nil:
			state = fleet.CallerLeaving
		default:
			state = c.state
		}
	})
	return state, err
}

func (h *holder) callerWaits(ctx context.Context, t *task.Task) (bool, error) {
	state, err := h.Ask(ctx, t.Intent.Call.Caller, t.RecordKey())
	return state == fleet.CallerWaits && err == nil, err
}

// calledOperation keeps each response, and passes it on to the caller. Either may fail.
type calledOperation struct{ *operation }

func (o calledOperation) Send(ctx context.Context, k strategies.Known, window strategies.Window) task.Response {
	o.checkCallerWaited()
	r := o.operation.Send(ctx, k, window)
	if r.Class == task.Unsent || r.Class == task.Unknown && r.HTTPStatus == 0 || o.dead {
		return r
	}
	kept := &kv.KeptResponse{Deadline: window.Deadline, TurnedDown: r.TurnsDown(), NamesJob: r.Job != ""}
	kept.Response.Accepted, kept.Response.IsError = r.Class == task.OK, r.Class == task.Unknown
	if !o.mishap(o.upsets) {
		o.calls.callers[o.in.Call.Caller].told = kept
	}
	_ = o.call(func() { o.calls.responses[writer.RecordKey(o.in.Key)] = kept })
	return r
}
