package agents

import (
	"context"
	"encoding/json"
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/test/rig"
)

func TestWaitTakesAPublishedVerdictOnlyIfItIsFinalAndItsOwn(t *testing.T) {
	t.Parallel()
	const seq = 7
	for name, c := range map[string]struct {
		published wire.Verdict
		taken     bool
	}{
		"final":            {wire.Verdict{Final: true, IntentSeq: seq}, true},
		"may have changed": {wire.Verdict{IntentSeq: seq}, false},
		"another intent's": {wire.Verdict{Final: true, IntentSeq: seq - 1}, false},
		"a repeat":         {wire.Verdict{Final: true, Repeat: true, IntentSeq: seq}, false},
	} {
		c.published.Task = "published"
		q := localInquiry{verdicts: make(chan []byte, 1), read: func(context.Context) (wire.Verdict, error) {
			return wire.Verdict{Task: "read", Status: wire.Confirmed}, nil
		}}
		q.verdicts <- rig.Must(json.Marshal(c.published))
		rig.Equal(t, name, q.wait(t.Context(), seq).Task == "published", c.taken)
	}
}

func TestWaitThatHasRunOutReadsOnceMoreAndBriefly(t *testing.T) {
	t.Parallel()
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	q := localInquiry{read: func(ctx context.Context) (wire.Verdict, error) {
		if deadline, ok := ctx.Deadline(); !ok || time.Until(deadline) > lastReadTimeout {
			t.Errorf("the read may take until %s", deadline)
		}
		return wire.Verdict{Task: "read", Status: wire.Pending}, context.Cause(ctx)
	}}
	rig.Equal(t, "the verdict", q.wait(ended, 1).Task, "read")
}
