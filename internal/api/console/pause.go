package console

import (
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/consumer/flow"
)

// holdOn returns a target's status if something holds its writes, and otherwise nil.
func (c *Console) holdOn(v *visit, target string) (*flow.Status, error) {
	if !wire.ValidName(target) {
		return nil, nil
	}
	s, err := c.board.Target(v.Context(), target)
	if err != nil || s.Served && !s.Paused && s.Breaker == flow.BreakerClosed && s.ThrottledUntil.IsZero() {
		return nil, err
	}
	return &s, nil
}

func (c *Console) pause(v *visit) error {
	if err := v.checkNote(); err != nil {
		return err
	}
	err := c.board.PauseRunning(v.Context(), v.PathValue("target"), v.person.Name, v.note())
	return c.afterPause(v, err, notice{"bad", "It was paused already, so your pause was not recorded.", "The earlier pause is shown below."})
}

func (c *Console) resume(v *visit) error {
	pausedAt, err := time.Parse(time.RFC3339Nano, v.PostFormValue("paused_at"))
	if err != nil {
		return badRequest("Resume a target from the overview, which says which pause is meant. Nothing was applied.")
	}
	err = c.board.EndPause(v.Context(), v.PathValue("target"), pausedAt)
	return c.afterPause(v, err, notice{"bad", "It is still paused.", "The pause that you saw has ended, and a newer one is shown below."})
}

func (c *Console) afterPause(v *visit, err error, otherPause notice) error {
	switch {
	case errors.Is(err, flow.ErrUnknownTarget):
		return refusal{http.StatusNotFound, "No worker has had a profile for this target."}
	case errors.Is(err, flow.ErrOtherPause):
		return c.showOverview(v, otherPause)
	case err != nil:
		return err
	}
	return v.redirect(v.formPage() + "#target-" + url.PathEscape(v.PathValue("target")))
}
