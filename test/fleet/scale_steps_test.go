//go:build linux

package fleet

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

var (
	lineLength = flag.Int("line", 5000, "the updates of one resource in BenchmarkOrderedLine")
	dependents = flag.Int("dependents", 100_000, "the tasks that wait in BenchmarkDependents")
)

// BenchmarkOrderedLine measures what each of many ordered updates of one resource costs.
func BenchmarkOrderedLine(b *testing.B) {
	s, api := newLoadTest(b, 16), rig.StartSandbox(b, sandbox.Behavior{})
	api.Seed(sandbox.Posts, sandbox.Texts(map[string]string{"slug": "a"}))
	s.config = []string{sandbox.Profile{}.YAML("blog", api.URL) + orderedOperation}
	s.start()
	before, n := s.storeWrites(), *lineLength
	s.NewAgent("writer", "blog").PublishMany(n, func(i int) string { return orderedEdit(strconv.Itoa(i), `"params": {"id": 1}`) })
	s.awaitCount(wire.VerdictStream, n)

	writes := api.Writes()
	var gaps []time.Duration
	for i, version := range api.History(sandbox.Posts, "1")[1:] {
		if version.Text("markdown") != strconv.Itoa(i) || len(writes) != n {
			b.Fatalf("update %d of %d is %s", i, len(writes), version.Text("markdown"))
		} else if i > 0 {
			gaps = append(gaps, writes[i].At.Sub(writes[i-1].At))
		}
	}
	slices.Sort(gaps)
	b.ReportMetric(float64(s.storeWrites()-before)/float64(n), "store-writes/update")
	b.ReportMetric(gaps[len(gaps)/2].Seconds()*1000, "ms-between-writes-p50")
	b.ReportMetric(gaps[len(gaps)*99/100].Seconds()*1000, "ms-between-writes-p99")
}

// BenchmarkDependents measures what tasks cost while they wait for one that needs approval, and then lets them go.
func BenchmarkDependents(b *testing.B) {
	s, n := newLoadTest(b, 64), *dependents
	w, agent := s.start(), s.NewAgent("writer", "blog")
	first := agent.Submit(`{"key": "first", "operation": "announce", "body": {"title": "A post"}}`)
	agent.PublishMany(n, func(i int) string {
		return fmt.Sprintf(`{"key": "p%d", "operation": "create_post", "body": {"title": "A post"}, "after": ["first"]}`, i)
	})
	s.awaitCount("WRITEPROOF_WAITERS", n)
	agent.Drain()
	b.ReportMetric(cpuShare(s.Rig, w, 20*time.Second), "%-core-waiting")
	b.ReportMetric(s.peakMB(w), "MB-worker-waiting")

	began := time.Now()
	s.MustRun("review", "approve", first.Task)
	s.awaitCount(wire.VerdictStream, n+2)
	if created := s.created.Load(); created != int64(n)+1 {
		b.Fatalf("%d intents made %d posts", n+1, created)
	}
	b.ReportMetric(float64(n)/time.Since(began).Seconds(), "writes/s-released")
}

// awaitCount waits until a stream holds that many messages, for as long as there is progress.
func (s *loadTest) awaitCount(stream string, want int) {
	for have := s.Count(stream); have < want; have = s.Count(stream) {
		s.Until(stream+" to grow", func() bool { return s.Count(stream) >= min(have+200, want) })
	}
}

// storeWrites counts the messages that have ever been stored, in all streams.
func (s *loadTest) storeWrites() (n uint64) {
	for _, name := range s.Streams() {
		n += rig.Must(s.JS.Stream(s.b.Context(), name)).CachedInfo().State.LastSeq
	}
	return n
}

// cpuShare is how much of one core a worker uses during the given time, in percent.
func cpuShare(r *rig.Rig, w *rig.Worker, during time.Duration) float64 {
	before := cpuTicks(r, w.PID())
	time.Sleep(during)
	return (cpuTicks(r, w.PID()) - before) / during.Seconds()
}

// cpuTicks is the processor time that a process has used, in ticks of 10 ms.
func cpuTicks(r *rig.Rig, pid int) float64 {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	r.Check(err)
	fields := strings.Fields(string(stat))
	return float64(rig.Must(strconv.Atoi(fields[13])) + rig.Must(strconv.Atoi(fields[14])))
}

// BenchmarkIdleTargets measures a worker that has 500 targets with nothing to do.
func BenchmarkIdleTargets(b *testing.B) {
	api := rig.StartSandbox(b, sandbox.Behavior{})
	var config strings.Builder
	for i := range 500 {
		fmt.Fprintf(&config, "  t%d:\n    base_url: %s\n    operations:\n%s", i, api.URL, orderedOperation)
	}
	measure := func(b *testing.B, r *rig.Rig, args ...string) {
		w := r.Start(rig.Setup{Config: []string{"targets:\n" + config.String()}, Args: args})
		b.ReportMetric(cpuShare(r, w, time.Minute), "%-core")
		b.ReportMetric((&loadTest{Rig: r}).peakMB(w), "MB-peak")
	}
	b.Run("worker", func(b *testing.B) { measure(b, rig.New(b)) })
	b.Run("with-embedded-server", func(b *testing.B) { measure(b, rig.NewFolder(b), "--nats-port", "0") })
}
