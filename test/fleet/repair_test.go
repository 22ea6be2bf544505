package fleet

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

func TestLostRecordsStopTheWorkerUntilTheyAreRebuilt(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*rig.Fixture) error{
		"bucket": func(f *rig.Fixture) error { return f.JS.DeleteStream(f.T.Context(), rig.TaskStream) },
		"records": func(f *rig.Fixture) error {
			return rig.Must(f.JS.Stream(f.T.Context(), rig.TaskStream)).Purge(f.T.Context())
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// With no lookup and no idempotency key, only the store prevents a duplicate.
			f := rig.NewFixture(t, rig.Case{Profile: sandbox.Profile{Timeout: sendTime}})
			setup := f.Setup(quick)
			f.StartWorker(setup)
			f.API.Script(sandbox.Create, sandbox.Status(400))
			finished := []wire.Verdict{
				f.ExpectSubmit(post("refused"), "rejected/target_refused"),
				f.ExpectSubmit(post("done"), "confirmed/written created=true"),
			}
			approval := f.ExpectSubmit(write("announce", "approval", "Text."), "awaiting_approval/approval_required")
			f.ExpectSubmit(write("no_such", "letter", "Text."), "dead_letter/unknown_operation")
			f.ExpectSubmit(`{"key": "invalid"}`, "rejected/invalid_intent")
			f.Drain()
			gate := f.NewGate()
			f.API.Script(sandbox.Create, gate.Hold)
			inFlight := f.Publish(post("in-flight"))
			gate.Await(1)
			f.ExpectExit(1, "stop every worker", "repair", "--config", f.WriteFile("repair.yaml", setup.Config[0]))
			f.Worker.Kill()
			gate.Open()

			f.Check(lose(f))
			expectRefusal(t, f.Rig, "worker repair", setup.Config...)
			rig.Contains(t, "the repair's output", f.MustRun("repair", "--config", "repair.yaml"), "2 finished tasks, and 2 tasks for review.\n1 other task")
			rig.Contains(t, "a second repair's output", f.MustRun("repair", "--config", "repair.yaml"), "0 finished tasks, and 0 tasks for review")
			f.StartWorker(setup)

			for _, before := range finished {
				rig.Equal(t, "the rebuilt verdict", rig.JSON(f.Status(before.Key)), rig.JSON(before))
			}
			f.Expect(f.VerdictOn(inFlight), "needs_review/outcome_unknown")
			f.Expect(f.Status("letter"), "needs_review/outcome_unknown")
			f.AwaitDeadLetters(1) // the invalid intent
			again := f.Expect(f.Status("approval"), "needs_review/outcome_unknown")
			rig.Equal(t, "the fingerprint", again.Fingerprint, approval.Fingerprint)
			rig.Contains(t, "the summary", again.Summary, "body was lost")
			f.ExpectSubmit(post("done"), "confirmed/written repeat=true")
			f.ExpectSubmit(post("approval"), "conflict/key_reused")
			f.ExpectWrites(3)

			// The agent's repeat brings the body back, and the write still needs its approval.
			again = f.ExpectSubmit(write("announce", "approval", "Text."), "needs_review/outcome_unknown repeat=true")
			again = f.Expect(f.Resolve(again, "--not-written"), "awaiting_approval/approval_required")
			f.Expect(f.Decide("review approve", again), "confirmed/written content=match")
			f.ExpectPosts("approval", 1)
		})
	}
}

func TestTaskWhoseBodyIsLostIsNeverSent(t *testing.T) {
	t.Parallel()
	f := rig.NewFixture(t, rig.Case{Profile: sandbox.Profile{Timeout: sendTime}})
	f.StartWorker(f.Setup(quick))
	f.ExpectSubmit(`{"key": "k", "operation": "create_post", "approval": true, "body": {"title": "A"}}`, "awaiting_approval/approval_required")
	f.Drain()
	f.Worker.Stop()
	f.Check(f.JS.DeleteStream(t.Context(), rig.TaskStream))
	f.MustRun("repair", "--config", f.WriteFile("repair.yaml", f.YAML("blog")))
	f.StartWorker(f.Setup(quick))
	f.Expect(f.Resolve(f.Status("k"), "--not-written"), "rejected/invalid_intent")
	f.ExpectWrites(0)
}

func TestFlippedBitInAnEmbeddedStoreMakesNoDuplicate(t *testing.T) {
	t.Parallel()
	r, api := rig.NewFolder(t), rig.StartSandbox(t, sandbox.Behavior{})
	config := r.WriteFile("writeproof.yaml", quick+sandbox.Profile{Timeout: time.Minute}.YAML("blog", api.URL))
	setup, intents := rig.Setup{Args: []string{"--config", config, "--nats-port", "0"}}, r.WriteFile("intents.jsonl", post("first")+post("flipped")+post("last"))
	submitAll := func() {
		w := r.Start(setup)
		r.MustRun("submit", intents, "--agent", "writer", "--target", "blog", "--wait")
		w.Kill()
	}
	submitAll()

	block := filepath.Join(r.Dir, "writeproof-data", "jetstream", "$G", "streams", rig.TaskStream, "msgs", "1.blk")
	data := rig.Must(os.ReadFile(block))
	data[bytes.LastIndex(data, []byte("flipped"))] ^= 1
	r.Check(os.WriteFile(block, data, 0o600))
	if w := r.Launch(setup); w.Wait() != 1 || !strings.Contains(w.Log(), "worker repair") {
		t.Fatalf("the worker did not refuse the store: %s", w.Log())
	}
	r.MustRun("repair")
	submitAll()
	rig.Equal(t, "writes", len(api.Writes()), 3)
}

func TestRestoreKeepsTimersCancellationsAndThePolicy(t *testing.T) {
	t.Parallel()
	api, lost := rig.StartSandbox(t, sandbox.Behavior{}), rig.New(t)
	blog := sandbox.Profile{Lookup: true, ResourceKey: true, SettlesIn: 100 * time.Millisecond, Timeout: sendTime, ReadWait: time.Millisecond}
	config := quick + "agents: {writer: {allow: [blog.create_post, blog.announce]}}\n" + blog.YAML("blog", api.URL) + "    recheck: {after: 100ms}\n"
	setup, agent := rig.Setup{Config: []string{config}}, lost.NewAgent("writer", "blog")
	w := lost.Start(setup)
	api.Script(sandbox.Create, sandbox.Status(202))
	agent.ExpectSubmit(post("late"), "needs_review/unverifiable")
	holdsUp := write("create_post", "late", "Text.")
	waiter := agent.Publish(strings.Replace(holdsUp, `"key": "late"`, `"key": "waiter"`, 1))
	agent.AwaitWaitingFor("waiter")
	lost.MustRun("cancel", "cancelled", "--agent", "writer")
	w.Stop()
	agent.Publish(post("cancelled"))
	agent.Publish(write("create_comment", "forbidden", "Text."))
	file := takeBackup(lost)

	r := rig.New(t)
	mustRestore(t, r, file, config)
	r.Start(setup)
	agent = r.NewAgent("writer", "blog")
	expect := func(key, want string) {
		t.Helper()
		r.Until(key+" to be "+want, func() bool { return strings.HasPrefix(rig.State(agent.Status(key)), want) })
	}
	expect("cancelled", "rejected/cancelled")
	expect("forbidden", "rejected/not_allowed")
	expect("late", "needs_review")
	// Only a timer can find the write now, and only a wait list can then wake the other task.
	api.Seed(sandbox.Posts, sandbox.Texts(map[string]string{"slug": "late", "title": "Title", "markdown": "Text."}))
	expect("late", "confirmed")
	rig.Equal(t, "the waiter's status", agent.VerdictOn(waiter).Status, wire.Confirmed)
	rig.Equal(t, "writes", len(api.Writes()), 1)
}

func TestRepairGivesBackLocksAndNamesWhatItCannotRebuild(t *testing.T) {
	t.Parallel()
	f := rig.NewFixture(t, rig.Case{Profile: sandbox.Profile{Lookup: true, ResourceKey: true, Timeout: sendTime}, Custom: `
		resource_key: $params.slug
		write: {path: /posts, id: .id}
		read: {path: "/posts/{id}"}
		compare: {title: .title}`})
	byParams := func(key string) string {
		return `{"key": "` + key + `", "operation": "custom", "params": {"slug": "a"}, "body": {"title": "A"}}`
	}
	f.StartWorker(f.Setup(quick))
	f.API.Script(sandbox.Create, sandbox.Status(202), sandbox.Status(202))
	holder, byBody := f.ExpectSubmit(byParams("holder"), "needs_review/unverifiable"), f.ExpectSubmit(post("by-body"), "needs_review/unverifiable")
	f.Publish(byParams("waiter"))
	f.AwaitWaitingFor("waiter")
	waiter := f.Status("waiter")
	f.Drain()
	f.Worker.Stop()
	f.Check(f.JS.DeleteStream(t.Context(), rig.TaskStream))

	output := f.MustRun("repair", "--config", f.WriteFile("repair.yaml", f.YAML("blog")))
	rig.Contains(t, "the output", output, "Review them first:\n  "+byBody.Task+"\n\n")
	rig.Contains(t, "the output", output, "send them again:\n  "+waiter.Task+"\n\n")
	f.StartWorker(f.Setup(quick))
	f.Publish(byParams("waiter"))
	rig.Equal(t, "the holder", f.AwaitWaitingFor("waiter"), holder.Task)
	f.ExpectWrites(2)
}
