package wrap_test

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/writeproof/writeproof/test/rig"
)

// Each benchmark does the same in a direct session and in a wrapped one, by turns, and reports the medians.
// The server starts and answers at once, so nothing hides what wrap adds.
func compare(b *testing.B, direct, wrapped func() time.Duration) {
	var took [2][]time.Duration
	for b.Loop() {
		took[0], took[1] = append(took[0], direct()), append(took[1], wrapped())
	}
	median := func(all []time.Duration) float64 {
		slices.Sort(all)
		return all[len(all)/2].Seconds() * 1000
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(took[0]), "direct-ms")
	b.ReportMetric(median(took[1])-median(took[0]), "more-ms")
}

func BenchmarkFirstToolList(b *testing.B) {
	d := newDesk(b, "QUIET=1")
	start := func(open func() *host) func() time.Duration {
		return func() time.Duration {
			began := time.Now()
			h := open()
			defer h.stop()
			h.await(h.request("tools/list", "{}"))
			took := time.Since(began)
			h.call("switch_lamp", "on") // the next start finds a store that has been used
			return took
		}
	}
	compare(b, start(d.direct), start(func() *host { return d.wrap() }))
}

func benchmarkCall(b *testing.B, tool string) {
	calls := 0
	calling := func(h *host) func() time.Duration {
		h.call("send_mail", "the worker has started")
		return func() time.Duration {
			calls++
			began := time.Now()
			reply := h.await(h.begin(tool, fmt.Sprint("call ", calls)))
			took := time.Since(began)
			resultOf(b, reply).expect(false)
			time.Sleep(10 * time.Millisecond) // a model does not call back to back
			return took
		}
	}
	compare(b, calling(newDesk(b, "QUIET=1").direct()), calling(newDesk(b, "QUIET=1").wrap()))
}

func BenchmarkRead(b *testing.B)              { benchmarkCall(b, "echo") }
func BenchmarkWrite(b *testing.B)             { benchmarkCall(b, "send_mail") }
func BenchmarkWriteWithReadBack(b *testing.B) { benchmarkCall(b, "create_note") }

// BenchmarkFiveIdleWraps reports their memory. The resident size counts the program's pages once for each
// process, and the proportional size once in all.
func BenchmarkFiveIdleWraps(b *testing.B) {
	d := newDesk(b, "QUIET=1")
	var hosts []*host
	for i := range 5 {
		h := d.wrap("--name", fmt.Sprint("server-", i))
		h.await(h.request("tools/list", "{}"))
		h.call("create_note", fmt.Sprint("note ", i)).expect(false)
		hosts = append(hosts, h)
	}
	for b.Loop() {
		time.Sleep(time.Second)
	}
	b.ReportMetric(0, "ns/op")
	for field, unit := range map[string]string{"Rss": "resident-MB", "Pss": "proportional-MB"} {
		total := 0
		for _, h := range hosts {
			sizes, err := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", h.cmd.Process.Pid))
			if err != nil {
				b.Skip("it needs Linux")
			}
			total += rig.Must(strconv.Atoi(string(regexp.MustCompile(field + `: +(\d+) kB`).FindSubmatch(sizes)[1])))
		}
		b.ReportMetric(float64(total)*1024/1e6, unit)
	}
}
