package task

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task/intent"
)

var (
	start = time.Date(2026, 1, 5, 10, 0, 0, 0, time.UTC)
	retry = Retry{Attempts: 3, Backoff: time.Second, MaxBackoff: 5 * time.Second}
	bare  = Guarantees{Profile: "p", Timeout: 10 * time.Second, Margin: 2 * time.Second}
)

func at(seconds float64) time.Time { return start.Add(time.Duration(seconds * float64(time.Second))) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func admit(t *testing.T, text string) *Task {
	t.Helper()
	in, err := intent.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	task := New("writer", "blog", in, in.Fingerprint("blog"), 7, start)
	task.BumpRevision(start)
	return task
}

// sent is a create that has made one send for each answer, a second apart. A zero answer is none.
func sent(t *testing.T, g Guarantees, answers ...Response) *Task {
	t.Helper()
	task := admit(t, `{"key": "k", "operation": "create", "body": {"title": "T"}}`)
	for i, answer := range answers {
		send := task.Claim(Create, "", g, at(float64(i)))
		if answer.Class != "" {
			task.Record(send.N, answer, retry, false, at(float64(i)))
		}
	}
	return task
}

func decide(t *testing.T, task *Task, action Action) {
	t.Helper()
	d := Decision{ID: "d", Task: task.ID, Revision: task.Revision, Action: action, By: "reviewer"}
	if err := task.Refuses(d); err != nil {
		t.Fatal(err)
	}
	must(t, task.Apply(d, 1, at(100)))
}

func TestPhaseFollowsFromTheSends(t *testing.T) {
	for name, c := range map[string]struct {
		answers []Response
		phase   Phase
		sends   int
	}{
		"no send":                         {nil, Unwritten, 0},
		"a claim without an answer":       {[]Response{{}}, InDoubt, 1},
		"nothing left the machine":        {[]Response{{Class: Unsent}}, Unwritten, 0},
		"throttled":                       {[]Response{{Class: Throttled}}, Unwritten, 1},
		"refused":                         {[]Response{{Class: Refused}}, TurnedDown, 1},
		"refused after an unclear send":   {[]Response{{Class: Unknown}, {Class: Refused}}, InDoubt, 2},
		"throttled after an unclear send": {[]Response{{}, {Class: Throttled}, {Class: Unsent}}, InDoubt, 2},
		"accepted after an unclear send":  {[]Response{{Class: Unknown}, {Class: OK}}, Accepted, 2},
	} {
		if task := sent(t, bare, c.answers...); task.Phase() != c.phase || task.Sent != c.sends {
			t.Errorf("%s: phase %d with %d sends, want %d with %d", name, task.Phase(), task.Sent, c.phase, c.sends)
		}
	}
}

func TestLateSuccessOutweighsAPersonsGuess(t *testing.T) {
	task := sent(t, bare, Response{})
	must(t, task.Park(wire.NeedsReview, wire.OutcomeUnknown, "", at(20)))
	decide(t, task, NotWritten)
	if task.Phase() != Unwritten || !task.NotBefore.Equal(at(12)) {
		t.Fatalf("phase %d, not before %s: want a send once the first is over", task.Phase(), task.NotBefore)
	}
	task.Record(1, Response{Class: OK, ID: "17"}, retry, false, at(101))
	if task.Phase() != Accepted || task.Resource.ID != "17" {
		t.Errorf("phase %d with resource %q: want the write verified, not sent again", task.Phase(), task.Resource.ID)
	}
}

func TestNothingChangedNamesThePersonWhoseWordThatIs(t *testing.T) {
	const attribution = " That rests on the word of reviewer, who said that an earlier send was not written." +
		" These resources may come from this task all the same, and were left as they are: 7, 11."
	task := sent(t, bare, Response{})
	task.SetCandidates([]string{"7", "11"})
	must(t, task.Park(wire.NeedsReview, wire.OutcomeUnknown, "", at(20)))
	for _, action := range []Action{NotWritten, Cancel} {
		decide(t, task, action)
		if summary := task.Verdict().Summary; !strings.HasSuffix(summary, attribution) {
			t.Errorf("after %s, the summary is %q", action, summary)
		}
	}
	stored := sent(t, bare, Response{})
	must(t, stored.Park(wire.NeedsReview, wire.OutcomeUnknown, "", at(20)))
	decide(t, stored, NotWritten)
	expired := *stored
	must(t, expired.Finish(wire.Rejected, wire.Expired, "Nothing was changed."))
	must(t, stored.conclude(expired.Conclusion()))
	if strings.Count(stored.Summary, "That rests on") != 1 {
		t.Errorf("after a timer's outcome, the summary is %q", stored.Summary)
	}
	unsent := sent(t, bare)
	decide(t, unsent, Cancel)
	if summary := unsent.Verdict().Summary; summary != "reviewer cancelled the write. Nothing was changed." {
		t.Errorf("without a send, the summary is %q", summary)
	}
}

func TestLateAnswerBlocksDecisionsThatIgnoreIt(t *testing.T) {
	task := sent(t, bare, Response{})
	must(t, task.Park(wire.NeedsReview, wire.OutcomeUnknown, "", at(20)))
	task.Record(1, Response{Class: OK}, retry, false, at(50))
	if task.Refuses(Decision{Task: task.ID, Revision: task.Revision, Action: NotWritten, By: "reviewer"}) == nil {
		t.Error("a person may have a write sent again that the target has accepted")
	}
	if task.Record(1, Response{Class: Refused}, retry, false, at(51)) {
		t.Error("a send took a second answer")
	}
}

func TestCreatedIsSaidOnlyOnEvidence(t *testing.T) {
	for name, c := range map[string]struct {
		answers      []Response
		absentBefore bool
		want         string
	}{
		"201":                            {[]Response{{Class: OK, Created: new(true)}}, false, "true"},
		"200":                            {[]Response{{Class: OK, Created: new(false)}}, false, "null"},
		"200, and absent before":         {[]Response{{Class: OK, Created: new(false)}}, true, "true"},
		"201 with the dedup flag":        {[]Response{{Class: OK, Created: new(true), Flag: Deduplicated}}, true, "false"},
		"201 with an unreadable flag":    {[]Response{{Class: OK, Created: new(true), Flag: UnreadableFlag}}, false, "null"},
		"the flag after an unclear send": {[]Response{{Class: Unknown}, {Class: OK, Flag: Deduplicated}}, false, "null"},
		"refused":                        {[]Response{{Class: Refused}}, true, "false"},
	} {
		task := sent(t, bare, c.answers...)
		task.AbsentBefore = c.absentBefore
		task.Saw(wire.Resource{ID: "1"}, Comparison{}, Result{})
		got := "null"
		if created := task.Verdict().Created; created != nil {
			got = fmt.Sprint(*created)
		}
		if got != c.want {
			t.Errorf("%s: created is %s, want %s", name, got, c.want)
		}
	}
}

func TestUpdateThatMayHaveMadeItsResourceDoesNotDenyIt(t *testing.T) {
	for name, c := range map[string]struct {
		before Findings
		call   *intent.Call
		status int
		want   string
	}{
		"it was there":             {Findings{Baseline: "digest"}, new(intent.Call), 201, "false"},
		"it was missing":           {Findings{Baseline: AbsentBaseline, AbsentBefore: true}, nil, 201, "true"},
		"it seemed to be missing":  {Findings{Baseline: AbsentBaseline, AbsentBefore: true}, nil, 200, "null"},
		"another may have made it": {Findings{Baseline: AbsentBaseline}, nil, 201, "null"},
		"a call did not look":      {Findings{}, new(intent.Call), 200, "null"},
		"an intent did not look":   {Findings{}, nil, 200, "false"},
		"it did not, and got 201":  {Findings{}, nil, 201, "null"},
	} {
		task := sent(t, bare, Response{Class: OK, HTTPStatus: c.status, Created: new(c.status == 201)})
		task.Kind, task.Findings, task.Intent.Call = Update, c.before, c.call
		task.Saw(wire.Resource{ID: "1"}, Comparison{}, Result{})
		if err := task.Finish(wire.Confirmed, wire.Written, "Written."); err != nil {
			t.Fatal(err)
		}
		erased, err := task.Erase(Erasure{By: "dora", At: start})
		if err != nil {
			t.Fatal(err)
		}
		for form, task := range map[string]*Task{"finished": task, "erased": erased, "rebuilt": new(rebuildFinished(task.Verdict(), Update))} {
			got := "null"
			if created := task.Verdict().Created; created != nil {
				got = fmt.Sprint(*created)
			}
			if got != c.want {
				t.Errorf("%s, %s: created is %s, want %s", name, form, got, c.want)
			}
		}
	}
}

func TestResourceIsHeldWhileASendMayLand(t *testing.T) {
	g := bare
	g.Settles, g.SettlesIn = true, 30*time.Second
	task := sent(t, g, Response{Class: Unknown})
	must(t, task.Park(wire.NeedsReview, wire.OutcomeUnknown, "", at(20)))
	if !task.HoldsResource(at(9999)) {
		t.Error("a review with a send unaccounted for lets go of its resource")
	}
	decide(t, task, Abandon)
	if !task.HoldsResource(at(41.9)) || task.HoldsResource(at(42)) {
		t.Error("an abandoned task must hold its resource until its send has settled, and no longer")
	}
}

func TestRecordStaysBoundedThroughAnyNumberOfSends(t *testing.T) {
	g := bare
	g.HonoredFor = time.Hour
	task := sent(t, g)
	must(t, task.Park(wire.AwaitingApproval, wire.ApprovalRequired, "", at(20)))
	for i := range 3000 {
		if i == 10 {
			task.Note(wire.Evidence{Step: "decision", By: "reviewer"})
		}
		send := task.Claim(Create, "", g, at(float64(i)))
		task.Record(send.N, Response{Class: []Class{Unknown, Throttled}[i%2]}, retry, false, at(float64(i)))
	}
	data, err := task.Encode()
	if err != nil || len(data) > 32<<10 || task.Sent != 3000 {
		t.Errorf("%d bytes and %d sends (%v)", len(data), task.Sent, err)
	}
	if !bytes.Contains(data, []byte("reviewer")) {
		t.Error("a person's decision has left the evidence")
	}
	if over, _ := task.DoubtEnds(); !over.Equal(at(2998 + 12)) {
		t.Errorf("the doubt ends at %s", over)
	}
	if first := task.Sends[0]; !first.Unaccounted() || !first.At.Equal(at(0)) {
		t.Error("the first send, from which honored_for counts, is gone")
	}
}

func TestRecordKeepsTheIntentsOwnBytesUntilTheEnd(t *testing.T) {
	text := "\uFEFF{ \"key\": \"k\",\r\n \"operation\": \"create\", \"body\": {\"n\": 1.50}, \"metadata\": {\"run\": 1} }\n"
	task := admit(t, text)
	reload := func() *Task {
		data, _ := task.Encode()
		back, err := Decode(task.RecordKey(), 1, data)
		if err != nil {
			t.Fatal(err)
		}
		return back
	}
	if got := string(reload().Intent.Raw); got != text {
		t.Errorf("the intent reads back as %q", got)
	}
	must(t, task.Finish(wire.Confirmed, wire.Written, ""))
	task.DropBody()
	if back := reload(); back.Intent.Body != nil || string(back.Verdict().Metadata) != `{"run":1}` {
		t.Errorf("a finished task keeps %s", back.Intent.Raw)
	}
}

func TestUnreadableRecordIsNeverMissing(t *testing.T) {
	task := sent(t, bare, Response{})
	data, _ := task.Encode()
	good := string(data)
	for name, text := range map[string]string{
		"empty":           "",
		"garbage":         "\x00\xff",
		"an empty object": "{}",
		"cut short":       good[:len(good)-5],
		"another body":    strings.Replace(good, `"T"`, `"U"`, 1),
		"another key":     strings.Replace(good, `"key": "k"`, `"key": "j"`, 1),
		"no sends":        strings.Replace(good, `"sends"`, `"sands"`, 1),
		"no status":       strings.Replace(good, `"submitted"`, `"sent"`, 1),
	} {
		_, err := Decode(task.RecordKey(), 9, []byte(text))
		if damage, ok := errors.AsType[*DamagedError](err); !ok || damage.KVRevision != 9 {
			t.Errorf("%s: %v", name, err)
		}
	}
	if _, err := Decode(task.RecordKey(), 9, []byte(`{"sends": "another type", "format": 4}`)); !errors.Is(err, ErrNewerFormat) {
		t.Errorf("a newer format: %v", err)
	}
}

func TestBackoffDoublesUpToItsLimit(t *testing.T) {
	for n, want := range map[int]time.Duration{1: time.Second, 2: 2 * time.Second, 3: 4 * time.Second, 4: 5 * time.Second, 999: 5 * time.Second} {
		if got := retry.Delay(n); got != want {
			t.Errorf("after failure %d: %s, want %s", n, got, want)
		}
	}
}
