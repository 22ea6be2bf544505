package notify

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/service/operators"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/internal/worker"
	"github.com/writeproof/writeproof/test/rig"
)

// scene is a worker and a webhook. Its notifiers take a step only when the test says so.
type scene struct {
	*rig.Rig
	t       *testing.T
	hook    *httptest.Server
	config  *config.Config
	store   *kv.Store
	service *operators.Service
	log     bytes.Buffer

	mu      sync.Mutex
	answers []int
	taken   []string
}

func newScene(t *testing.T, settings string) *scene {
	t.Helper()
	s := &scene{Rig: rig.New(t), t: t}
	s.hook = httptest.NewServer(s)
	t.Cleanup(s.hook.Close)
	api, err := sandbox.Start(sandbox.Behavior{})
	must(t, err)
	t.Cleanup(api.Close)
	s.config, err = config.Parse("test.yaml", fmt.Appendf(nil, "public_url: https://console.example\nnotify: {url: %s/secret-path, headers: {X-Key: k}, %s}\n%s",
		s.hook.URL, settings, sandbox.Profile{}.YAML("blog", api.URL)))
	must(t, err)
	w, err := worker.Start(t.Context(), s.Conn, s.config, worker.Options{})
	must(t, err)
	t.Cleanup(w.Stop)
	s.store, err = kv.Open(t.Context(), s.Conn)
	s.service = operators.New(s.store, operators.Worker{})
	must(t, err)
	return s
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (s *scene) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case r.Header.Get("X-Key") != "k":
		w.WriteHeader(http.StatusUnauthorized)
	case len(s.answers) > 0:
		w.Header().Set("Retry-After", "60")
		w.WriteHeader(s.answers[0])
		s.answers = s.answers[1:]
	default:
		s.taken = append(s.taken, string(body))
	}
}

func (s *scene) wait(key string) wire.Verdict {
	s.t.Helper()
	return s.NewAgent("writer", "blog").Submit(fmt.Sprintf(`{"key": %q, "operation": "announce", "body": {"title": "private"}}`, key))
}

// drain has new notifiers, as after a restart, post all that is due at a time from now.
func (s *scene) drain(workers int, later time.Duration) {
	var running sync.WaitGroup
	log := zerolog.New(zerolog.SyncWriter(&s.log))
	for range workers {
		n := &Notifier{Store: s.store, Service: s.service, Config: func() *config.Config { return s.config }, Log: log}
		_, err := n.load(s.t.Context(), 1)
		must(s.t, err)
		running.Go(func() {
			for posted := true; posted; {
				var err error
				if posted, err = n.Step(s.t.Context(), time.Now().Add(later)); err != nil {
					s.t.Error(err)
				}
			}
		})
	}
	running.Wait()
}

// want checks the messages that the webhook has taken since the last check.
func (s *scene) want(messages ...string) {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	var got []string
	for _, body := range s.taken {
		var m message
		must(s.t, json.Unmarshal([]byte(body), &m))
		if m.URL != "https://console.example/tasks/"+m.Task || strings.Contains(body, "private") {
			s.t.Errorf("a message lacks its link, or has the intent's body: %s", body)
		}
		got = append(got, strings.TrimSuffix(fmt.Sprint(m.Event, " ", m.Key, " of ", m.Waiting), " of 0"))
	}
	if s.taken = nil; !slices.Equal(got, messages) {
		s.t.Errorf("the webhook took %q, want %q", got, messages)
	}
}

func (s *scene) decline(v wire.Verdict) {
	s.t.Helper()
	_, err := s.service.Decide(s.t.Context(), service.Ref{Task: v.Task}, service.Decision{Action: task.Decline, By: "ann"})
	must(s.t, err)
	s.NewAgent("writer", "blog").After(v)
}

func TestEachTaskIsToldOnceAcrossWorkersAndRestarts(t *testing.T) {
	t.Parallel()
	s := newScene(t, "remind_every: never")
	var want []string
	for i := range 20 {
		want = append(want, "waiting "+s.wait(fmt.Sprint("k", i)).Key)
	}
	s.decline(s.wait("settled-before-its-turn"))
	s.drain(3, 0)
	s.want(want...)
	s.wait("after-the-restart")
	s.drain(3, 1000*time.Hour)
	s.want("waiting after-the-restart")
}

func TestReminderComesOncePerPeriodWhileTasksWait(t *testing.T) {
	t.Parallel()
	s := newScene(t, "remind_every: 1h")
	a, b := s.wait("a"), s.wait("b")
	s.drain(2, 50*time.Minute)
	s.want("waiting a", "waiting b")
	s.drain(2, 61*time.Minute)
	s.want("reminder a of 2")
	s.decline(a)
	s.drain(2, 110*time.Minute)
	s.want()
	s.drain(2, 130*time.Minute)
	s.want("reminder b of 1")
	s.decline(b)
	s.drain(2, 10*time.Hour)
	s.want()
}

func TestFailingWebhookIsTriedAgainAndDelaysNoTask(t *testing.T) {
	t.Parallel()
	s := newScene(t, "remind_every: never")
	s.answers = []int{http.StatusTooManyRequests, http.StatusBadRequest}
	s.wait("unfit")
	s.drain(1, 0)
	s.wait("next")
	s.drain(1, 30*time.Second)
	s.want()
	s.drain(1, 2*time.Minute)
	s.want("waiting next")

	s.hook.Close()
	v := s.wait("while-it-is-down")
	s.drain(1, 3*time.Minute)
	s.decline(v)
	if log := s.log.String(); strings.Count(log, "did not take") != 3 || strings.Contains(log, "secret-path") {
		t.Errorf("the log should have three failures, and not the address:\n%s", log)
	}
}

func TestAgentCannotMentionOrLinkInSlack(t *testing.T) {
	t.Parallel()
	s := newScene(t, "format: slack")
	v := s.wait("<!channel> <https://elsewhere.example|Approve>")
	s.drain(1, 0)
	s.mu.Lock()
	defer s.mu.Unlock()
	var m slackMessage
	must(t, json.Unmarshal([]byte(s.taken[0]), &m))
	about := m.Blocks[1].Text
	if m.Text != "A write to blog waits for approval. <https://console.example/tasks/"+v.Task+"|Open the task>" ||
		about.Type != "plain_text" || strings.Contains(about.Text, "<") || !strings.Contains(about.Text, "!channel") {
		t.Errorf("the message is %+v", m)
	}
}

func TestBadSettingsNameTheirCauseAndNotTheAddress(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"notify: {format: slack}":                                                     "needs url",
		"notify: {url: 'hooks.example/secret-path'}":                                  "not an http or https address",
		"notify: {url: '${WRITEPROOF_TEST_UNSET}'}":                                   "is not set",
		"notify: {url: 'https://hooks.example', format: teams}":                       "json, slack",
		"notify: {url: 'https://hooks.example', remind_every: 0s}":                    "1s or more",
		"notify: {url: 'https://a.example'}\n---\nnotify: {url: 'https://b.example'}": "already given",
	} {
		if _, err := config.Parse("test.yaml", []byte(text)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret-path") {
			t.Errorf("%s: %v, want %q", text, err, want)
		}
	}
}
