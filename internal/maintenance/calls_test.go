package maintenance

import (
	"testing"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

func TestCallRecordStaysAsLongAsItsTask(t *testing.T) {
	f := setUpJanitor(t)
	owner := task.Owner{Agent: "writer"}
	f.store("open", 1, wire.NeedsReview, func(*task.Task) {})
	f.store("ended", 2, wire.Confirmed, func(*task.Task) {})
	stays := map[string]bool{"open": true, "ended": false, "never admitted": false}
	for key := range stays {
		f.Must(f.SaveCall(t.Context(), owner.CallName("blog", "/posts", key), &task.CallRecord{RecordKey: owner.RecordKey(key)}))
	}
	f.pass()
	for key, want := range stays {
		record, err := f.LoadCall(t.Context(), owner.CallName("blog", "/posts", key))
		f.Must(err)
		if kept := record.RecordKey != ""; kept != want {
			t.Errorf("the record of the call that is %s: kept is %t", key, kept)
		}
	}
}
