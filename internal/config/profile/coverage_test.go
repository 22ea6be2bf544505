package profile_test

import (
	"strings"
	"testing"

	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/config/profile"
)

func TestCoverageCountsWhatNeedsNoPersonAndNamesTheBestStep(t *testing.T) {
	const (
		blind    = `{risk: low, write: {path: /a}}`
		keyed    = `{risk: low, idempotency: {header: Key}, write: {path: /a}}`
		honored  = `{risk: low, idempotency: {header: Key, honored_for: 1h}, write: {path: /a}}`
		noID     = `{write: {path: /a}, read: {path: "/a/{id}"}, compare: {a: .a}}`
		byID     = `{write: {path: /a, id: .id}, read: {path: "/a/{id}"}, compare: {a: .a}}`
		update   = `{kind: update, write: {path: "/a/{id}"}, read: {path: "/a/{id}"}, compare: {a: .a}}`
		listed   = `{write: {path: /a}, lookup: {by: content, path: /a, matches: ".[]"}, compare: {a: .a}}`
		settling = `{kind: delete, settles_in: 1m, write: {path: "/a/{id}"}, read: {path: "/a/{id}"}}`
	)
	for _, c := range []struct {
		operations         []string
		readBack, settling int
		step               string
	}{
		{[]string{blind, noID, byID, update}, 2, 1, "add a read or a lookup, with compare. That would settle up to 2 more"},
		{[]string{byID, byID, keyed}, 2, 0, "add a lookup to the creates that are read only by the id in their response. That would settle 2 more"},
		{[]string{keyed, keyed, honored, blind}, 0, 1, "honored_for. That would settle 2 more"},
		{[]string{update, listed, settling}, 3, 3, "--settles-in). Then 1 operation would"},
		{[]string{listed, settling, honored}, 2, 3, "by themselves: 3 of 3."},
	} {
		var coverage profile.Coverage
		for _, operation := range c.operations {
			cfg, err := config.Parse("c.yaml", []byte(`targets: {t: {base_url: "http://127.0.0.1:1", operations: {o: `+operation+`}}}`))
			if err != nil {
				t.Fatal(err)
			}
			coverage.Add(cfg.Targets["t"].Operations["o"])
		}
		if coverage.ReadBack != c.readBack || coverage.Settling != c.settling || !strings.Contains(coverage.String(), c.step) {
			t.Errorf("%q gives:\n%s", c.operations, coverage)
		}
	}
}
