// Package clock has the helpers for time that the standard library lacks.
package clock

import (
	"context"
	"time"
)

// Sleep waits, and fails if the context ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Poll calls done until that returns true, with pauses between the calls that double from first up to longest.
// It ends early if sleep fails, and returns that error.
func Poll(first, longest time.Duration, sleep func(time.Duration) error, done func() bool) error {
	for pause := first; !done(); pause = min(2*pause, longest) {
		if err := sleep(pause); err != nil {
			return err
		}
	}
	return nil
}

// Later returns the later of two times.
func Later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
