package service

import (
	"context"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// ErrBadCancel means that a request to cancel is malformed.
var ErrBadCancel = errors.New("the cancel request is invalid")

// CheckCancelKey fails with ErrBadCancel if no intent could have the key.
func CheckCancelKey(key string) error {
	if key == "" || len(key) > wire.MaxKeyBytes || !utf8.ValidString(key) {
		return fmt.Errorf("%w: the key must be a string of 1 to %d bytes of UTF-8", ErrBadCancel, wire.MaxKeyBytes)
	}
	return nil
}

// Cancel ends a task that cannot have changed anything. A ref with an agent and a key need not have
// a task yet. The reply says "cancelled" only once the store shows that the key can never write.
//
// It waits for a worker for as long as ctx lasts. After ErrNotApplied the outcome is still open.
func (s *Tasks) Cancel(ctx context.Context, ref Ref, by, note string, cancelKey KeyCanceller) (wire.CancelReply, error) {
	if err := CheckCancelKey(ref.Key); err != nil && ref.Task == "" {
		return wire.CancelReply{}, err
	}
	// Each round that does not end has lost a race with a worker, and so finds the task changed.
	for {
		item, err := s.Get(ctx, ref)
		_, keyCancelled := errors.AsType[*task.CancelledKey](err)
		v := item.Verdict
		switch {
		case keyCancelled:
			return s.keyCancelled(ctx, ref), nil
		case errors.Is(err, ErrNoTask) && ref.Task == "":
			request := KeyCancellation{ref.Owner().RecordKey(ref.Key), task.CancelledKey{By: by, Note: note, At: time.Now().UTC()}}
			stored, err := cancelKey(ctx, request)
			if err != nil {
				return wire.CancelReply{}, err
			}
			if stored {
				s.store.AnnounceCancelled(ref.Owner(), ref.Key)
				return s.keyCancelled(ctx, ref), nil
			}
		case err != nil:
			return wire.CancelReply{}, err
		case item.Record == nil:
			return wire.CancelReply{}, fmt.Errorf("%w: this intent was answered with %s and made no task; cancel its key instead", ErrRefused, v.Reason)
		case v.Final || item.Damaged():
			return wire.CancelReply{Cancelled: v.Status == wire.Rejected || v.Status == wire.Conflict, Verdict: &v}, nil
		default:
			v, tooLate, err := s.cancelTask(ctx, item, by, note)
			if tooLate || err != nil {
				return wire.CancelReply{Verdict: &v}, err
			}
		}
	}
}

// keyCancelled is the reply for a key that was cancelled before it had a task. It has a verdict if the key's
// intent is queued, and is found soon enough.
func (s *Tasks) keyCancelled(ctx context.Context, ref Ref) wire.CancelReply {
	ctx, cancel := context.WithTimeout(ctx, SearchTimeout)
	defer cancel()
	item, err := s.FindQueued(ctx, ref, "")
	if err != nil || item.Verdict.Reason != wire.Cancelled {
		return wire.CancelReply{Cancelled: true}
	}
	return wire.CancelReply{Cancelled: true, Verdict: &item.Verdict}
}

// cancelTask has a worker cancel a task at its current revision. If it reports neither an error nor
// that it is too late, the task has changed: it is cancelled, or must be looked at again.
func (s *Tasks) cancelTask(ctx context.Context, item Item, by, note string) (_ wire.Verdict, tooLate bool, err error) {
	decision, err := s.StoreDecision(ctx, item, Decision{Action: task.Cancel, By: by, Note: note}, uuid.NewString())
	if errors.Is(err, task.ErrTooLate) {
		return item.Verdict, true, nil
	} else if err != nil {
		return item.Verdict, false, err
	}
	v, err := s.AwaitDecision(ctx, item.Verdict, *decision)
	// A worker that has read the target refuses for good. Any other refusal means only that the task has changed.
	_, tooLate = errors.AsType[*RefusedError](err)
	if tooLate || errors.Is(err, ErrRefused) {
		err = nil
	}
	return v, tooLate, err
}

// KeyCancellation cancels a key that has no task yet.
type KeyCancellation struct {
	RecordKey string
	task.CancelledKey
}

// KeyCanceller stores a key's cancellation. It reports false if the key has got a task, or another
// cancellation, in the meantime.
type KeyCanceller func(context.Context, KeyCancellation) (stored bool, err error)

// CancelKey is the KeyCanceller of a connection that may write to the task bucket.
func (s *Tasks) CancelKey(ctx context.Context, request KeyCancellation) (stored bool, err error) {
	err = s.store.CancelKey(ctx, request.RecordKey, request.CancelledKey)
	if errors.Is(err, task.ErrConflict) {
		return false, nil
	}
	return err == nil, err
}
