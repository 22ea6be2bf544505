package api_test

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

func TestConsoleAgreesWithTheStore(t *testing.T) {
	runConsoleCases(t, "", map[string]consoleCase{
		"counts":    {keys: moreOperations + noBreaker, run: overviewCountsTasks},
		"unknown":   {run: overviewHasUnknownTargets},
		"outage":    {keys: noBreaker, run: targetFailsUntilAWriteWorks},
		"not-found": {keys: noBreaker, profile: func(p *sandbox.Profile) { p.Lookup = true }, run: writtenSaysWhatWasFound},
		"replays":   {keys: noBreaker, run: replayKeepsItsOwnResult},
		"endings":   {keys: noRepeats, run: timelineHasALastLine},
	})
}

var countLink = regexp.MustCompile(`<a class="(\w+)" href="([^"]+)"><b>(\d+)</b>`)

// expectTrueCounts checks each count on a target's card against the command, and against the list that it links to.
func expectTrueCounts(f *rig.Fixture, statuses int) screen {
	f.T.Helper()
	byStatus := rig.Decode[struct {
		ByStatus map[string]int `json:"by_status"`
	}](f.T, []byte(f.MustRun("tasks", "--count", "--json", "--target", f.Target))).ByStatus
	card, shown := openAs(f, viewer, "/overview").card(), map[string]int{}
	for _, link := range countLink.FindAllStringSubmatch(card.body, -1) {
		status, count := link[1], rig.Must(strconv.Atoi(link[3]))
		shown[status] = count
		rig.Equal(f.T, "the count of "+status, count, byStatus[status])
		rig.Equal(f.T, "the rows behind "+link[2], len(openAs(f, viewer, strings.ReplaceAll(link[2], "&amp;", "&")).rows()), count)
	}
	rig.Equal(f.T, "the statuses on the card", fmt.Sprint(len(shown), shown), fmt.Sprint(statuses, byStatus))
	return card
}

func overviewCountsTasks(f *rig.Fixture) {
	submitIntent(f, postIntent("create_post", "done", "Hello."), wire.Confirmed)
	submitIntent(f, postIntent("create_post", "done", "Other content."), wire.Conflict)
	f.Submit(`{"key": "invalid"}`)
	refund := submitIntent(f, postIntent("refund", "refund", "Hello."), wire.AwaitingApproval)
	openTask(f, reviewer, refund).press("Approve").await("Approved by Ann.")
	expectTrueCounts(f, 2).lacks("rejected").follow("1 invalid intent").lists("invalid")

	submitWaiting(f, postAfter("waits", "refund"))
	f.Decide("dlq discard", submitDeadLetter(f, "discarded"))
	submitDeadLetter(f, "letter")
	openTask(f, reviewer, submitMismatch(f, "differs", "Hello.", "Draft.")).press("Look again").await("That settled nothing")
	expectTrueCounts(f, 6).shows("Now:1 pending1 awaiting approval1 in review1 dead letter")
}

func overviewHasUnknownTargets(f *rig.Fixture) {
	f.Agent = f.NewAgent("writer", "mistyped")
	submitIntent(f, postIntent("create_post", "a", "Hello."), wire.DeadLetter)
	expectTrueCounts(f, 1).shows("unknown target").follow("1 dead letter").lists("a")
}

func targetFailsUntilAWriteWorks(f *rig.Fixture) {
	letter := submitDeadLetter(f, "letter")
	f.Decide("dlq discard", letter)
	openAs(f, viewer, "/overview").card().shows("failing", "our credentials were refused (HTTP 401)")
	submitIntent(f, postIntent("create_post", "works", "Hello."), wire.Confirmed)
	openAs(f, viewer, "/overview").card().lacks("failing")

	f.API.Script(sandbox.Create, sandbox.Status(http.StatusServiceUnavailable))
	unclear := submitIntent(f, postIntent("create_post", "unclear", "Hello."), wire.NeedsReview)
	openAs(f, viewer, "/overview").card().shows("failing", "No write has had a successful answer since", "HTTP 503")
	openTask(f, reviewer, unclear).press("Not written").await("The write is confirmed.")
	openAs(f, viewer, "/overview").card().lacks("failing")
}

func writtenSaysWhatWasFound(f *rig.Fixture) {
	lose := func(key string) screen {
		f.API.Script(sandbox.Create, sandbox.LoseRequest())
		return openTask(f, reviewer, submitIntent(f, postIntent("create_post", key, "Hello."), wire.NeedsReview))
	}
	page := lose("lost").press("Written").await("did not find it")
	page.banner("bad", "You said that it was written.").shows("not found").lacks("checked", "forced")
	rig.Contains(f.T, "the verdict", f.Status("lost").Summary, "did not find it")

	refused := lose("forced").press("Written", "id", "no-such-post").await("The write was not confirmed.")
	refused.press("Written", "id", "no-such-post", "force", "on").await("did not find it").shows("Ann said that it was written, and forced that")
	rig.Contains(f.T, "the command's timeline", f.MustRun("status", f.Status("forced").Task), "written by Ann, forced")
}

func replayKeepsItsOwnResult(f *rig.Fixture) {
	submitDeadLetter(f, "a")
	submitDeadLetter(f, "b")
	f.API.Always(sandbox.Create, sandbox.Status(http.StatusUnauthorized))
	failed := openAs(f, reviewer, confirmPath(f, "replay")).press("Replay 2").await("Done: 0 of 2 confirmed")
	f.API.Hook(nil)
	openAs(f, colleague, confirmPath(f, "replay")).press("Replay 2").await("Done: 2 of 2 confirmed")
	failed.reload().shows("Done: 0 of 2 confirmed", "2 failed again").follow("failed again").lists("a", "b")
}

// noRepeats goes after the sandbox's own operations.
const noRepeats = `      once:
        duplicate_window: 10m
        write: {path: /posts, id: .id}
        read: {path: "/posts/{id}"}
        compare: {title: .title}
`

func timelineHasALastLine(f *rig.Fixture) {
	late := postIntent("create_post", "late", "Hello.")
	late.ExpiresAt = time.Now().Add(-time.Minute)
	expired := submitIntent(f, late, wire.Rejected)
	openTask(f, viewer, expired).shows("It ended as rejected (expired)")
	_, timeline, _ := strings.Cut(f.MustRun("status", expired.Task), "What happened")
	rig.Contains(f.T, "the command's timeline", timeline, "expired")

	once := postIntent("once", "first", "Hello.")
	submitIntent(f, once, wire.Confirmed)
	once.Key = "second"
	openTask(f, viewer, submitIntent(f, once, wire.Conflict)).shows("It ended as a conflict (possible duplicate)")
}

func TestConsoleHasNoDeadEnds(t *testing.T) {
	runConsoleCases(t, "", map[string]consoleCase{
		"chain":      {run: chainNamesItsFirstFailure},
		"dependents": {keys: noBreaker, run: discardWarnsOfDependents},
		"look-again": {profile: slowRetries, run: lookAgainKeepsItsPlace},
		"slow":       {profile: patient, run: checkOfASlowTargetEnds},
		"throttled":  {run: checkOfAThrottlingTargetEnds},
		"notes":      {keys: noBreaker, run: secondNoteIsGivenBack},
		"search":     {run: searchIgnoresSpacesAndWhatIsInvisible},
		"next":       {run: nextGoesThroughTasks},
		"admitted":   {run: queuedPageKeepsItsFormOnceAdmitted},
	})
}

func chainNamesItsFirstFailure(f *rig.Fixture) {
	a := submitApproval(f, "step-a")
	submitWaiting(f, postAfter("step-b", "step-a"))
	submitWaiting(f, postAfter("step-c", "step-b"))
	last := submitWaiting(f, postAfter("step-d", "step-c"))
	openTask(f, reviewer, a).shows("That also rejects what depends on it: 3 tasks.").press("Cancel it")
	last = f.Expect(f.After(last), "rejected/dependency_failed")
	rig.Contains(f.T, "the verdict", last.Summary, `because the key "step-a" ended as rejected / cancelled (task `+a.Task+")")

	page := openTask(f, viewer, last).shows("The first task of its chain that failed", "Ann cancelled the write.")
	page.follow("step-c").follow("step-b").shows("Ann cancelled the write.").lacks("The first task of its chain")
	page.follow("step-a").await("Rejected because of it 3 tasks").follow("step-d").shows("It depends on")
}

// An update that took the form away would take the reader's note with it.
func queuedPageKeepsItsFormOnceAdmitted(f *rig.Fixture) {
	v := submitApproval(f, "admitted")
	path := "/queued?" + url.Values{"agent": {v.Agent}, "key": {v.Key}}.Encode()
	update := screen{f: f, token: reviewer, webPage: fetch(f, path, nil, "Authorization", "Bearer "+reviewer, "Writeproof-Update", "1")}
	update.shows("It has a task now.").press("Cancel it", "note", "Not wanted.").await("Ann cancelled the write.").shows("Not wanted.")
}

func discardWarnsOfDependents(f *rig.Fixture) {
	submitDeadLetter(f, "alone")
	openAs(f, reviewer, confirmPath(f, "discard")).lacks("depends")
	submitDeadLetter(f, "first")
	submitWaiting(f, postAfter("second", "first"))
	submitWaiting(f, postAfter("third", "second"))
	openAs(f, reviewer, confirmPath(f, "discard")).await("This also rejects what depends on them: 2 tasks.").follow("third").shows("It depends on")
}

func lookAgainKeepsItsPlace(f *rig.Fixture) {
	first := submitMismatch(f, "first", "Hello.", "Draft.")
	submitApproval(f, "second")
	inbox := func() string { return strings.Join(openAs(f, viewer, "/?target="+f.Target).rows(), " ") }
	// People are notified of each new entry in this queue.
	queue := rig.Must(f.JS.Stream(f.T.Context(), kv.ReviewStream))
	entry := func() uint64 {
		return rig.Must(queue.GetLastMsgForSubject(f.T.Context(), "writeproof.reviews.*.*."+first.Task)).Sequence
	}
	before := entry()

	gate := f.NewGate()
	f.API.Script(sandbox.Read, gate.Hold)
	page := openTask(f, reviewer, first).press("Look again")
	gate.Await(1)
	rig.Equal(f.T, "the inbox during the look", inbox(), "first second")
	f.API.Always(sandbox.Read, sandbox.Status(http.StatusBadGateway))
	gate.Open()
	page.await("still in review").press("Look again").await("The target could not be read").shows("content mismatch", "Not written", "What differs")
	rig.Equal(f.T, "the inbox", inbox(), "first second")
	rig.Equal(f.T, "the task's entry in the queue", entry(), before)
}

func checkOfASlowTargetEnds(f *rig.Fixture) {
	page := openTask(f, viewer, submitIntent(f, postIntent("create_post", "a", "Hello."), wire.Confirmed))
	f.API.Always(sandbox.Read, sandbox.Hang())
	page.press("Check now").banner("unsure", "Checked at").shows("answer", "in time", "Check now")
}

func askToWait(seconds string) sandbox.Fault {
	answer := sandbox.JSON(http.StatusTooManyRequests, `{}`)
	answer.Header.Set("Retry-After", seconds)
	return sandbox.Respond(answer)
}

func checkOfAThrottlingTargetEnds(f *rig.Fixture) {
	page := openTask(f, viewer, submitIntent(f, postIntent("create_post", "a", "Hello."), wire.Confirmed))
	f.API.Always(sandbox.Read, askToWait("60"))
	page.press("Check now").banner("unsure", "Checked at").shows("the target has asked for a wait")
}

func secondNoteIsGivenBack(f *rig.Fixture) {
	window := openTask(f, reviewer, submitApproval(f, "launch"))
	window.press("Decline", "note", "Too early.").await("You declined it.")
	window.press("Decline", "note", "And too dear.").shows("Your note was not recorded:And too dear.")

	submitDeadLetter(f, "letter")
	window = openAs(f, reviewer, confirmPath(f, "discard"))
	window.press("Discard 1", "note", "Out of date.").await("Done")
	window.press("Discard 1", "note", "And wrong.").shows("Nothing was started.", "Your note was not recorded:And wrong.")
}

func searchIgnoresSpacesAndWhatIsInvisible(f *rig.Fixture) {
	const spaced, hidden = "发布 新年 公告", "in\u200Bvoice"
	submitIntent(f, postIntent("create_post", spaced, "Hello."), wire.Confirmed)
	submitIntent(f, postIntent("create_post", hidden, "Hello."), wire.Confirmed)
	for text, shown := range map[string]string{"新年公告": spaced, "新\u200D年 公 告": spaced, "invoice": "U+200B", "\u200B": "U+200B"} {
		rig.Equal(f.T, "the rows for "+url.QueryEscape(text), len(searchFor(f, text).shows(shown).rows()), 1)
	}
}

func nextGoesThroughTasks(f *rig.Fixture) {
	for _, key := range []string{"post-old", "post", "other", "post-new"} {
		submitIntent(f, postIntent("create_post", key, "Hello."), wire.Confirmed)
	}
	page := searchFor(f, "post").follow("post")
	for _, key := range []string{"post-new", "post-old"} {
		page = page.follow("Next →").shows(key)
		page.follow("← Tasks").lists("post", "post-new", "post-old")
	}
	page.follow("Next →").lists("post", "post-new", "post-old")
}
