package consumer

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/consumer/fair"
	"github.com/writeproof/writeproof/internal/consumer/flow"
	"github.com/writeproof/writeproof/internal/consumer/handler"
	"github.com/writeproof/writeproof/internal/task"
)

// A task's timeouts and attempts begin only once it has its slot. So it must get that only when the
// command is free, and must not wait for more than the query that is running.
func TestTaskAndQueriesTakeTurnsOnACommand(t *testing.T) {
	cfg, err := config.Parse("c.yaml", []byte(`targets: {notes: {mcp: {command: [notes]}, queries: {find: {tool: find}}}}`))
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		c := &Consumer{}
		target := &Target{
			Consumer: c, gate: flow.NewGate(cfg.Targets["notes"], flow.Env{Now: time.Now}), pulling: t.Context(),
			slots: fair.NewSlots(1), commandQueries: newQueryPool(0),
		}
		c.targets = map[string]*Target{"notes": target}
		query := func(ctx context.Context) {
			select {
			case <-time.After(time.Second):
			case <-ctx.Done():
			}
		}
		first, leave := context.WithCancel(t.Context())
		for _, ctx := range []context.Context{first, t.Context(), t.Context()} {
			go func() {
				if err := c.RunQuery(ctx, "notes", task.Owner{Agent: "reader"}, query); err != nil {
					t.Error(err)
				}
			}()
			synctest.Wait()
		}
		leave()

		began, task := time.Now(), target.withSlot(handler.Delivery{}, false, 1)
		if _, entered := task.Enter("writer"); !entered || time.Since(began) != time.Second {
			t.Errorf("the task has its slot: %t, after %s", entered, time.Since(began))
		}
		task.Exit()
		time.Sleep(time.Minute)
	})
}
