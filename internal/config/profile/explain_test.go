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
		e := o.Explain()
		promisesReview := len(e.Review) > 0 || strings.Contains(strings.Join(e.Guaranteed, " "), "review")
		endsUnconfirmed := strings.Contains(strings.Join(e.Notes, " "), "other content ends unconfirmed")
		if promisesReview == unattended || endsUnconfirmed != unattended {
			t.Errorf("unattended is %t, and it says %+v", unattended, e)
		}
	}
}
