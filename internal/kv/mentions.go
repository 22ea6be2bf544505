package kv

import (
	"context"
	"encoding/json"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// Place is a stream whose messages each lead to an unfinished task.
type Place int

// With its intent, these are all that can lead to a task.
const (
	InDecisions Place = iota
	InTimers
	InWaitLists
	InReviews
	InDeadLetters
)

// Mention is a message that names a task.
type Mention struct {
	Task  string
	Place Place
	// Action is empty unless the message is a decision.
	Action task.Action
}

// EachMention calls take for each message that names a task, in one place after another.
func (s *Store) EachMention(ctx context.Context, places []Place, take func(Mention) error) error {
	streams := [...]*Stream{
		InDecisions: s.Decisions, InTimers: s.timers, InWaitLists: s.waiters, InReviews: s.Reviews, InDeadLetters: s.DeadLetters,
	}
	for _, place := range places {
		err := streams[place].eachStored(ctx, func(m *Message) error {
			mention := s.mentionOf(place, m)
			if _, isID := task.RecordKeyOf(mention.Task); !isID {
				return nil
			}
			return take(mention)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// mentionOf goes by the key wherever that has the task's id, so that a damaged value still names its task.
func (s *Store) mentionOf(place Place, m *Message) Mention {
	mention := Mention{Place: place}
	switch {
	case place == InDecisions:
		var named struct {
			Task   string      `json:"task"`
			Action task.Action `json:"action"`
		}
		_ = json.Unmarshal(m.Data, &named) // an unreadable decision names no task
		mention.Task = named.Task
		mention.Action = named.Action
	case place == InWaitLists:
		mention.Task = s.waiterOf(m).Task
	case m.Header.Get(wire.ReasonHeader) != string(wire.InvalidIntent): // an invalid intent has no task
		_, mention.Task = address(m.Subject) // the last token
	}
	return mention
}

// EachIntent calls take for each stored intent. One that is not valid has as much as could be read of it.
func (s *Store) EachIntent(ctx context.Context, take func(m task.Message, valid bool)) error {
	return s.Intents.eachStored(ctx, func(m *Message) error {
		agent, target := address(m.Subject)
		in, err := intent.Parse(m.Data)
		take(task.Message{Agent: agent, Target: target, Seq: m.Sequence, StoredAt: m.Time, Intent: in}, err == nil)
		return nil
	})
}

// eachStored calls take for each message that a stream holds now. It asks for them one by one, because
// a work queue allows no consumer beside the workers'.
func (st *Stream) eachStored(ctx context.Context, take func(*Message) error) error {
	state, err := st.State(ctx)
	if err != nil {
		return err
	}
	for from := state.FirstSeq; from <= state.LastSeq; {
		m, err := st.next(ctx, ">", from)
		if m == nil || m.Sequence > state.LastSeq {
			return st.failed("read", err)
		}
		if err := take(m); err != nil {
			return err
		}
		from = m.Sequence + 1
	}
	return nil
}
