package api_test

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

func slowRetries(p *sandbox.Profile) { p.Attempts, p.Backoff = 10, time.Hour }

func TestConsoleShowsStatesAsTheyAre(t *testing.T) {
	runConsoleCases(t, "", map[string]consoleCase{
		"refusing":   {profile: slowRetries, run: fewFailingTasksShow},
		"breaker":    {keys: "    breaker: {after: 1}\n", profile: slowRetries, run: openBreakerHoldsATask},
		"held":       {keys: noBreaker, run: pauseShowsOnTasksAndChoices},
		"causes":     {keys: noBreaker, run: deadLettersKeepTheirCauses},
		"uncompared": {run: uncomparedChangeShows},
		"plain":      {run: reviewIsInPlainWords},
	})
}

func fewFailingTasksShow(f *rig.Fixture) {
	f.API.Close()
	f.Publish(rig.JSON(postIntent("create_post", "a", "Hello.")))
	f.Until("the target to be failing", func() bool { return strings.Contains(openAs(f, viewer, "/overview").card().text(), "failing") })
	openAs(f, viewer, "/overview").card().shows("No write has had a successful answer since", "the connection was refused")
}

func openBreakerHoldsATask(f *rig.Fixture) {
	approval := submitApproval(f, "approval")
	f.API.Close()
	f.Publish(rig.JSON(postIntent("create_post", "a", "Hello.")))
	overview := openAs(f, reviewer, "/overview").await("The breaker of breaker is open.")
	openAs(f, viewer, "/tasks?q=a&target="+f.Target).follow("create_post").shows("held", "The breaker of breaker is open.", "the connection was refused")
	openTask(f, reviewer, approval).shows("The breaker of breaker is open.", "it will not go out now")
	overview.card().press("Pause").card().shows("There is no trial while it is paused.").lacks("The next trial")
}

func pauseShowsOnTasksAndChoices(f *rig.Fixture) {
	approval, letter := submitApproval(f, "approval"), submitDeadLetter(f, "letter")
	submitDeadLetter(f, "other")
	f.MustRun("targets", "pause", f.Target, "--by", "Bob", "--note", "Migrating.")
	openTask(f, reviewer, approval).shows("held is paused.", "Migrating.", "it will not go out now")
	openAs(f, reviewer, confirmPath(f, "replay")).shows("held is paused.", "Replayed writes will not go out now.")

	f.Until("the worker to hear of the pause", func() bool { return strings.Contains(f.Worker.Log(), `"note":"Migrating."`) })
	replayed := openTask(f, reviewer, letter).press("Replay").await("You replayed it.").shows("held is paused.").lacks("The write has been sent")
	f.ExpectPosts("letter", 0)
	f.MustRun("targets", "resume", f.Target)
	replayed.await("The write is confirmed.").lacks("is paused")
}

func deadLettersKeepTheirCauses(f *rig.Fixture) {
	first := submitDeadLetter(f, "a")
	submitDeadLetter(f, "b")
	f.API.Script(sandbox.Create, sandbox.Status(http.StatusForbidden))
	submitIntent(f, postIntent("create_post", "c", "Hello."), wire.DeadLetter)
	openAs(f, reviewer, confirmPath(f, "discard")).shows("2 "+first.Summary, "1 "+f.Status("c").Summary)

	unknown := submitIntent(f, postIntent("no_such_operation", "d", "Hello."), wire.DeadLetter)
	_, timeline, _ := strings.Cut(openTask(f, reviewer, unknown).press("Discard").await("You discarded it.").text(), "What happened")
	cause := strings.TrimSuffix(strings.TrimPrefix(unknown.Summary, "The write was not made: "), ".")
	rig.Contains(f.T, "the timeline", timeline, "The worker gave up "+cause)
}

func uncomparedChangeShows(f *rig.Fixture) {
	held := f.API.Seed(sandbox.Posts, sandbox.Texts(map[string]string{"slug": "old", "title": "A title", "markdown": "Hello."}))
	in := postIntent("update_post", "new", "Hello.")
	in.Params, in.IfMatch, in.Approval = map[string]any{"id": held.ID}, held.ETag(), true
	page := openTask(f, viewer, submitIntent(f, in, wire.AwaitingApproval))
	expectPage(f, page.webPage, http.StatusOK, "<del>old</del>", "<ins>new</ins>", "not checked after the write")
}

func reviewIsInPlainWords(f *rig.Fixture) {
	f.API.Script(sandbox.Create, sandbox.LoseAnswer())
	v := submitIntent(f, postIntent("create_post", "a", "Hello."), wire.NeedsReview)
	i := slices.IndexFunc(v.Evidence, func(e wire.Evidence) bool { return e.Step == "write" })
	_, goText, _ := strings.Cut(v.Evidence[i].Detail, ": ")
	top, timeline, _ := strings.Cut(openTask(f, viewer, v).shows("(the connection broke before an answer)").text(), "What happened")
	if strings.Contains(top, goText) || !strings.Contains(timeline, goText) {
		f.T.Errorf("%q belongs in the timeline, and nowhere above it: %s", goText, top)
	}
}

func TestConsoleListsHoldEveryRowOnce(t *testing.T) {
	runConsoleCases(t, "", map[string]consoleCase{
		"paging":   {run: pagesStayPutWhileRowsLeave},
		"refusals": {profile: patient, run: searchFindsRefusals},
		"spelling": {profile: patient, run: searchIgnoresSpelling},
		"exact":    {run: exactMatchIsListedOnce},
		"times":    {profile: patient, run: timesInLinksAreAbsolute},
		"next":     {profile: patient, run: nextIsTheOneAfterThis},
	})
}

func searchFor(f *rig.Fixture, text string) screen {
	return openAs(f, viewer, "/tasks?target="+f.Target+"&q="+url.QueryEscape(text))
}

func pagesStayPutWhileRowsLeave(f *rig.Fixture) {
	submitMany(f, 52, "no_such_operation")
	first := openAs(f, reviewer, "/dead-letters/list?target="+f.Target)
	rest := first.follow("Newer").rows()
	rig.Equal(f.T, "the rows on the two pages", fmt.Sprint(len(first.rows()), len(rest)), "50 2")
	for _, key := range first.rows()[:3] {
		first.follow(key).press("Discard").await("You discarded it.")
	}
	first.follow("Newer").lists(rest...).follow("Older").lists(first.rows()[3:]...)
}

func searchFindsRefusals(f *rig.Fixture) {
	submitIntent(f, postIntent("create_post", "launch", "Hello."), wire.Confirmed)
	submitIntent(f, postIntent("create_post", "launch", "Other content."), wire.Conflict)
	f.Submit(`{"key": "launch-typo", "operation": "create_post", "if_mach": "v1"}`)
	searchFor(f, "launch").lists("launch", "launch", "launch-typo").shows("key reused", "invalid intent")
}

func searchIgnoresSpelling(f *rig.Fixture) {
	const key = "Caf\u00e9  menu"
	v := submitIntent(f, postIntent("create_post", key, "Hello."), wire.Confirmed)
	submitIntent(f, postIntent("create_post", "other", "Hello."), wire.Confirmed)
	for _, text := range []string{key, "café menu", "CAFE\u0301\u00a0MENU", " é\tm ", v.Task[4:14], strings.ToUpper(v.Task[:8])} {
		searchFor(f, text).lists(key)
	}
}

func exactMatchIsListedOnce(f *rig.Fixture) {
	submitApproval(f, "key") // the oldest, so its own place is on the second page
	keys := submitMany(f, 52, "announce")
	first := searchFor(f, "key").shows("With exactly this key")
	all := slices.Concat(first.rows(), first.follow("Older").rows())
	if slices.Sort(all); !slices.Equal(all, append([]string{"key"}, keys...)) {
		f.T.Errorf("the two pages list %q", all)
	}
}

func timesInLinksAreAbsolute(f *rig.Fixture) {
	at := submitIntent(f, postIntent("create_post", "a", "Hello."), wire.Confirmed).At.UTC()
	minute := func(d time.Duration) string { return at.Add(d).Format("2006-01-02T15:04") }
	search := func(times string) screen { return openAs(f, viewer, "/tasks?target="+f.Target+"&"+times) }
	search("since=" + minute(0) + "Z&until=" + minute(0) + "Z").lists("a").shows("(UTC)")
	search("since=" + minute(time.Minute) + "Z").lists()
	search("until=9999-12-31T23:59").lists("a")
	search("since=0001-01-02T00:00").lists("a")
}

func nextIsTheOneAfterThis(f *rig.Fixture) {
	submitApproval(f, "oldest")
	submitApproval(f, "second")
	submitMismatch(f, "filtered-out", "Hello.", "Draft.")
	submitApproval(f, "third")
	submitApproval(f, "fourth")
	page := openAs(f, reviewer, "/?status=awaiting_approval&target="+f.Target).follow("second")
	page = page.press("Decline").await("You declined it.").follow("Next in the list").shows("third")
	page.follow("← Inbox").lists("oldest", "third", "fourth")
	page.follow("Next →").shows("fourth").follow("Next →").lists("oldest", "third", "fourth")
}
