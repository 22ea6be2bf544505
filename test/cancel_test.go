package test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"

	"github.com/writeproof/writeproof/client"
	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

func cancelKey(f *rig.Fixture, key string) wire.CancelReply {
	ctx, stop := context.WithTimeout(f.T.Context(), rig.Patience)
	defer stop()
	return rig.Must(rig.Must(client.New(f.Conn, f.Name)).Cancel(ctx, key))
}

func expectCancel(f *rig.Fixture, key string, cancelled bool, verdict string) {
	f.T.Helper()
	reply := cancelKey(f, key)
	if reply.Cancelled != cancelled || reply.Verdict == nil {
		f.T.Fatalf("want cancelled to be %t, with a verdict: %s", cancelled, rig.JSON(reply))
	}
	f.Expect(*reply.Verdict, verdict)
}

func TestCancel(t *testing.T) {
	awaitThrottled := func(f *rig.Fixture) {
		f.Until("the 429 to be recorded", func() bool {
			return slices.ContainsFunc(f.Status("k").Evidence, func(e wire.Evidence) bool { return e.HTTPStatus == http.StatusTooManyRequests })
		})
	}
	forAnHour := sandbox.JSON(http.StatusTooManyRequests, "{}").With("Retry-After", "3600")
	rig.RunCases(t, rig.Case{Name: "during the send", Profile: sandbox.Profile{Timeout: rig.Patience}, Run: func(f *rig.Fixture) {
		gate := f.NewGate()
		f.API.Script(sandbox.Create, gate.Hold)
		seq := f.Publish(post("k"))
		gate.Await(1)
		expectCancel(f, "k", false, "submitted")
		gate.Open()
		f.Expect(f.VerdictOn(seq), "confirmed/written")
		f.ExpectLedger(1, 1)
	}}, rig.Case{Name: "in review", Run: func(f *rig.Fixture) {
		f.API.Script(sandbox.Create, sandbox.LoseRequest())
		f.ExpectSubmit(post("k"), "needs_review/outcome_unknown")
		expectCancel(f, "k", false, "needs_review/outcome_unknown")
	}}, rig.Case{Name: "a dead letter", Run: func(f *rig.Fixture) {
		f.ExpectSubmit(`{"key": "k", "operation": "unheard_of"}`, "dead_letter/unknown_operation")
		f.AwaitDeadLetters(1)
		expectCancel(f, "k", true, "rejected/cancelled")
		f.AwaitDeadLetters(0)
	}}, rig.Case{Name: "already refused", Run: func(f *rig.Fixture) {
		f.API.Script(sandbox.Create, sandbox.Status(http.StatusBadRequest))
		f.ExpectSubmit(post("k"), "rejected/target_refused")
		expectCancel(f, "k", true, "rejected/target_refused")
	}}, rig.Case{Name: "throttled", Profile: sandbox.Profile{Lookup: true}, Run: func(f *rig.Fixture) {
		f.API.Script(sandbox.Create, sandbox.Respond(forAnHour))
		f.Publish(post("k"))
		awaitThrottled(f)
		expectCancel(f, "k", true, "rejected/cancelled")
		f.ExpectLedger(1, 0)
	}}, rig.Case{Name: "throttled after the commit", Profile: sandbox.Profile{Lookup: true}, Run: func(f *rig.Fixture) {
		f.API.Script(sandbox.Create, sandbox.RespondAfterCommit(forAnHour))
		f.Publish(post("k"))
		awaitThrottled(f)
		rig.Equal(f.T, "cancelled", cancelKey(f, "k").Cancelled, false)
		f.ExpectLedger(1, 1)
	}}, rig.Case{Name: "racing the intent", Run: func(f *rig.Fixture) {
		const keys = 60
		var cancelled [keys]bool
		var racing sync.WaitGroup
		for i := range keys {
			racing.Go(func() { cancelled[i] = cancelKey(f, fmt.Sprint("k", i)).Cancelled })
			f.Publish(post(fmt.Sprint("k", min(i+i%3, keys-1)))) // some intents get a head start
			f.Publish(post(fmt.Sprint("k", i)))
		}
		racing.Wait()
		f.UntilCount("final verdicts", keys, func() int { return len(f.Finals()) })
		for i := range keys {
			key, state, posts := fmt.Sprint("k", i), "confirmed/written", 1
			if cancelled[i] {
				state, posts = "rejected/cancelled", 0
			}
			f.Expect(f.Status(key), state)
			f.ExpectPosts(key, posts)
		}
	}})
}

func TestCancelBehindAPausedTarget(t *testing.T) {
	t.Parallel()
	f := rig.NewFixture(t, rig.Case{})
	f.StartWorker(f.Setup(rig.Settings)).Stop()
	f.MustRun("targets", "pause", f.Target)
	f.StartWorker(f.Setup(rig.Settings))
	f.Publish(post("unwanted"))
	wanted := f.Publish(post("wanted"))
	f.Until("the task to be admitted", func() bool { return f.Status("unwanted").Task != "" })
	expectCancel(f, "unwanted", true, "rejected/cancelled")

	f.MustRun("targets", "resume", f.Target)
	f.Expect(f.VerdictOn(wanted), "confirmed/written")
	f.Drain()
	f.ExpectLedger(1, 1)
}

func TestKeyCancelledWithoutAWorkerStopsItsQueuedIntent(t *testing.T) {
	t.Parallel()
	f := rig.NewFixture(t, rig.Case{})
	f.StartWorker(f.Setup(rig.Settings)).Stop()
	seq := f.Publish(post("k"))
	f.ExpectExit(0, "Queued intent 1: pending", "status", "k", "--agent", f.Name)
	f.ExpectExit(0, "Cancelled", "cancel", "k", "--agent", f.Name, "--by", "ann", "--note", "Wrong blog.")
	f.ExpectExit(0, "ann cancelled the key", "status", "k", "--agent", f.Name)
	rig.Equal(t, "the list of tasks", f.MustRun("tasks", "--json"), "[]\n")

	f.StartWorker(f.Setup(rig.Settings))
	f.Expect(f.VerdictOn(seq), "rejected/cancelled")
	rig.Contains(t, "the export", f.MustRun("export"), `"action":"cancel","by":"ann"`)
	f.ExpectLedger(0, 0)
}

func TestCancelledKeyIsForgottenAfterRetention(t *testing.T) {
	t.Parallel()
	f := rig.NewFixture(t, rig.Case{})
	f.StartWorker(f.Setup(rig.Settings + "retention: 1s\n"))
	cancelKey(f, "k")
	f.UntilCount("values in the task bucket", 0, func() int { return f.Count("KV_writeproof_tasks") })
	f.Publish(post("k"))
	f.UntilCount("posts", 1, func() int { return len(f.API.Resources(sandbox.Posts)) })
}
