//go:build services

package services

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/test/rig"
)

func TestGitea(t *testing.T) {
	g := startGitea(t)
	underEachFault(t, "an issue is written once", g.service, g.testIssue)
	underEachFault(t, "a comment is written once", g.service, g.testComment)
	underEachFault(t, "a file is committed once", g.service, g.testFile)
	withoutFaults(t, "a file that has changed is left alone", g.service, g.testStaleFile)
	withoutFaults(t, "what Gitea refuses or drops is not confirmed", g.service, g.testRefusal)
	withoutFaults(t, "an update that Gitea half applies goes to a person", g.service, g.testHalfApplied)
	withoutFaults(t, "a repository that takes no writes refuses them", g.service, g.testClosedRepository)
	withoutFaults(t, "edits are applied in order", g.service, g.testOrder)
	withoutFaults(t, "a second request for the same thing makes nothing", g.service, g.testSecondRequest)
	withoutFaults(t, "verify tells untouched, edited and deleted issues apart", g.service, g.testVerify)
	throughProxy(t, g.service, g.testOwnFormat)
	withoutFaults(t, "queries", g.service, g.testQueries)
	t.Run("a wrong id from a person is refused", g.wrongIDs(t).run)
	t.Run("a commit is recovered although the read before it was lost", g.testLostReadAndAnswer)
	t.Run("a lost issue is found beyond the first page", g.testPages)
	t.Run("the list is bounded by since and does not lag", g.testList)
}

// The worker's first request is the read before the commit, so no connection has been idle.
func (g gitea) testLostReadAndAnswer(t *testing.T) {
	t.Parallel()
	repo := g.newRepository(t)
	var old struct{ Content struct{ SHA string } }
	g.must(t, http.MethodPost, repo.api("/contents/"+filePath), object{"content": []byte("one")}, &old)
	f := newFixture(t, g.service, once(lostAnswer))
	f.proxy.loseNextRead()
	f.ends(wire.Confirmed, wire.Recovered, wire.Intent{Operation: "update_file", Params: repo.params("path", filePath), IfMatch: old.Content.SHA, Body: commit("two")})
	repo.wantFile(t, "main", "two", 2)
}

func (g gitea) testPages(t *testing.T) {
	t.Parallel()
	repo := g.newRepository(t)
	f := newFixture(t, g.service, once(lostAnswer))
	f.proxy.holdReads(true)
	seq := f.Publish(rig.JSON(wire.Intent{Key: "k", Operation: "create_issue", Params: repo.params(), Body: object{"title": "Same"}}))
	f.Until("the issue to be created", func() bool { return len(repo.issues(t)) == 1 })
	const newer = 51
	for range newer {
		g.must(t, http.MethodPost, repo.api("/issues"), object{"title": "Same"}, nil)
	}
	f.proxy.holdReads(false)
	if v := f.confirmed(f.VerdictOn(seq)); v.Resource.ID != "1" || len(repo.issues(t)) != 1+newer {
		t.Errorf("want issue 1 and no second send, got %s", rig.JSON(v))
	}
}

// testList supports settles_in, and the lookup's bound.
func (g gitea) testList(t *testing.T) {
	t.Parallel()
	repo := g.newRepository(t)
	since := func(d time.Duration) (listed []issue) {
		g.must(t, http.MethodGet, repo.api("/issues?state=all&type=issues&since="+time.Now().Add(d).UTC().Format(time.RFC3339)), nil, &listed)
		return listed
	}
	for n := 1; n <= 5; n++ {
		g.must(t, http.MethodPost, repo.api("/issues"), object{"title": "Hello"}, nil)
		if listed := since(-5 * time.Minute); len(listed) != n {
			t.Fatalf("after %d creates the list has %d issues", n, len(listed))
		}
	}
	if listed := since(time.Minute); len(listed) != 0 {
		t.Errorf("since let %d older issues through", len(listed))
	}
}

func (g gitea) testIssue(t *testing.T, f *fixture) {
	repo := g.newRepository(t)
	var first, second struct{ ID int }
	g.must(t, http.MethodPost, repo.api("/labels"), object{"name": "z", "color": "#ff0000"}, &first)
	g.must(t, http.MethodPost, repo.api("/labels"), object{"name": "a", "color": "#00ff00"}, &second)
	title := strings.Repeat("长", 126)
	v := f.confirms(wire.Intent{Operation: "create_issue", Params: repo.params(), Body: object{
		"title": " " + title + " ", "body": awkwardText, "labels": []int{first.ID, second.ID}, "assignees": []string{giteaOwner},
	}})
	held := repo.issues(t)
	if len(held) != 1 || fmt.Sprint(held[0].Number) != v.Resource.ID || held[0].Title != title || !strings.HasPrefix(held[0].Body, awkwardText) {
		t.Fatalf("after the create Gitea holds %+v", held)
	}

	params, want := repo.params("id", v.Resource.ID), issue{held[0].Number, awkwardTitle, awkwardText + "改", "closed"}
	f.confirms(wire.Intent{Operation: "update_issue", Params: params, Body: object{"title": want.Title, "body": want.Body, "state": want.State}})
	if held = repo.issues(t); len(held) != 1 || held[0] != want {
		t.Fatalf("after the update Gitea holds %+v", held)
	}

	v = f.ends(wire.AwaitingApproval, wire.ApprovalRequired, wire.Intent{Operation: "delete_issue", Params: params})
	f.MustRun("review", "approve", v.Task)
	f.confirmed(f.After(v))
	if held = repo.issues(t); len(held) != 0 {
		t.Fatalf("after the delete Gitea holds %+v", held)
	}
}

func (g gitea) testComment(t *testing.T, f *fixture) {
	repo := g.newRepository(t)
	g.must(t, http.MethodPost, repo.api("/issues"), object{"title": "Discuss"}, nil)
	type comment struct {
		ID   int
		Body string
	}
	comments := func() (held []comment) {
		g.must(t, http.MethodGet, repo.api("/issues/1/comments"), nil, &held)
		return held
	}
	v := f.confirms(wire.Intent{Operation: "create_comment", Params: repo.params("issue", "1"), Body: object{"body": awkwardText}})
	if held := comments(); len(held) != 1 || fmt.Sprint(held[0].ID) != v.Resource.ID || !strings.HasPrefix(held[0].Body, awkwardText) {
		t.Fatalf("after the create Gitea holds %+v", held)
	}
	params := repo.params("id", v.Resource.ID)
	f.confirms(wire.Intent{Operation: "update_comment", Params: params, Body: object{"body": "改" + awkwardText}})
	if held := comments(); len(held) != 1 || held[0].Body != "改"+awkwardText {
		t.Fatalf("after the update Gitea holds %+v", held)
	}
	f.confirms(wire.Intent{Operation: "delete_comment", Params: params})
	if held := comments(); len(held) != 0 {
		t.Fatalf("after the delete Gitea holds %+v", held)
	}
}

const (
	filePath    = "文档/a b&c.md"
	escapedPath = "%E6%96%87%E6%A1%A3/a%20b&c.md"
)

// wantFile checks the test's file on a branch, and the branch's commits after the first. No content means no file.
func (r repository) wantFile(t *testing.T, branch, content string, commits int) {
	t.Helper()
	var file struct{ Content []byte }
	status := r.call(t, http.MethodGet, r.api("/contents/"+escapedPath+"?ref="+branch), nil, &file)
	var log []struct{ SHA string }
	r.must(t, http.MethodGet, r.api("/commits?stat=false&files=false&verification=false&sha="+branch), nil, &log)
	if string(file.Content) != content || (content == "") != (status == http.StatusNotFound) || len(log)-1 != commits {
		t.Fatalf("Gitea holds %q (status %d) after %d commits; want %q after %d", file.Content, status, len(log)-1, content, commits)
	}
}

func commit(content string) object { return object{"content": content, "message": awkwardTitle} }

func (g gitea) testFile(t *testing.T, f *fixture) {
	repo := g.newRepository(t)
	g.must(t, http.MethodPost, repo.api("/branches"), object{"new_branch_name": "work/docs"}, nil)
	params := repo.params("path", filePath, "branch", "work/docs")
	v := f.confirms(wire.Intent{Operation: "create_file", Params: params, Body: commit(awkwardText)})
	repo.wantFile(t, "work/docs", awkwardText, 1)
	v = f.confirms(wire.Intent{Operation: "update_file", Params: params, IfMatch: v.Resource.Version, Body: commit(awkwardText + "改")})
	repo.wantFile(t, "work/docs", awkwardText+"改", 2)
	f.confirms(wire.Intent{Operation: "delete_file", Params: params, IfMatch: v.Resource.Version, Body: object{"message": "Remove"}})
	repo.wantFile(t, "work/docs", "", 3)
	repo.wantFile(t, "main", "", 0)
}

// testStaleFile supports "conditional": with it the worker leaves these checks to Gitea.
func (g gitea) testStaleFile(t *testing.T, f *fixture) {
	repo := g.newRepository(t)
	params := repo.params("path", filePath)
	old := f.confirms(wire.Intent{Operation: "create_file", Params: params, Body: commit("one")}).Resource.Version
	f.ends(wire.Confirmed, wire.AlreadyPresent, wire.Intent{Operation: "create_file", Params: params, Body: commit("one")})
	f.ends(wire.Conflict, wire.ExistsWithOtherContent, wire.Intent{Operation: "create_file", Params: params, Body: commit("other")})
	f.confirms(wire.Intent{Operation: "update_file", Params: params, IfMatch: old, Body: commit("two")})
	f.ends(wire.Conflict, wire.VersionChanged, wire.Intent{Operation: "update_file", Params: params, IfMatch: old, Body: commit("three")})
	f.ends(wire.Conflict, wire.VersionChanged, wire.Intent{Operation: "delete_file", Params: params, IfMatch: old, Body: object{"message": "Remove"}})
	f.ends(wire.Rejected, wire.NotFound, wire.Intent{Operation: "update_file", Params: repo.params("path", "none"), IfMatch: old, Body: commit("x")})
	repo.wantFile(t, "main", "two", 2)
	f.confirms(wire.Intent{Operation: "create_file", Params: repo.params("path", ".keep"), Body: commit("")})
}

// Gitea will not close an issue that depends on an open one, and says so after it has saved the title.
func (g gitea) testHalfApplied(t *testing.T, f *fixture) {
	repo := g.newRepository(t)
	for range 2 {
		g.must(t, http.MethodPost, repo.api("/issues"), object{"title": "Old"}, nil)
	}
	g.must(t, http.MethodPost, repo.api("/issues/1/dependencies"), object{"owner": giteaOwner, "repo": repo.name, "index": 2}, nil)
	update := func(body object) wire.Intent {
		return wire.Intent{Operation: "update_issue", Params: repo.params("id", "1"), Body: body}
	}
	f.ends(wire.Rejected, wire.TargetRefused, update(object{"state": "closed"}))
	v := f.submit(update(object{"title": "New", "state": "closed"}))
	var held issue
	g.must(t, http.MethodGet, repo.api("/issues/1"), nil, &held)
	if v.Status != wire.NeedsReview || held.Title != "New" || held.State != "open" {
		t.Errorf("Gitea holds %+v, and the verdict is %s", held, rig.JSON(v))
	}
}

func (g gitea) testRefusal(t *testing.T, f *fixture) {
	repo := g.newRepository(t)
	create := func(params, body object) wire.Intent {
		return wire.Intent{Operation: "create_issue", Params: params, Body: body}
	}
	f.ends(wire.Rejected, wire.TargetRefused, create(repo.params("repo", "mistyped"), object{"title": "Hello"}))
	f.ends(wire.Rejected, wire.TargetRefused, create(repo.params(), object{"title": "Hello", "assignees": []string{"nobody"}}))
	f.ends(wire.Rejected, wire.InvalidIntent, create(repo.params(), object{"title": strings.Repeat("长", 128)}))
	f.ends(wire.Rejected, wire.InvalidIntent, create(repo.params(), object{"title": "Hello", "text": "a mistyped field"}))
	f.ends(wire.Rejected, wire.TargetRefused, wire.Intent{Operation: "create_comment", Params: repo.params("repo", "mistyped", "issue", "7"), Body: object{"body": "Hi"}})
	f.ends(wire.Rejected, wire.NotFound, wire.Intent{Operation: "update_issue", Params: repo.params("id", "7"), Body: object{"state": "closed"}})
	if held := repo.issues(t); len(held) != 0 {
		t.Fatalf("every intent was rejected, and Gitea holds %+v", held)
	}
	v := f.ends(wire.NeedsReview, wire.ContentMismatch, create(repo.params(), object{"title": "Hello", "labels": []int{999999}}))
	if len(v.Diff) != 1 || v.Diff[0].Field != "labels" {
		t.Errorf("want the dropped label in the diff, got %s", rig.JSON(v.Diff))
	}
}

// None of these is a matter of credentials, or an outcome for a person to find out.
func (g gitea) testClosedRepository(t *testing.T, f *fixture) {
	renamed, archived, protected := g.newRepository(t), g.newRepository(t), g.newRepository(t)
	g.must(t, http.MethodPatch, renamed.api(""), object{"name": renamed.name + "-new"}, nil)
	g.must(t, http.MethodPatch, archived.api(""), object{"archived": true}, nil)
	g.must(t, http.MethodPost, protected.api("/branch_protections"), object{"rule_name": "main"}, nil)
	for _, in := range []wire.Intent{
		{Operation: "create_issue", Params: renamed.params(), Body: object{"title": "Hello"}},
		{Operation: "create_issue", Params: archived.params(), Body: object{"title": "Hello"}},
		{Operation: "create_file", Params: archived.params("path", filePath), Body: commit("text")},
		{Operation: "create_file", Params: protected.params("path", filePath), Body: commit("text")},
	} {
		f.Expect(f.submit(in), "rejected/target_refused sends=1")
	}
	renamed.name += "-new"
	rig.Equal(t, "the number of issues", len(renamed.issues(t))+len(archived.issues(t)), 0)
	archived.wantFile(t, "main", "", 0)
	protected.wantFile(t, "main", "", 0)
}
