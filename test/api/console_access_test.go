package api_test

import (
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/test/rig"
)

func TestOnlyAReviewerOnThisSiteDecides(t *testing.T) {
	t.Parallel()
	f := startConsole(t)
	v := submitIntent(f, postIntent("announce", "launch", "Hello."), wire.AwaitingApproval)
	path, approve := approvalForm(v)

	for _, page := range []string{"/", "/next", "/tasks", "/tasks/" + v.Task, "/tasks/" + v.Task + "/alerts", "/dead-letters", "/dead-letters/list", "/overview", "/nowhere"} {
		a := fetch(f, page, nil)
		if expectPage(f, a, http.StatusUnauthorized); strings.Contains(a.body, "launch") {
			t.Errorf("%s shows a task to a stranger", page)
		}
		expectPage(f, fetchAs(f, "wrong", page, nil), http.StatusUnauthorized)
		expectPage(f, fetchAs(f, agentToken, page, nil), http.StatusForbidden)
	}
	expectPage(f, fetchAs(f, viewer, "/tasks/"+v.Task, nil), http.StatusOK, "Only a reviewer can decide")

	cookie := fetch(f, "/sign-in", url.Values{"token": {reviewer}}).Cookies()[0]
	session := cookie.Name + "=" + cookie.Value
	for _, change := range []string{path, "/dead-letters/jobs", "/dead-letters/jobs/x/stop", "/targets/blog/pause", "/targets/blog/resume"} {
		expectPage(f, fetch(f, change, approve), http.StatusUnauthorized)
		expectPage(f, fetchAs(f, agentToken, change, approve), http.StatusForbidden)
		expectPage(f, fetchAs(f, viewer, change, approve), http.StatusForbidden, "A viewer can look")
		for _, from := range [][2]string{{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "http://elsewhere.example"}, {"Origin", "null"}} {
			expectPage(f, fetch(f, change, approve, "Cookie", session, from[0], from[1]), http.StatusForbidden, "another site")
		}
	}
	expectPage(f, fetch(f, path, approve), http.StatusUnauthorized, "nothing was applied", `name="back" value="/tasks/`+v.Task+`"`)
	expectPage(f, fetchAs(f, reviewer, path, url.Values{"action": {"approve"}}), http.StatusBadRequest, "revision")
	expectPage(f, fetchAs(f, reviewer, path, url.Values{"action": {"approve"}, "note": {strings.Repeat("x", 20_000)}}), http.StatusBadRequest)
	if now := f.Status("launch"); now.Revision != v.Revision || len(f.API.Writes()) > 0 {
		t.Fatalf("a refused request has changed the task to %s", now.Status)
	}

	fetch(f, path, approve, "Cookie", session, "Sec-Fetch-Site", "same-origin")
	f.Expect(f.After(v), "confirmed/written")
	f.ExpectPosts("launch", 1)
}

func TestSessionHoldsOnEveryWorkerThatListsItsToken(t *testing.T) {
	t.Parallel()
	f := startConsole(t)
	expectPage(f, fetch(f, "/sign-in", url.Values{"token": {agentToken}}), http.StatusUnauthorized)
	expectPage(f, fetch(f, "/sign-in?token="+reviewer, nil), http.StatusUnauthorized)
	for back, want := range map[string]string{"/tasks?q=a": "/tasks?q=a", "//elsewhere.example": "/", `/\elsewhere.example`: "/", "/\t/elsewhere.example": "/", "http://elsewhere.example": "/"} {
		if got := fetch(f, "/sign-in", url.Values{"token": {viewer}, "back": {back}}).Header.Get("Location"); got != want {
			t.Errorf("signing in for %q leads to %q, want %q", back, got, want)
		}
	}
	cookie := fetch(f, "/sign-in", url.Values{"token": {reviewer}}).Cookies()[0]
	if !cookie.HttpOnly || cookie.SameSite != http.SameSiteLaxMode || strings.Contains(cookie.Value, reviewer) {
		t.Errorf("the cookie is %s", cookie)
	}
	open := func(address, value string) webPage {
		return fetch(f, address+"/", nil, "Cookie", "writeproof-"+address[strings.LastIndex(address, ":")+1:]+"="+value)
	}
	expectPage(f, open(startWithSecret(f, consoleProfile(f), consoleAccess).URL, cookie.Value), http.StatusOK, "Ann")
	expectPage(f, open(startWithSecret(f, consoleProfile(f), strings.Replace(consoleAccess, reviewer, "a-new-token", 1)).URL, cookie.Value), http.StatusUnauthorized)
	expectPage(f, open(f.Worker.URL, strings.Replace(cookie.Value, "1.1", "1.2", 1)), http.StatusUnauthorized) // a later end

	behindTLS := startWithSecret(f, consoleProfile(f), consoleAccess, "public_url: https://writeproof.example")
	if cookie := fetch(f, behindTLS.URL+"/sign-in", url.Values{"token": {reviewer}}).Cookies()[0]; !cookie.Secure || !strings.HasPrefix(cookie.Name, "__Host-") {
		t.Errorf("behind TLS the cookie is %s", cookie)
	}
}

func TestLinkSignsInOnlyWhileAccessListsNoPerson(t *testing.T) {
	t.Parallel()
	f := startConsole(t)
	link := regexp.MustCompile(`http://\S+/sign-in\?token=\w+`)
	if link.MatchString(f.Worker.Log()) {
		t.Error("a worker with a reviewer has printed a link")
	}
	first := f.Worker
	f.Worker = startWithSecret(f, consoleProfile(f))
	expectPage(f, fetch(f, "/", nil), http.StatusUnauthorized, "terminal")
	expectPage(f, fetch(f, "/sign-in?token=wrong", nil), http.StatusUnauthorized)
	cookie := fetch(f, link.FindString(f.Worker.Log()), nil).Cookies()[0]
	expectPage(f, fetch(f, "/", nil, "Cookie", cookie.Name+"="+cookie.Value), http.StatusOK, "reviewer")

	const page = "/tasks?q=a+b&status=confirmed"
	asked := fetch(f, page, nil).Cookies()
	rig.Equal(t, "the cookies of a page that asks for a sign-in", len(asked), 1)
	expectPage(f, fetch(f, link.FindString(f.Worker.Log()), nil), http.StatusUnauthorized, "works once", "worker console")
	f.Worker.Stop() // so that the first worker is asked
	rig.Equal(t, "the link of a worker with a reviewer", strings.TrimSpace(f.MustRun("console")), first.URL)
	first.Stop()
	f.Worker = startWithSecret(f, consoleProfile(f))
	asked = fetch(f, page, nil).Cookies()
	rig.Equal(t, "where a link then leads", fetch(f, strings.TrimSpace(f.MustRun("console")), nil, "Cookie", asked[0].Name+"="+asked[0].Value).Header.Get("Location"), page)
}
