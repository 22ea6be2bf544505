package kv

import (
	"context"
	"errors"
	"maps"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nuid"

	"github.com/writeproof/writeproof/client/groupcommit"
	"github.com/writeproof/writeproof/internal/broker"
	"github.com/writeproof/writeproof/internal/clock"
	"github.com/writeproof/writeproof/internal/task"
)

const (
	// writeIDHeader identifies one write, so that its sender can recognize it after a lost response.
	writeIDHeader = "Writeproof-Write"
	// tombstoneHeader is on what the KV API leaves in place of a deleted value.
	tombstoneHeader = "KV-Operation"

	retryPause = 100 * time.Millisecond
)

// The server's answers to a publish that expected another last sequence. It gives the second while
// another write to the subject is being replicated, which may yet fail.
const (
	codeWrongSequence    jetstream.ErrorCode = 10071
	codeSequenceInFlight jetstream.ErrorCode = 10164
)

// lostRace reports whether a publish failed because the subject's last sequence is another.
func lostRace(err error) bool { return broker.HasCode(err, codeWrongSequence) }

// raceOpen reports whether a publish failed because another to its subject is not yet decided.
func raceOpen(err error) bool { return broker.HasCode(err, codeSequenceInFlight) }

func isTombstone(m *Message) bool { return m.Header.Get(tombstoneHeader) != "" }

// compareAndSet stores a value if the key's last sequence is the expected one, which is 0 for a key
// with no value. It returns the new sequence, or task.ErrConflict.
//
// A write whose response is lost has nearly always been applied. So it is sent again until the server
// responds or the context ends, and a conflict counts as success if the stored value has this write's id.
func (st *Stream) compareAndSet(ctx context.Context, key string, header nats.Header, data []byte, expect uint64) (uint64, error) {
	id := nuid.Next()
	creating := expect == 0
	mayBeStored := false
	batchFailed := false
	for {
		m := &nats.Msg{Subject: st.subject(key), Data: data, Header: nats.Header{
			writeIDHeader: {id}, jetstream.ExpectedLastSubjSeqHeader: {strconv.FormatUint(expect, 10)},
		}}
		maps.Copy(m.Header, header)
		if expect != 0 {
			st.rollUp(m)
		}
		seq, err := st.write(ctx, m)
		batchFailed = batchFailed || errors.Is(err, groupcommit.ErrBatchFailed)
		_, refused := errors.AsType[*jetstream.APIError](err)
		switch {
		case err == nil:
			st.tally.wrote(expect)
			return seq, nil
		case raceOpen(err):
		case refused && (mayBeStored || lostRace(err)):
			last, removed, readErr := st.lastOrRemoved(ctx, key)
			switch {
			case readErr != nil:
			case last != nil && last.Header.Get(writeIDHeader) == id && batchFailed && st.isTaskBucket():
				// A batch that fails halfway leaves its first messages readable, and not synced. A claim that a
				// power cut could still undo must permit no send, so it is stored again as a write of its own.
				id = nuid.Next()
				expect = last.Sequence
				creating = false
				mayBeStored = false
				batchFailed = false
				continue
			case last != nil && last.Header.Get(writeIDHeader) == id:
				st.tally.wrote(expect)
				return last.Sequence, nil
			case last != nil && (removed || isTombstone(last)) && creating && last.Sequence != expect:
				expect = last.Sequence // the janitor or an operator has deleted the key
				continue
			case last == nil || last.Sequence == 0:
				st.noteUnreadable(key, err)
				fallthrough
			default:
				return 0, st.writeFailed(err)
			}
		case refused || errors.Is(err, nats.ErrMaxPayload) || errors.Is(err, nats.ErrConnectionClosed):
			return 0, st.writeFailed(err)
		case errors.Is(err, jetstream.ErrNoStreamResponse) && !mayBeStored:
			return 0, st.writeFailed(err)
		default:
			mayBeStored = true
		}
		if ended := clock.Sleep(ctx, retryPause); ended != nil {
			return 0, st.writeFailed(err)
		}
	}
}

func (st *Stream) writeFailed(err error) error {
	if lostRace(err) {
		return task.ErrConflict
	}
	return st.failed("write to", err)
}
