//go:build linux

package fleet

import (
	"flag"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/writeproof/writeproof/internal/maintenance"
)

// These benchmarks measure what a long history, a deep backlog and large intents cost the real binary.
// Run each with -benchtime 1x.

var history = flag.Int("history", 1_000_000, "the backlog, and so the number of finished tasks, in BenchmarkHistory and BenchmarkRestart")

const (
	postBytes = 1000
	// waiting is how many tasks are in each of the queues for people.
	queueLength = 100
)

// BenchmarkHistory compares a system that has finished a tenth of -history with the same system
// after it has worked off a backlog of all of it.
func BenchmarkHistory(b *testing.B) {
	s := newLoadTest(b, 128)
	w := s.start()
	s.write(*history/10, postBytes)
	b.ReportMetric(s.rate(), "writes/s-early")

	w.Stop()
	s.publish(*history, "create_post", postBytes)
	began := time.Now()
	w = s.start()
	s.drain()
	b.ReportMetric(float64(*history)/time.Since(began).Seconds(), "writes/s-backlog")
	b.ReportMetric(s.rate(), "writes/s-late")
	b.ReportMetric(s.peakMB(w), "MB-worker")
	if s.created.Load() != s.published.Load() {
		b.Fatalf("%d intents made %d posts", s.published.Load(), s.created.Load())
	}

	s.publish(queueLength, "announce", postBytes)
	s.publish(queueLength, "no_such_operation", postBytes)
	s.drain()
	b.ReportMetric(s.command("confirmed", 1, "status", "p1", "--agent", "writer"), "ms-status")
	b.ReportMetric(s.command("awaiting_approval", queueLength, "review", "list"), "ms-review-list")
	b.ReportMetric(s.command("dead_letter", queueLength, "dlq", "list"), "ms-dlq-list")
}

// BenchmarkRestart gives the disk that -history finished tasks take, and how soon a worker with an embedded server
// makes its first send on them, after a stop and after a crash.
func BenchmarkRestart(b *testing.B) {
	s := newLoadTest(b, 128)
	w := s.start()
	for left := *history; left > 0; left -= 50_000 {
		s.write(min(left, 50_000), postBytes)
	}
	w.Stop()
	s.stopNATS()
	b.ReportMetric(s.diskBytes()/float64(*history), "B-disk/task")

	embedded := []string{"--nats=", "--nats-port", "0", "--data", s.data, "--log-level", "info"}
	s.start(embedded...).Stop()
	for _, after := range []string{"stop", "kill"} {
		intent := s.WriteFile(after+".json", `{"key": "`+after+`", "operation": "create_post", "body": {"title": "A post"}}`)
		began := time.Now()
		w = s.start(embedded...)
		s.MustRun("submit", intent, "--agent", "writer", "--target", "blog", "--wait", "--nats=", "--data", s.data)
		b.ReportMetric(time.Since(began).Seconds(), "s-first-write-after-"+after)
		for after == "stop" && *history > maintenance.SmallStore && w.Running() && !strings.Contains(w.Log(), "no record is lost") {
			time.Sleep(time.Second) // the search that the start was spared goes on, and counts toward the peak
		}
		b.ReportMetric(s.peakMB(w), "MB-after-"+after)
		w.Kill()
	}
}

// rate is the median of five runs.
func (s *loadTest) rate() float64 {
	n := *history / 100
	return median(func() float64 { return float64(n) / s.write(n, postBytes) })
}

// command gives the median milliseconds of a command that must show so many tasks with a status.
func (s *loadTest) command(status string, tasks int, args ...string) float64 {
	return median(func() float64 {
		began := time.Now()
		if shown := strings.Count(strings.ReplaceAll(s.MustRun(append(args, "--json")...), " ", ""), `"status":"`+status); shown != tasks {
			s.b.Fatalf("worker %s shows %d tasks, not %d", args, shown, tasks)
		}
		return time.Since(began).Seconds() * 1000
	})
}

func median(measure func() float64) float64 {
	values := []float64{measure(), measure(), measure(), measure(), measure()}
	slices.Sort(values)
	return values[2]
}

func (s *loadTest) diskBytes() (total float64) {
	s.Check(filepath.Walk(s.data, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			total += float64(info.Size())
		}
		return err
	}))
	return total
}

// BenchmarkIntentSize gives the time for a write, and the worker's peak memory, at two sizes.
func BenchmarkIntentSize(b *testing.B) {
	const writes = 1000
	for _, kB := range []int{50, 500} {
		b.Run(fmt.Sprint(kB, "KB"), func(b *testing.B) {
			s := newLoadTest(b, 16)
			w := s.start()
			b.ReportMetric(s.write(writes, kB*1000)*1000/writes, "ms/write")
			b.ReportMetric(s.peakMB(w), "MB-worker")
		})
	}
}

// BenchmarkSlowTarget gives the throughput against a slow target, and its share of what the
// latency of a write and a read-back allows. Intents are published while the worker runs.
func BenchmarkSlowTarget(b *testing.B) {
	const concurrency, latency, writes = 1000, 200 * time.Millisecond, 50_000
	s := newLoadTest(b, concurrency)
	s.latency.Store(int64(latency))
	s.start()
	rate := writes / s.write(writes, postBytes)
	b.ReportMetric(rate, "writes/s")
	b.ReportMetric(100*rate*2*latency.Seconds()/concurrency, "%-of-possible")
}

// BenchmarkAgentsPolicy gives the throughput under an "agents" policy without a quota, as a share of that
// without a policy. The two take many short turns, so that a machine's slow moments hit both.
func BenchmarkAgentsPolicy(b *testing.B) {
	const turns, writes = 25, 2000
	plain, governed := newLoadTest(b, 128), newLoadTest(b, 128)
	governed.config = append(governed.config, `agents: {writer: {allow: ["wiki.*", "blog.create_*"]}}`)
	plain.start()
	governed.start()
	var shares []float64
	for range turns {
		shares = append(shares, 100*plain.write(writes, postBytes)/governed.write(writes, postBytes))
	}
	slices.Sort(shares)
	b.ReportMetric(shares[turns/2], "%-of-plain")
}
