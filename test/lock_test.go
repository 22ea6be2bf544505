package test

import (
	"fmt"
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

func TestResourceKeyRunsTasksOneAtATime(t *testing.T) {
	locks := sandbox.Profile{Lookup: true, ResourceKey: true}
	lagging := sandbox.Behavior{LookupLag: time.Minute}
	outwaitsLag := sandbox.Profile{Lookup: true, ResourceKey: true, SettlesIn: time.Minute}
	rig.RunCases(t,
		rig.Case{Name: "across agents", API: sandbox.Behavior{Latency: 20 * time.Millisecond}, Profile: locks, Run: func(f *rig.Fixture) {
			var seqs []uint64
			for i := range 5 {
				seqs = append(seqs, f.NewAgent(fmt.Sprint("rival", i), f.Target).Publish(create("k")))
			}
			reasons := map[wire.Reason]int{}
			for i, seq := range seqs {
				reasons[f.Expect(f.NewAgent(fmt.Sprint("rival", i), f.Target).VerdictOn(seq), "id=1 content=match").Reason]++
			}
			rig.Equal(f.T, "the reasons", fmt.Sprint(reasons), "map[already_present:4 written:1]")
			f.ExpectLedger(1, 1)
		}},
		rig.Case{Name: "a waiter shows whom it waits for, and delays no other resource", Profile: sandbox.Profile{Lookup: true, ResourceKey: true, Timeout: time.Minute, Concurrency: 2}, Run: func(f *rig.Fixture) {
			g := f.NewGate()
			f.API.Script(sandbox.Create, g.Hold)
			f.Publish(create("holder"))
			g.Await(1)
			waiter := f.Publish(create("waiter"))
			rig.Equal(f.T, "waiting_for", f.AwaitWaitingFor("waiter"), f.Status("holder").Task)
			f.ExpectSubmit(post("other"), "confirmed/written")
			g.Open()
			rig.Equal(f.T, "waiting_for at the end", f.Expect(f.VerdictOn(waiter), "confirmed/already_present").WaitingFor, "")
			f.ExpectLedger(2, 2)
		}},
		rig.Case{Name: "a task in review keeps it while its send is unaccounted for", Profile: locks, Run: func(f *rig.Fixture) {
			f.API.Script(sandbox.Create, sandbox.LoseRequest())
			holder := f.ExpectSubmit(create("holder"), "needs_review/outcome_unknown")
			waiter := f.Publish(create("waiter"))
			rig.Equal(f.T, "waiting_for", f.AwaitWaitingFor("waiter"), holder.Task)
			f.ExpectLedger(1, 0)
			f.Expect(f.Resolve(holder, "--not-written"), "content=match")
			f.Expect(f.VerdictOn(waiter), "content=match id=1")
			f.ExpectLedger(2, 1)
		}},
		rig.Case{Name: "a task that awaits approval does not hold it", Profile: locks, Run: func(f *rig.Fixture) {
			f.ExpectSubmit(create("parked", `"approval": true`), "awaiting_approval/approval_required")
			f.ExpectSubmit(create("k"), "confirmed/written")
		}},
		rig.Case{Name: "a lagging lookup makes no duplicate", API: lagging, Profile: outwaitsLag, Run: func(f *rig.Fixture) {
			f.ExpectSubmit(create("first"), "confirmed/written")
			f.ExpectSubmit(create("second"), "confirmed/already_present id=1 sends=0")
			f.ExpectSubmit(intent("third", "create_post", `{"slug": "launch", "markdown": "Other."}`), "conflict/exists_with_other_content id=1")
			f.ExpectLedger(1, 1)
		}},
		rig.Case{Name: "an update that was overtaken is superseded", Custom: `
			kind: update
			resource_key: '"post:" + ($params.id | tostring)'
			replaces: true
			write: {path: "/posts/{id}"}` + verified,
			Run: func(f *rig.Fixture) {
				seed(f, "Draft.")
				earlier := f.ExpectSubmit(intent("earlier", "custom", `{"markdown": "Old."}`, firstPost, `"approval": true`), "awaiting_approval/approval_required")
				f.ExpectSubmit(intent("later", "custom", `{"markdown": "New."}`, firstPost), "confirmed/written")
				f.Expect(f.Decide("review approve", earlier), "conflict/superseded sends=0")
				expectMarkdown(f, "New.")
			}},
		rig.Case{Name: "but only with replaces", Profile: locks, Run: func(f *rig.Fixture) {
			seed(f, "Draft.")
			earlier := f.ExpectSubmit(update("earlier", "Old.", `"approval": true`), "awaiting_approval/approval_required")
			f.ExpectSubmit(update("later", "New."), "confirmed/written")
			askedAgain := f.Expect(f.Decide("review approve", earlier), "awaiting_approval/approval_required") // the post has changed
			f.Expect(f.Decide("review approve", askedAgain), "confirmed/written")
			expectMarkdown(f, "Old.")
		}},
	)
}
