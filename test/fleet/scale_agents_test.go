//go:build linux

package fleet

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/test/rig"
)

// These benchmarks measure what sharing a target costs and gives. Run each with -benchtime 1x.

var (
	agentWrites = flag.Int("agent-writes", 20_000, "the writes of each run of BenchmarkAgentsOnOneTarget and BenchmarkAgentsPublishingSingly")
	backlog     = flag.Int("backlog", 100_000, "the backlog in BenchmarkAgentBehindABacklog")
)

// nextPost is an intent with a new key.
func (s *loadTest) nextPost() string {
	markdown := strings.Repeat("Some words of a post. ", postBytes/22)
	return fmt.Sprintf(`{"key":"p%d","operation":"create_post","body":{"title":"A post","markdown":%q}}`, s.published.Add(1), markdown)
}

// queue stores n intents, each of the agent with the number that agentOf gives.
func (s *loadTest) queue(n int, agentOf func(i int) int) {
	for i := range n {
		subject := wire.IntentSubject(fmt.Sprint("agent", agentOf(i)), "blog")
		_, err := s.JS.PublishAsync(subject, []byte(s.nextPost()), jetstream.WithStallWait(rig.Patience))
		s.Check(err)
	}
	<-s.JS.PublishAsyncComplete()
}

// drainOnce is drain, and checks that each intent has made one post.
func (s *loadTest) drainOnce() {
	s.drain()
	if s.created.Load() != s.published.Load() {
		s.b.Fatalf("%d intents made %d posts", s.published.Load(), s.created.Load())
	}
}

// loneWrite gives the milliseconds from an intent of the agent "lone" to its verdict.
func (s *loadTest) loneWrite() float64 {
	verdicts := rig.Must(s.Conn.SubscribeSync(wire.VerdictSubject("lone", "blog", "confirmed", "*")))
	defer func() { s.Check(verdicts.Unsubscribe()) }()
	began := time.Now()
	s.NewAgent("lone", "blog").Publish(s.nextPost())
	rig.Must(verdicts.NextMsg(rig.Patience))
	return time.Since(began).Seconds() * 1000
}

// BenchmarkAgentsOnOneTarget works off a backlog of one agent, and of twenty. Where each of those has stored all of
// its intents before the next begins, nineteen in twenty overtake. The processor time is the worker's and the server's.
func BenchmarkAgentsOnOneTarget(b *testing.B) {
	n := *agentWrites
	for _, run := range []struct {
		name    string
		agentOf func(int) int
	}{
		{"one", func(int) int { return 0 }},
		{"twenty-in-turns", func(i int) int { return i % 20 }},
		{"twenty-in-runs-of-50", func(i int) int { return i / 50 % 20 }},
		{"twenty-one-after-another", func(i int) int { return i * 20 / n }},
	} {
		b.Run(run.name, func(b *testing.B) {
			s := newLoadTest(b, 128)
			s.start().Stop()
			s.queue(n, run.agentOf)
			began, before := time.Now(), cpuTicks(s.Rig, os.Getpid())
			w := s.start()
			s.drainOnce()
			b.ReportMetric(float64(n)/time.Since(began).Seconds(), "writes/s")
			ticks := cpuTicks(s.Rig, w.PID()) + cpuTicks(s.Rig, os.Getpid()) - before
			b.ReportMetric(ticks*10_000/float64(n), "µs-cpu/write")
		})
	}
}

// BenchmarkAgentsThatAreIdle compares a worker before and after a thousand agents have each made a write.
func BenchmarkAgentsThatAreIdle(b *testing.B) {
	s := newLoadTest(b, 16)
	w := s.start()
	measure := func(when string) {
		var times []float64
		for range 501 {
			times = append(times, s.loneWrite())
		}
		slices.Sort(times)
		b.ReportMetric(times[len(times)/2], "ms-lone-write-"+when)
		b.ReportMetric(cpuShare(s.Rig, w, 5*time.Second), "%cpu-"+when)
	}
	measure("before")
	s.queue(1000, func(i int) int { return i })
	s.drainOnce()
	measure("after")
}

// BenchmarkAgentsPublishingSingly has 2,000 agents each wait for the server's ack, and then for the verdict.
func BenchmarkAgentsPublishingSingly(b *testing.B) {
	const agents = 2000
	const usualTimeout = 5 * time.Second // that of NATS's clients; the rig's is longer
	s := newLoadTest(b, 128)
	s.start()
	var mu sync.Mutex
	var slowest time.Duration
	var timeouts int
	var running sync.WaitGroup
	began := time.Now()
	for i := range agents {
		agent := fmt.Sprint("agent", i)
		verdicts := make(chan *nats.Msg, 1)
		rig.Must(s.Conn.ChanSubscribe(wire.VerdictSubject(agent, "blog", "confirmed", "*"), verdicts))
		running.Go(func() {
			for range *agentWrites / agents {
				sent := time.Now()
				_, err := s.JS.Publish(b.Context(), wire.IntentSubject(agent, "blog"), []byte(s.nextPost()))
				mu.Lock()
				slowest = max(slowest, time.Since(sent))
				if err != nil || time.Since(sent) > usualTimeout {
					timeouts++
				}
				mu.Unlock()
				select {
				case <-verdicts:
				case <-time.After(5 * time.Minute):
					b.Errorf("%s got no verdict, and its publish ended with: %v", agent, err)
					return
				}
			}
		})
	}
	running.Wait()
	b.ReportMetric(float64(s.published.Load())/time.Since(began).Seconds(), "writes/s")
	b.ReportMetric(slowest.Seconds(), "s-slowest-publish")
	b.ReportMetric(float64(timeouts), "timeouts")
	s.drainOnce()
}

// BenchmarkAgentBehindABacklog writes behind another agent's backlog at 10 writes a second, and asks about that backlog.
func BenchmarkAgentBehindABacklog(b *testing.B) {
	s := newLoadTest(b, 16)
	s.config[0] = strings.Replace(s.config[0], "operations:\n", "rate: 10/s\n    operations:\n", 1)
	s.start()
	s.queue(*backlog, func(int) int { return 0 })
	var slowest float64
	for range 5 {
		slowest = max(slowest, s.loneWrite())
	}
	b.ReportMetric(slowest, "ms-slowest-write")

	ask := func(key string) float64 {
		began := time.Now()
		for {
			v := s.NewAgent("agent0", "blog").Status(key)
			if v.Problem == nil || v.Problem.Status != http.StatusServiceUnavailable {
				rig.Equal(b, "whether "+key+" is pending", v.Status == wire.Pending, key != "unknown")
				return time.Since(began).Seconds() * 1000
			}
		}
	}
	b.ReportMetric(ask(fmt.Sprint("p", *backlog)), "ms-status-newest")
	b.ReportMetric(ask("unknown"), "ms-status-unknown")
	b.ReportMetric(ask(fmt.Sprint("p", *backlog/2)), "ms-status-later")
}
