package mcptools

import (
	"strings"
	"testing"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/service/agents"
	"github.com/writeproof/writeproof/internal/task"
)

func TestAdviceSaysWhenOnlyAPersonsWordShowsThatNothingChanged(t *testing.T) {
	for action, want := range map[task.Action]bool{task.NotWritten: true, task.Approve: false} {
		v := wire.Verdict{Status: wire.Rejected, Reason: wire.TargetRefused, Final: true}
		v.Evidence = []wire.Evidence{{Step: "decision", Outcome: string(action), By: "Ann"}}
		if got := advice(agents.CallResult{Verdict: v}); strings.Contains(got, "a person's word") != want {
			t.Errorf("after %s, the advice is %q", action, got)
		}
	}
}
