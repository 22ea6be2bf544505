package task

import (
	"errors"
	"testing"

	"github.com/writeproof/writeproof/client/wire"
)

func TestIllegalTransitionsAreErrors(t *testing.T) {
	finished := sent(t, bare)
	must(t, finished.Finish(wire.Rejected, wire.Expired, ""))
	inReview := sent(t, bare)
	must(t, inReview.Park(wire.NeedsReview, wire.SeveralMatches, "", at(1)))

	for name, err := range map[string]error{
		"rejected beside an unclear send":     sent(t, bare, Response{}).Finish(wire.Rejected, wire.Expired, ""),
		"conflict after an accepted send":     sent(t, bare, Response{Class: OK}).Finish(wire.Conflict, wire.Superseded, ""),
		"a dead letter beside an unclear one": sent(t, bare, Response{Class: Unknown}).Park(wire.DeadLetter, wire.Unauthorized, "", at(1)),
		"out of a final status":               finished.Finish(wire.Confirmed, wire.Written, ""),
		"abandoned without a review":          sent(t, bare).Finish(wire.Abandoned, wire.Reviewed, ""),
		"from review to rejected":             inReview.Finish(wire.Rejected, wire.Declined, ""),
		"finished with a status that is not":  sent(t, bare).Finish(wire.DeadLetter, wire.Unauthorized, ""),
		"parked with a final status":          sent(t, bare).Park(wire.Confirmed, wire.Written, "", at(1)),
	} {
		if !errors.Is(err, ErrIllegalTransition) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestTaskThatMayHaveWrittenHasNoExpiry(t *testing.T) {
	task := admit(t, `{"key": "k", "operation": "create", "expires_at": "2026-01-05T10:01:00Z"}`)
	if !task.Expiry().Equal(at(60)) {
		t.Errorf("it expires at %s", task.Expiry())
	}
	*task = Recover(Remains{Record: task, Since: at(1), Operation: Operation{Kind: Create, Guarantees: bare}}, at(2))
	if !task.Expiry().IsZero() {
		t.Error("its timer would wake it again and again, since it cannot expire")
	}
}
