package kv

import (
	"errors"
	"slices"
	"testing"

	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/task"
)

func TestListKeepsItsOrderAndItsDamagedEntries(t *testing.T) {
	f := newTestStore(t)
	ctx := t.Context()
	line := task.LineOf("blog", "post")
	entry := func(id string) task.Waiter { return task.Waiter{List: line, Task: id, Target: "blog"} }
	expect := func(list task.List, limit int, want ...string) {
		t.Helper()
		entries, err := f.FirstWaiters(ctx, list, limit)
		var got []string
		for _, e := range entries {
			got = append(got, e.Task)
		}
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("list %s: got %v, %v, want %v", list, got, err, want)
		}
	}
	for _, e := range []task.Waiter{entry("c-1"), {List: task.WaitersForLock("other"), Task: "a-2"}, entry("a-2"), entry("b-3"), entry("c-1")} {
		f.Must(f.AddWaiter(ctx, e))
	}
	expect(line, 10, "c-1", "a-2", "b-3")
	expect(line, 1, "c-1")
	f.Must(errors.Join(f.RemoveWaiter(ctx, entry("c-1")), f.RemoveWaiter(ctx, entry("c-1"))))
	f.Must(f.waiters.put(ctx, waiterKey(entry("c-1")), nil, []byte("{damaged")))
	expect(line, 10, "a-2", "b-3", "c-1")

	before := f.Conn.Stats().OutMsgs
	expect(task.DependentsOf("nobody"), 1)
	if f.Conn.Stats().OutMsgs != before+1 {
		t.Error("an empty list took more than one request")
	}
}

func TestCopiedValuesShareTheMeasuredRoom(t *testing.T) {
	const mib = 1 << 20
	s := &Store{}
	expect := func(bytes int, want strategies.Room) {
		t.Helper()
		if got := s.ReserveRoom(bytes); got != want {
			t.Errorf("%d bytes: got %d, want %d", bytes, got, want)
		}
	}
	expect(mib, strategies.RoomTaken) // nothing has been measured yet
	s.valueRoom.refill(Space{Size: 16 * mib, Room: 8 * mib})
	expect(mib, strategies.RoomGranted)
	expect(mib, strategies.RoomTaken)
	s.valueRoom.refill(Space{Size: 16 * mib, Room: 5 * mib})
	expect(mib, strategies.StoreFull)
}

func TestStoreOfTheFirstReleaseOpens(t *testing.T) {
	f := newTestStore(t)
	f.Must(errors.Join(f.JS.DeleteStream(t.Context(), f.timers.name), f.JS.DeleteStream(t.Context(), f.waiters.name)))
	opened, err := Open(t.Context(), f.Conn)
	f.Must(err)
	if _, err := opened.Load(t.Context(), "none"); !errors.Is(err, task.ErrMissing) {
		t.Error(err)
	}
}

func TestEntryIsSeenRightAfterEveryListWasEmpty(t *testing.T) {
	f := newTestStore(t)
	entry := task.Waiter{List: task.DependentsOf("a"), Task: "b-1"}
	count := func() (n int) {
		f.Must(f.EachWaiter(t.Context(), entry.List, func(task.Waiter) error { n++; return nil }))
		return n
	}
	before := count()
	f.Must(f.AddWaiter(t.Context(), entry))
	if after := count(); before != 0 || after != 1 {
		t.Errorf("%d entries, and then %d", before, after)
	}
}
