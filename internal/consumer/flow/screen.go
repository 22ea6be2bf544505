package flow

import (
	"context"
	"errors"
	"time"

	"github.com/writeproof/writeproof/internal/fleet"
	"github.com/writeproof/writeproof/internal/kv"
)

// This file is for people who act on what a page has shown them, which may be out of date.

// ErrOtherPause means that the target is under a pause that the person has not seen. Nothing was changed.
var ErrOtherPause = errors.New("the target is under another pause")

// Target returns one target's status, without its backlog.
func (b *Board) Target(ctx context.Context, target string) (Status, error) {
	v, err := b.store.LoadFlow(ctx, kv.FlowState, target)
	ask, cancel := context.WithTimeout(ctx, servedTimeout)
	defer cancel()
	status := statusOf(decodeState(v), now())
	status.Target, status.Served = target, fleet.Served(ask, b.store, target)
	return status, err
}

// PauseRunning is Pause, but fails if a pause by someone else, or with another note, came first.
func (b *Board) PauseRunning(ctx context.Context, target, by, note string) error {
	if err := b.Pause(ctx, target, by, note); err != nil {
		return err
	}
	v, err := b.store.LoadFlow(ctx, kv.FlowState, target)
	if s := decodeState(v); err == nil && s.paused() && (s.Pause.By != by || s.Pause.Note != note) {
		return ErrOtherPause
	}
	return err
}

// EndPause is Resume for the pause that began at a time. It does nothing if the target is not paused.
func (b *Board) EndPause(ctx context.Context, target string, pausedAt time.Time) error {
	var other bool
	err := b.update(ctx, target, func(s *state) {
		other = s.paused() && !s.Pause.At.Equal(pausedAt)
		if s.paused() && !other {
			s.resume(now())
		}
	})
	if err == nil && other {
		return ErrOtherPause
	}
	return err
}
