//go:build services

package services

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/http"
	"testing"

	"github.com/writeproof/writeproof/test/rig"
)

// These tests send the shipped profiles' proxies what each vendor's SDK would.

func (g gitea) testOwnFormat(t *testing.T, c caller) {
	repo := g.newRepository(t)
	encoded := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	// Gitea's Go SDK sends every field, whether it is set or not.
	c.writes(http.MethodPost, repo.api("/issues"), object{"title": "A", "body": "", "assignees": nil, "labels": nil, "milestone": 0, "due_date": nil})
	c.writes(http.MethodPatch, repo.api("/issues/1"), object{"title": "", "body": nil, "assignees": nil, "milestone": nil, "state": "closed"})
	c.writes(http.MethodPost, repo.api("/branches"), object{"new_branch_name": "topic/a", "old_branch_name": "main"})

	file := repo.api("/contents/docs%2Fa.md")
	shaOnBranch := func() any { return c.gets(http.StatusOK, http.MethodGet, file+"?ref=topic/a", nil)["sha"] }
	c.writes(http.MethodPost, file, object{"branch": "topic/a", "new_branch": "", "content": encoded(awkwardText)})
	if c.hit == noFault { // a refusal that is lost cannot be passed on
		c.gets(http.StatusUnprocessableEntity, http.MethodPost, file, object{"branch": "topic/a", "content": encoded("A rival's")})
	}
	c.writes(http.MethodPut, file, object{"branch": "topic/a", "content": encoded("Second"), "sha": shaOnBranch()})
	c.writes(http.MethodPost, repo.api("/pulls"), object{"title": "B", "head": giteaOwner + ":topic/a", "base": "main"})
	c.writes(http.MethodDelete, file, object{"branch": "topic/a", "sha": shaOnBranch()})

	var commits []object
	repo.must(t, http.MethodGet, repo.api("/commits?sha=topic/a"), nil, &commits)
	rig.Equal(t, "the commits, the repository's first included", len(commits), 4)
	rig.Equal(t, "the issues and pull requests", len(repo.issues(t)), 2)
}

func (c couch) testOwnFormat(t *testing.T, sdk caller) {
	database, named, posted := "/"+c.database, rand.Text(), rand.Text()
	revision := func(id string) any { return sdk.gets(http.StatusOK, http.MethodGet, database+"/"+id, nil)["_rev"] }
	sdk.writes(http.MethodPut, database+"/"+named, object{"_id": named, "text": "First"})
	sdk.writes(http.MethodPut, database+"/"+named, object{"_rev": revision(named), "text": "Second"})
	sdk.writes(http.MethodPut, fmt.Sprint(database, "/", named, "?rev=", revision(named)), object{"text": "Third"})
	c.wantDocument(t, named, "Third", 3)

	sdk.writes(http.MethodPost, database, object{"_id": posted, "text": "First"})
	sdk.writes(http.MethodPost, database, object{"_id": posted, "_rev": revision(posted), "text": "Second"})
	c.wantDocument(t, posted, "Second", 2)
	sdk.writes(http.MethodDelete, fmt.Sprint(database, "/", posted, "?rev=", revision(posted)), nil)
	sdk.gets(http.StatusNotFound, http.MethodGet, database+"/"+posted, nil)

	nameless := object{"text": rand.Text()}
	sdk.writes(http.MethodPost, database, nameless)
	find := object{"selector": nameless}
	sdk.send(http.MethodPost, database+"/_find", find) //nolint:bodyclose // the network may lose the first, since it is a POST
	found := sdk.gets(http.StatusOK, http.MethodPost, database+"/_find", find)
	rig.Equal(t, "the documents without an id of the caller's", len(found["docs"].([]any)), 1)
}

func (m meilisearch) testOwnFormat(t *testing.T, c caller) {
	index := rand.Text()
	documents := "/indexes/" + index + "/documents"
	awaitText := func(id, text string) {
		rig.NewFolder(t).Until("the document "+id+" to say "+text, func() bool {
			var held struct{ Text string }
			m.call(t, http.MethodGet, documents+"/"+id, nil, &held)
			return held.Text == text
		})
	}
	c.writes(http.MethodPost, documents+"?primaryKey=id", []object{{"id": "a", "text": "First", "kept": true}, {"id": "b", "text": "Other"}})
	awaitText("b", "Other")
	c.writes(http.MethodPut, documents, []object{{"id": "a", "text": "Second"}})
	awaitText("a", "Second")
	m.wantDocument(t, index, "a", object{"id": "a", "text": "Second", "kept": true}, 2)
	if c.hit != noFault {
		return // the network would lose the search too, since it is a POST
	}
	hits := c.gets(http.StatusOK, http.MethodPost, "/indexes/"+index+"/search", object{"q": "Other"})["hits"]
	rig.Equal(t, "the hits", len(hits.([]any)), 1)
}

func (site wordpress) testOwnFormat(t *testing.T, c caller) {
	const posts = "/wp-json/wp/v2/posts"
	label := rand.Text()
	created := c.writes(http.MethodPost, posts, object{"title": "First", "content": label})
	c.writes(http.MethodPut, fmt.Sprint(posts, "/", created["id"]), object{"title": "Second"})
	if held := site.posts(t, label); len(held) != 1 || held[0].Status != "draft" || held[0].Title.Raw != "Second" {
		t.Errorf("want one draft with the second title, got %+v", held)
	}
}
