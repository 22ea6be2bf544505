package console_test

import (
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/writeproof/writeproof/client/wire"
)

func TestOnlyAReviewerOnThisSiteDecides(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	v := s.submit(post("announce", "launch", "Hello."), wire.AwaitingApproval)
	path, approve := decision(v, "approve")

	for _, page := range []string{"/", "/next", "/tasks", "/tasks/" + v.Task, "/tasks/" + v.Task + "/revision", "/dead-letters", "/dead-letters/list", "/overview", "/nowhere"} {
		a := s.request(page, nil)
		if s.want(a, http.StatusUnauthorized); strings.Contains(a.body, "launch") {
			t.Errorf("%s shows a task to a stranger", page)
		}
		s.want(s.as("wrong", page, nil), http.StatusUnauthorized)
		s.want(s.as(agent, page, nil), http.StatusForbidden)
	}
	s.want(s.as(viewer, "/tasks/"+v.Task, nil), http.StatusOK, "Only a reviewer can decide")

	cookie := s.request("/sign-in", url.Values{"token": {reviewer}}).Cookies()[0]
	session := cookie.Name + "=" + cookie.Value
	for _, change := range []string{path, "/dead-letters/jobs", "/dead-letters/jobs/x/stop", "/targets/blog/pause", "/targets/blog/resume"} {
		s.want(s.request(change, approve), http.StatusUnauthorized)
		s.want(s.as(agent, change, approve), http.StatusForbidden)
		s.want(s.as(viewer, change, approve), http.StatusForbidden, "A viewer can look")
		for _, from := range [][2]string{{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "http://elsewhere.example"}, {"Origin", "null"}} {
			s.want(s.request(change, approve, "Cookie", session, from[0], from[1]), http.StatusForbidden, "another site")
		}
	}
	s.want(s.request(path, approve), http.StatusUnauthorized, "nothing was applied", `name="back" value="/tasks/`+v.Task+`"`)
	s.want(s.as(reviewer, path, url.Values{"action": {"approve"}}), http.StatusBadRequest, "revision")
	s.want(s.as(reviewer, path, url.Values{"action": {"approve"}, "note": {strings.Repeat("x", 20_000)}}), http.StatusBadRequest)
	if now := s.writer.Status("launch"); now.Revision != v.Revision || len(s.api.Writes()) > 0 {
		t.Fatalf("a refused request has changed the task to %s", now.Status)
	}

	s.want(s.request(path, approve, "Cookie", session, "Sec-Fetch-Site", "same-origin"), http.StatusSeeOther)
	s.wantNext(v, wire.Confirmed, wire.Written)
	s.wantPosts("launch", 1)
}

func TestSessionHoldsOnEveryWorkerThatListsItsToken(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.want(s.request("/sign-in", url.Values{"token": {agent}}), http.StatusUnauthorized)
	s.want(s.request("/sign-in?token="+reviewer, nil), http.StatusUnauthorized)
	for back, want := range map[string]string{"/tasks?q=a": "/tasks?q=a", "//elsewhere.example": "/", `/\elsewhere.example`: "/", "/\t/elsewhere.example": "/", "http://elsewhere.example": "/"} {
		if got := s.request("/sign-in", url.Values{"token": {viewer}, "back": {back}}).Header.Get("Location"); got != want {
			t.Errorf("signing in for %q leads to %q, want %q", back, got, want)
		}
	}
	cookie := s.request("/sign-in", url.Values{"token": {reviewer}}).Cookies()[0]
	if !cookie.HttpOnly || cookie.SameSite != http.SameSiteLaxMode || strings.Contains(cookie.Value, reviewer) {
		t.Errorf("the cookie is %s", cookie)
	}
	open := func(address, value string) answer {
		return s.request(address+"/", nil, "Cookie", "writeproof-"+address[strings.LastIndex(address, ":")+1:]+"="+value)
	}
	s.want(open(s.start(s.profile, access).URL, cookie.Value), http.StatusOK, "Ann")
	s.want(open(s.start(s.profile, strings.Replace(access, reviewer, "a-new-token", 1)).URL, cookie.Value), http.StatusUnauthorized)
	s.want(open(s.worker.URL, strings.Replace(cookie.Value, "1.1", "1.2", 1)), http.StatusUnauthorized) // a later end

	behindTLS := s.start(s.profile, access, "public_url: https://writeproof.example")
	if cookie := s.request(behindTLS.URL+"/sign-in", url.Values{"token": {reviewer}}).Cookies()[0]; !cookie.Secure || !strings.HasPrefix(cookie.Name, "__Host-") {
		t.Errorf("behind TLS the cookie is %s", cookie)
	}
}

func TestLinkSignsInOnlyWhileAccessListsNoPerson(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	link := regexp.MustCompile(`http://\S+/sign-in\?token=\w+`)
	if link.MatchString(s.worker.Log()) {
		t.Error("a worker with a reviewer has printed a link")
	}
	s.worker = s.start(s.profile)
	s.want(s.request("/", nil), http.StatusUnauthorized, "terminal")
	s.want(s.request("/sign-in?token=wrong", nil), http.StatusUnauthorized)
	cookie := s.request(link.FindString(s.worker.Log()), nil).Cookies()[0]
	s.want(s.request("/", nil, "Cookie", cookie.Name+"="+cookie.Value), http.StatusOK, "reviewer")
}
