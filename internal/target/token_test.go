package target

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/task"
)

const postAndRead = post + ", read: {path: '/posts/{id}'}"

// endpoint serves tokens, and gives the target's keys for it, with further ones of oauth2.
func endpoint(t *testing.T, more string, handle http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	return "oauth2: {token_url: '" + server.URL + "', client_id: me, client_secret: 'open/sesame', " + more + "},"
}

// issuing gives access-1, access-2 and so on.
func issuing(issued *atomic.Int32) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		answer(200, fmt.Sprintf(`{"access_token": "access-%d", "expires_in": 3600}`, issued.Add(1)), "Content-Type", "application/json")(w, r)
	}
}

func TestOneTokenServesAllRequestsAndIsASecret(t *testing.T) {
	t.Parallel()
	for style, want := range map[string]string{
		"basic": "me:open%2Fsesame audience=api&grant_type=client_credentials&scope=a+b",
		"body":  ": audience=api&client_id=me&client_secret=open%2Fsesame&grant_type=client_credentials&scope=a+b",
	} {
		var issued atomic.Int32
		f := start(t, endpoint(t, "scopes: [a, b], params: {audience: api}, client_auth: "+style, func(w http.ResponseWriter, r *http.Request) {
			user, password, _ := r.BasicAuth()
			if err := r.ParseForm(); err != nil || user+":"+password+" "+r.PostForm.Encode() != want {
				t.Errorf("%s: the endpoint got %s:%s %s", style, user, password, r.PostForm.Encode())
			}
			issuing(&issued)(w, r)
		}), postAndRead, answer(400, "access-1 open/sesame"))
		if shown, _ := f.bind("").Preview(); shown.Header["Authorization"] != "[redacted]" || issued.Load() != 0 {
			t.Errorf("the preview fetched %d tokens, and shows %v", issued.Load(), shown.Header)
		}
		var all sync.WaitGroup
		for range 4 {
			all.Go(func() { f.read("") })
			all.Go(func() {
				if a := f.send(""); a.Problem == nil || a.Problem.Detail != "[redacted] [redacted]" {
					t.Errorf("the answer is %+v, %+v", a, a.Problem)
				}
			})
		}
		all.Wait()
		if got := f.bearers(); got != strings.Repeat("1", 8) || issued.Load() != 1 {
			t.Errorf("%d tokens were issued, and the requests had %s", issued.Load(), got)
		}
	}
}

// bearers gives the number of each request's token.
func (f *fixture) bearers() (numbers string) {
	for _, r := range f.requests() {
		numbers += strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer access-")
	}
	return numbers
}

func TestWithoutATokenNothingIsSent(t *testing.T) {
	t.Parallel()
	const json = "application/json"
	for name, c := range map[string]struct {
		handle http.HandlerFunc
		want   task.Class
	}{
		"down":           {func(w http.ResponseWriter, _ *http.Request) { hangUp(w) }, task.Unsent},
		"failing":        {answer(503, "open/sesame"), task.Unsent},
		"busy":           {answer(429, ""), task.Unsent},
		"unavailable":    {answer(400, `{"error": "temporarily_unavailable"}`, "Content-Type", json), task.Unsent},
		"moved":          {answer(307, "", "Location", "/elsewhere"), task.Unsent},
		"no token":       {answer(200, "{}", "Content-Type", json), task.Unsent},
		"unusable token": {answer(200, `{"access_token": "a\nb"}`, "Content-Type", json), task.Unsent},
		"unknown client": {answer(401, `{"error": "invalid_client", "error_description": "open/sesame"}`, "Content-Type", json), task.Unauthorized},
		"bad scope":      {answer(400, `{"error": "invalid_scope"}`, "Content-Type", json), task.Unauthorized},
	} {
		var asked atomic.Int32
		f := start(t, endpoint(t, "", func(w http.ResponseWriter, r *http.Request) {
			asked.Add(1)
			c.handle(w, r)
		}), postAndRead, answer(201, ""))
		for _, a := range []*task.Response{new(f.send("")), f.read("").Failure} {
			if a == nil || a.Class != c.want || strings.Contains(fmt.Sprint(a.Detail, a.Problem), "sesame") {
				t.Errorf("%s: want %s, got %+v", name, c.want, a)
			}
		}
		if len(f.requests()) > 0 || asked.Load() != 2 {
			t.Errorf("%s: the target got %d requests, and the endpoint %d", name, len(f.requests()), asked.Load())
		}
	}
}

func TestRefusedTokenIsDroppedAndNoSendIsRepeated(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		statuses         []int
		classes, bearers string
	}{
		"revoked twice":  {[]int{201, 401, 201, 401, 201}, "[ok throttled ok throttled ok]", "11223"},
		"never accepted": {[]int{401, 401, 401}, "[throttled unauthorized unauthorized]", "123"},
		"forbidden":      {[]int{403, 201}, "[unauthorized ok]", "12"},
		"unclear":        {[]int{500, 201}, "[unknown ok]", "11"},
	} {
		var issued, served atomic.Int32
		f := start(t, endpoint(t, "", issuing(&issued)), post, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(c.statuses[served.Add(1)-1])
		})
		var classes []task.Class
		for range c.statuses {
			classes = append(classes, f.send("").Class)
		}
		if fmt.Sprint(classes) != c.classes || f.bearers() != c.bearers {
			t.Errorf("%s: the classes are %v, with the tokens %s", name, classes, f.bearers())
		}
	}
}

func TestSlowTokenLeavesTheSendToTheNextClaim(t *testing.T) {
	t.Parallel()
	const window = 2 * time.Second
	var issued atomic.Int32
	f := start(t, endpoint(t, "", func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(window / 3)
		issuing(&issued)(w, r)
	}), post, answer(201, ""))
	if a := f.bind("").Send(t.Context(), strategies.Known{}, windowOf(window)); a.Class != task.Unsent || len(f.requests()) > 0 {
		t.Errorf("after %d requests: %+v", len(f.requests()), a)
	}
	if a := f.send(""); a.Class != task.OK {
		t.Errorf("the next send: %+v", a)
	}
}

func TestClientWithoutASecretNamesItselfInTheForm(t *testing.T) {
	t.Parallel()
	var issued atomic.Int32
	keys := endpoint(t, "", func(w http.ResponseWriter, r *http.Request) {
		if r.PostFormValue("client_id") == "me" && r.Header.Get("Authorization") == "" {
			issuing(&issued)(w, r)
		}
	})
	f := start(t, strings.Replace(keys, "client_secret: 'open/sesame',", "", 1), post, answer(201, ""))
	if got := f.send(""); got.Class != task.OK {
		t.Errorf("got %+v", got)
	}
}
