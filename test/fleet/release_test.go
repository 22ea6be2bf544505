//go:build release

package fleet

import (
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

// The released binary leaves a task in every state, and is killed with a send in flight. This build
// takes over its folder, or restores its backup.
func TestWhatTheReleaseStoredOpens(t *testing.T) {
	t.Parallel()
	for _, from := range []string{"store", "backup"} {
		t.Run(from, func(t *testing.T) {
			t.Parallel()
			api, folder := rig.StartSandbox(t, sandbox.Behavior{}), rig.NewFolder(t)
			profile := sandbox.Profile{Lookup: true, ResourceKey: true, SettlesIn: 100 * time.Millisecond, Timeout: rig.Timeout, ReadWait: time.Millisecond}
			config := quick + profile.YAML("blog", api.URL)
			finished := leaveTaskInEveryState(folder.Released(), api, config)

			data := "writeproof-data"
			if from == "backup" {
				data = "restored"
				folder.Released().MustRun("backup", "old.backup", "--data", "writeproof-data")
				folder.MustRun("restore", "old.backup", "--data", data, "--config", folder.WriteFile("config.yaml", config))
			}
			_, r := startEmbedded(folder, data, config)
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
			if from == "store" {
				expect("approval", "awaiting_approval/approval_required")
				r.MustRun("review", "approve", "approval", "--agent", "writer")
				r.MustRun("dlq", "replay", "dead", "--agent", "writer")
				expect("approval", "confirmed/written")
				expect("dead", "confirmed/written")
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
		})
	}
}

// startEmbedded runs a worker with a server of its own, and returns it with a rig for that server.
func startEmbedded(folder *rig.Rig, data, config string) (*rig.Worker, *rig.Rig) {
	w := folder.Start(rig.Setup{Config: []string{config}, Args: []string{"--data", data, "--nats-port", "0"}})
	w.AwaitLog("ready") // the release writes its URL only then
	return w, rig.Attach(folder.T, w.EmbeddedURL())
}

func leaveTaskInEveryState(folder *rig.Rig, api *sandbox.Server, config string) (finished wire.Verdict) {
	w, r := startEmbedded(folder, "writeproof-data", quick)
	r.NewAgent("writer", "blog").ExpectSubmit(post("dead"), "dead_letter/unknown_target")
	w.Stop()

	w, r = startEmbedded(folder, "writeproof-data", config)
	agent := r.NewAgent("writer", "blog")
	finished = agent.ExpectSubmit(post("finished"), "confirmed/written")
	agent.ExpectSubmit(write("announce", "approval", "Text."), "awaiting_approval/approval_required")
	api.Script(sandbox.Create, sandbox.Status(422), sandbox.LoseRequest(), sandbox.HangAfterCommit())
	agent.ExpectSubmit(post("refused"), "rejected/target_refused")
	agent.ExpectSubmit(write("create_comment", "review", "Text."), "needs_review/outcome_unknown")
	agent.Publish(post("in-flight"))
	r.Until("the send", func() bool { return len(api.BySlug(sandbox.Posts, "in-flight")) == 1 })
	w.Kill()
	return finished
}

func TestProfilesOfTheReleasePassCheck(t *testing.T) {
	t.Parallel()
	r, released := rig.NewFolder(t), rig.NewFolder(t).Released()
	files, err := filepath.Glob(filepath.Join(rig.ReleaseSource(t), "profiles", "*.yaml"))
	if r.Check(err); len(files) == 0 {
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
