package task

import (
	"testing"
	"time"

	"github.com/writeproof/writeproof/internal/task/intent"
)

// Records are found by their keys and targets remember tokens, so these values are fixed for good.
func TestRecordKeysAndTokensNeverChange(t *testing.T) {
	t.Parallel()
	const fingerprint = "sha256:7b0c128470ba97d3545ad2e6546568856991f595bb7d5ccb37fec2e682df40bc"
	for owner, want := range map[Owner][2]string{
		{Agent: "writer"}:              {"6472a82eedecefe38b080f1c1ecc0201", "625e3978-979c-506a-a764-afa53632e620"},
		{Agent: "writer", User: "ann"}: {"8c4c76c287ecefa1acb2089d3e07ccd4", "5413c788-ad2a-5ddd-a5f8-9c58c6ba429e"},
	} {
		if got := [2]string{owner.RecordKey("k"), owner.Token("k", fingerprint)}; got != want {
			t.Errorf("%v has %q", owner, got)
		}
	}
}

func TestOwnersShareNothing(t *testing.T) {
	t.Parallel()
	seen := map[string]bool{}
	for _, c := range []struct{ agent, user, key string }{
		{"a", "", "bc"}, {"ab", "", "c"}, {"a", "b", "c"}, {"a", "B", "c"}, {"a", "", "b\x00c"},
		{"a", "b\x00c", "d"}, {"a", "b", "c\x00d"}, {"a", "", "62\x00c"}, {"b", "a", "c"},
	} {
		owner := Owner{Agent: c.agent, User: c.user}
		task := New(c.agent, "blog", &intent.Intent{Key: c.key, User: c.user, Body: c.key}, "", 1, time.Time{})
		if task.RecordKey() != owner.RecordKey(c.key) || RecordKeyFor(task.Verdict()) != task.RecordKey() {
			t.Errorf("the task of %q is not stored under its owner's key", c)
		}
		for _, name := range []string{task.RecordKey(), owner.Token(c.key, ""), owner.Digest("twins", c.key)} {
			if seen[name] {
				t.Errorf("%q shares %s with another", c, name)
			}
			seen[name] = true
		}
	}
}
