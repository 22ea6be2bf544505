package kv

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// A quota bounds an agent's tasks. But an agent can also make the store hold things that take no token, and
// need no permission: the answers to invalid intents and to repeats, the tasks that its policy refuses, and the
// cancellations of keys that have no task. These are "uncharged", and a header on each names its agent.
//
// Uncharged answers and refused tasks may take a part of the store between them. Past it, the agents that hold
// the most lose their oldest, which have changed nothing. A cancellation is a promise and is never removed
// early, so an agent that holds too many is refused further ones.

const (
	// unchargedHeader names the agent on an uncharged value.
	unchargedHeader = "Writeproof-Uncharged"
	// cancelledHeader tells a cancelled key from a refused task.
	cancelledHeader = "Writeproof-Cancelled"

	// These divide the store's size: to give the room for all answers and refused tasks, the room for one agent's
	// cancellations, and how much a worker stores before it adds them all up again.
	answersShare, cancelledShare, weighingShare = 8, 32, 32
	// messageOverhead is about what NATS stores for a message beside its body.
	messageOverhead = 300
	removalsAtOnce  = 16
)

// uncharged is what a worker knows of the uncharged values.
type uncharged struct {
	// added counts the bytes that this worker has stored or refused since it last weighed them all.
	added atomic.Int64
	// weighed is false until it first has. What earlier runs stored is not known till then.
	weighed bool
	// noCancelling holds the agents that have too many cancelled keys.
	noCancelling atomic.Pointer[map[string]bool]
}

// mark puts the header on a value that is about to be stored.
func (u *uncharged) mark(header nats.Header, agent string, data []byte) {
	header.Set(unchargedHeader, agent)
	u.added.Add(int64(len(data) + messageOverhead))
}

func (u *uncharged) mayCancel(agent string) bool {
	refused := u.noCancelling.Load()
	return refused == nil || !(*refused)[agent]
}

// refusedAtOnce reports whether a task that has never been stored has been ended by its agent's policy. Its
// record replaces no other, so it can be deleted without the janitor.
func refusedAtOnce(t *task.Task) bool {
	return t.KVRevision == 0 && t.Status.Final() && (t.Reason == wire.NotAllowed || t.Reason == wire.QuotaExceeded)
}

// unchargedValue is an answer or the record of a refused task.
type unchargedValue struct {
	stream   *Stream
	seq      uint64
	bytes    int64
	storedAt int64
}

// holding is one agent's answers and refused tasks.
type holding struct {
	values []unchargedValue
	bytes  int64
}

// trimUncharged brings the uncharged values back within their limits, if enough have been added to make that worth a look.
func (s *Store) trimUncharged(ctx context.Context) error {
	u := &s.uncharged
	added := u.added.Load()
	if added == 0 {
		return nil
	}
	space, err := s.Regulate(ctx)
	if err != nil || u.weighed && added < space.Size/weighingShare {
		return err
	}
	if space.Used > space.Size/cancelledShare {
		holdings, err := s.weighUncharged(ctx, space.Size)
		if err != nil {
			return err
		}
		most := fairLimit(holdings, space.Size/answersShare)
		for agent, h := range holdings {
			if err := s.shrinkHolding(ctx, agent, h, most); err != nil {
				return err
			}
		}
	}
	u.added.Add(-added)
	u.weighed = true
	return nil
}

// weighUncharged reads the headers of all verdicts and records. It also notes who may cancel no more keys.
func (s *Store) weighUncharged(ctx context.Context, storeSize int64) (map[string]*holding, error) {
	holdings, cancelled, noCancelling := map[string]*holding{}, map[string]int64{}, map[string]bool{}
	for _, stream := range []*Stream{s.Verdicts, s.Tasks} {
		state, err := stream.State(ctx)
		if err != nil {
			return nil, err
		}
		for m, err := range stream.read(ctx, "", Range{HeadersOnly: true}) {
			if err != nil {
				return nil, err
			} else if m.Sequence > state.LastSeq {
				break
			}
			agent := m.Header.Get(unchargedHeader)
			bytes, _ := strconv.ParseInt(m.Header.Get(nats.MsgSize), 10, 64) // the server sets it
			bytes += messageOverhead
			switch {
			case agent == "":
				continue
			case m.Header.Get(cancelledHeader) != "":
				cancelled[agent] += bytes
				noCancelling[agent] = cancelled[agent] > storeSize/cancelledShare
				continue
			case stream == s.Tasks:
				bytes *= 2 // for its verdict
			}
			h := cmp.Or(holdings[agent], &holding{})
			h.values = append(h.values, unchargedValue{stream: stream, seq: m.Sequence, bytes: bytes, storedAt: m.Time.UnixNano()})
			h.bytes += bytes
			holdings[agent] = h
		}
	}
	s.uncharged.noCancelling.Store(&noCancelling)
	return holdings, nil
}

// fairLimit is the most bytes that each agent may keep, so that they all fit the room. What small holdings
// leave over goes to the large ones.
func fairLimit(holdings map[string]*holding, room int64) int64 {
	smallestFirst := slices.SortedFunc(maps.Values(holdings), func(a, b *holding) int { return cmp.Compare(a.bytes, b.bytes) })
	left := room
	for i, h := range smallestFirst {
		share := left / int64(len(smallestFirst)-i)
		if h.bytes > share {
			return share
		}
		left -= h.bytes
	}
	return room
}

// shrinkHolding removes an agent's oldest values until it has no more than so many bytes.
func (s *Store) shrinkHolding(ctx context.Context, agent string, h *holding, most int64) error {
	if h.bytes <= most {
		return nil
	}
	s.log.Warn().Str("agent", agent).Int64("bytes", h.bytes).
		Msg("an agent's refused, invalid and repeated intents take too much of the store, so the oldest answers to them are removed early")
	slices.SortFunc(h.values, func(a, b unchargedValue) int { return cmp.Compare(a.storedAt, b.storedAt) })
	var removing errgroup.Group
	removing.SetLimit(removalsAtOnce)
	for _, v := range h.values {
		if h.bytes <= most {
			break
		}
		h.bytes -= v.bytes
		removing.Go(func() error {
			if v.stream == s.Tasks {
				return s.removeRefused(ctx, v.seq)
			}
			return s.Verdicts.failed("remove from", s.Verdicts.remove(ctx, v.seq))
		})
	}
	return removing.Wait()
}

// removeRefused removes a refused task, unless its intent is yet to be acknowledged. The verdict goes first,
// since one without a record shows a loss.
func (s *Store) removeRefused(ctx context.Context, seq uint64) error {
	m, err := s.Tasks.at(ctx, seq)
	if m == nil {
		return s.Tasks.failed("read", err)
	}
	e, _ := s.entryOf(m)
	if e.Task == nil {
		return nil
	}
	if held, err := s.Holds(ctx, task.Driver{Seq: e.Task.IntentSeq}); err != nil || held {
		return err
	}
	if err := s.Verdicts.removeKey(ctx, verdictKey(e.Task.Verdict())); err != nil {
		return err
	}
	return s.Tasks.failed("remove from", s.Tasks.remove(ctx, seq))
}
