package api_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

// heldReplay is n dead letters whose cause is mended. The API holds back all but the first writes,
// so that a replay cannot end before release is closed.
type heldReplay struct {
	*rig.Fixture
	n, first int
	release  chan struct{}
}

func newHeldReplay(r *rig.Rig, n, first int, settings ...string) *heldReplay {
	r.T.Helper()
	f := &heldReplay{Fixture: r.Fixture(rig.Case{}), n: n, first: first, release: make(chan struct{})}
	f.Worker = startWithSecret(f.Fixture, consoleProfile(f.Fixture))
	f.NewAgent("writer", "shop").PublishMany(n, func(i int) string {
		return rig.JSON(postIntent("create_comment", fmt.Sprint("c", i), fmt.Sprint("Comment ", i)))
	})
	f.UntilCount("the dead letters", n, f.deadLetters)
	f.Worker.Stop()
	var arrived atomic.Int64
	f.API.Always(sandbox.Create, func(x *sandbox.Exchange) {
		if int(arrived.Add(1)) > first {
			x.Await(f.release)
		}
		x.Reply(x.Commit())
	})
	// Comments have no lookup and this API ignores keys, so any second send would show. The timeout outlasts
	// all of a test's waits together, or a held write would end in review on a slow machine.
	f.Worker = startWithSecret(f.Fixture, sandbox.Profile{Timeout: 10 * rig.Patience}.YAML("shop", f.API.URL), consoleAccess+strings.Join(settings, ""))
	return f
}

func (f *heldReplay) deadLetters() int { return f.Count(wire.DeadLetterStream) }

func (f *heldReplay) awaitFirstLetters() {
	f.T.Helper()
	f.UntilCount("the first letters to be replayed", f.first, func() int { return min(f.n-f.deadLetters(), f.first) })
}

// finish releases the held writes, and waits for all the others for as long as more keep coming.
// It asks the API, since reloading the replay's page would take the processor from the worker.
func (f *heldReplay) finish() {
	f.T.Helper()
	close(f.release)
	f.UntilCount("every letter to be written", f.n, func() int { return min(len(f.API.Writes()), f.n) })
	f.UntilCount("every decision to be carried out", 0, func() int { return f.Count(kv.DecisionStream) })
}

func (f *heldReplay) wantEachWrittenOnce() {
	f.T.Helper()
	f.UntilCount("every decision to be carried out", 0, func() int { return f.Count(kv.DecisionStream) })
	texts := map[string]bool{}
	for _, comment := range f.API.Resources(sandbox.Comments) {
		texts[comment.Fields.Text("markdown")] = true
	}
	if writes := len(f.API.Writes()); writes != f.n || len(texts) != f.n || f.deadLetters() != 0 {
		f.T.Errorf("%d writes made %d different comments, and %d dead letters are left; want %d, %[4]d and 0", writes, len(texts), f.deadLetters(), f.n)
	}
}

func TestReplayKilledHalfwayAndRunAgainWritesEachOnce(t *testing.T) {
	t.Parallel()
	letters := 5000
	if testing.Short() {
		letters = 1000
	}
	f := newHeldReplay(rig.New(t), letters, letters/2)
	first := f.Command(t.Context(), "dlq", "replay", "--all")
	rig.Check(t, first.Start())
	f.awaitFirstLetters()
	rig.Check(t, first.Process.Kill())
	if err := first.Wait(); first.ProcessState.Exited() || f.deadLetters() == 0 {
		t.Fatalf("the replay had ended before it was killed: %v", err)
	}
	t.Logf("killed with %d of %d dead letters left", f.deadLetters(), f.n)
	close(f.release)

	second := f.Command(t.Context(), "dlq", "replay", "--all")
	if output, err := second.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	f.wantEachWrittenOnce()
}

const replayShop = "/dead-letters/confirm?action=replay&target=shop&reason=unknown_target"

// shopLetters is just more than the 128 that a replay claims ahead of the workers, so some stay unstarted while writes are held.
const shopLetters = 130

func TestConsoleReplayIsOneJobAndCountsTrulyWhenStopped(t *testing.T) {
	t.Parallel()
	f := newHeldReplay(rig.New(t), shopLetters, 10)
	confirm, otherTab := openAs(f.Fixture, reviewer, replayShop), openAs(f.Fixture, colleague, replayShop)
	job := confirm.press("Replay 130").shows("Replaying…", "of 130 dead letters")
	rig.Equal(t, "the job of a second click", confirm.press("Replay 130").Request.URL.Path, job.Request.URL.Path)
	f.awaitFirstLetters()
	confirm.reload().shows("Replaying…", "by Ann").lacks("dead letters?")
	otherTab.press("Replay 130", "note", "Mine.").shows("Nothing new was started.", "by Ann", "Mine.")

	stopped := job.press("Stop").await("Stopped").shows("What is under way goes on.")
	close(f.release)
	f.UntilCount("the stored decisions to be carried out", 0, func() int { return f.Count(kv.DecisionStream) })
	written := len(f.API.Writes())
	stopped.await(fmt.Sprint(written, " confirmed")).shows(fmt.Sprint(written, " of 130 dead letters replayed."), fmt.Sprint(shopLetters-written, " not started"))

	confirm.reload().press(fmt.Sprint("Replay ", shopLetters-written)).await(fmt.Sprintf("Done: %d of %[1]d confirmed", shopLetters-written))
	stopped.reload().shows(fmt.Sprint(written, " of 130 dead letters replayed."))
	f.wantEachWrittenOnce()
}

func TestConsoleReplayGoesOnBehindOneAddressWhenItsWorkerIsKilled(t *testing.T) {
	t.Parallel()
	f := newHeldReplay(rig.New(t), shopLetters, 10)
	// The second worker has another target, so that killing it leaves no send in doubt.
	serving, doomed := f.Worker, startWithSecret(f.Fixture, consoleProfile(f.Fixture), consoleAccess)
	f.Worker = doomed
	job := openAs(f.Fixture, reviewer, replayShop).press("Replay 130")
	f.awaitFirstLetters()

	var turn atomic.Int64
	address := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		worker := serving
		if turn.Add(1)%2 == 0 && doomed.Running() {
			worker = doomed
		}
		r.SetURL(rig.Must(url.Parse(worker.URL)))
	}})
	defer address.Close()
	f.Worker = &rig.Worker{URL: address.URL}
	for range 2 {
		job.reload().shows("Replaying…", "not started")
	}
	for range 2 {
		openAs(f.Fixture, viewer, "/dead-letters").shows("Ann is replaying 130 dead letters")
	}
	doomed.Kill()
	f.finish()
	job.await("Done: 130 of 130 confirmed")
	f.wantEachWrittenOnce()
}

func TestConsoleReplayGoesOnAfterNATSWasLost(t *testing.T) {
	t.Parallel()
	options := server.Options{Port: int(netip.MustParseAddrPort(rig.FreeAddress(t)).Port()), StoreDir: t.TempDir()}
	nats := rig.StartNATS(t, options)
	f := newHeldReplay(rig.Attach(t, nats.ClientURL()), shopLetters, 10, "lease: 5s\n")
	job := openAs(f.Fixture, reviewer, replayShop).press("Replay 130")
	f.awaitFirstLetters()
	// A claim that NATS does not answer waits out the target's timeout, so none may be on its way.
	const concurrency = 16
	f.Until("the worker to be full of held writes", func() bool { return f.API.Count(sandbox.Create) >= f.first+concurrency })

	rig.StopNATS(nats)
	f.Worker.AwaitLog("lost the connection")
	expectPage(f.Fixture, job.reload().shows("The worker cannot reach NATS").webPage, http.StatusServiceUnavailable)
	job.press("Stop").shows("The worker cannot reach NATS. Nothing was applied.")
	rig.StartNATS(t, options)
	job.await("Replaying…")
	f.finish()
	job.await("Done: 130 of 130 confirmed")
	f.wantEachWrittenOnce()
}
