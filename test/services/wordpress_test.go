//go:build services

package services

import (
	"crypto/rand"
	"fmt"
	"html"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/test/rig"
)

func TestWordPress(t *testing.T) {
	t.Parallel()
	site := startWordPress(t)
	underEachFault(t, "an admin's post is written once", site.admin, site.testPost)
	underEachFault(t, "an author's post is written once", site.author, site.testPost)
	withoutFaults(t, "what WordPress refuses or strips is not confirmed", site.author, site.testRefusal)
	throughProxy(t, site.author, site.testOwnFormat)
	withoutFaults(t, "queries", site.author, site.testQueries)
	t.Run("a wrong id from a person is refused", site.wrongIDs().run)
	t.Run("a lost draft is found", site.testDraft)
	t.Run("a wrong password is not taken for absence", site.testPassword)
}

type post struct {
	ID             int
	Status         string
	Title, Content struct{ Raw string }
}

// posts lists the posts, trashed ones too, whose content begins with a label. It does not rely on search.
func (site wordpress) posts(t *testing.T, label string) []post {
	t.Helper()
	var all []post
	site.admin.must(t, http.MethodGet,
		"/wp-json/wp/v2/posts?context=edit&per_page=100&status=publish,draft,trash&_fields=id,status,title.raw,content.raw", nil, &all)
	return slices.DeleteFunc(all, func(p post) bool { return !strings.HasPrefix(p.Content.Raw, label) })
}

func (site wordpress) testPost(t *testing.T, f *fixture) {
	label := rand.Text()
	want := func(id, status, title, content string) {
		t.Helper()
		held, plain := site.posts(t, label), html.UnescapeString
		if len(held) != 1 || fmt.Sprint(held[0].ID) != id || held[0].Status != status ||
			plain(held[0].Title.Raw) != plain(title) || !strings.HasPrefix(plain(held[0].Content.Raw), plain(content)) {
			t.Fatalf("WordPress holds %+v; want post %s, %s, %q, %q", held, id, status, title, content)
		}
	}
	id := f.confirms(wire.Intent{Operation: "publish_post", Body: object{
		"title": awkwardTitle, "content": label + awkwardText, "excerpt": awkwardText, "categories": []int{1},
	}}).Resource.ID
	want(id, "publish", awkwardTitle, label+awkwardText)

	title, content := "改 "+awkwardTitle, label+"改 2 > 1"+awkwardText
	f.confirms(wire.Intent{Operation: "update_post", Params: object{"id": id}, Body: object{"title": title, "content": content}})
	want(id, "publish", title, content)

	f.confirms(wire.Intent{Operation: "trash_post", Params: object{"id": id}})
	want(id, "trash", title, content)
}

func (site wordpress) testRefusal(t *testing.T, f *fixture) {
	label := rand.Text()
	publish := func(name string, value any) wire.Intent {
		return wire.Intent{Operation: "publish_post", Body: object{"title": "Hello", "content": label, name: value}}
	}
	f.ends(wire.Rejected, wire.InvalidIntent, publish("status", nil))
	f.ends(wire.Rejected, wire.NotFound, wire.Intent{Operation: "update_post", Params: object{"id": 999999}, Body: object{"title": "Hello"}})
	f.ends(wire.Rejected, wire.InvalidIntent, publish("meta", object{"a": 1}))
	f.ends(wire.Rejected, wire.NotFound, wire.Intent{Operation: "trash_post", Params: object{"id": 999999}})
	if held := site.posts(t, label); len(held) != 0 {
		t.Fatalf("every intent was rejected, and WordPress holds %+v", held)
	}
	v := f.ends(wire.NeedsReview, wire.ContentMismatch, wire.Intent{
		Operation: "publish_post", Body: object{"title": "Hello", "content": label + "<script>count()</script>"},
	})
	if held := site.posts(t, label); len(held) != 1 || strings.Contains(held[0].Content.Raw, "<script>") || v.Diff[0].Field != "content" {
		t.Errorf("WordPress holds %+v, and the diff is %s", held, rig.JSON(v.Diff))
	}
	f.ends(wire.Conflict, wire.VersionChanged, wire.Intent{
		Operation: "update_post", Params: object{"id": v.Resource.ID}, IfMatch: "2001-01-01T00:00:00", Body: object{"title": "Late"},
	})
}

func (site wordpress) testDraft(t *testing.T) {
	t.Parallel()
	f, label := newFixture(t, site.author, once(lostAnswer)), rand.Text()
	v := f.ends(wire.Confirmed, wire.Recovered, wire.Intent{Operation: "publish_post", Body: object{"title": "Draft", "content": label, "status": "draft"}})
	if held := site.posts(t, label); len(held) != 1 || held[0].Status != "draft" {
		t.Errorf("WordPress holds %+v", held)
	}
	// This supports settles_in: the search does not lag.
	if slices.ContainsFunc(v.Evidence, func(e wire.Evidence) bool { return e.Outcome == "absent" }) {
		t.Errorf("a lookup missed a post that had been answered: %s", rig.JSON(v.Evidence))
	}
}

// The password is revoked between the send and the lookup, which must then fail and not come back empty.
func (site wordpress) testPassword(t *testing.T) {
	t.Parallel()
	const passwords = "/wp-json/wp/v2/users/me/application-passwords"
	var granted struct{ UUID, Password string }
	site.author.must(t, http.MethodPost, passwords, object{"name": "revoked"}, &granted)
	account, label := site.author, rand.Text()
	account.settings = []string{"WORDPRESS_USER=" + account.user, "WORDPRESS_PASSWORD=" + granted.Password}
	f := newFixture(t, account, once(lostAnswer))
	f.proxy.holdReads(true)
	seq := f.Publish(rig.JSON(wire.Intent{Key: "k", Operation: "publish_post", Body: object{"title": "Hello", "content": label}}))
	f.Until("the post to be published", func() bool { return len(site.posts(t, label)) == 1 })
	site.author.must(t, http.MethodDelete, passwords+"/"+granted.UUID, nil, nil)
	f.proxy.holdReads(false)
	if v := f.VerdictOn(seq); v.Status != wire.NeedsReview || v.Sends != 1 || !strings.Contains(v.Summary, "credentials") {
		t.Errorf("want a review after one send that names the cause, got %s", rig.JSON(v))
	}
}
