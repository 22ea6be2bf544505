package console

import (
	"slices"
	"strings"
	"testing"

	"github.com/writeproof/writeproof/client/wire"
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
