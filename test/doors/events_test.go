package doors_test

import (
	"bufio"
	"net/http"
	"strings"
	"testing"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/test/rig"
)

// events reads server-sent events.
type events struct {
	t      *testing.T
	lines  *bufio.Scanner
	lastID string
	close  func() error
}

// follow opens a stream, and reads up to its first id.
func (s *scene) follow(member, query string, headers ...string) *events {
	s.t.Helper()
	response, err := (&http.Client{Timeout: rig.Patience}).Do(s.request(member, http.MethodGet, "/v1/verdicts"+query, "", headers...))
	check(s.t, err)
	s.t.Cleanup(func() { response.Body.Close() })
	if response.Header.Get("Content-Type") != "text/event-stream" {
		s.t.Fatalf("got %s", response.Status)
	}
	e := &events{t: s.t, lines: bufio.NewScanner(response.Body), close: response.Body.Close}
	e.lastID, _ = e.field("id")
	return e
}

func (e *events) field(name string) (string, bool) {
	for e.lines.Scan() {
		if value, ok := strings.CutPrefix(e.lines.Text(), name+": "); ok {
			return value, true
		}
	}
	return "", false
}

func (e *events) want(keys ...string) {
	e.t.Helper()
	for _, key := range keys {
		e.lastID, _ = e.field("id")
		if data, _ := e.field("data"); decode[wire.Verdict](e.t, []byte(data)).Key != key {
			e.t.Fatalf("got %s, want the verdict on %s", data, key)
		}
	}
}

func TestVerdictStreamResumesWithoutAGap(t *testing.T) {
	s := newScene(t)
	writer, other := s.Agent("writer", "blog"), s.Agent("other", "blog")
	writer.Submit(post("before", "Hello"))
	cutEarly, live := s.follow("writer", ""), s.follow("writer", "")
	check(t, cutEarly.close())
	other.Submit(post("theirs", "Hello"))
	writer.Submit(post("before", "Hello"))
	writer.Submit(post("first", "Hello"))
	live.want("first")
	check(t, live.close())
	writer.Submit(`{"key": "held", "operation": "announce"}`)

	s.follow("writer", "?after=0", "Last-Event-ID: "+live.lastID).want("held")
	s.follow("writer", "", "Last-Event-ID: "+cutEarly.lastID).want("first", "held")
	s.follow("vera", "?after=0").want("before", "theirs", "first", "held")
	s.follow("vera", "?after=0&status=awaiting_approval,rejected&target=blog").want("held")
	for query, mention := range map[string]string{"?after=x": "id", "?after=999": "past", "?status=pending": "pending", "?target=": "one value", "?staus=confirmed": "staus"} {
		s.get("writer", "/v1/verdicts"+query).problem(http.StatusBadRequest, "bad_request", mention)
	}
}

func TestStreamsAreLimitedForEachMember(t *testing.T) {
	s := newScene(t)
	var last *events
	for range 16 {
		last = s.follow("writer", "")
	}
	s.get("writer", "/v1/verdicts").problem(http.StatusTooManyRequests, "too_many", "16 streams")
	s.follow("other", "")
	check(t, last.close())
	s.Until("a free place", func() bool { return s.get("writer", "/v1/verdicts?after=999").status == http.StatusBadRequest })
}

func TestReplacedTokenEndsItsStream(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	file := r.WriteFile("token", "old-token\n")
	s := &scene{Rig: r, t: t, worker: r.Start(rig.Setup{Config: []string{`access: [{name: writer, role: agent, token: "${file:` + file + `}"}]`}})}
	stream := s.follow("old", "")
	r.WriteFile("token", "new-token\n")
	s.get("old", "/v1/operations").problem(http.StatusUnauthorized, "unauthorized", "")
	s.do("new", http.MethodPost, blogIntents, post("k", "Hello"), waitLong).verdict(http.StatusOK)
	if data, got := stream.field("data"); got || stream.lines.Err() != nil {
		t.Errorf("the old token's stream got %q and ended with %v", data, stream.lines.Err())
	}
}
