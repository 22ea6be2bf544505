package operators

import (
	"fmt"
	"testing"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/test/rig"
)

func countsOf(census Census) string {
	counts := map[wire.Status]int{}
	for _, t := range census.Tasks {
		counts[t.Status]++
	}
	return fmt.Sprint(counts)
}

func TestCensusFollowsTheRecords(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	expect := func(what string, limit uint64, want string) Census {
		t.Helper()
		census, err := f.census(t.Context(), limit)
		must(t, err)
		rig.Equal(t, what, countsOf(census), want)
		return census
	}
	expect("an empty store", 10, "map[]")
	approval := f.add("writer", "blog", "approval", wire.AwaitingApproval, wire.ApprovalRequired)
	f.add("writer", "nowhere", "letter", wire.DeadLetter, wire.UnknownTarget)
	done := f.add("writer", "blog", "done", wire.Confirmed, wire.Written)
	f.save(f.newTask("writer", "blog", "pending"))
	f.addInvalid()
	expect("the first census", 10, "map[awaiting_approval:1 confirmed:1 dead_letter:1 pending:1]")

	must(t, approval.Finish(wire.Rejected, wire.Declined, "No."))
	f.save(approval)
	must(t, f.store.Tasks.DeleteMsg(t.Context(), done.KVRevision))
	expect("after a change and a removal", 10, "map[dead_letter:1 pending:1 rejected:1]")

	// The declined task still has its entry in the queue, and its record counts.
	if census := expect("a store that is too large", 1, "map[dead_letter:1 rejected:1]"); census.Since.IsZero() {
		t.Error("a census that was cut short does not say so")
	}
	expect("all of it again", 10, "map[dead_letter:1 pending:1 rejected:1]")
}

func TestEachRowHasThePositionOfTheNext(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for i := range PageSize + 2 {
		f.add("writer", "blog", fmt.Sprint("k", i), wire.AwaitingApproval, wire.ApprovalRequired)
	}
	f.addInvalid()
	for _, view := range []View{Reviews, Search} {
		first := f.page(view, Filter{}, Position{})
		firstAgain := f.page(view, Filter{}, f.page(view, Filter{}, first.Next).Previous)
		for _, page := range []Page{first, firstAgain} {
			for _, i := range []int{0, 1, PageSize - 2} {
				rig.Equal(t, fmt.Sprint("the task after row ", i), f.page(view, Filter{}, page.After[i]).Verdicts[0].Key, page.Verdicts[i+1].Key)
			}
		}
	}
}
