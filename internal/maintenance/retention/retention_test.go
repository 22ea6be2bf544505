package retention

import (
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
)

var (
	now  = time.Date(2026, 1, 5, 10, 0, 0, 0, time.UTC)
	rule = Rule{Retention: time.Hour, Now: now}
	// The retention of a value from old has just ended, and that of one from young has not.
	old   = now.Add(-time.Hour)
	young = old.Add(time.Nanosecond)
)

func TestEachFactAloneKeepsATask(t *testing.T) {
	unsettled := []task.Send{{Settled: now.Add(time.Second)}}
	for name, c := range map[string]struct {
		change func(*TaskFacts)
		want   Fate
	}{
		"nothing":                {func(*TaskFacts) {}, Goes},
		"young":                  {func(f *TaskFacts) { f.StoredAt = young }, TooYoung},
		"unfinished":             {func(f *TaskFacts) { f.Record.Status = wire.DeadLetter }, Stays},
		"queued":                 {func(f *TaskFacts) { f.Queued = true }, StaysForNow},
		"unsettled under a lock": {func(f *TaskFacts) { f.Record.Sends = unsettled }, StaysForNow},
		"unsettled with no lock": {func(f *TaskFacts) {
			f.Record.Sends = unsettled
			f.Record.Lock = ""
		}, Goes},
		"decision":   {func(f *TaskFacts) { f.DecisionStored = true }, StaysForNow},
		"dependents": {func(f *TaskFacts) { f.HasDependents = true }, StaysForNow},
		"verdict":    {func(f *TaskFacts) { f.VerdictStored = true }, StaysForNow},
	} {
		facts := TaskFacts{KeyFacts: KeyFacts{StoredAt: old}, Record: &task.Task{Status: wire.Confirmed}}
		facts.Record.UseLock("post")
		c.change(&facts)
		if got := rule.Task(facts); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestCancelledKeyOutlivesItsQueuedIntent(t *testing.T) {
	for facts, want := range map[KeyFacts]Fate{{StoredAt: old}: Goes, {StoredAt: young}: TooYoung, {StoredAt: old, Queued: true}: StaysForNow} {
		if got := rule.CancelledKey(facts); got != want {
			t.Errorf("%+v: got %d, want %d", facts, got, want)
		}
	}
}

func TestLockKeepsOnlyWhatUnfinishedWorkNeeds(t *testing.T) {
	lagging := task.Made{ID: "7", Settled: now.Add(time.Second)}
	settled := task.Made{ID: "7", Settled: now}
	updater := &task.Task{IntentSeq: 5}
	updater.Record(updater.Claim(task.Update, "", task.Guarantees{}, old).N, task.Response{Class: task.OK}, task.Retry{}, false, old)
	for name, c := range map[string]struct {
		facts LockFacts
		want  Fate
		free  task.Lock
	}{
		"nothing":          {facts: LockFacts{UsedAt: old, Lock: task.Lock{Applied: 5, Made: settled}}, want: Goes},
		"young":            {facts: LockFacts{UsedAt: young}, want: TooYoung},
		"held":             {facts: LockFacts{UsedAt: old, Held: true}, want: Stays},
		"no older work":    {facts: LockFacts{UsedAt: old, Lock: task.Lock{Applied: 5}, OldestUser: 5}, want: Goes},
		"a lagging create": {LockFacts{UsedAt: old, Lock: task.Lock{Task: "a", Made: lagging}}, StoredAgain, task.Lock{Made: lagging}},
		"older work":       {LockFacts{UsedAt: old, Lock: task.Lock{Applied: 5, Made: settled}, OldestUser: 4}, StoredAgain, task.Lock{Applied: 5}},
		"holder's update":  {LockFacts{UsedAt: old, Holder: updater, OldestUser: 4}, StoredAgain, task.Lock{Applied: 5}},
	} {
		got, free := rule.Lock(c.facts)
		if got != c.want || got == StoredAgain && free != c.free {
			t.Errorf("%s: got %d and %+v", name, got, free)
		}
	}
}

func TestDuplicateListOutlivesTheIntentsOfItsWindow(t *testing.T) {
	for facts, want := range map[DuplicateListFacts]Fate{
		{StoredAt: old}:   Goes,
		{StoredAt: young}: TooYoung,
		{StoredAt: old, OldestUser: now.Add(-time.Nanosecond)}: StaysForNow,
		{StoredAt: old, OldestUser: now}:                       Goes,
	} {
		if got := rule.DuplicateList(facts); got != want {
			t.Errorf("%+v: got %d, want %d", facts, got, want)
		}
	}
}

func TestUnfinishedWorkCountsForWhatItMayUse(t *testing.T) {
	in, err := intent.Parse([]byte(`{"key": "own", "operation": "create", "after": ["other"]}`))
	if err != nil {
		t.Fatal(err)
	}
	m := task.Message{Agent: "writer", Target: "blog", Seq: 7, StoredAt: old, Intent: in}
	keys := QueuedKeys{}
	keys.AddIntent(m)
	for key, want := range map[string]bool{"own": true, "other": true, "third": false} {
		if keys.Has(task.Owner{Agent: "writer"}.RecordKey(key)) != want {
			t.Errorf("%s: want %t", key, want)
		}
	}

	users := NewLockUsers()
	expect := func(lock, target string, want uint64) {
		t.Helper()
		if got := users.Oldest(lock, target); got != want {
			t.Errorf("lock %s of %q: got %d, want %d", lock, target, got, want)
		}
	}
	users.AddTask(m.Task("", now))
	expect("post", "blog", 7)
	expect("post", "", 7)
	expect("post", "shop", 0)
	users.AddUnreadable(task.NewID(task.Owner{Agent: "writer"}.RecordKey("damaged"), 3))
	users.AddUnreadable(task.AwaitedKey("blog", task.Owner{Agent: "writer"}.RecordKey("damaged")).Task) // it has no sequence
	expect("post", "shop", 3)
}
