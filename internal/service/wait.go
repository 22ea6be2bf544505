package service

import (
	"context"
	"time"

	"github.com/writeproof/writeproof/internal/clock"
	"github.com/writeproof/writeproof/internal/task"
)

// PollInterval is the longest that a wait goes without reading the task.
const PollInterval = time.Second

// WaitUntil calls done, which reads the task of an owner's key, until that returns true or ctx ends.
//
// What a wait reports comes from those reads alone, and their repetition alone makes sure that it ends.
// No subscription could do that: an admission and many decisions publish no verdict, and NATS drops
// what is published while a connection is down. A published verdict only cuts the pause between two
// reads short. Without it a caller would learn of a write up to a second late, unless thousands of
// waiters read the store many times a second. BenchmarkWait measures the difference.
func (s *Tasks) WaitUntil(ctx context.Context, owner task.Owner, key string, firstPause time.Duration, done func() bool) {
	if ctx.Err() != nil {
		done()
		return
	}
	verdicts, stop := s.Watch(owner, key)
	defer stop()
	Poll(ctx, verdicts, firstPause, done)
}

// Watch delivers the verdicts that are published on an owner's key, until stop is called. It can miss some.
func (s *Tasks) Watch(owner task.Owner, key string) (verdicts chan []byte, stop func()) {
	verdicts = make(chan []byte, 1)
	return verdicts, s.watcher.watch(owner.Agent, owner.RecordKey(key), verdicts)
}

// Poll calls done until it returns true: at once, on each signal, after pauses that double up to
// PollInterval, and a last time when ctx ends.
func Poll(ctx context.Context, signal <-chan []byte, pause time.Duration, done func() bool) {
	sleep := func(pause time.Duration) error {
		select {
		case <-signal:
		case <-time.After(pause):
		case <-ctx.Done():
		}
		return nil
	}
	_ = clock.Poll(pause, PollInterval, sleep, func() bool { // this sleep never fails
		last := ctx.Err() != nil
		return done() || last
	})
}
