//go:build services

package services

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/test/rig"
)

// draftedCreate is one kind of create, and the list in which Gitea itself shows what it made.
type draftedCreate struct {
	operation    string
	params, body object
	list         string
	// mark is in the JSON of what was made, and of no other item of the list.
	mark string
}

// draftedCreates sets up a repository and an organization, and gives creates for them. Each name that they choose starts with prefix.
func (g gitea) draftedCreates(t *testing.T, prefix string) []draftedCreate {
	t.Helper()
	repo, org := g.newRepository(t), prefix+"-home"
	p, api, inOrg, orgAPI := repo.params, repo.api, object{"org": org}, "/api/v1/orgs/"+org
	var release, label struct{ ID int }
	g.must(t, http.MethodPost, "/api/v1/orgs", object{"username": org}, nil)
	g.must(t, http.MethodPost, api("/issues"), object{"title": "First"}, nil)
	g.must(t, http.MethodPost, api("/issues"), object{"title": "Blocker"}, nil)
	g.must(t, http.MethodPost, api("/labels"), object{"name": "old", "color": "#000000"}, &label)
	g.must(t, http.MethodPost, api("/releases"), object{"tag_name": "v0"}, &release)
	var change struct{ Commit struct{ SHA string } }
	for _, branch := range []string{"reviewed", "proposed"} {
		g.must(t, http.MethodPost, api("/contents/"+branch), object{"new_branch": branch, "content": "eA=="}, &change)
	}
	g.must(t, http.MethodPost, api("/pulls"), object{"title": "Third", "head": "reviewed", "base": "main"}, nil)

	name := prefix + "made"
	variable, releaseID := strings.ToUpper(name), fmt.Sprint(release.ID)
	content := base64.StdEncoding.EncodeToString([]byte(name))
	file := object{"attachment": object{"filename": name + ".txt", "base64": content}}
	// These hooks are not active, so Gitea never calls them.
	hook := object{"type": "gitea", "active": false, "config": object{"url": "http://127.0.0.1:1/" + name, "content_type": "json"}}
	return []draftedCreate{
		{"createCurrentUserRepo", nil, object{"name": name, "private": true}, "/api/v1/user/repos", `"owner/` + name + `"`},
		{"orgCreate", nil, object{"username": name, "full_name": "Made"}, "/api/v1/orgs", name},
		{"createOrgRepo", inOrg, object{"name": name}, orgAPI + "/repos", name},
		{"createFork", p(), object{"name": prefix + "fork", "organization": org}, api("/forks"), prefix + "fork"},
		{"orgCreateTeam", inOrg, object{"name": name, "units_map": object{"repo.code": "read"}}, orgAPI + "/teams", name},
		{"orgCreateLabel", inOrg, object{"name": name, "color": "#00AA00"}, orgAPI + "/labels", name},
		{"orgCreateHook", inOrg, hook, orgAPI + "/hooks", name},
		{"createOrgVariable", object{"org": org, "variablename": variable}, object{"value": "on"}, orgAPI + "/actions/variables", variable},
		{"userCreateHook", nil, hook, "/api/v1/user/hooks", name},
		{"createUserVariable", object{"variablename": variable}, object{"value": "on"}, "/api/v1/user/actions/variables", variable},
		{"userCreateOAuth2Application", nil, object{"name": name, "redirect_uris": []string{"http://127.0.0.1/"}}, "/api/v1/user/applications/oauth2", name},
		{"userAddEmail", nil, object{"emails": []string{name + "@example.invalid"}}, "/api/v1/user/emails", name},
		{"issueCreateIssue", p(), object{"title": name + " ", "body": "One\r\ntwo"}, api("/issues?state=all&type=issues"), `"title":"` + name},
		{"issueCreateComment", p("index", "1"), object{"body": name}, api("/issues/1/comments"), name},
		{"issueCreateLabel", p(), object{"name": name, "color": "#FF0000"}, api("/labels"), name},
		{"issueCreateMilestone", p(), object{"title": name, "state": "closed", "due_on": "2031-06-01T12:00:00+02:00"}, api("/milestones?state=all"), name},
		{"issueAddLabel", p("index", "1"), object{"labels": []int{label.ID}}, api("/issues/1/labels"), `"old"`},
		{"issueAddTime", p("index", "1"), object{"time": 4321}, api("/issues/1/times"), `"time":4321`},
		{"issuePostIssueReaction", p("index", "1"), object{"content": "rocket"}, api("/issues/1/reactions"), "rocket"},
		{"issueCreateIssueAttachment", p("index", "1"), file, api("/issues/1/assets"), name},
		{"issueCreateIssueDependencies", p("index", "1"), object{"owner": giteaOwner, "repo": repo.name, "index": 2}, api("/issues/1/dependencies"), "Blocker"},
		{"repoCreateBranch", p(), object{"new_branch_name": name}, api("/branches"), `"name":"` + name},
		{"repoCreateTag", p(), object{"tag_name": name}, api("/tags"), name},
		{"repoCreateRelease", p(), object{"tag_name": "v1", "name": name}, api("/releases"), `"name":"` + name + `"`},
		{"repoCreateReleaseAttachment", p("id", releaseID), file, api("/releases/" + releaseID + "/assets"), name},
		{"repoCreateFile", p("filepath", "docs/"+name), object{"content": content}, api("/contents/docs"), name},
		{"repoCreateWikiPage", p(), object{"title": name, "content_base64": content}, api("/wiki/pages"), name},
		{"repoCreateHook", p(), hook, api("/hooks"), name},
		{"repoCreateBranchProtection", p(), object{"rule_name": name + "/*"}, api("/branch_protections"), name},
		{"repoCreateTagProtection", p(), object{"name_pattern": name + "-*", "whitelist_usernames": []string{giteaOwner}}, api("/tag_protections"), name},
		{"repoCreateStatus", p("sha", change.Commit.SHA), object{"context": name, "state": "success"}, api("/statuses/" + change.Commit.SHA), name},
		{"repoCreatePullRequest", p(), object{"title": name, "head": "proposed", "base": "main"}, api("/pulls?state=all"), `"title":"` + name},
		{"repoCreatePullReview", p("index", "3"), object{"body": name, "event": "COMMENT"}, api("/pulls/3/reviews"), name},
		{"createRepoVariable", p("variablename", variable), object{"value": "on"}, api("/actions/variables"), variable},
	}
}

func (c draftedCreate) intent() string {
	return rig.JSON(object{"key": c.operation, "operation": c.operation, "params": c.params, "body": c.body})
}

// expectOne checks, by Gitea's own list, that the create was made exactly once.
func (c draftedCreate) expectOne(t *testing.T, g gitea) {
	t.Helper()
	var items []json.RawMessage
	g.must(t, http.MethodGet, c.list, nil, &items)
	count := 0
	for _, item := range items {
		if strings.Contains(string(item), c.mark) {
			count++
		}
	}
	rig.Equal(t, "what Gitea lists of "+c.operation, count, 1)
}

// expectMatch lets the test go on after a failure, so that one run shows every kind that fails.
func expectMatch(t *testing.T, v wire.Verdict, reason wire.Reason) {
	t.Helper()
	if v.Status != wire.Confirmed || v.Reason != reason || v.Content != wire.Match {
		t.Errorf("%s is %s, want it confirmed as %s: %s %s %s", v.Operation, rig.State(v), reason, v.Summary, rig.JSON(v.Diff), rig.JSON(v.Problem))
	}
}

// healthy marks a write that is not lost.
const healthy = "healthy"

// keepBreakerClosed makes a write that succeeds and stores nothing. A target that loses every one would be taken to be down.
func keepBreakerClosed(agent *rig.Agent, after string) {
	text := healthy + " after " + after
	agent.ExpectSubmit(rig.JSON(object{"key": text, "operation": "renderMarkdown", "body": object{"Text": text}}), "confirmed/written")
}

// Each draft is as "init" wrote it, so a lost request waits out the default timeout. All of them do so together.
func TestGiteaDraftFindsLostWritesAndNoOthers(t *testing.T) {
	t.Parallel()
	g := startGitea(t)
	r := rig.New(t).WithEnv("GITEA_TOKEN=" + g.password)
	document := r.WriteFile("swagger.json", r.Get(g.url+"/swagger.v1.json"))
	var setup rig.Setup
	agentThrough := func(target string, hit fault) (*rig.Agent, *lossyProxy) {
		proxy := startProxy(t, g.url, func(body []byte, nth int) fault {
			if bytes.Contains(body, []byte(healthy)) {
				return noFault
			}
			return once(hit)(body, nth)
		})
		proxy.spareReads()
		setup.Config = append(setup.Config, r.MustRun("init", "-", "--name", target, "--openapi", document,
			"--base-url", proxy.url+"/api/v1", "--header", "Authorization: token ${GITEA_TOKEN}"))
		return r.NewAgent(target, target), proxy
	}
	plain, _ := agentThrough("plain", noFault)
	losesRequests, requests := agentThrough("requests", lostRequest)
	losesResponses, responses := agentThrough("responses", lostAnswer)
	r.Start(setup)

	twins := g.draftedCreates(t, "twin")
	var lost []uint64
	for _, c := range twins {
		expectMatch(t, plain.Submit(c.intent()), wire.Written)
		lost = append(lost, losesRequests.Publish(c.intent()))
		keepBreakerClosed(losesRequests, c.operation)
	}

	creates := g.draftedCreates(t, "lost")
	for _, c := range creates {
		expectMatch(t, losesResponses.Submit(c.intent()), wire.Recovered)
		c.expectOne(t, g)
		keepBreakerClosed(losesResponses, c.operation)
	}
	rig.Equal(t, "the responses that were lost", responses.writes()[lostAnswer], len(creates))

	for i, c := range twins {
		if v := losesRequests.VerdictOn(lost[i]); v.Status != wire.NeedsReview {
			t.Errorf("the request of %s was lost beside an older twin, and its verdict is %s", c.operation, rig.State(v))
		}
		c.expectOne(t, g)
	}
	rig.Equal(t, "the requests that were lost", requests.writes()[lostRequest], len(twins))
	t.Logf("%d kinds of create", len(creates))
}
