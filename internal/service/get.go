package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/limit"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// ErrNoTask means that nothing is stored under an id or a key.
var ErrNoTask = errors.New("no such task")

// Ref names a task, either by its id or by its agent, user and key. With an id, a user finds only their own.
type Ref struct {
	Task             string
	Agent, User, Key string
	// Fingerprint, with Task, names an intent that may still be queued. See [RefOf].
	Fingerprint string
}

// Owner is the agent and the user whose key is named.
func (r Ref) Owner() task.Owner { return task.Owner{Agent: r.Agent, User: r.User} }

// RefOf names the task of a verdict. A queued intent has no task yet, and another intent with the
// same key may be ahead of it. So it is named by the id that it would get and by its fingerprint.
func RefOf(v wire.Verdict) Ref {
	if v.Task != "" {
		return Ref{Task: v.Task}
	}
	return Ref{Task: task.NewID(task.RecordKeyFor(v), v.IntentSeq), Fingerprint: v.Fingerprint}
}

// Get returns a task as it is now.
func (s *Tasks) Get(ctx context.Context, ref Ref) (Item, error) {
	item, err := s.get(ctx, ref)
	if err == nil && ref.Task != "" && ref.User != "" && item.Verdict.User != ref.User {
		return Item{}, fmt.Errorf("%w: that user has none with the id %.80q", ErrNoTask, ref.Task)
	}
	return item, err
}

func (s *Tasks) get(ctx context.Context, ref Ref) (Item, error) {
	id, key := strings.ToLower(strings.TrimSpace(ref.Task)), ref.Owner().RecordKey(ref.Key)
	if ref.Task != "" {
		var ok bool
		key, ok = task.RecordKeyOf(id)
		if !ok {
			return Item{}, fmt.Errorf("%w: %.80q is not a task's id (a key needs its agent)", ErrNoTask, ref.Task)
		}
		if ref.Fingerprint != "" {
			return s.getByIntent(ctx, id, key, ref.Fingerprint)
		}
	}
	item, err := s.Load(ctx, key)
	damage, damaged := errors.AsType[*task.DamagedError](err)
	switch {
	case err == nil && (id == "" || id == item.Record.ID):
		return item, nil
	case damaged:
		return s.getDamaged(ctx, id, ref, damage)
	case err != nil && !errors.Is(err, task.ErrMissing):
		return Item{}, err
	case id == "":
		return Item{}, fmt.Errorf("%w: agent %.80q has none with the key %.255q: %w", ErrNoTask, ref.Agent, ref.Key, err)
	}
	return s.GetRefused(ctx, "", "", id)
}

// Load reads a record. Every front end's view of a task comes from here.
func (s *Tasks) Load(ctx context.Context, recordKey string) (Item, error) {
	t, err := s.store.Load(ctx, recordKey)
	if err != nil {
		return Item{}, err
	}
	return s.ItemOf(ctx, t), nil
}

// ItemOf returns the item of a record that has just been read.
func (s *Tasks) ItemOf(ctx context.Context, t *task.Task) Item {
	s.refreshWait(ctx, t)
	return Item{Verdict: t.Verdict(), Intent: t.Intent.Effective(), Record: t}
}

// getByIntent tells what became of the intent with this fingerprint, whose task would have this id.
func (s *Tasks) getByIntent(ctx context.Context, id, recordKey, fingerprint string) (Item, error) {
	seq, _ := strconv.ParseUint(strings.TrimPrefix(id, recordKey+"-"), 10, 64) // RecordKeyOf has checked it
	// Read the queue first, because an intent leaves it only after its task is stored.
	queued, err := s.store.IntentQueue().At(ctx, max(seq, 1))
	if err != nil {
		return Item{}, err
	}
	item, err := s.Load(ctx, recordKey)
	t := item.Record
	switch {
	case err == nil && t.Fingerprint != fingerprint:
		m := task.Message{Agent: t.Agent, Target: t.Target, Seq: seq, StoredAt: t.UpdatedAt, Intent: &intent.Intent{Key: t.Intent.Key, User: t.Intent.User}}
		return Item{Verdict: m.KeyReused(fingerprint, t, time.Now().UTC())}, nil
	case !errors.Is(err, task.ErrMissing):
		return item, err
	case queued != nil:
		if err := limit.Reserve(ctx, queued.Data); err != nil {
			return Item{}, err
		}
		in, fault := intent.Parse(queued.Data)
		m := task.Message{Agent: queued.Agent, Target: queued.Target, Seq: seq, StoredAt: queued.StoredAt, Intent: in}
		if fault == nil && m.RecordKey() == recordKey {
			v, err := queuedOrCancelled(m, err)
			return Item{Verdict: v}, err
		}
	}
	return Item{}, ErrNoTask
}

// GetRefused finds the verdict on an intent that made no task. Agent and target may be empty, which is slower.
func (s *Tasks) GetRefused(ctx context.Context, agent, target, id string) (item Item, err error) {
	entry, err := s.store.FindQueued(ctx, agent, target, id)
	if err != nil {
		return Item{}, err
	} else if entry != nil && entry.Verdict.Reason == wire.InvalidIntent {
		item = Item{Verdict: entry.Verdict, Intent: entry.Intent, letter: entry}
	}
	v, err := s.store.Latest(ctx, cmp.Or(agent, "*"), cmp.Or(target, "*"), id)
	switch {
	case err != nil:
		return Item{}, err
	case v != nil && (v.Reason == wire.InvalidIntent || v.Reason == wire.KeyReused):
		item.Verdict = *v
	case item.letter == nil:
		return Item{}, fmt.Errorf("%w: %s (a finished task is removed after its retention)", ErrNoTask, id)
	}
	return item, nil
}

// getDamaged rebuilds a task whose record is damaged from the queue that it waits in.
func (s *Tasks) getDamaged(ctx context.Context, id string, ref Ref, damage *task.DamagedError) (Item, error) {
	entry, err := s.findQueued(ctx, id, ref)
	if err != nil {
		return Item{}, err
	}
	if entry == nil {
		return Item{}, fmt.Errorf("%w; publish its intent again to bring it up for review", damage)
	}
	return DamagedItem(*entry, damage), nil
}

// findQueued returns a task's entry in either queue, or nil. Without an id it goes by the agent and the key.
func (s *Tasks) findQueued(ctx context.Context, id string, ref Ref) (*kv.Row, error) {
	if id != "" {
		return s.store.FindQueued(ctx, "", "", id)
	}
	for _, source := range []kv.Source{kv.FromReviews, kv.FromDeadLetters} {
		for entry, err := range s.store.List(ctx, kv.Listing{Source: source, Agent: ref.Agent}) {
			if err != nil {
				return nil, err
			}
			if entry.Verdict.Key == ref.Key && entry.Verdict.User == ref.User && entry.Verdict.Reason != wire.InvalidIntent {
				return &entry, nil
			}
		}
	}
	return nil, nil
}

// DamagedItem rebuilds a task from its queue entry.
func DamagedItem(entry kv.Row, damage *task.DamagedError) Item {
	salvage := task.SalvageOf(entry.Verdict)
	if entry.Intent != nil {
		in, _ := intent.Parse(entry.Intent)
		salvage.Fingerprint = in.Fingerprint(salvage.Target)
	}
	t := new(task.Recover(salvage.Remains(damage), entry.Verdict.At.In(time.UTC)))
	return Item{Verdict: t.Verdict(), Intent: entry.Intent, Record: t, damage: damage}
}

// AffectsOneTask reports whether work on other tasks can go on after this result.
func AffectsOneTask(err error) bool {
	return err == nil || errors.Is(err, ErrRefused) || errors.Is(err, ErrNoTask) || task.Unreadable(err)
}
