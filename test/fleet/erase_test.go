package fleet

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/service/operators"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

// All that is Ann's has the word "private" in it.
const ann = "ann-private"

// erasable stores something in every place that a task can: a lock with its id, a duplicate list, a result and a response.
var erasable = rig.Case{Profile: sandbox.Profile{Timeout: sendTime, ReadWait: time.Millisecond}, Custom: `
	resource_key: '"all"'
	duplicate_window: 1h
	write: {method: PUT, path: "/posts/{id}", headers: {If-None-Match: "*"}}
	read: {path: "/posts/{id}", wait: 1ms}
	compare: {title: .title}
	result: .`}

func annsWrite(key, id string, more ...string) string {
	return fmt.Sprintf(`{"user": %q, "key": "%s-private", "operation": "custom", "params": {"id": "%s-private"}, "keep_response": true,
		"metadata": {"mail": "private"}, "body": {"title": "private", "private-member": 1}%s}`, ann, key, id, strings.Join(more, ""))
}

func erase(f *rig.Fixture, code int, flags ...string) operators.Erasure {
	f.T.Helper()
	result := f.Run(append([]string{"erase", "--user-id", ann, "--json"}, flags...)...)
	if result.Code != code {
		f.T.Fatalf("erase ended with %+v, want the code %d", result, code)
	}
	return rig.Decode[operators.Erasure](f.T, []byte(result.Stdout))
}

func counts(e operators.Erasure) string {
	return fmt.Sprintf("%d erased, %d cancelled, %d refused, %d waiting, %d under way", e.Erased, e.Cancelled, e.Refused, len(e.Waiting), len(e.UnderWay))
}

func expectErased(f *rig.Fixture, intent, state string) {
	f.T.Helper()
	if v := f.ExpectSubmit(intent, state+" repeat=true"); !v.Erased {
		f.T.Fatalf("the repeat is answered with %s", rig.JSON(v))
	}
}

func TestEraseLeavesNothingOfAUserAndKeepsTheirKeysUsed(t *testing.T) {
	t.Parallel()
	f := rig.NewFixture(t, erasable)
	setup := f.Setup(quick + "keep_bodies: true\n")
	f.StartWorker(setup)
	done := annsWrite("done", "a")
	first := f.ExpectSubmit(done, "confirmed/written created=true")
	f.ExpectSubmit(done, "confirmed/written repeat=true")
	f.ExpectSubmit(annsWrite("done", "other"), "conflict/key_reused")
	f.ExpectSubmit(annsWrite("twin", "a"), "conflict/possible_duplicate duplicate_of=done-private")
	f.ExpectSubmit(annsWrite("next", "n", `, "from": {"/body/copied": {"key": "done-private", "path": "/key"}}`), "confirmed/written")
	f.API.Script(sandbox.Create, sandbox.Respond(sandbox.JSON(400, `{"detail": "private"}`)), sandbox.LoseRequest())
	f.ExpectSubmit(annsWrite("refused", "b"), "rejected/target_refused")
	unclear := f.ExpectSubmit(annsWrite("unclear", "c"), "needs_review/outcome_unknown")
	f.ExpectSubmit(annsWrite("held", "d", `, "approval": true`), "awaiting_approval/approval_required")
	f.Publish(annsWrite("dependent", "e", `, "after": ["held-private"]`))
	f.ExpectSubmit(rig.ForUser(ann, write("no_such", "letter-private", "private")), "dead_letter/unknown_operation")
	f.ExpectSubmit(annsWrite("invalid", "f", `, "private": true`), "rejected/invalid_intent")
	f.ExpectSubmit(`{"key": "broken-private", "body": {oops}, "user": "ann-private"}`, "rejected/invalid_intent")
	// The store keeps only the start of this one, which lacks the user.
	f.ExpectSubmit(`{"key": "cut-private", "body": "\ud83d`+strings.Repeat(" private", 4000)+`", "user": "ann-private"}`, "rejected/invalid_intent")
	bob := f.ExpectSubmit(rig.ForUser("bob", post("bobs")), "confirmed/written")
	settle(f.Rig)
	writes := len(f.API.Writes())

	const all = "7 erased, 3 cancelled, 4 refused, 1 waiting, 0 under way"
	before := sequences(f, rig.TaskStream, wire.VerdictStream, wire.DeadLetterStream)
	rig.Equal(t, "the dry run", counts(erase(f, 0, "--dry-run")), all)
	rig.Equal(t, "another agent's", counts(erase(f, 0, "--agent", "editor")), counts(operators.Erasure{}))
	rig.Equal(t, "the store", sequences(f, rig.TaskStream, wire.VerdictStream, wire.DeadLetterStream), before)
	rig.Equal(t, "the erasure", counts(erase(f, 4, "--by", "dora", "--note", "Request 381")), all)
	f.ExpectExit(4, unclear.Task, "erase", "--user-id", ann)
	f.Resolve(unclear, "--abandon", "--note", "A private note.")
	rig.Equal(t, "the second erasure", counts(erase(f, 0)), "1 erased, 0 cancelled, 0 refused, 0 waiting, 0 under way")

	rig.Lacks(t, "the store", f.AllStored(), "private")
	rig.Equal(t, "the kept responses", f.Count("WRITEPROOF_RESPONSES"), 0)
	rig.Lacks(t, "the log", f.Worker.Log(), "private")
	rig.Contains(t, "the export", f.MustRun("export"), `{"action":"erased","by":"dora"`)
	rig.Equal(t, "Bob's verdict", rig.JSON(f.Ask(`{"key": "bobs", "user": "bob"}`)), rig.JSON(bob))
	rig.Equal(t, "the final verdicts that subscribers can get", len(f.Finals()), 1)
	erased := f.Expect(f.Ask(`{"key": "done-private", "user": "ann-private"}`), "confirmed/written created=true content=match sends=1 id=")
	rig.Equal(t, "the time at which the task ended", erased.At, first.At)
	f.ExpectExit(0, "has been erased", "verify", first.Task)

	// The check for lost records, a restore and a repair all take what is left.
	backup := takeBackup(f.Rig)
	f.Worker.Kill()
	f.StartWorker(setup)
	expectErased(f, done, "confirmed/written")
	f.Worker.Stop()
	f.Check(rig.Must(f.JS.Stream(t.Context(), rig.TaskStream)).Purge(t.Context()))
	expectRefusal(t, f.Rig, "worker repair", setup.Config...)
	f.MustRun("repair", "--config", f.WriteFile("repair.yaml", setup.Config[0]))
	other := rig.New(t)
	restored := &rig.Fixture{Rig: other, Agent: other.NewAgent(f.Name, f.Target)}
	mustRestore(t, restored.Rig, backup, setup.Config[0])
	for _, f := range []*rig.Fixture{f, restored} {
		f.StartWorker(setup)
		expectErased(f, done, "confirmed/written")
		expectErased(f, annsWrite("held", "d", `, "approval": true`), "rejected/cancelled")
		rig.Equal(t, "the erased verdict", rig.JSON(f.Ask(`{"key": "done-private", "user": "ann-private"}`)), rig.JSON(erased))
		rig.Equal(t, "the final verdicts that subscribers can get", len(f.Finals()), 1)
		f.Drain()
		rig.Lacks(t, "the store", f.AllStored(), "private")
	}

	restored.ExpectSubmit(annsWrite("late-twin", "a"), "conflict/possible_duplicate duplicate_of=")
	restored.ExpectSubmit(annsWrite("late", "g", `, "from": {"/body/copied": {"key": "done-private", "path": "/key"}}`), "rejected/dependency_failed")
	f.ExpectWrites(writes)
}

func TestEraseReachesIntentsBehindAPauseWithAnOperatorsLogin(t *testing.T) {
	t.Parallel()
	f := startWithAccounts(t)
	done := rig.ForUser(ann, post("done-private"))
	f.ExpectSubmit(done, "confirmed/written")
	f.MustRun(as("operator", "targets", "pause", "blog")...)
	f.Until("the pause to reach the worker", func() bool { return strings.Contains(f.Worker.Log(), "target paused") })
	f.PublishMany(50, func(i int) string { return rig.ForUser("bob", post(fmt.Sprint("bobs-", i))) })
	f.PublishMany(20, func(i int) string { return rig.ForUser(ann, post(fmt.Sprint("private-", i))) })
	f.Publish(`{"user": "ann-private", "key": 7}`)
	f.Publish(done)

	result := erase(f, 0, as("operator")...)
	rig.Equal(t, "the erased tasks", result.Erased, 21)
	rig.Equal(t, "the cancelled tasks", result.Cancelled, 20)
	rig.Lacks(t, "the store", f.AllStored(), "private")
	f.MustRun(as("operator", "targets", "resume", "blog")...)
	expectErased(f, rig.ForUser(ann, post("private-19")), "rejected/cancelled")
	f.Drain()
	f.ExpectWrites(51)
}

func TestEraseWaitsForAWriteThatIsUnderWayAndKeepsAVerdictForASlowSubscriber(t *testing.T) {
	t.Parallel()
	f := rig.NewFixture(t, rig.Case{Profile: sandbox.Profile{Timeout: rig.Patience}})
	f.StartWorker(f.Setup(quick))
	slow := rig.Must(f.JS.CreateConsumer(t.Context(), wire.VerdictStream, jetstream.ConsumerConfig{
		Durable: "audit", FilterSubject: wire.VerdictSubject("*", "*", string(wire.Confirmed), "*"),
	}))
	gate := f.NewGate()
	f.API.Script(sandbox.Create, gate.Hold)
	f.Publish(rig.ForUser(ann, post("private")))
	gate.Await(1)
	rig.Equal(t, "the erasure", counts(erase(f, 5, "--timeout", "50ms")), "0 erased, 0 cancelled, 0 refused, 0 waiting, 1 under way")
	gate.Open()
	rig.Equal(t, "the second erasure", counts(erase(f, 0)), "1 erased, 0 cancelled, 0 refused, 0 waiting, 0 under way")

	rig.Lacks(t, "the store", f.AllStored(), "private")
	got := rig.Decode[wire.Verdict](t, rig.Must(slow.Next()).Data())
	rig.Equal(t, "whether the subscriber's verdict is erased", f.Expect(got, "confirmed/written repeat=false").Erased, true)
}

func TestEraseCanBeCutOffAtAnyWriteAndRunAgain(t *testing.T) {
	t.Parallel()
	f := rig.NewFixture(t, erasable)
	f.StartWorker(f.Setup(quick))
	const users = 14 // more than the writes that erasing one of them takes
	user := func(n int) string { return fmt.Sprint(ann, n) }
	intent := func(n int) string { return strings.Replace(annsWrite("k", fmt.Sprint(n)), ann, user(n), 1) }
	for n := range users {
		f.ExpectSubmit(intent(n), "confirmed/written")
		f.ExpectSubmit(strings.Replace(intent(n), "k-private", "other-private", 1), "conflict/possible_duplicate")
	}
	settle(f.Rig)
	f.Worker.Stop() // so that the command makes the writes itself

	cuts := 0
	for n := range users {
		proxy := f.Proxy()
		proxy.DieAfter(n + 1)
		cmd := f.Command(t.Context(), "erase", "--user-id", user(n), "--nats", proxy.URL)
		f.Check(cmd.Start())
		ended := make(chan error, 1)
		go func() { ended <- cmd.Wait() }()
		f.Until("the command to be cut off, or to end", func() bool {
			_, dead := proxy.Dead()
			return dead || len(ended) > 0
		})
		if _, dead := proxy.Dead(); dead {
			cuts++
		}
		_ = cmd.Process.Kill() // it may have ended
		<-ended
		f.MustRun("erase", "--user-id", user(n))
	}
	if cuts < 5 || cuts == users {
		t.Errorf("%d of %d runs were cut off, want one for each write", cuts, users)
	}
	rig.Lacks(t, "the store", f.AllStored(), "private")
	rig.Equal(t, "the kept responses", f.Count("WRITEPROOF_RESPONSES"), 0)
	rig.Equal(t, "the erased verdicts", len(f.Verdicts()), 2*users)
	f.StartWorker(f.Setup(quick))
	for n := range users {
		expectErased(f, intent(n), "confirmed/written")
	}
	f.ExpectWrites(users)
}
