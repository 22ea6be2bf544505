package maintenance

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/loop"
	"github.com/writeproof/writeproof/internal/task"
)

// fired waits until that many timers are left and that many decisions stored, and returns their tasks.
func (f *testStore) fired(left, decisions int) (tasks []string) {
	f.Helper()
	f.Until("timers to fire", func() bool { return f.Count(timerStream) == left && f.Count(kv.DecisionStream) >= decisions })
	for from := uint64(0); ; {
		m, err := f.DecisionQueue().Next(f.Context(), "blog", from)
		f.Must(err)
		if m == nil {
			slices.Sort(tasks)
			return tasks
		}
		var d task.Decision
		f.Must(json.Unmarshal(m.Data, &d))
		if d.Action != task.TimerFired {
			f.Errorf("stored %+v", d)
		}
		tasks = append(tasks, d.Task)
		from = m.Seq + 1
	}
}

func (f *testStore) timers() *timers { return &timers{store: f.Store} }

func (f *testStore) runTimers(ctx context.Context) {
	loop.Loop{Pass: f.timers().follow, Pause: loop.Every(refireAfter / 4)}.Run(ctx, zerolog.Nop())
}

func (f *testStore) setTimer(id string, at time.Time) {
	f.Must(f.SetTimer(f.Context(), task.Timer{Task: id, Target: "blog", At: at}))
}

func TestOnlyTheLatestTimerOfATaskFires(t *testing.T) {
	f := newTestStore(t)
	now := time.Now()
	for _, id := range []string{"overdue", "postponed"} {
		f.setTimer(id, now.Add(-time.Hour))
	}
	f.setTimer("postponed", now.AddDate(500, 0, 0))
	f.setTimer("advanced", now.Add(time.Hour))
	f.Background(f.runTimers)
	f.Background(f.runTimers) // a second worker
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
	f.Background(f.runTimers)
	at := time.Now()
	for n := 1; n <= 2; n++ {
		f.setTimer("a", at)
		f.fired(0, n)
	}
}

func TestTimersSurviveARestartOfTheServer(t *testing.T) {
	f := newTestStore(t)
	f.Background(f.runTimers)
	f.setTimer("first", time.Now())
	f.fired(0, 1)
	due := time.Now().Add(300 * time.Millisecond)
	f.setTimer("meanwhile", due)
	f.Restart(func() { time.Sleep(time.Until(due)) })
	f.setTimer("next", time.Now())
	if got := slices.Compact(f.fired(0, 3)); !slices.Equal(got, []string{"first", "meanwhile", "next"}) {
		t.Errorf("fired %v", got)
	}
}

func TestTimerStaysUntilItsDecisionIsStored(t *testing.T) {
	f := newTestStore(t)
	f.setTimer("a", time.Now())
	f.Must(f.JS.DeleteStream(t.Context(), kv.DecisionStream))
	if err := f.timers().fire(t.Context(), 1); err == nil || f.Count(timerStream) != 1 {
		t.Errorf("firing gave %v, and left %d timers", err, f.Count(timerStream))
	}
}

func TestReviewFromAWorkerWithoutTimersFiresOnce(t *testing.T) {
	f := newTestStore(t)
	f.Must(f.Enqueue(t.Context(), wire.Verdict{Agent: "writer", Target: "blog", Task: "new", Status: wire.NeedsReview}, nil))
	f.Put(kv.ReviewStream, "writer.blog.old", nil, "{}")
	timing := f.timers()
	if err := timing.fireForOldReviews(t.Context()); !errors.Is(err, loop.ErrDone) {
		t.Errorf("the pass gave %v", err)
	}
	if got := f.fired(0, 1); !slices.Equal(got, []string{"old"}) || timing.nextReview != 3 {
		t.Errorf("fired %v, and goes on at %d", got, timing.nextReview)
	}
}

func TestDamagedTimerFiresForTheTaskThatItsKeyNames(t *testing.T) {
	f := setUpJanitor(t)
	var want []string
	for i, damaged := range []string{"{damaged", "", "{}", `{"task": "other", "target": "blog", "at": "2500-01-01T00:00:00Z"}`} {
		id := f.store(fmt.Sprint(i), 1, wire.AwaitingApproval, func(*task.Task) {}).ID
		f.Put(timerStream, id, nil, damaged)
		want = append(want, id)
	}
	f.Put(timerStream, task.NewID(task.Owner{Agent: "writer"}.RecordKey("gone"), 1), nil, "{damaged")
	f.Background(f.runTimers)
	slices.Sort(want)
	if got := f.fired(0, 0); !slices.Equal(got, want) {
		t.Errorf("fired %v, want %v", got, want)
	}
}
