package proxy

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/writeproof/writeproof/test/rig"
)

func startFor(b *testing.B, serve http.HandlerFunc) (*fixture, *rig.Worker) {
	f, target := newFixture(rig.New(b), proxyCase{serve: serve}, "blog")
	return f, f.Start(rig.Setup{Config: []string{f.config(target, "")}})
}

// fetch reads an address to its end, and returns how long that took.
func (f *fixture) fetch(address string) time.Duration {
	began := time.Now()
	req := rig.Must(http.NewRequest(http.MethodGet, address, nil))
	req.Header.Set("Authorization", "Bearer "+f.token)
	response, err := f.client.Do(req)
	f.Check(err)
	defer response.Body.Close()
	rig.Must(io.Copy(io.Discard, response.Body))
	rig.Equal(f.T, "the status", response.StatusCode, http.StatusOK)
	return time.Since(began)
}

// BenchmarkRead gives the time that the proxy adds to a read of 4 KB of JSON with 20 addresses in it.
func BenchmarkRead(b *testing.B) {
	item := `{"id": 1, "url": "ORIGIN/v1/posts/1", "title": "` + strings.Repeat("words ", 22) + `"}`
	f, w := startFor(b, reply(200, "["+strings.Repeat(item+",", 19)+item+"]", "Content-Type", "application/json"))
	var direct, proxied time.Duration
	for b.Loop() {
		direct += f.fetch(f.server.URL + "/v1/posts")
		proxied += f.fetch(f.url + "/v1/posts")
	}
	w.Stop()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(w.CPUTime().Microseconds())/float64(b.N), "worker-cpu-µs") // its start and its stop included
	b.ReportMetric(float64(direct.Microseconds())/float64(b.N), "direct-µs")
	b.ReportMetric(float64((proxied-direct).Microseconds())/float64(b.N), "added-µs")
}

var peakMemory = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// BenchmarkDownload gives the most memory that a new worker has held by the end of one download of random bytes.
func BenchmarkDownload(b *testing.B) {
	block := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(block)
	for _, mebibytes := range []int{1, 16, 1024} {
		b.Run(fmt.Sprint(mebibytes, "MiB"), func(b *testing.B) {
			f, w := startFor(b, func(w http.ResponseWriter, _ *http.Request) {
				for range mebibytes {
					_, _ = io.Copy(w, bytes.NewReader(block))
				}
			})
			b.SetBytes(int64(mebibytes) << 20)
			for b.Loop() {
				f.fetch(f.url + "/v1/file")
			}
			status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", w.PID()))
			if err != nil {
				b.Skip("only Linux tells a process's peak memory")
			}
			b.ReportMetric(rig.Must(strconv.ParseFloat(string(peakMemory.FindSubmatch(status)[1]), 64))/1024, "peak-MiB")
		})
	}
}
