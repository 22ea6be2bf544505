package profile_test

import (
	"strings"
	"testing"

	"github.com/writeproof/writeproof/internal/config"
)

func TestUnattendedOperationPromisesNoReview(t *testing.T) {
	const operation = `{kind: update, risk: low, write: {path: "/a/{id}"}, read: {path: "/a/{id}"}, compare: {title: .title}}`
	cfg, err := config.Parse("c.yaml", []byte(`targets: {t: {base_url: "http://127.0.0.1:1", operations: {o: `+operation+`}}}`))
	if err != nil {
		t.Fatal(err)
	}
	o := cfg.Targets["t"].Operations["o"]
	for _, unattended := range []bool{false, true} {
		o.Unattended = unattended
		e := cfg.Targets["t"].Explain("o")
		promisesReview := len(e.Review) > 0 || strings.Contains(strings.Join(e.Guaranteed, " "), "review")
		endsUnconfirmed := strings.Contains(strings.Join(e.Notes, " "), "other content ends unconfirmed")
		if promisesReview == unattended || endsUnconfirmed != unattended {
			t.Errorf("unattended is %t, and it says %+v", unattended, e)
		}
	}
}

func TestWrappedTargetPromisesOnlyWhatHoldsForCalls(t *testing.T) {
	const operation = `{duplicate_window: 10m, write: {path: /a, id: .id}, lookup: {path: /a, matches: ., id: .id}, compare: {title: .title}}`
	cfg, err := config.Parse("c.yaml", []byte(`targets: {t: {base_url: "http://127.0.0.1:1", operations: {o: `+operation+`}}}`))
	if err != nil {
		t.Fatal(err)
	}
	target := cfg.Targets["t"]
	for _, wrapped := range []bool{false, true} {
		target.Wrapped = wrapped
		e := target.Explain("o")
		if strings.Contains(strings.Join(e.Guaranteed, " "), "is refused for 10m") == wrapped {
			t.Errorf("wrapped is %t, and it guarantees %q", wrapped, e.Guaranteed)
		}
		for _, limit := range []string{"identical call is a new write", "without a lookup before it", "none of the compared fields"} {
			if strings.Contains(strings.Join(e.Notes, " "), limit) != wrapped {
				t.Errorf("wrapped is %t, and about %q it notes %q", wrapped, limit, e.Notes)
			}
		}
	}
}
