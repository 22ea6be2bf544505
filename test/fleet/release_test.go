//go:build release

package fleet

import (
	"fmt"
	"net"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

// forEachRelease runs a test for each release at once.
func forEachRelease(t *testing.T, test func(*testing.T, rig.Release)) {
	t.Parallel()
	for _, release := range []rig.Release{rig.FirstRelease, rig.SecondRelease} {
		t.Run(release.String(), func(t *testing.T) {
			t.Parallel()
			test(t, release)
		})
	}
}

// The released binary leaves a task in every state, and is killed with a send in flight. This build
// takes over its folder, or restores its backup.
func TestWhatEachReleaseStoredOpens(t *testing.T) {
	forEachRelease(t, func(t *testing.T, release rig.Release) {
		for _, from := range []string{"store", "backup"} {
			t.Run(from, func(t *testing.T) {
				t.Parallel()
				upgrade(t, release, from == "backup")
			})
		}
	})
}

// stepOperations are those that only the second release can have.
const stepOperations = orderedOperation + `      note:
        risk: low
        duplicate_window: 10m
        write: {path: /posts, id: .id}
`

func upgrade(t *testing.T, release rig.Release, restored bool) {
	api, folder := rig.StartSandbox(t, sandbox.Behavior{}), rig.NewFolder(t)
	api.Seed(sandbox.Posts, sandbox.Texts(map[string]string{"slug": "old"}))
	profile := sandbox.Profile{Lookup: true, ResourceKey: true, SettlesIn: 100 * time.Millisecond, Timeout: rig.Timeout, ReadWait: time.Millisecond}
	config := quick + profile.YAML("blog", api.URL)
	if release != rig.FirstRelease {
		config += stepOperations
	}
	finished := leaveTaskInEveryState(folder, release, api, config)

	data := "writeproof-data"
	if restored {
		data = "restored"
		folder.Released(release).MustRun("backup", "old.backup", "--data", "writeproof-data")
		folder.MustRun("restore", "old.backup", "--data", data, "--config", folder.WriteFile("config.yaml", config))
	}
	r := startEmbedded(folder, data, config)
	agent := r.NewAgent("writer", "blog")
	expect := func(key, want string) {
		t.Helper()
		r.Until(key+" to be "+want, func() bool { return rig.State(agent.Status(key)) == want })
	}
	expect("in-flight", "confirmed/recovered")
	expect("refused", "rejected/target_refused")
	expect("review", "needs_review/outcome_unknown")
	again := agent.ExpectSubmit(post("finished"), "confirmed/written repeat=true content=match id="+finished.Resource.ID)
	rig.Equal(t, "the finished task", again.Task, finished.Task)
	agent.ExpectSubmit(write("create_post", "finished", "Other."), "conflict/key_reused")

	r.MustRun("review", "resolve", "review", "--agent", "writer", "--not-written")
	expect("review", "confirmed/written")
	// After a restore, a person may have decided these two since the backup. So they come back for review.
	if !restored {
		expect("approval", "awaiting_approval/approval_required")
		r.MustRun("review", "approve", "approval", "--agent", "writer")
		r.MustRun("dlq", "replay", "dead", "--agent", "writer")
		expect("approval", "confirmed/written")
		expect("dead", "confirmed/written")
	}
	if release != rig.FirstRelease {
		finishSteps(r, api, restored)
	}
	agent.Drain()
	for _, key := range []string{"finished", "in-flight", "refused", "approval", "dead"} {
		v, want := agent.Status(key), 0
		if v.Status == wire.Confirmed {
			want = 1
		}
		if v.Task == "" || len(api.BySlug(sandbox.Posts, key)) != want {
			t.Errorf("the target has %d posts for %s: %s", len(api.BySlug(sandbox.Posts, key)), key, rig.JSON(v))
		}
	}
	rig.Equal(t, "the number of comments", len(api.Resources(sandbox.Comments)), 1)
}

func note(key string) string {
	return fmt.Sprintf(`{"key": %q, "operation": "note", "body": {"slug": "note"}}`, key)
}

// leaveSteps leaves a line of three behind an approval, a task that takes its id from that approval, and a
// list of duplicate_window.
func leaveSteps(agent *rig.Agent) {
	agent.ExpectSubmit(note("note"), "confirmed/written")
	agent.ExpectSubmit(orderedEdit("head", `"params": {"id": 1}, "approval": true`), "awaiting_approval/approval_required")
	for _, key := range []string{"second", "third"} {
		agent.Publish(orderedEdit(key, `"params": {"id": 1}`))
		agent.AwaitWaitingFor(key)
	}
	agent.Publish(`{"key": "dependent", "operation": "create_post", "body": {"slug": "dependent", "title": "Title"},
		"from": {"/body/markdown": {"key": "head", "path": "/resource/id"}}}`)
	agent.AwaitWaitingFor("dependent")
}

// finishSteps carries on what leaveSteps has left, and the task that waits for the lock of the send in flight.
func finishSteps(r *rig.Rig, api *sandbox.Server, restored bool) {
	agent := r.NewAgent("writer", "blog")
	agent.ExpectSubmit(note("note-again"), "conflict/possible_duplicate")
	keys := []string{"head", "second", "third", "dependent", "locked"}
	// After a restore any task may have been sent, so a person must first say that it was not.
	r.UntilCount("confirmed tasks", len(keys), func() (confirmed int) {
		for _, key := range keys {
			v := agent.Status(key)
			switch {
			case v.Status == wire.Confirmed:
				confirmed++
			case v.Status == wire.AwaitingApproval:
				r.MustRun("review", "approve", v.Task)
			case v.Status == wire.NeedsReview && restored:
				r.MustRun("review", "resolve", v.Task, "--not-written")
			}
		}
		return confirmed
	})
	var edits []string
	for _, version := range api.History(sandbox.Posts, "1")[1:] {
		edits = append(edits, version.Text("markdown"))
	}
	rig.Equal(r.T, "the order of the edits", fmt.Sprint(edits), fmt.Sprint(keys[:3]))
	rig.Equal(r.T, "the number of notes", len(api.BySlug(sandbox.Posts, "note")), 1)
	if posts := api.BySlug(sandbox.Posts, "dependent"); len(posts) != 1 {
		r.T.Errorf("the dependent task has made %d posts", len(posts))
	}
}

func TestTasksThatCameBackUnderTheReleaseAreGone(t *testing.T) {
	t.Parallel()
	api, folder := rig.StartSandbox(t, sandbox.Behavior{}), rig.NewFolder(t)
	released := folder.Released(rig.SecondRelease)
	config := quick + "retention: 1s\n" + sandbox.Profile{Timeout: rig.Timeout, ReadWait: time.Millisecond}.YAML("blog", api.URL)
	w, r := startReleased(folder, rig.SecondRelease, config)
	records := func() int { return len(r.Stored(rig.TaskStream, "$KV.*.t.*")) }
	agent := r.NewAgent("writer", "blog")
	agent.ExpectSubmit(write("announce", "open", "Text."), "awaiting_approval/approval_required")
	agent.ExpectSubmit(write("announce", "declined", "Text."), "awaiting_approval/approval_required")
	r.MustRun("review", "decline", "declined", "--agent", "writer")
	agent.ExpectSubmit(post("confirmed"), "confirmed/written")
	r.UntilCount("records after the retention", 1, records)
	w.Kill()

	backup := released.MustRun("backup", "old.backup", "--data", "writeproof-data", "--json")
	rig.Equal(t, "the tasks that the release has after a crash", rig.Decode[struct{ Tasks int }](t, []byte(backup)).Tasks, 3)
	folder.MustRun("restore", "old.backup", "--data", "restored", "--config", folder.WriteFile("config.yaml", config))
	for _, data := range []string{"writeproof-data", "restored"} {
		r = startEmbedded(folder, data, config)
		rig.Equal(t, "the records in "+data, records(), 1)
		if v := r.NewAgent("writer", "blog").Status("open"); v.Task == "" || v.Final {
			t.Errorf("the open task in %s is %s", data, rig.JSON(v))
		}
	}
	rig.Equal(t, "the number of writes", len(api.Writes()), 1)
}

func TestWorkerBesideAReleasedOneExitsAndChangesNothing(t *testing.T) {
	forEachRelease(t, func(t *testing.T, release rig.Release) {
		f := rig.NewFixture(t, rig.Case{})
		old := f.Released(release).Start(f.Setup(quick))
		f.ExpectSubmit(post("before"), "confirmed/written")
		f.Drain()
		before := describeStreams(f.Rig)
		refuse := func() {
			t.Helper()
			expectRefusal(t, f.Rig, "Stop every such worker first", f.Setup(quick+"retention: 1h\n").Config...)
			rig.Equal(t, "the streams", describeStreams(f.Rig), before)
		}
		refuse()
		old.Pause()
		refuse()
		old.Signal(syscall.SIGCONT)
		listener := rig.Must(f.Conn.SubscribeSync("writeproof.>"))
		f.Check(f.Conn.Flush())
		refuse()
		f.Check(listener.Unsubscribe())
		f.ExpectSubmit(post("beside"), "confirmed/written")

		old.Stop()
		queued := f.Publish(post("between"))
		current := f.StartWorker(f.Setup(quick))
		f.Expect(f.VerdictOn(queued), "confirmed/written")
		f.Drain()
		f.Released(release).Launch(f.Setup(quick))
		expectFailure(t, rig.Result{Code: current.Wait(), Stderr: current.Log()}, "Stop every such worker first")
		f.ExpectLedger(3, 3)
	})
}

// describeStreams gives each stream's settings and last sequence.
func describeStreams(r *rig.Rig) (text string) {
	for _, name := range r.Streams() {
		info := rig.Must(r.JS.Stream(r.T.Context(), name)).CachedInfo()
		text += fmt.Sprintln(rig.JSON(info.Config), info.State.LastSeq)
	}
	return text
}

// startEmbedded runs a worker with a server of its own, and returns a rig for that server.
func startEmbedded(folder *rig.Rig, data, config string) *rig.Rig {
	w := folder.Start(rig.Setup{Config: []string{config}, Args: []string{"--data", data, "--nats-port", "0"}})
	return rig.Attach(folder.T, w.EmbeddedURL())
}

// startReleased is startEmbedded for a release, whose server asks for no token. The rig runs that release's commands.
func startReleased(folder *rig.Rig, release rig.Release, config string) (*rig.Worker, *rig.Rig) {
	address := rig.FreeAddress(folder.T)
	_, port, err := net.SplitHostPort(address)
	folder.Check(err)
	w := folder.Released(release).Start(rig.Setup{Config: []string{config}, Args: []string{"--data", "writeproof-data", "--nats-port", port}})
	return w, rig.Attach(folder.T, "nats://"+address).Released(release)
}

func leaveTaskInEveryState(folder *rig.Rig, release rig.Release, api *sandbox.Server, config string) (finished wire.Verdict) {
	w, r := startReleased(folder, release, quick)
	r.NewAgent("writer", "blog").ExpectSubmit(post("dead"), "dead_letter/unknown_target")
	w.Stop()

	w, r = startReleased(folder, release, config)
	agent := r.NewAgent("writer", "blog")
	finished = agent.ExpectSubmit(post("finished"), "confirmed/written")
	agent.ExpectSubmit(write("announce", "approval", "Text."), "awaiting_approval/approval_required")
	if release != rig.FirstRelease {
		leaveSteps(agent)
	}
	api.Script(sandbox.Create, sandbox.Status(422), sandbox.LoseRequest(), sandbox.HangAfterCommit())
	agent.ExpectSubmit(post("refused"), "rejected/target_refused")
	agent.ExpectSubmit(write("create_comment", "review", "Text."), "needs_review/outcome_unknown")
	agent.Publish(post("in-flight"))
	r.Until("the send", func() bool { return len(api.BySlug(sandbox.Posts, "in-flight")) == 1 })
	if release != rig.FirstRelease {
		agent.Publish(strings.Replace(post("in-flight"), "in-flight", "locked", 1))
		agent.AwaitWaitingFor("locked")
	}
	w.Kill()
	return finished
}

func TestProfilesOfEachReleasePassCheck(t *testing.T) { forEachRelease(t, checkProfiles) }

func checkProfiles(t *testing.T, release rig.Release) {
	r, released := rig.NewFolder(t), rig.NewFolder(t).Released(release)
	files, err := filepath.Glob(filepath.Join(release.Source(t), "profiles", "*.yaml"))
	r.Check(err)
	if len(files) == 0 {
		t.Fatal("the release has no profiles")
	}
	released.MustRun("init", "starter.yaml")
	for _, file := range append(files, filepath.Join(released.Dir, "starter.yaml")) {
		var env []string
		for _, m := range regexp.MustCompile(`\$\{([A-Z_]+)\}`).FindAllStringSubmatch(r.ReadFile(file), -1) {
			env = append(env, m[1]+"=https://service.invalid")
		}
		r.WithEnv(env...).MustRun("check", "--config", file)
	}
}
