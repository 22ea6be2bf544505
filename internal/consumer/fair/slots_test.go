package fair

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
)

func TestFreeSlotGoesToTheAgentThatHoldsFewest(t *testing.T) {
	for slots, want := range map[int]string{1: "b c a b a", 3: "b c a b a"} {
		synctest.Test(t, func(t *testing.T) {
			s := NewSlots(slots)
			entered := make(chan string, 10)
			for agent := range strings.FieldsSeq(strings.Repeat("a ", slots) + "a a b b c") {
				go func() {
					if s.Acquire(t.Context(), agent) == nil {
						entered <- agent
					}
				}()
				synctest.Wait()
			}
			var order []string
			for range slots + 5 {
				agent := <-entered
				order = append(order, agent)
				s.Release(agent)
				synctest.Wait()
			}
			if got := strings.Join(order[slots:], " "); got != want || len(s.holders) > 0 {
				t.Errorf("with %d slots the order is %s, and %d agents are remembered", slots, got, len(s.holders))
			}
		})
	}
}

func TestWaiterThatLeavesTakesNoSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewSlots(1)
		if err := s.Acquire(t.Context(), "a"); err != nil {
			t.Fatal(err)
		}
		ctx, leave := context.WithCancel(t.Context())
		failed := make(chan error)
		go func() { failed <- s.Acquire(ctx, "b") }()
		synctest.Wait()
		leave()
		err := <-failed
		s.Release("a")
		if err == nil || s.free != 1 || len(s.holders)+len(s.waiting) > 0 {
			t.Errorf("the error is %v, and the slots are %+v", err, s)
		}
	})
}
