package console_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/writeproof/writeproof/client/wire"
)

func TestWebhookThatNeverAnswersGetsALinkAndDelaysNoTask(t *testing.T) {
	t.Parallel()
	var links sync.Map
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var told struct{ Task, URL string }
		if json.NewDecoder(r.Body).Decode(&told) == nil {
			links.Store(told.Task, told.URL)
		}
		<-r.Context().Done()
	}))
	t.Cleanup(hook.Close)
	s := newScene(t)
	s.worker.Stop()
	s.worker = s.start(s.profile, access, fmt.Sprintf("notify: {url: %q}", hook.URL))

	first := s.submit(post("announce", "first", "Hello."), wire.AwaitingApproval)
	s.Until("the webhook to be called", func() bool { _, called := links.Load(first.Task); return called })
	link, _ := links.Load(first.Task)
	s.want(s.as(viewer, fmt.Sprint(link), nil), http.StatusOK, first.Task, "The request that will go out")

	for _, v := range []wire.Verdict{s.submit(post("announce", "second", "Hello."), wire.AwaitingApproval), first} {
		path, approve := decision(v, "approve")
		s.want(s.as(reviewer, path, approve), http.StatusSeeOther)
		s.wantNext(v, wire.Confirmed, wire.Written)
		s.wantPosts(v.Key, 1)
	}
}
