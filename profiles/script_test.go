package profiles_test

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/profiles"
	"github.com/writeproof/writeproof/test/rig"
)

// A script is one intent, and the documented answers that a mock gives to its requests, in order.
// It shows how a profile reads those answers, and cannot show that the service gives them.
type script struct {
	name string
	// intent is an intent's JSON fields, less the key.
	intent string
	// query and params, if set, ask for that query in place of an intent. Then want is a text in the reply.
	query  string
	params map[string]any
	steps  []step
	// want describes the verdict, as for rig.Expect. If the intent waits for approval, it is the one after that.
	want     string
	approved bool
	// uncomment names a key that the profile leaves to its user to turn on.
	uncomment string
	// triesTwice is for a lookup or a read that keeps failing, in a profile that has the default "retry".
	triesTwice bool
}

// A step is a request that must come, and its answer. TOKEN stands for the intent's token.
type step struct {
	// request is the method and the path.
	request string
	// has and lacks are texts in the request's unescaped query, its headers or its body.
	has, lacks []string
	// status is 200 if it is left out.
	status int
	header map[string]string
	answer string
	// lost breaks the connection in place of an answer.
	lost bool
	// after is the least time since the request before.
	after time.Duration
	// repeats lets the request come any number of times in a row.
	repeats bool
}

// again is a step that repeats, as the lookup or the read after an error does.
func again(s step) step {
	s.repeats = true
	return s
}

var uuid = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

type mock struct {
	mu     sync.Mutex
	steps  []step
	done   int
	token  string
	last   time.Time
	faults []string
}

func (m *mock) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // A body that is cut short lacks what its step asks for.
	query, _ := url.QueryUnescape(r.URL.RawQuery)
	var headers strings.Builder
	_ = r.Header.Write(&headers)
	request, rest := r.Method+" "+r.URL.Path, query+"\n"+headers.String()+string(body)

	m.mu.Lock()
	defer m.mu.Unlock()
	m.token = cmp.Or(m.token, uuid.FindString(rest), "TOKEN")
	rest = strings.ReplaceAll(rest, m.token, "TOKEN")
	var s step // With no step left, any request is a fault.
	if m.done > 0 && m.steps[m.done-1].repeats && m.steps[m.done-1].request == request {
		s = m.steps[m.done-1]
		s.after = 0
	} else if m.done < len(m.steps) {
		s = m.steps[m.done]
		m.done++
	}
	has := func(text string) bool { return strings.Contains(rest, text) }
	lacks := func(text string) bool { return !has(text) }
	if request != s.request || slices.ContainsFunc(s.has, lacks) || slices.ContainsFunc(s.lacks, has) || time.Since(m.last) < s.after {
		m.faults = append(m.faults, fmt.Sprintf("at step %d of %d, after %s, came %s?%s\nwant %+v", m.done, len(m.steps), time.Since(m.last), request, rest, s))
	}
	m.last = time.Now()
	if s.lost {
		panic(http.ErrAbortHandler)
	}
	for name, value := range s.header {
		w.Header().Set(name, soon(value))
	}
	w.WriteHeader(cmp.Or(s.status, http.StatusOK))
	_, _ = io.WriteString(w, strings.ReplaceAll(s.answer, "TOKEN", m.token))
}

func (m *mock) check(t *testing.T) {
	t.Helper()
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, fault := range m.faults {
		t.Error(fault)
	}
	if m.done < len(m.steps) {
		t.Errorf("only %d of %d requests came", m.done, len(m.steps))
	}
}

// soon spells a moment three to four seconds ahead where a header asks for one.
func soon(value string) string {
	at := time.Now().Add(4 * time.Second).UTC()
	return strings.NewReplacer("SOON_UNIX", fmt.Sprint(at.Unix()), "SOON_ISO", at.Format("2006-01-02T15:04:05.000000Z")).Replace(value)
}

// mocked is a shipped profile under another target's name, with a mock's address and shorter times.
func mocked(t *testing.T, name, target, address string, s script) string {
	t.Helper()
	all := profiles.List()
	text := string(all[slices.IndexFunc(all, func(p profiles.Profile) bool { return p.Name == name })].Text)
	replace := func(pattern, with string) {
		t.Helper()
		form := regexp.MustCompile(`(?m)` + pattern)
		if !form.MatchString(text) {
			t.Fatalf("%s has no line like %s", name, pattern)
		}
		text = form.ReplaceAllString(text, with)
	}
	replace(`^  `+name+`:`, "  "+target+":")
	replace(`^    base_url: (https://[^/\n]+|\$\{\w+\})`, "    base_url: "+address)
	replace(`^    timeout: \w+`, "    timeout: 5s")
	if s.triesTwice {
		replace(`^    timeout: \w+`, "$0\n    retry: {attempts: 2}")
	}
	if s.uncomment != "" {
		replace(`# (`+s.uncomment+`:)`, "$1")
	}
	for pattern, with := range map[string]string{`backoff: \w+`: "backoff: 1s", `(?m)^( +(wait|settles_in):) \w+`: "$1 2s", `\[60 \+`: "[2 +", `rate: 500/h`: "rate: 1/s"} {
		text = regexp.MustCompile(pattern).ReplaceAllString(text, with)
	}
	return text
}

// play runs the scripts through one real worker, each against a mock of its own.
func play(t *testing.T, name string, scripts []script) {
	t.Helper()
	r, mocks := rig.New(t), make([]*mock, len(scripts))
	var setup rig.Setup
	for i, s := range scripts {
		mocks[i] = &mock{steps: s.steps}
		server := httptest.NewServer(mocks[i])
		t.Cleanup(server.Close)
		text := mocked(t, name, fmt.Sprint("mock", i), server.URL, s)
		setup.Config, setup.Env = append(setup.Config, text), variables(text)
	}
	r.Start(setup)
	for i, s := range scripts {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			r := r.For(t)
			agent := r.NewAgent("writer", fmt.Sprint("mock", i))
			if s.query != "" {
				reply := agent.Query(s.query, s.params)
				mocks[i].check(t)
				rig.Contains(t, "the reply", rig.JSON(reply), s.want)
				return
			}
			v := agent.Submit(fmt.Sprintf(`{"key": "%d", %s}`, i, s.intent))
			if s.approved {
				if v.Status != wire.AwaitingApproval || v.Sends != 0 {
					t.Fatalf("want it to wait for approval, got %+v", v)
				}
				r.MustRun("review", "approve", v.Task)
				v = agent.After(v)
			}
			mocks[i].check(t)
			r.Expect(v, s.want)
		})
	}
}
