package task

import (
	"testing"
	"time"

	"github.com/writeproof/writeproof/internal/task/intent"
)

func TestRecoveredUpdateForgetsWhatItsResourceHeldBefore(t *testing.T) {
	in, err := intent.Parse([]byte(`{"key": "close", "operation": "edit", "body": {"state": "closed"}}`))
	if err != nil {
		t.Fatal(err)
	}
	backedUp := time.Now()
	record := New("writer", "blog", in, in.Fingerprint("blog"), 1, backedUp)
	record.SawBeforeWrite(false, "digest of the open state")

	recovered := Recover(Remains{Record: record, Since: backedUp, Operation: Operation{Kind: Update}}, backedUp.Add(time.Hour))
	if recovered.Baseline != "" {
		t.Errorf("the baseline is %q, so an update that was applied and undone since the backup would be sent again", recovered.Baseline)
	}
}
