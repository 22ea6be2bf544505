package test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

// These tests count writes, and never time them. The exact order of turns is tested in internal/consumer/fair.

// flood is more intents than a test could wait for at the rates that are set here.
const flood = 2000

// fairFixture has streams, and no worker yet. Its setup gives the blog more keys, such as a rate.
func fairFixture(t *testing.T, p sandbox.Profile, keys ...string) (*rig.Fixture, rig.Setup) {
	t.Parallel()
	f := rig.NewFixture(t, rig.Case{})
	setup := rig.Setup{Config: []string{"lease: 2s\n" + flowConfig(f, p, keys...)}}
	f.Start(setup).Stop()
	return f, setup
}

// publishAs stores n posts of an agent, whose slugs are its name, a dash and a number.
func publishAs(f *rig.Fixture, agent string, n int, more ...string) {
	f.NewAgent(agent, f.Target).PublishMany(n, func(i int) string { return post(fmt.Sprint(agent, "-", i), more...) })
}

// writtenSlugs lists the slugs of the write requests so far, in order.
func writtenSlugs(f *rig.Fixture) (slugs []string) {
	for _, w := range f.API.Writes() {
		var body struct{ Slug string }
		rig.Check(f.T, json.Unmarshal(w.Body, &body))
		slugs = append(slugs, body.Slug)
	}
	return slugs
}

// expectEqualShares waits for some writes after the first few, and checks that no agent has under half of its share.
func expectEqualShares(f *rig.Fixture, skip, n int, agents ...string) {
	f.T.Helper()
	f.Until("enough writes", func() bool { return len(f.API.Writes()) >= skip+n })
	slugs := writtenSlugs(f)
	shares := map[string]int{}
	for _, slug := range slugs[skip : skip+n] {
		agent, _, _ := strings.Cut(slug, "-")
		shares[agent]++
	}
	f.T.Logf("the shares are %v", shares)
	for _, agent := range agents {
		if shares[agent] < n/len(agents)/2 {
			f.T.Errorf("%s has made too few of the writes: %v", agent, slugs)
		}
	}
	rig.Equal(f.T, "different slugs", len(slices.Compact(slices.Sorted(slices.Values(slugs)))), len(slugs))
}

func TestAgentsShareTheRateAcrossWorkers(t *testing.T) {
	f, setup := fairFixture(t, sandbox.Profile{Concurrency: 4}, "rate: 100/s")
	f.MustRun("targets", "pause", f.Target)
	f.Start(setup)
	f.Start(setup)
	for _, agent := range []string{"a", "b", "c"} {
		publishAs(f, agent, 300)
	}
	f.MustRun("targets", "resume", f.Target)
	expectEqualShares(f, 30, 150, "a", "b", "c")
}

// At such a rate the worker goes on taking intents between two sends, and flow control turns them back.
func TestAgentsShareALowRate(t *testing.T) {
	f, setup := fairFixture(t, sandbox.Profile{}, "rate: 4/s")
	publishAs(f, "a", 100)
	publishAs(f, "b", 100)
	f.Start(setup)
	expectEqualShares(f, 4, 8, "a", "b")
}

func TestAgentsShareAnUnlimitedTarget(t *testing.T) {
	f, setup := fairFixture(t, sandbox.Profile{Concurrency: 2})
	f.API.Always(sandbox.Create, func(x *sandbox.Exchange) {
		x.Sleep(5 * time.Millisecond)
		x.Reply(x.Commit())
	})
	publishAs(f, "a", 300)
	publishAs(f, "b", 300)
	f.Start(setup)
	expectEqualShares(f, 50, 150, "a", "b")
}

func TestFloodOfWokenTasksLeavesAShareToOthers(t *testing.T) {
	f, setup := fairFixture(t, sandbox.Profile{}, "rate: 20/s")
	f.Start(setup)
	a := f.NewAgent("a", f.Target)
	first := a.Submit(post("first", `"approval": true`))
	publishAs(f, "a", 100, after("first"))
	a.Drain()
	f.MustRun("review", "approve", first.Task)
	f.Until("the woken tasks to write", func() bool { return len(f.API.Writes()) > 2 })
	publishAs(f, "b", 100)
	expectEqualShares(f, len(f.API.Writes())+4, 24, "a", "b")
}

func TestWriteBehindSlowWritesGetsAFreeSlot(t *testing.T) {
	f, setup := fairFixture(t, sandbox.Profile{Concurrency: 8, Timeout: time.Minute})
	finish := make(chan struct{})
	defer close(finish)
	f.API.Hook(func(r sandbox.Request) sandbox.Fault {
		if bytes.Contains(r.Body, []byte("flood")) {
			<-finish
		}
		return nil
	})
	publishAs(f, "flood", 100)
	f.Start(setup)
	f.UntilCount("slow writes", 8, func() int { return f.API.Count(sandbox.Create) })
	leases := rig.Must(f.Conn.SubscribeSync("writeproof.workers.leases.blog"))
	seq := f.Publish(post("urgent"))
	rig.Must(leases.NextMsg(rig.Patience)) // it is taken although nothing has finished
	for range 3 {                          // the first two slots may go to prefetched intents, if the worker is slow
		finish <- struct{}{}
	}
	f.Expect(f.VerdictOn(seq), "confirmed/written")
}

func TestOvertakingIntentIsTriedAgainAheadOfTheBacklog(t *testing.T) {
	f, setup := fairFixture(t, hasty, "rate: 10/s")
	publishAs(f, "flood", flood)
	throttled := make(chan struct{}, 2)
	f.API.Hook(func(r sandbox.Request) sandbox.Fault {
		if bytes.Contains(r.Body, []byte("urgent")) && len(throttled) < cap(throttled) {
			throttled <- struct{}{}
			return sandbox.Status(http.StatusTooManyRequests)
		}
		return nil
	})
	f.Start(setup)
	f.Expect(f.Submit(post("urgent")), "confirmed/written sends=3")
	f.Drain()
	rig.Equal(t, "posts", len(f.API.BySlug(sandbox.Posts, "urgent")), 1)
}

// Another concurrency replaces the target's pullers. The lease is longer than a test waits, so it must not have to lapse.
func TestOvertakingIntentIsTriedAgainAfterAReload(t *testing.T) {
	t.Parallel()
	f := rig.NewFixture(t, rig.Case{})
	config := func(concurrency int) string {
		p := hasty
		p.Concurrency = concurrency
		p.Timeout = time.Minute
		return "lease: 10m\n" + flowConfig(f, p, "rate: 10/s")
	}
	arrived := make(chan struct{}, 1)
	reloaded := make(chan struct{})
	var throttled atomic.Bool
	f.API.Hook(func(r sandbox.Request) sandbox.Fault {
		if !bytes.Contains(r.Body, []byte("urgent")) || throttled.Swap(true) {
			return nil
		}
		return func(x *sandbox.Exchange) {
			arrived <- struct{}{}
			x.Await(reloaded)
			sandbox.Status(http.StatusTooManyRequests)(x)
		}
	})
	w := startReloadable(f, config(4))
	publishAs(f, "flood", flood)
	seq := f.Publish(post("urgent"))
	f.UntilCount("the first send", 1, func() int { return len(arrived) })

	reload(f, w, config(5), "configuration reloaded")
	before := len(f.API.Writes())
	f.Until("the new pullers to have met both agents", func() bool { return len(f.API.Writes()) >= before+8 })
	close(reloaded)
	f.Expect(f.VerdictOn(seq), "confirmed/written sends=2")
	rig.Equal(t, "posts", len(f.API.BySlug(sandbox.Posts, "urgent")), 1)
}

func TestOvertakingIntentOutlivesItsWorker(t *testing.T) {
	for name, spareRuns := range map[string]bool{"another worker takes over": true, "the worker restarts": false} {
		t.Run(name, func(t *testing.T) {
			f, setup := fairFixture(t, sandbox.Profile{Lookup: true, Timeout: rig.Timeout, SettlesIn: time.Second}, "rate: 10/s")
			publishAs(f, "flood", flood)
			gate := f.NewGate()
			f.API.Hook(func(r sandbox.Request) sandbox.Fault {
				if bytes.Contains(r.Body, []byte("urgent")) {
					return gate.Hold
				}
				return nil
			})
			doomed := f.Start(setup)
			seq := f.Publish(post("urgent"))
			gate.Await(1)
			if spareRuns {
				f.Start(setup)
			}
			doomed.Kill()
			gate.Open()
			if !spareRuns {
				f.Start(setup)
			}
			f.Expect(f.VerdictOn(seq), "confirmed/recovered sends=1")
			f.Drain()
			rig.Equal(t, "posts", len(f.API.BySlug(sandbox.Posts, "urgent")), 1)
		})
	}
}

func TestOrderedWriteOvertakesTheBacklogButNotItsLine(t *testing.T) {
	t.Parallel()
	f := rig.NewFixture(t, rig.Case{Custom: orderedUpdate, Profile: sandbox.Profile{Concurrency: 2}})
	seedPost(f)
	setup := f.Setup(rig.Settings)
	f.Start(setup).Stop()
	publishAs(f, "flood", 100)
	f.NewAgent("flood", f.Target).Publish(orderedEdit("e0"))
	f.Publish(orderedEdit("e1"))
	f.NewAgent("flood", f.Target).Publish(orderedEdit("e2"))
	f.Publish(orderedEdit("e3"))
	f.Publish(post("plain"))
	f.Start(setup)
	expectEdits(f, "e0", "e1", "e2", "e3")
	if slugs := writtenSlugs(f); slices.Index(slugs, "plain") > slices.Index(slugs, "flood-99") {
		t.Errorf("the second agent's intents have not overtaken: %v", slugs)
	}
}

// askThroughBacklog asks again after a 503, which a worker gives until it has read the agent's backlog.
func askThroughBacklog(f *rig.Fixture, request string) (v wire.Verdict) {
	f.Until("the backlog to be read", func() bool {
		v = f.Ask(request)
		return v.Problem == nil || v.Problem.Status != http.StatusServiceUnavailable
	})
	return v
}

func TestQueuedIntentIsPendingAndCanBeCancelled(t *testing.T) {
	t.Parallel()
	f := rig.NewFixture(t, rig.Case{})
	f.Start(rig.Setup{Config: []string{flowConfig(f, sandbox.Profile{}, "rate: 1/m"), f.YAML("wiki")}})
	wiki := f.NewAgent(f.Name, "wiki")
	publishPosts(f, "before", flood/2)
	cancellers := map[string]func(key string){
		"by-agent":    func(key string) { expectCancel(f, key, true, "rejected/cancelled") },
		"by-operator": func(key string) { f.ExpectExit(0, "Cancelled", "cancel", key, "--agent", f.Name) },
	}
	seqs := map[string]uint64{}
	for key := range cancellers {
		seqs[key] = f.Publish(post(key))
	}
	publishPosts(f, "behind", flood/2)

	for key, cancel := range cancellers {
		dependent := wiki.Publish(post("after-"+key, after(key)))
		awaitWaitingForKey(f, "after-"+key, key)
		for _, request := range []string{fmt.Sprintf(`{"key": %q}`, key), `{"target": "blog", "intent": ` + post(key) + `}`} {
			if v := askThroughBacklog(f, request); v.Status != wire.Pending || v.IntentSeq != seqs[key] {
				t.Errorf("%s is answered with %s", request, rig.JSON(v))
			}
		}
		unsearched := f.Ask(fmt.Sprintf(`{"key": %q, "skip_queued": true}`, key))
		rig.Equal(t, "the answer without a search of the queue", unsearched.Problem.Status, http.StatusNotFound)
		f.ExpectExit(0, "pending", "status", key, "--agent", f.Name)
		cancel(key)
		rig.Equal(t, "the reason right after the cancel", f.Status(key).Reason, wire.Cancelled)
		f.Expect(wiki.VerdictOn(dependent), "rejected/dependency_failed")
		f.Expect(f.VerdictOn(seqs[key]), "rejected/cancelled")
	}
	rig.Equal(t, "the answer about a key that was never sent", askThroughBacklog(f, `{"key": "never"}`).Problem.Status, http.StatusNotFound)
	rig.Equal(t, "the answer to another agent", f.NewAgent("other", f.Target).Status("behind0").Problem.Status, http.StatusNotFound)
	f.ExpectLedger(1, 1)
}
