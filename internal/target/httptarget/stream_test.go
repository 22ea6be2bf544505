package httptarget

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/writeproof/writeproof/internal/config/profile"
)

func TestLargeResponsesToQueriesLeaveRoomForThoseOfTasks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The shared budget is made anew, since a wait on a channel from outside would stop the test's clock.
		defer func(shared chan struct{}) { largeResponses = shared }(largeResponses)
		largeResponses = make(chan struct{}, maxLarge)
		c := New(&profile.Target{Concurrency: 16})
		readOn := func(query bool) error {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			s := &Stream{client: c, ctx: ctx, conn: &conn{}, body: strings.NewReader("more"), size: largeBytes + 1, query: query}
			_, err := s.Read(make([]byte, 1))
			return err
		}
		var err error
		for range maxLargePerTarget {
			err = readOn(true)
		}
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("the last query got %v, and did not have to wait", err)
		}
		if err := readOn(false); err != nil {
			t.Errorf("a task's response cannot be read: %v", err)
		}
	})
}
