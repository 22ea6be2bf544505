package maintenance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/writeproof/writeproof/internal/task"
)

func TestSweepChecksEachListOnceAndGoesOnPastAFailure(t *testing.T) {
	f := newTestStore(t)
	a := task.DependentsOf("a")
	b := task.WaitersForLock("b")
	for i, list := range []task.List{a, b, a} {
		f.Must(f.AddWaiter(t.Context(), task.Waiter{List: list, Task: fmt.Sprint(i)}))
	}
	var checked []task.List
	sweep := listSweep{store: f.Store, recheck: func(_ context.Context, list task.List) error {
		checked = append(checked, list)
		return errors.New("failed")
	}}
	err := sweep.pass(t.Context())
	if err == nil || !slices.Equal(checked, []task.List{a, b}) {
		t.Errorf("checked %v: %v", checked, err)
	}
}
