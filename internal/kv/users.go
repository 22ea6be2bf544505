package kv

import (
	"context"
	"encoding/json"
	"regexp"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// No subject names an end user. So each record, verdict and queue entry that has one carries a hash of them in a
// header, and a search for a user reads only headers. An index would be faster to search, but would cost each
// task one more write, which a crash could lose.

// whoseHeader holds that hash. An erased value has none.
const whoseHeader = "Writeproof-Whose"

func hashUser(user string) string { return task.Owner{User: user}.Digest("user", "") }

// withUser adds the user, if there is one, to the headers of a value.
func withUser(header nats.Header, user string) nats.Header {
	if user != "" {
		header.Set(whoseHeader, hashUser(user))
	}
	return header
}

// Footprint is where the store holds something of one of a user's keys, or of one intent that made no task.
type Footprint struct {
	// RecordKey is how the ids of its verdicts begin.
	RecordKey string
	// HasTask is true if something shows that there must be a record.
	HasTask bool
	// These hold sequences in the streams of those names.
	Intents, Verdicts, Reviews, DeadLetters []uint64
}

// maxIntentsOfKey bounds a footprint. Workers answer any further repeats of the key in their turn.
const maxIntentsOfKey = 10_000

// UserSearch finds what the store holds of one end user.
type UserSearch struct {
	// Found is by record key. The caller may delete from it.
	Found map[string]*Footprint

	store *Store
	// owner may lack the agent, which then is any.
	owner task.Owner
	hash  string
	// next has the sequence at which the search of each stream goes on.
	next map[*Stream]uint64
	news int
}

// SearchUser begins a search. It cannot tell a record's agent, and finds the user's records of all.
func (s *Store) SearchUser(owner task.Owner) *UserSearch {
	return &UserSearch{Found: map[string]*Footprint{}, store: s, owner: owner, hash: hashUser(owner.User), next: map[*Stream]uint64{}}
}

// Size is about how many messages the first Continue reads.
func (u *UserSearch) Size() (n int) {
	s := u.store
	for _, stream := range []*Stream{s.Intents, s.Tasks, s.Reviews, s.DeadLetters, s.Verdicts} {
		n += int(stream.CachedInfo().State.Msgs)
	}
	return n
}

// Continue reads what has been stored since it was last called, and reports whether any of that is the user's.
// It calls step for each message. The intents come first, because one leaves its stream only after its
// record or its verdict is stored.
func (u *UserSearch) Continue(ctx context.Context, step func()) (foundMore bool, err error) {
	s, before := u.store, u.news
	if err := u.readIntents(ctx, step); err != nil {
		return false, err
	}
	for _, stream := range []*Stream{s.Tasks, s.Reviews, s.DeadLetters, s.Verdicts} {
		if err := u.readHeaders(ctx, stream, step); err != nil {
			return false, err
		}
	}
	return u.news > before, nil
}

func (u *UserSearch) footprint(recordKey string) *Footprint {
	u.news++
	if u.Found[recordKey] == nil {
		u.Found[recordKey] = &Footprint{RecordKey: recordKey}
	}
	return u.Found[recordKey]
}

func (u *UserSearch) hasAgent(agent string) bool {
	return u.owner.Agent == "" || u.owner.Agent == agent
}

func (u *UserSearch) readIntents(ctx context.Context, step func()) error {
	stream := u.store.Intents
	state, err := stream.State(ctx)
	if err != nil {
		return err
	}
	for u.next[stream] <= state.LastSeq {
		m, err := stream.next(ctx, ">", u.next[stream])
		if m == nil {
			return stream.failed("read", err)
		}
		u.next[stream] = m.Sequence + 1
		step()
		u.takeIntent(workOf(m))
	}
	return nil
}

func (u *UserSearch) takeIntent(w *Work) {
	in, fault := intent.Parse(w.Data)
	if !u.hasAgent(w.Agent) || in.User != u.owner.User && (fault == nil || !namesUser(w.Data, u.owner.User)) {
		return
	}
	recordKey := task.Owner{Agent: w.Agent, User: in.User}.RecordKey(in.Key)
	if fault != nil || !wire.ValidName(w.Agent) || !wire.ValidName(w.Target) {
		recordKey, _ = task.RecordKeyOf(task.MessageID(w.Agent, w.Seq, w.StoredAt))
	}
	if f := u.footprint(recordKey); len(f.Intents) < maxIntentsOfKey {
		f.Intents = append(f.Intents, w.Seq)
	}
}

var userMember = regexp.MustCompile(`(?i)"user"\s*:\s*("(?:[^"\\]|\\.)*"|[0-9]+)`)

// namesUser is for an invalid intent, whose fault may have kept its user from being read.
func namesUser(data []byte, user string) bool {
	for _, match := range userMember.FindAllSubmatch(data, -1) {
		named := string(match[1])
		_ = json.Unmarshal(match[1], &named) // a number stays as it is written
		if named == user {
			return true
		}
	}
	return false
}

func (u *UserSearch) readHeaders(ctx context.Context, stream *Stream, step func()) error {
	state, err := stream.State(ctx)
	if err != nil || state.LastSeq < u.next[stream] {
		return err
	}
	for m, err := range stream.read(ctx, "", Range{From: u.next[stream], HeadersOnly: true}) {
		if err == nil {
			err = u.take(ctx, stream, m)
		}
		if err != nil {
			return err
		}
		u.next[stream] = m.Sequence + 1
		step()
		// A busy stream never ends. But a record that has changed meanwhile has moved to the end, and must be met there.
		if m.Sequence >= state.LastSeq && !stream.isTaskBucket() {
			break
		}
	}
	return nil
}

func (u *UserSearch) take(ctx context.Context, stream *Stream, m *Message) error {
	s, whose := u.store, m.Header.Get(whoseHeader)
	if whose == "" && stream == s.DeadLetters && m.Header.Get(wire.ReasonHeader) == string(wire.InvalidIntent) {
		return u.takeUnattributed(ctx, m.Sequence)
	}
	if whose != u.hash {
		return nil
	}
	key := stream.key(m.Subject)
	if stream == s.Tasks {
		u.footprint(strings.TrimPrefix(key, taskPrefix)).HasTask = true
		return nil
	}
	agent, _, _ := strings.Cut(key, ".")
	recordKey, isID := task.RecordKeyOf(key[strings.LastIndexByte(key, '.')+1:])
	if !isID || !u.hasAgent(agent) {
		return nil
	}
	f := u.footprint(recordKey)
	switch stream {
	case s.Reviews:
		f.Reviews = append(f.Reviews, m.Sequence)
	case s.DeadLetters:
		f.DeadLetters = append(f.DeadLetters, m.Sequence)
	default:
		f.Verdicts = append(f.Verdicts, m.Sequence)
		f.HasTask = f.HasTask || revisionOf(m) > 0
	}
	return nil
}

// takeUnattributed looks into an invalid intent that names no user, as far as it could be read.
func (u *UserSearch) takeUnattributed(ctx context.Context, seq uint64) error {
	s := u.store
	letter, err := s.DeadLetters.at(ctx, seq)
	if letter == nil || !namesUser(letter.Data, u.owner.User) {
		return s.DeadLetters.failed("read", err)
	}
	v := queueEntryOf(DeadLetters, letter).Verdict
	recordKey, isID := task.RecordKeyOf(v.Task)
	if !isID || !u.hasAgent(v.Agent) {
		return nil
	}
	f := u.footprint(recordKey)
	f.DeadLetters = append(f.DeadLetters, seq)
	answer, err := s.Verdicts.last(ctx, verdictKey(v))
	if answer != nil {
		f.Verdicts = append(f.Verdicts, answer.Sequence)
	}
	return s.Verdicts.failed("read", err)
}
