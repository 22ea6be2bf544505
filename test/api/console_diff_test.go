package api_test

import (
	"strings"
	"testing"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

const patchOperations = `      patch: &patch
        kind: update
        write: {method: PATCH, path: "/posts/{id}"}
        read: {path: "/posts/{id}"}
        compare: {title: .title, summary: .summary}
      clearing_patch: {<<: *patch, clears: true}
`

func TestDiffsAgreeWithTheTarget(t *testing.T) {
	runConsoleCases(t, "", map[string]consoleCase{
		"missing":  {keys: patchOperations, run: missingFieldHasNoValue},
		"left-out": {keys: patchOperations, run: approvalShowsWhatMayBeRemoved},
		"unsent":   {profile: func(p *sandbox.Profile) { p.Lookup = true }, run: conflictWasNotSent},
	})
}

// awaitChange makes a post, and a write to it that awaits approval. It gives both views of that write.
func awaitChange(f *rig.Fixture, operation string, held, sent map[string]string) (page screen, printed string) {
	f.T.Helper()
	id := f.API.Seed(sandbox.Posts, sandbox.Texts(held)).ID
	in := wire.Intent{Key: id, Operation: operation, Params: map[string]any{"id": id}, Body: sent, Approval: true}
	v := submitIntent(f, in, wire.AwaitingApproval)
	return openTask(f, viewer, v), f.MustRun("review", "show", v.Task)
}

func missingFieldHasNoValue(f *rig.Fixture) {
	page, printed := awaitChange(f, "patch", map[string]string{"title": "Same"}, map[string]string{"title": "Same", "summary": "Added", "mood": "Calm"})
	page.shows("lacks this field", `"Added"`, "does not show this field", `"Calm"`).lacks("null")
	rig.Equal(f.T, "the lines on the target's side", strings.Count(page.body, `class="left" data-n`), 0)
	rig.Contains(f.T, "review show", printed, "lacks this field\n    -\"Added\"\n  Also sent, and shown only in the request: mood.\n")
}

func approvalShowsWhatMayBeRemoved(f *rig.Fixture) {
	const warning = "may also remove whatever its body leaves out"
	for operation, clears := range map[string]bool{"update_post": true, "clearing_patch": true, "patch": false} {
		page, printed := awaitChange(f, operation, map[string]string{"title": "Same", "markdown": "A year of work"}, map[string]string{"title": "Same"})
		rig.Equal(f.T, "whether review show warns of "+operation, strings.Contains(printed, warning), clears)
		if clears {
			page.shows(warning, "A year of work")
		} else {
			page.lacks(warning, "A year of work")
		}
	}
}

func conflictWasNotSent(f *rig.Fixture) {
	f.API.Seed(sandbox.Posts, sandbox.Texts(map[string]string{"slug": "taken", "title": "A title", "markdown": "Theirs."}))
	v := submitIntent(f, postIntent("create_post", "taken", "Ours."), wire.Conflict)
	f.ExpectWrites(0)
	openTask(f, viewer, v).shows("In the intent", "Ours", "Theirs").lacks("Sent")
	rig.Contains(f.T, "the status", f.MustRun("status", v.Task), "(- in the intent, + found)")
}
