package probe

import (
	"strings"
	"testing"

	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
)

func TestLookupByContentFindsOnlyTheProbesOwnWrites(t *testing.T) {
	t.Parallel()
	b := newFixture(t, sandbox.Behavior{PageSize: 2}, sandbox.Profile{})
	var others []sandbox.Resource
	for range 3 {
		others = append(others, b.api.Seed(sandbox.Posts, sandbox.Fields{"title": []byte(`"Somebody's"`), "markdown": []byte(`"Some text."`)}))
	}
	cfg, err := config.Parse("test.yaml", []byte(`
targets:
  blog:
    base_url: `+b.api.URL+`
    headers: {Authorization: Bearer `+ownToken+`}
    operations:
      create_post:
        write: {path: /posts, id: .id}
        lookup: {by: content, path: /posts, matches: ".items[]", id: .id}
        compare: {title: .title, markdown: .markdown}
      delete_post: {kind: delete, write: {path: "/posts/{id}"}, read: {path: "/posts/{id}"}}`))
	must(t, err)
	b.Options = Options{Target: cfg.Targets["blog"], Deletes: []string{"delete_post"}, Wait: b.Wait, Intents: b.Intents}
	r := b.run()
	b.want(r, outcomes{FirstWrite: Applied, LookupLag: Immediate, NoKey: Duplicated, Rewrites: Kept})
	if !strings.Contains(r.Profile, "by content") {
		t.Errorf("the advice on settles_in does not mention the lookup:\n%s", r.Profile)
	}
	for _, other := range others {
		if now, _ := b.api.Get(sandbox.Posts, other.ID); now.Deleted {
			t.Errorf("the probe deleted post %s, which is somebody else's", other.ID)
		}
	}
}
