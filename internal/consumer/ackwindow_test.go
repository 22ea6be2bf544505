package consumer

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

// fill enters the window until it is full, and then lets every ack be confirmed after a time.
func fill(t *testing.T, w *ackWindow, confirmedAfter time.Duration) (entered int) {
	ctx, cancel := context.WithTimeout(t.Context(), confirmedAfter)
	defer cancel()
	for ; ; entered++ {
		leave, err := w.enter(ctx)
		if err != nil {
			return entered
		}
		defer leave()
	}
}

func TestFewAcksGoAtOnceWhileTheStreamIsSlow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newAckWindow()
		for i, step := range []struct {
			pause, confirmedAfter time.Duration
			want                  int
		}{
			{0, slowAck / 2, maxAcking},
			{0, 2 * slowAck, maxAcking},
			{0, slowAck / 2, narrowAcks},
			{narrowFor, slowAck / 2, maxAcking},
		} {
			time.Sleep(step.pause)
			if got := fill(t, w, step.confirmedAfter); got != step.want {
				t.Errorf("step %d: %d acks went at once, want %d", i, got, step.want)
			}
		}
	})
}
