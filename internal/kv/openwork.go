package kv

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"hash/maphash"
	"strings"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// survey caches the result of reading all unfinished work, which takes long when there is a backlog.
type survey[T any] struct {
	value T
	// asOf is a time before the reading began.
	asOf, renewAt time.Time
}

// renew reads the value again, unless that would take more than a fifth of the janitor's time.
func (s *survey[T]) renew(ctx context.Context, read func(context.Context) (T, error)) error {
	began := time.Now()
	if began.Before(s.renewAt) {
		return nil
	}
	value, err := read(ctx)
	if err == nil {
		s.value, s.asOf, s.renewAt = value, began, began.Add(5*time.Since(began))
	}
	return err
}

// eachStored calls take for each message that a stream holds now. It asks for them one by one, because
// a work queue allows no consumer beside the workers'.
func (st *Stream) eachStored(ctx context.Context, take func(*Message) error) error {
	state, err := st.State(ctx)
	for from := state.FirstSeq; err == nil && from <= state.LastSeq; {
		var m *Message
		if m, err = st.next(ctx, ">", from); m == nil || m.Sequence > state.LastSeq {
			return st.failed("read", err)
		}
		from, err = m.Sequence+1, take(m)
	}
	return err
}

// keySet holds record keys as hashes, to stay small beside a large backlog. A collision only keeps a
// task for longer.
type keySet map[uint64]struct{}

var keySeed = maphash.MakeSeed()

func (k keySet) add(key string) { k[maphash.String(keySeed, key)] = struct{}{} }

func (k keySet) has(key string) bool {
	_, ok := k[maphash.String(keySeed, key)]
	return ok
}

// queuedKeys returns the record keys that stored intents name: their own and their dependencies'.
func (s *Store) queuedKeys(ctx context.Context) (keySet, error) {
	keys := keySet{}
	return keys, s.Intents.eachStored(ctx, func(m *Message) error {
		agent, _ := address(m.Subject)
		in, _ := intent.Parse(m.Data)
		keys.add(task.RecordKey(agent, in.Key))
		for _, key := range in.Dependencies() {
			keys.add(task.RecordKey(agent, key))
		}
		return nil
	})
}

// lockUsers holds the lowest intent sequence among the unfinished work that may still take a lock. Work
// is listed under its lock if that is known, and otherwise under its target.
type lockUsers struct{ byLock, byTarget map[string]uint64 }

// anyTarget lists the work whose target is not known.
const anyTarget = "*"

func lower(lowest map[string]uint64, name string, seq uint64) {
	lowest[name] = min(cmp.Or(lowest[name], seq), seq)
}

// need reports whether an update older than the last one that a lock has applied may still come. Without
// the lock, it would overwrite the newer one. An empty target stands for any.
func (u lockUsers) need(name, target string, lock task.Lock) bool {
	older := func(seq uint64) bool { return seq != 0 && seq < lock.Applied }
	return older(u.byLock[name]) || older(u.byTarget[target]) || older(u.byTarget[anyTarget])
}

func (u lockUsers) addTarget(target string, seq uint64) {
	lower(u.byTarget, target, seq)
	lower(u.byTarget, "", seq)
}

// lockUsers finds every unfinished task through the message or the entry that it waits by.
func (s *Store) lockUsers(ctx context.Context) (lockUsers, error) {
	u := lockUsers{map[string]uint64{}, map[string]uint64{}}
	targets, err := s.IntentQueue().Targets(ctx)
	for _, target := range targets {
		first, nextErr := s.IntentQueue().Next(ctx, target, 0)
		if err = errors.Join(err, nextErr); first != nil {
			u.addTarget(target, first.Seq)
		}
	}
	if err != nil {
		return u, err
	}
	// A task enters its next stream before it leaves the last, and all moves start or end with a decision.
	for _, stream := range []*Stream{s.Decisions, s.timers, s.waiters, s.Reviews, s.DeadLetters, s.Decisions} {
		err := stream.eachStored(ctx, func(m *Message) error {
			named := struct {
				Task string `json:"task"`
			}{m.Subject[strings.LastIndexByte(m.Subject, '.')+1:]}
			if stream == s.Decisions {
				_ = json.Unmarshal(m.Data, &named) // an unreadable decision names no task
			}
			key, ok := task.RecordKeyOf(named.Task)
			if !ok || m.Header.Get(wire.ReasonHeader) == string(wire.InvalidIntent) {
				return nil
			}
			t, err := s.LoadChecked(ctx, key)
			switch {
			case errors.Is(err, task.ErrMissing):
			case task.Unreadable(err): // it may be an update of any resource
				lower(u.byTarget, anyTarget, intentSeqOf(named.Task))
			case err != nil:
				return err
			case t.Status.Final():
			case t.Lock != "":
				lower(u.byLock, t.Lock, t.IntentSeq)
			case t.Kind == "": // it has not run yet, so it may still turn out to need a lock
				u.addTarget(t.Target, t.IntentSeq)
			}
			return nil
		})
		if err != nil {
			return u, err
		}
	}
	return u, nil
}
