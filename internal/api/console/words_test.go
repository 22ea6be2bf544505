package console

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/task"
)

func TestTimelineSaysWhatItLeavesOut(t *testing.T) {
	var long task.Task
	for n := range 100 {
		long.Note(wire.Evidence{Step: "write", Outcome: "throttled", Send: n + 1})
	}
	events := timeline(wire.Verdict{Status: wire.Submitted, Evidence: long.Evidence})
	leftOut := number(100-(len(events)-1)) + " of the entries are left out"
	if !slices.ContainsFunc(events, func(e event) bool { return strings.Contains(e.Says, leftOut) }) {
		t.Errorf("no line says that %s: %+v", leftOut, events)
	}
}

func TestToolCallIsNamedByItsToolAndResource(t *testing.T) {
	v := wire.Verdict{Key: "call-1", Operation: "write_file", Origin: wire.Origin{Via: wire.ViaWrap}, Resource: wire.Resource{ID: "/notes.md"}}
	if got := nameOf(v); got != "write_file /notes.md" {
		t.Errorf("it is called %q", got)
	}
}

func TestNotWrittenCountsOnlyWhatIsKnown(t *testing.T) {
	for want, v := range map[string]wire.Verdict{
		"We send it again. If you are wrong there will be two.":         {Sends: 1},
		"We send it again. If you are wrong there will be a duplicate.": {Sends: 2},
		"We send it, unless the target shows a further match.":          {Reason: wire.SeveralMatches},
	} {
		v.Content = wire.Unverified
		if got := ifSentAgain(service.Item{Verdict: v}, strategies.Plan{Kind: task.Create}); !strings.HasPrefix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestNotWrittenNamesTheResourcesOfEarlierReviewsToo(t *testing.T) {
	record := &task.Task{Review: task.Review{CandidateIDs: []string{"13"}, ExcludedIDs: []string{"5"}}}
	got := ifSentAgain(service.Item{Verdict: wire.Verdict{Sends: 2}, Record: record}, strategies.Plan{Kind: task.Create})
	if !strings.HasSuffix(got, "resources 5, 13 stay.") {
		t.Errorf("got %q", got)
	}
}

func TestEndedTaskIsFollowedWhileItsChainIsRejected(t *testing.T) {
	page := taskPage{Verdict: wire.Verdict{Status: wire.Rejected, Final: true, At: time.Now()}}
	page.item.Record = &task.Task{}
	if !page.MayRejectMore() {
		t.Error("a task that has just ended is not followed")
	}
	page.At = time.Now().Add(-time.Hour)
	if page.MayRejectMore() {
		t.Error("a task that ended long ago is followed")
	}
	page.Rejected.Verdicts = []wire.Verdict{{At: time.Now()}}
	if !page.MayRejectMore() {
		t.Error("a chain that is still being rejected is not followed")
	}
}

func TestCallerThatLeftHasDecidedNothing(t *testing.T) {
	for callerLeft, want := range map[bool]string{
		true:  "Task state//The caller stopped waiting",
		false: "Human confirmation/writer/asked to cancel it",
	} {
		e := storedEvents([]task.Decision{{Action: task.Cancel, By: "writer", CallerLeft: callerLeft}})[0]
		if got := e.Strategy + "/" + e.By + "/" + e.Says; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestTimelineEndsWithWhatGivingUpLedTo(t *testing.T) {
	for status, want := range map[wire.Status]string{
		wire.Rejected:   "It ended as rejected (unauthorized)",
		wire.DeadLetter: "It became a dead letter (unauthorized)",
	} {
		events := timeline(wire.Verdict{Status: status, Reason: wire.Unauthorized, Summary: "A summary.", Evidence: []wire.Evidence{{Step: "give_up"}}})
		if len(events) != 2 || events[0].Says != "The worker gave up" || events[1].Says+events[1].Detail != want {
			t.Errorf("the timeline of a task that is %s is %+v", status, events)
		}
	}
}

func TestTimelineDoesNotBlameATargetThatWasNotAsked(t *testing.T) {
	e := eventOf(wire.Evidence{Step: "write", Outcome: string(task.Unauthorized), Detail: "nothing was sent: the source of user_token knows no such user"})
	if strings.Contains(e.Says, "target") {
		t.Errorf("it says %q", e.Says)
	}
}

func TestWakeIsNoHumanConfirmation(t *testing.T) {
	if got := eventOf(wire.Evidence{Step: "decision", Outcome: string(task.Wake), By: "writeproof"}); got.Strategy != "Task state" {
		t.Errorf("it is put down to %q", got.Strategy)
	}
}
