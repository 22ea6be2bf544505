//go:build linux

package fleet

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/broker"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

var syncAlways = flag.Bool("sync-always", false, "have the server of a load test sync every message")

// loadTest is a NATS server, by default with its default sync, and a target that forgets each post once it has been
// read, so that its own cost stays flat.
type loadTest struct {
	*rig.Rig
	b        *testing.B
	stopNATS func()
	data     string
	config   []string
	// latency is how long the target takes for each request.
	latency atomic.Int64
	// users is how many end users take turns in the intents. With zero they have none.
	users int

	posts              sync.Map
	created, published atomic.Int64
}

func newLoadTest(b *testing.B, concurrency int) *loadTest {
	s := &loadTest{b: b, data: b.TempDir()}
	options := broker.EmbedOptions{Data: s.data, Port: broker.RandomPort}
	if !*syncAlways {
		options.ConfigFile = filepath.Join(b.TempDir(), "unsynced.conf")
		rig.Check(b, os.WriteFile(options.ConfigFile, []byte("jetstream { sync_interval: 2m }"), 0o600))
	}
	server := rig.Must(broker.Embed(b.Context(), options))
	s.stopNATS = sync.OnceFunc(server.Close)
	b.Cleanup(s.stopNATS)
	s.Rig = rig.Attach(b, server.URL())

	mux := http.NewServeMux()
	mux.HandleFunc("POST /posts", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		id := strconv.FormatInt(s.created.Add(1), 10)
		s.posts.Store(id, body)
		w.WriteHeader(http.StatusCreated)
		fmt.Fprintf(w, `{"id": %s}`, id)
	})
	mux.HandleFunc("GET /posts/{id}", func(w http.ResponseWriter, r *http.Request) {
		if body, ok := s.posts.LoadAndDelete(r.PathValue("id")); ok {
			_, _ = w.Write(body.([]byte))
		}
	})
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(time.Duration(s.latency.Load()))
		mux.ServeHTTP(w, r)
	}))
	b.Cleanup(api.Close)
	s.config = []string{sandbox.Profile{HonoredFor: time.Hour, Concurrency: concurrency}.YAML("blog", api.URL)}
	return s
}

func (s *loadTest) start(args ...string) *rig.Worker {
	return s.Start(rig.Setup{Config: s.config, Args: append([]string{"--log-level", "warn"}, args...)})
}

// publish stores n intents, each with a new key and about size bytes.
func (s *loadTest) publish(n int, operation string, size int) {
	markdown := strings.Repeat("Some words of a post. ", size/22)
	var left atomic.Int64
	left.Store(int64(n))
	var agents sync.WaitGroup
	for range 64 {
		agents.Go(func() {
			for left.Add(-1) >= 0 && !s.b.Failed() {
				number := s.published.Add(1)
				intent := fmt.Appendf(nil, `{"key":"p%d","operation":%q,"body":{"title":"A post","markdown":"%s"}}`, number, operation, markdown)
				if s.users > 0 {
					intent = []byte(rig.ForUser(fmt.Sprint("user-", number%int64(s.users)), string(intent)))
				}
				if _, err := s.JS.Publish(s.b.Context(), wire.IntentSubject("writer", "blog"), intent); err != nil {
					s.b.Error(err)
				}
			}
		})
	}
	agents.Wait()
}

// drain waits until every intent has been answered, for as long as there is progress.
func (s *loadTest) drain() {
	for left := s.Count(wire.IntentStream); left > 0; left = s.Count(wire.IntentStream) {
		s.Until("the backlog to shrink", func() bool { return s.Count(wire.IntentStream) <= max(left-5000, 0) })
	}
	if verdicts := int64(s.Count(wire.VerdictStream)); verdicts != s.published.Load() {
		s.b.Fatalf("%d intents have %d verdicts", s.published.Load(), verdicts)
	}
}

// write makes n writes, checks that the target got each once and was read, and returns the seconds taken.
func (s *loadTest) write(n, size int) float64 {
	before, began := s.created.Load(), time.Now()
	s.publish(n, "create_post", size)
	s.drain()
	took := time.Since(began).Seconds()
	if got := s.created.Load() - before; got != int64(n) {
		s.b.Fatalf("%d intents made %d posts", n, got)
	}
	s.posts.Range(func(id, _ any) bool {
		s.b.Fatalf("post %v was never read back", id)
		return false
	})
	return took
}

// peakMB is the most memory that a worker has had resident.
func (s *loadTest) peakMB(w *rig.Worker) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", w.PID()))
	s.Check(err)
	kB, err := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	s.Check(err)
	return kB * 1024 / 1e6
}
