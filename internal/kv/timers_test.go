package kv

import (
	"encoding/json"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// fired waits until that many timers are left and that many decisions stored, and returns their tasks.
func (f *testStore) fired(left, decisions int) (tasks []string) {
	f.Helper()
	f.until("timers to fire", func() bool { return f.count(f.timers) == left && f.count(f.Decisions) >= decisions })
	for from := uint64(0); ; {
		m, err := f.Decisions.next(f.Context(), "blog", from)
		if f.must(err); m == nil {
			slices.Sort(tasks)
			return tasks
		}
		var d task.Decision
		if f.must(json.Unmarshal(m.Data, &d)); d.Action != task.TimerFired {
			f.Errorf("stored %+v", d)
		}
		tasks, from = append(tasks, d.Task), m.Sequence+1
	}
}

func (f *testStore) setTimer(id string, at time.Time) {
	f.must(f.SetTimer(f.Context(), task.Timer{Task: id, Target: "blog", At: at}))
}

func TestOnlyTheLatestTimerOfATaskFires(t *testing.T) {
	f := newTestStore(t)
	now := time.Now()
	for _, id := range []string{"overdue", "postponed"} {
		f.setTimer(id, now.Add(-time.Hour))
	}
	f.setTimer("postponed", now.AddDate(500, 0, 0))
	f.setTimer("advanced", now.Add(time.Hour))
	f.background(f.RunTimers)
	f.background(f.RunTimers) // a second worker
	due := time.Now().Add(300 * time.Millisecond)
	f.setTimer("advanced", due)

	if got := f.fired(1, 2); !slices.Equal(got, []string{"advanced", "overdue"}) {
		t.Errorf("fired %v", got)
	}
	if time.Now().Before(due) {
		t.Error("a timer fired early")
	}
}

func TestTimerSetAgainForTheSameTimeFiresAgain(t *testing.T) {
	f := newTestStore(t)
	f.background(f.RunTimers)
	at := time.Now()
	for n := 1; n <= 2; n++ {
		f.setTimer("a", at)
		f.fired(0, n)
	}
}

func TestTimersSurviveARestartOfTheServer(t *testing.T) {
	f := newTestStore(t)
	f.background(f.RunTimers)
	f.setTimer("first", time.Now())
	f.fired(0, 1)
	due := time.Now().Add(300 * time.Millisecond)
	f.setTimer("meanwhile", due)
	f.restartServer(func() { time.Sleep(time.Until(due)) })
	f.setTimer("next", time.Now())
	if got := slices.Compact(f.fired(0, 3)); !slices.Equal(got, []string{"first", "meanwhile", "next"}) {
		t.Errorf("fired %v", got)
	}
}

func TestTimerStaysUntilItsDecisionIsStored(t *testing.T) {
	f := newTestStore(t)
	f.setTimer("a", time.Now())
	f.must(f.JS.DeleteStream(t.Context(), DecisionStream))
	if err := f.fire(t.Context(), 1); err == nil || f.count(f.timers) != 1 {
		t.Errorf("firing gave %v, and left %d timers", err, f.count(f.timers))
	}
}

func TestReviewFromAWorkerWithoutTimersFiresOnce(t *testing.T) {
	f := newTestStore(t)
	f.must(f.Enqueue(t.Context(), wire.Verdict{Agent: "writer", Target: "blog", Task: "new", Status: wire.NeedsReview}, nil))
	f.must(f.Reviews.put(t.Context(), "writer.blog.old", nil, []byte("{}")))
	var from uint64
	f.must(f.fireForOldReviews(t.Context(), &from))
	if got := f.fired(0, 1); !slices.Equal(got, []string{"old"}) || from != 3 {
		t.Errorf("fired %v, and goes on at %d", got, from)
	}
}

func TestStoreOfTheFirstReleaseOpens(t *testing.T) {
	f := newTestStore(t)
	f.must(errors.Join(f.JS.DeleteStream(t.Context(), f.timers.name), f.JS.DeleteStream(t.Context(), f.waiters.name)))
	opened, err := Open(t.Context(), f.Conn)
	f.must(err)
	if _, err := opened.Load(t.Context(), "none"); !errors.Is(err, task.ErrMissing) {
		t.Error(err)
	}
}
