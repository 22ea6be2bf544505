package test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

type verification struct {
	Task, Outcome, Detail string
	Later                 struct{ Task string }
}

// expectVerified runs "verify" on one task, and checks its outcome, a part of its detail and the exit code.
func expectVerified(f *rig.Fixture, v wire.Verdict, outcome, detail string) verification {
	f.T.Helper()
	result := f.Run("verify", v.Task, "--json")
	found := rig.Decode[[]verification](f.T, []byte(result.Stdout))
	if len(found) != 1 || found[0].Task != v.Task || found[0].Outcome != outcome || !strings.Contains(found[0].Detail, detail) {
		f.T.Fatalf("want %s, with %q: %+v", outcome, detail, result)
	}
	rig.Equal(f.T, "the exit code", result.Code, map[string]int{"changed": 3, "gone": 3}[outcome])
	return found[0]
}

func editPost(f *rig.Fixture, v wire.Verdict, field string) {
	f.API.Edit(sandbox.Posts, v.Resource.ID, sandbox.Texts(map[string]string{field: "Someone else's"}))
}

func TestVerifyCommand(t *testing.T) {
	confirm := func(f *rig.Fixture, key string) wire.Verdict { return f.ExpectSubmit(post(key), "confirmed/written") }
	custom := func(f *rig.Fixture) wire.Verdict {
		return f.ExpectSubmit(`{"key": "k", "operation": "custom", "body": {"slug": "a", "title": "Hello"}}`, "confirmed/written")
	}
	rig.RunCases(t, rig.Case{Name: "goes by the compared fields", Run: func(f *rig.Fixture) {
		v := confirm(f, "a")
		editPost(f, v, "slug")
		expectVerified(f, v, "unchanged", "")
		editPost(f, v, "title")
		rig.Equal(f.T, "the later task", expectVerified(f, v, "changed", "title").Later.Task, "")
		f.API.Script(sandbox.Read, sandbox.Status(http.StatusNotFound), sandbox.Status(http.StatusInternalServerError))
		expectVerified(f, v, "gone", "")
		expectVerified(f, v, "unknown", "500")
		rig.Equal(f.T, "the verdict", rig.JSON(f.Status("a")), rig.JSON(v))
		f.ExpectLedger(1, 1)
	}}, rig.Case{Name: "names a later task of the same resource", Run: func(f *rig.Fixture) {
		edited, deleted, foreign := confirm(f, "a"), confirm(f, "b"), confirm(f, "c")
		change := func(key, operation string, of wire.Verdict, more string) wire.Verdict {
			return f.ExpectSubmit(fmt.Sprintf(`{"key": %q, "operation": %q, "params": {"id": %q}%s}`, key, operation, of.Resource.ID, more), "confirmed/written")
		}
		update, removal := change("edit", "update_post", edited, `, "body": {"title": "New"}`), change("remove", "delete_post", deleted, "")
		editPost(f, foreign, "title")
		rig.Equal(f.T, "the later task", expectVerified(f, edited, "changed", update.Task).Later.Task, update.Task)
		rig.Equal(f.T, "the later task", expectVerified(f, deleted, "gone", removal.Task).Later.Task, removal.Task)
		expectVerified(f, removal, "unchanged", "still absent")
		out := f.ExpectExit(3, "5 tasks checked: 2 unchanged, 2 changed, 1 gone, 0 unknown.", "verify", "--target", f.Target)
		rig.Equal(f.T, "the later tasks that are named", strings.Count(out, "A later task"), 2)

		f.API.Script(sandbox.Read, sandbox.Respond(sandbox.JSON(http.StatusOK, `{"title": "Back"}`)))
		expectVerified(f, removal, "changed", "there again")
	}}, rig.Case{Name: "does not believe an old copy", Run: func(f *rig.Fixture) {
		v := confirm(f, "a")
		f.API.Script(sandbox.Read, sandbox.Respond(sandbox.JSON(http.StatusNotFound, "{}").With("Age", "86400")))
		expectVerified(f, v, "unknown", "cache")
	}}, rig.Case{Name: "keeps to a pause and to a named wait", Run: func(f *rig.Fixture) {
		v := confirm(f, "a")
		f.API.Script(sandbox.Read, throttle("1"))
		began := time.Now()
		expectVerified(f, v, "unchanged", "")
		rig.NotBefore(f.T, "the outcome", time.Now(), began, time.Second)

		f.MustRun("targets", "pause", f.Target)
		f.Until("the worker to hear of the pause", func() bool { return strings.Contains(f.MustRun("verify", v.Task), "paused") })
		reads := f.API.Count(sandbox.Read)
		expectVerified(f, v, "unknown", "paused")
		rig.Equal(f.T, "the number of reads", f.API.Count(sandbox.Read), reads)
	}}, rig.Case{Name: "never compared", Custom: "risk: low\nwrite: {path: /posts, id: .id}\nread: {path: \"/posts/{id}\"}", Run: func(f *rig.Fixture) {
		expectVerified(f, custom(f), "unknown", "without a comparison")
	}}, rig.Case{Name: "needs the body", Custom: lookupOnly, Run: func(f *rig.Fixture) {
		expectVerified(f, custom(f), "unknown", "keep_bodies")
	}}, rig.Case{Name: "not confirmed", Run: func(f *rig.Fixture) {
		v := f.ExpectSubmit(`{"key": "k", "operation": "announce", "body": {}}`, "awaiting_approval/approval_required")
		f.ExpectExit(1, "only a confirmed task", "verify", v.Task)
		f.ExpectExit(0, "0 tasks checked", "verify", "--target", f.Target)
	}})
}

const lookupOnly = `write: {path: /posts, id: .id}
	lookup: {path: /posts, query: {slug: $body.slug}, matches: ".items[]", id: .id}
	compare: {title: .title}`

func TestVerifyWithKeptBodiesAndChangedProfiles(t *testing.T) {
	t.Parallel()
	f := rig.NewFixture(t, rig.Case{Custom: lookupOnly})
	config := rig.Settings + "keep_bodies: true\n" + f.YAML(f.Target)
	f.StartWorker(rig.Setup{Config: []string{config}})
	looked := f.ExpectSubmit(`{"key": "k", "operation": "custom", "body": {"slug": "a", "title": "Kept"}}`, "confirmed/written")
	read := f.ExpectSubmit(post("b"), "confirmed/written")
	rig.Contains(t, "the export", f.MustRun("export"), `"title":"Kept"`)
	rig.Contains(t, "review show", f.MustRun("review", "show", looked.Task), `"title": "Kept"`)

	expectVerified(f, looked, "unchanged", "")
	editPost(f, looked, "title")
	expectVerified(f, looked, "changed", "")
	editPost(f, looked, "slug")
	expectVerified(f, looked, "unknown", "no longer finds it")
	rig.Contains(t, "the metrics", f.Get(f.Worker.URL+"/metrics"), `writeproof_verifications_total{outcome="changed",target="blog"} 1`)

	f.Worker.Stop()
	expectVerified(f, read, "unknown", "No running worker")
	for from, to := range map[string]string{"title: .title\n": "title: {sent: .title, remote: .slug}\n", f.API.URL: f.AddSandbox(sandbox.Behavior{}).URL} {
		f.StartWorker(rig.Setup{Config: []string{strings.ReplaceAll(config, from, to)}})
		expectVerified(f, read, "unknown", "profile has changed")
		f.Worker.Stop()
	}
}
