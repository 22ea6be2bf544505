//go:build services

package services

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/test/rig"
)

// draftedWrite is one operation of a draft, and what Gitea itself must show after it.
type draftedWrite struct {
	operation    string
	params, body object
	// path is read directly. It must have the members of holds, or answer 404 if holds is nil.
	path  string
	holds object
}

func (repo repository) draftedWrites() []draftedWrite {
	p, api := repo.params, repo.api
	encoded := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	const oneSHA = "43dd47ea691c90a5fa7827892c70241913351963" // of a file that holds "one"
	return []draftedWrite{
		{"createCurrentUserRepo", nil, object{"name": "made", "private": true}, "/api/v1/repos/owner/made", object{"private": true}},
		{"repoEdit", p(), object{"description": "Edited"}, api(""), object{"description": "Edited"}},
		{"orgCreate", nil, object{"username": "acme", "full_name": "Acme"}, "/api/v1/orgs/acme", object{"full_name": "Acme"}},
		{"orgEdit", object{"org": "acme"}, object{"location": "Here"}, "/api/v1/orgs/acme", object{"location": "Here"}},
		{"issueCreateLabel", p(), object{"name": "bug", "color": "#FF0000"}, api("/labels/1"), object{"name": "bug"}},
		{"issueEditLabel", p("id", "1"), object{"name": "fault"}, api("/labels/1"), object{"name": "fault"}},
		{"issueCreateMilestone", p(), object{"title": "v1"}, api("/milestones/1"), object{"title": "v1"}},
		{"issueEditMilestone", p("id", "1"), object{"state": "closed"}, api("/milestones/1"), object{"state": "closed"}},
		{"issueCreateIssue", p(), object{"title": "Hello", "labels": []int{1}, "milestone": 1}, api("/issues/1"), object{"title": "Hello"}},
		{"issueEditIssue", p("index", "1"), object{"body": "Text & 标志"}, api("/issues/1"), object{"body": "Text & 标志"}},
		{"issueDeleteLabel", p("id", "1"), nil, api("/labels/1"), nil},
		{"issueDeleteMilestone", p("id", "1"), nil, api("/milestones/1"), nil},
		{"issueCreateComment", p("index", "1"), object{"body": "First"}, api("/issues/comments/ID"), object{"body": "First"}},
		{"issueEditComment", p("id", "ID"), object{"body": "Second"}, api("/issues/comments/ID"), object{"body": "Second"}},
		{"issueDeleteComment", p("id", "ID"), nil, api("/issues/comments/ID"), nil},
		{"repoCreateBranch", p(), object{"new_branch_name": "dev"}, api("/branches/dev"), object{"name": "dev"}},
		{"repoCreateFile", p("filepath", "docs/a.txt"), object{"branch": "dev", "content": encoded("one")}, api("/contents/docs/a.txt?ref=dev"), object{"content": encoded("one")}},
		{"repoUpdateFile", p("filepath", "docs/a.txt"), object{"branch": "dev", "content": encoded("two"), "sha": oneSHA}, api("/contents/docs/a.txt?ref=dev"), object{"content": encoded("two")}},
		{"repoCreatePullRequest", p(), object{"title": "Merge", "head": "dev", "base": "main"}, api("/pulls/2"), object{"title": "Merge"}},
		{"repoCreateTag", p(), object{"tag_name": "v0"}, api("/tags/v0"), object{"name": "v0"}},
		{"repoCreateRelease", p(), object{"tag_name": "v1", "name": "One"}, api("/releases/tags/v1"), object{"name": "One"}},
		{"repoCreateWikiPage", p(), object{"title": "Home", "content_base64": encoded("Hi")}, api("/wiki/page/Home"), object{"content_base64": encoded("Hi")}},
		{"createRepoVariable", p("variablename", "MODE"), object{"value": "on"}, api("/actions/variables/MODE"), object{"data": "on"}},
		{"issueLockIssue", p("index", "1"), object{}, api("/issues/1"), object{"is_locked": true}},
		{"issueUnlockIssue", p("index", "1"), nil, api("/issues/1"), object{"is_locked": false}},
		{"repoAddTopic", p("topic", "tea"), nil, api("/topics"), object{"topics": []string{"tea"}}},
		{"repoDeleteTopic", p("topic", "tea"), nil, api("/topics"), object{"topics": []string{}}},
		{"userCurrentPutStar", p(), nil, api(""), object{"stars_count": 1}},
		{"userCurrentDeleteStar", p(), nil, api(""), object{"stars_count": 0}},
		{"repoRenameBranch", p("branch", "dev"), object{"name": "next"}, api("/branches/next"), object{"name": "next"}},
		{"updateRepoVariable", p("variablename", "MODE"), object{"name": "STYLE", "value": "off"}, api("/actions/variables/STYLE"), object{"data": "off"}},
		{"updateUserSettings", nil, object{"location": "There"}, "/api/v1/user/settings", object{"location": "There"}},
		{"issueDelete", p("index", "1"), nil, api("/issues/1"), nil},
		{"repoDelete", object{"owner": giteaOwner, "repo": "made"}, nil, "/api/v1/repos/owner/made", nil},
	}
}

func TestDraftFromGiteasOwnDocument(t *testing.T) {
	t.Parallel()
	g := startGitea(t)
	// With an issue elsewhere, the id of the next one differs from its number.
	g.must(t, http.MethodPost, g.newRepository(t).api("/issues"), object{"title": "Other"}, nil)
	repo := g.newRepository(t)

	g.profile, g.settings = "gitea", []string{"GITEA_TOKEN=" + g.password}
	r := rig.New(t).WithEnv(g.settings...)
	r.MustRun("init", "--name", "gitea", "--openapi", r.WriteFile("swagger.json", r.Get(g.url+"/swagger.v1.json")),
		"--base-url", g.url+"/api/v1", "--header", "Authorization: token ${GITEA_TOKEN}")
	r.MustRun("check")
	draft := r.ReadFile(r.Dir + "/writeproof.yaml")
	r.Start(rig.Setup{Config: []string{draft}})
	agent := r.NewAgent("writer", "gitea")

	madeID := "" // stands for ID in a later write
	for _, w := range repo.draftedWrites() {
		intent := object{"key": w.operation, "operation": w.operation, "params": w.params, "body": w.body}
		v := agent.Submit(strings.ReplaceAll(rig.JSON(intent), `"ID"`, rig.JSON(madeID)))
		destroys := strings.Contains(w.operation, "Delete") || w.operation == "issueUnlockIssue"
		if destroys {
			r.Expect(v, "awaiting_approval/approval_required sends=0")
			r.MustRun("review", "approve", v.Task)
			v = agent.After(v)
		}
		r.Expect(v, "confirmed/written content=match")
		madeID = v.Resource.ID
		var held object
		status := g.call(t, http.MethodGet, strings.ReplaceAll(w.path, "/ID", "/"+madeID), nil, &held)
		if (status == http.StatusNotFound) != (w.holds == nil) {
			t.Errorf("after %s, Gitea answers %d for %s", w.operation, status, w.path)
		}
		for name, want := range w.holds {
			rig.Equal(t, w.operation+" "+name, fmt.Sprint(held[name]), fmt.Sprint(want))
		}
	}

	// Gitea accepts this write and drops the label, which does not exist.
	agent.ExpectSubmit(rig.JSON(wire.Intent{Key: "dropped", Operation: "issueCreateIssue", Params: repo.params(), Body: object{"title": "A", "labels": []int{99}}}),
		"needs_review/content_mismatch diff=labels")

	t.Run("the probe catches a wrong guess at the id", func(t *testing.T) {
		create := wire.Intent{Operation: "issueCreateIssue", Params: g.newRepository(t).params(), Body: object{"title": "Hello", "body": "Some text."}}
		if p := g.probe(t, strings.ReplaceAll(draft, "id: .number", "id: .id"), "", create); p.code != 1 || !strings.Contains(p.Text()+p.stderr, "write.id") {
			t.Errorf("the probe exits with %d: %s", p.code, p.stderr)
		}
	})
}
