package api_test

import (
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

func TestConsoleSaysNoMoreThanItKnows(t *testing.T) {
	lookup := func(p *sandbox.Profile) { p.Lookup, p.Timeout = true, rig.Patience }
	failingLookup := func(p *sandbox.Profile) {
		lookup(p)
		slowRetries(p)
	}
	runConsoleCases(t, "", map[string]consoleCase{
		"update":    {profile: patient, run: updateIsNotSaidToCreateNothing},
		"long-wait": {profile: patient, run: taskShowsItsOwnWait},
		"no-looks":  {profile: failingLookup, run: taskShowsItsFailedLooks},
		"blind":     {keys: unreadable, profile: patient, run: noCheckIsPromisedWithoutARead},
		"present":   {keys: noBreaker, profile: lookup, run: replayDoesNotClaimWhatWasThere},
		"paused":    {run: backlogLeadsToItsTasks},
		"cancelled": {run: cancelledKeyIsFound},
	})
}

func updateIsNotSaidToCreateNothing(f *rig.Fixture) {
	held := f.API.Seed(sandbox.Posts, sandbox.Texts(map[string]string{"slug": "old", "title": "A title", "markdown": "Hello."}))
	in := postIntent("update_post", "old", "Hello again.")
	in.Params, in.IfMatch = map[string]any{"id": held.ID}, held.ETag()
	openTask(f, viewer, submitIntent(f, in, wire.Confirmed)).lacks("Created anythingno Content")
	openTask(f, viewer, submitApproval(f, "unsent")).shows("Created anythingno Content")
}

// startPost stores an intent with the key "a", and waits only until it has a task.
func startPost(f *rig.Fixture) (v wire.Verdict) {
	f.Publish(rig.JSON(postIntent("create_post", "a", "Hello.")))
	f.Until("the intent to become a task", func() bool {
		v = f.Status("a")
		return v.Task != ""
	})
	return v
}

var nextRequest = regexp.MustCompile(`is not made before <time datetime="([^"]+)"`)

// A target is held for five minutes at most, however long it asks for.
func taskShowsItsOwnWait(f *rig.Fixture) {
	began := time.Now().Truncate(time.Second)
	f.API.Script(sandbox.Create, askToWait("3000"))
	page := openTask(f, viewer, startPost(f)).await("is not made before").await("its writes are held until")
	next := rig.Must(time.Parse(time.RFC3339, nextRequest.FindStringSubmatch(page.body)[1]))
	if wait := next.Sub(began); wait < 3000*time.Second {
		f.T.Errorf("the page puts the next request %s away", wait)
	}
}

func taskShowsItsFailedLooks(f *rig.Fixture) {
	f.API.Close()
	openTask(f, viewer, startPost(f)).await("The last read of the target has failed.").shows("is not made before")
}

// unreadable goes after the sandbox's own operations.
const unreadable = `      ping: {risk: low, approval: true, write: {path: /comments}}
`

func noCheckIsPromisedWithoutARead(f *rig.Fixture) {
	page := openTask(f, reviewer, submitIntent(f, postIntent("ping", "a", "Hello."), wire.AwaitingApproval))
	page.shows("no way to check the result").press("Approve").await("nothing to check it against").lacks("Check now")
	openTask(f, reviewer, submitApproval(f, "b")).shows("We send this request and check the result.")
}

func replayDoesNotClaimWhatWasThere(f *rig.Fixture) {
	submitDeadLetter(f, "a")
	f.API.Seed(sandbox.Posts, sandbox.Texts(map[string]string{"slug": "a", "title": "A title", "markdown": "Hello."}))
	done := openAs(f, reviewer, confirmPath(f, "replay")).press("Replay 1").await("Done: 1 of 1 confirmed").lacks("written")
	done.follow("confirmed").shows("already present")
}

func backlogLeadsToItsTasks(f *rig.Fixture) {
	openAs(f, reviewer, "/overview").card().press("Pause", "note", "Moving house.")
	f.Until("the worker to hear of the pause", func() bool { return strings.Contains(f.Worker.Log(), `"note":"Moving house."`) })
	startPost(f)
	openAs(f, viewer, "/overview").card().follow("backlog 1").lists().shows("paused is paused.").follow("pending tasks").lists("a")
}

func cancelledKeyIsFound(f *rig.Fixture) {
	f.MustRun("cancel", "never", "--agent", f.Name, "--by", "Bob", "--note", "Not needed.")
	openAs(f, viewer, "/tasks?q=never&agent="+f.Name).shows("Bob cancelled this key of cancelled", "Not needed.")
	expectPage(f, fetchAs(f, viewer, "/queued?key=never&agent="+f.Name, nil), http.StatusNotFound, "Bob has cancelled it")
}
