package backup

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/broker/brokertest"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
)

func TestRepairKeepsTasksThatWaitForPeopleInTheirLine(t *testing.T) {
	ctx, server, options := t.Context(), brokertest.Start(t), testProfiles(t, false).Options
	store, err := kv.SetUp(ctx, server.Client, kv.SettingsOf(options.Config))
	server.Must(err)

	line, now := task.LineOf("blog", "a"), time.Now()
	var want []string
	for i, status := range []wire.Status{wire.AwaitingApproval, wire.Pending, wire.DeadLetter, wire.Pending} {
		in, err := intent.Parse(fmt.Appendf(nil, `{"key": "edit-%d", "operation": "in_order", "params": {"slug": "a"}}`, i))
		server.Must(err)
		edit := task.New("writer", "blog", in, in.Fingerprint("blog"), uint64(i+1), now)
		edit.JoinLine(line)
		edit.Status, edit.HeadsLine = status, i == 0
		edit.BumpRevision(now)
		server.Must(store.Save(ctx, edit))
		if i > 0 { // the head's entry is lost
			server.Must(store.AddWaiter(ctx, edit.EntryIn(line)))
		}
		want = append(want, edit.ID)
	}

	_, err = Repair(ctx, server.Client, options)
	server.Must(err)
	var got []string
	for entry, err := range store.Waiters(ctx, line) {
		server.Must(err)
		got = append(got, entry.Task)
	}
	if !slices.Equal(got, want) {
		t.Errorf("the line is %v, want %v", got, want)
	}
}
