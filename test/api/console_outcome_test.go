package api_test

import (
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

func TestConsoleReportsWhatBecameOfADecision(t *testing.T) {
	runConsoleCases(t, "", map[string]consoleCase{
		"double-click":     {keys: noBreaker, run: doubleClickIsOneDecision},
		"colleague-first":  {profile: patient, run: colleagueDecidesFirst},
		"target-refuses":   {keys: noBreaker, run: bannerFitsTheOutcome},
		"known-to-be-held": {run: notWrittenSaysWhatStays},
		"refused-id":       {run: refusedIDKeepsTheReview},
		"fail-again":       {keys: noBreaker, run: replayTellsWhatBecameOfItsLetters},
		"pause":            {run: pauseAndResumeCheckWhatWasOnScreen},
		"old-banner":       {run: oldBannerClaimsNothingNew},
		"long-note":        {run: longNoteIsRefusedAndGivenBack},
	})
}

// pressTwice sends a form twice at once and once more afterwards, and returns every answer.
func pressTwice(page screen, label string) []screen {
	answers := make([]screen, 2)
	var both sync.WaitGroup
	for i := range answers {
		both.Go(func() { answers[i] = page.press(label) })
	}
	both.Wait()
	return append(answers, page.press(label))
}

func doubleClickIsOneDecision(f *rig.Fixture) {
	for _, c := range []struct {
		task        wire.Verdict
		label, says string
		posts       int
	}{
		{submitApproval(f, "approved"), "Approve", "You approved it. The write is confirmed.", 1},
		{submitDeadLetter(f, "replayed"), "Replay", "You replayed it. The write is confirmed.", 1},
		{submitDeadLetter(f, "discarded"), "Discard", "You discarded it. Nothing was written.", 0},
		{f.Submit(`{"key": "invalid"}`), "Discard", "The invalid intent is discarded.", 0},
	} {
		for _, answer := range pressTwice(openTask(f, reviewer, c.task), c.label) {
			answer.lacks("not applied", "othing was applied").await(c.says)
		}
		f.ExpectPosts(c.task.Key, c.posts)
	}
}

func colleagueDecidesFirst(f *rig.Fixture) {
	v, gate := submitApproval(f, "launch"), holdWrite(f)
	page := openTask(f, reviewer, v)
	approved := openTask(f, colleague, v).press("Approve")
	gate.Await(1)
	refused := page.press("Decline", "note", "Not before Monday.")
	refused.banner("bad", "This task has moved on").shows("Bob approved it", "Not before Monday.")
	gate.Open()
	approved.await("The write is confirmed.").banner("good", "You approved it.")

	// Whoever opens the refusal's address again, or Bob's link, gets the task and no false banner.
	openAs(f, reviewer, refused.Request.URL.RequestURI()).shows("launch", "confirmed")
	openAs(f, reviewer, approved.reload().Request.URL.RequestURI()).lacks("You approved", "Your decision")
	f.ExpectPosts("launch", 1)
}

func bannerFitsTheOutcome(f *rig.Fixture) {
	f.API.Script(sandbox.Create, sandbox.Status(http.StatusUnprocessableEntity), sandbox.Status(http.StatusUnauthorized))
	openTask(f, reviewer, submitApproval(f, "refused")).press("Approve").await("But the write was not made.").banner("bad", "You approved it.")
	openTask(f, reviewer, submitApproval(f, "dead")).press("Approve").await("The write failed").banner("bad", "You approved it.")
	openTask(f, reviewer, submitMismatch(f, "differs", "Hello.", "Draft.")).press("Look again").
		await("That settled nothing").banner("unsure", "You asked for another look.")
}

func notWrittenSaysWhatStays(f *rig.Fixture) {
	v := submitMismatch(f, "differs", "Hello.", "Draft.")
	page := openTask(f, reviewer, v).lacks("If you are wrong there will be two").shows("This makes a second one; resource " + v.Resource.ID + " stays.")
	f.API.Script(sandbox.Create, func(x *sandbox.Exchange) {
		answer := x.Commit()
		for _, post := range f.API.BySlug(sandbox.Posts, "differs") {
			f.API.Edit(sandbox.Posts, post.ID, sandbox.Texts(map[string]string{"markdown": "Draft."}))
		}
		x.Reply(answer)
	})
	page.press("Not written").await("so the task is in review")
	f.ExpectPosts("differs", 2)

	page = openTask(f, reviewer, v).lacks("a second one").shows("This makes another one")
	page.press("Not written").await("The write is confirmed.")
	f.ExpectPosts("differs", 3)
}

func refusedIDKeepsTheReview(f *rig.Fixture) {
	first := submitMismatch(f, "first", "Hello.", "Draft.")
	submitApproval(f, "second")
	other := f.API.Seed(sandbox.Posts, sandbox.Texts(map[string]string{"title": "A title", "markdown": "Unrelated."}))

	page := openTask(f, reviewer, first).lacks("Force it").press("Written", "id", "no-such-post").await("The write was not confirmed.")
	page.banner("bad", "The write was not confirmed.").shows("named resource no-such-post", "What differs", "Draft", "Candidates"+first.Resource.ID)
	page = page.press("Written", "id", other.ID).await("named resource "+other.ID).shows("Unrelated", "Draft", "Force it")
	_, timeline, _ := strings.Cut(openTask(f, viewer, first).text(), "What happened")
	rig.Contains(f.T, "the timeline", timeline, "named resource no-such-post")
	rig.Equal(f.T, "the inbox", strings.Join(openAs(f, viewer, "/?target="+f.Target).rows(), " "), "first second")

	page.press("Written", "id", other.ID, "force", "on").await("although the target holds other content").banner("unsure", "You said that it was written.")
	f.Expect(f.Status("first"), "confirmed/reviewed content=mismatch id="+other.ID)
	f.ExpectWrites(1)
}

func oldBannerClaimsNothingNew(f *rig.Fixture) {
	f.API.Script(sandbox.Create, sandbox.LoseAnswer())
	v := submitIntent(f, postIntent("create_post", "lost", "Hello."), wire.NeedsReview)
	wrong := openTask(f, reviewer, v).press("Written", "id", "no-such-post").await("The write was not confirmed.")
	wrong.press("Written", "id", f.API.BySlug(sandbox.Posts, "lost")[0].ID).await("The write is confirmed.").banner("good", "You said")
	wrong.reload().banner("person", "You said").shows("After that, Ann said")

	// A record keeps the ids of its latest 16 decisions.
	first := openTask(f, reviewer, submitMismatch(f, "differs", "Hello.", "Draft.")).press("Look again").await("That settled nothing")
	for page, i := first, 0; i < 16; i++ {
		page = page.press("Look again").await("That settled nothing")
	}
	first.reload().lacks("not applied")
}

func TestReplayGivesNoTotalOnceItsTasksAreRemoved(t *testing.T) {
	t.Parallel()
	f := startConsole(t)
	submitDeadLetter(f, "a")
	done := openAs(f, reviewer, confirmPath(f, "replay")).press("Replay 1").await("Done: 1 of 1 confirmed")
	tasks := rig.Must(f.JS.Stream(t.Context(), rig.TaskStream))
	f.Check(tasks.Purge(t.Context())) // as retention would
	done.await("1 no longer on record").lacks("0 of 1")
}

func replayTellsWhatBecameOfItsLetters(f *rig.Fixture) {
	for _, key := range []string{"a", "b", "c"} {
		submitDeadLetter(f, key)
	}
	f.API.Always(sandbox.Create, sandbox.Status(http.StatusUnauthorized))
	done := openAs(f, reviewer, confirmPath(f, "replay")).press("Replay 3").await("Done")
	done.shows("Done: 0 of 3 confirmed", "3 back among the dead letters").follow("back among").lists("a", "b", "c")

	f.API.Hook(nil)
	f.API.Script(sandbox.Create, sandbox.Status(http.StatusUnauthorized), sandbox.Status(http.StatusUnprocessableEntity))
	done = openAs(f, reviewer, confirmPath(f, "replay")).press("Replay 3").await("Done")
	written := done.shows("Done: 1 of 3 confirmed", "1 back among", "1 ended without being confirmed").follow("confirmed").rows()
	f.ExpectPosts(strings.Join(written, " "), 1)
}

func pauseAndResumeCheckWhatWasOnScreen(f *rig.Fixture) {
	running := openAs(f, reviewer, "/overview").card()
	paused := openAs(f, colleague, "/overview").card().press("Pause", "note", "Migrating.").card()
	running.press("Pause", "note", "Disk is full.").banner("bad", "It was paused already").shows("Disk is full.").card().shows("Bob paused it", "Migrating.")

	for _, answer := range pressTwice(paused, "Resume") {
		answer.lacks("It is still paused").card().lacks("paused")
	}
	for _, answer := range pressTwice(running, "Pause") {
		answer.lacks("It was paused already").card().shows("Ann paused it")
	}
	paused.press("Resume").banner("bad", "It is still paused.").card().shows("Ann paused it")
}

func longNoteIsRefusedAndGivenBack(f *rig.Fixture) {
	v, long := submitApproval(f, "launch"), strings.Repeat("word ", 399)+"end."
	page := openTask(f, reviewer, v)
	if strings.Contains(page.body, "maxlength") {
		f.T.Error("a field cuts what is pasted into it")
	}
	page.press("Decline", "note", long+" More.").shows("the limit is 2000", long+" More.").press("Decline", "note", long).await("You declined it.").shows(long)
}

func TestDecisionDuringShutdownIsShownAsStored(t *testing.T) {
	t.Parallel()
	f := rig.NewFixture(t, rig.Case{Profile: sandbox.Profile{Timeout: rig.Patience}})
	setup := f.Setup(consoleAccess)
	f.StartWorker(setup)
	launch, last := submitApproval(f, "launch"), submitApproval(f, "last")
	page, lastPage, gate := openTask(f, reviewer, launch), openTask(f, reviewer, last), holdWrite(f)
	f.Publish(rig.JSON(postIntent("create_post", "in-flight", "Hello.")))
	gate.Await(1)
	f.Worker.Signal(syscall.SIGTERM)
	f.Worker.AwaitLog("finishing the sends")
	f.Until("the worker to stop taking decisions", func() bool {
		return rig.Must(f.JS.Consumer(t.Context(), kv.DecisionStream, "decisions-blog")).CachedInfo().NumWaiting == 0
	})

	stored := page.press("Approve", "note", "Legal agreed.").shows("Your decision is stored.").lacks("Decline")
	page.press("Decline", "note", "Second thoughts.").banner("bad", "Your decision was not stored.").shows("Ann approved it. That decision is stored", "Second thoughts.")
	openTask(f, viewer, launch).shows("Ann approved it. That decision is stored", "Legal agreed.")

	// This request is still waiting for a worker when the process ends.
	answer, before := make(chan screen, 1), f.Count(kv.DecisionStream)
	go func() { defer close(answer); answer <- lastPage.press("Approve") }()
	f.Until("the decision to be stored", func() bool { return f.Count(kv.DecisionStream) > before })
	gate.Open()
	(<-answer).shows("Your decision is stored.").lacks("context canceled")
	f.Worker.Wait()

	f.StartWorker(setup)
	stored.await("You approved it. The write is confirmed.")
	f.Expect(f.After(last), "confirmed/written")
	f.ExpectPosts("launch", 1)
}
