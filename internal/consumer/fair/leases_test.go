package fair

import (
	"slices"
	"testing"
	"time"
)

var (
	start = time.Unix(1e9, 0)
	seven = Intent{Agent: "a", Seq: 7}
)

func note(worker string, verb Verb, length time.Duration) Note {
	return Note{Worker: worker, Verb: verb, Intents: []Intent{seven}, For: length}
}

func TestFirstWorkerToAskHasTheIntentUntilItFallsSilent(t *testing.T) {
	l := NewLeases()
	for _, step := range []struct {
		worker     string
		after      time.Duration
		won, first bool
	}{
		{"x", 0, true, true},
		{"y", time.Second, false, false},
		{"x", 20 * time.Second, true, false},
		{"y", 40 * time.Second, false, false},
		{"y", 50 * time.Second, true, false},
	} {
		grant, won := l.Apply(note(step.worker, Take, 30*time.Second), start.Add(step.after))[seven.Seq]
		if won != step.won || grant.First != step.first {
			t.Errorf("%+v: won is %t, with %+v", step, won, grant)
		}
	}
}

func TestIntentIsDueAfterItsDelayOrItsLease(t *testing.T) {
	l := NewLeases()
	expect := func(after time.Duration, want ...Intent) {
		t.Helper()
		if due := l.Due(10, 0, start.Add(after)); !slices.Equal(due, want) {
			t.Errorf("after %s, due are %v", after, due)
		}
	}
	l.Apply(note("x", Take, 30*time.Second), start)
	l.Apply(note("y", PutOff, 0), start) // it is not the holder
	expect(29 * time.Second)
	expect(30*time.Second, seven)
	l.Apply(note("x", PutOff, time.Second), start)
	expect(0)
	expect(time.Second, seven)
	l.Apply(note("x", Done, 0), start)
	expect(time.Minute)
}

// An intent that was called invalid must be looked up when it comes again, and never be taken for new.
func TestDeliveredIntentIsLeftToTheServerAndIsNotNew(t *testing.T) {
	l := NewLeases()
	l.Apply(note("x", Take, time.Minute), start)
	if held, seen := l.Check(seven, start); !held || !seen {
		t.Errorf("in hand: held is %t, and seen %t", held, seen)
	}
	l.Apply(note("x", PutOff, 0), start)
	if due := l.Due(10, seven.Seq, start); len(due) > 0 || l.Has(seven.Seq) {
		t.Errorf("it is kept after its delivery, and due are %v", due)
	}
	if held, seen := l.Check(seven, start); held || !seen {
		t.Errorf("put off: held is %t, and seen %t", held, seen)
	}
	if _, seen := l.Check(Intent{Agent: "flood", Seq: 1}, start); seen {
		t.Error("another agent's intent counts as seen")
	}
}

func TestOneAgentCannotFillTheTable(t *testing.T) {
	l := NewLeases()
	for seq := range uint64(maxLeasesPerAgent) {
		l.Apply(Note{Worker: "x", Verb: Take, Intents: []Intent{{"a", seq + 1}}}, start)
	}
	if !l.Full("a") || l.Full("b") {
		t.Error("only the first agent should be at its limit")
	}
	l.Apply(note("x", Done, 0), start)
	if l.Full("a") {
		t.Error("a finished intent has made no room")
	}
}
