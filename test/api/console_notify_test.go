package api_test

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
	f := startConsole(t)
	f.Worker.Stop()
	f.Worker = startWithSecret(f, consoleProfile(f), consoleAccess, fmt.Sprintf("notify: {url: %q}", hook.URL))

	first := submitIntent(f, postIntent("announce", "first", "Hello."), wire.AwaitingApproval)
	f.Until("the webhook to be called", func() bool { _, called := links.Load(first.Task); return called })
	link, _ := links.Load(first.Task)
	expectPage(f, fetchAs(f, viewer, fmt.Sprint(link), nil), http.StatusOK, first.Task, "The request that will go out")

	for _, v := range []wire.Verdict{submitIntent(f, postIntent("announce", "second", "Hello."), wire.AwaitingApproval), first} {
		path, approve := approvalForm(v)
		expectPage(f, fetchAs(f, reviewer, path, approve), http.StatusSeeOther)
		f.Expect(f.After(v), "confirmed/written")
		f.ExpectPosts(v.Key, 1)
	}
}
