package flow

import (
	"context"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/consumer/flow/breaker"
	"github.com/writeproof/writeproof/internal/task"
)

// Failing is the first failure of a target that has not worked since. The tasks cannot tell this: they go
// to review, are discarded and are removed. Nor can the breaker, which waits for several tasks to fail.
// It holds none of the target's own words. The zero value means that the target is not failing.
type Failing struct {
	Since time.Time `json:"since"`
	// Write is true if a write has failed. Then only an accepted write ends the failure.
	Write      bool       `json:"write,omitempty"`
	Class      task.Class `json:"class"`
	HTTPStatus int        `json:"http_status,omitempty"`
	Cause      wire.Cause `json:"cause,omitempty"`
}

// IsZero reports whether the target is not failing.
func (f Failing) IsZero() bool { return f.Since.IsZero() }

// after returns how the target stands after one more response.
func (f Failing) after(r task.Response, write bool, now time.Time) Failing {
	outcome := outcomeOf(r, write)
	failed := outcome == breaker.Failed || outcome == breaker.Throttled
	switch {
	case failed && (f.IsZero() || write && !f.Write):
		return Failing{Since: now, Write: write, Class: r.Class, HTTPStatus: r.HTTPStatus, Cause: r.Cause}
	case r.Class == task.OK && (write || !f.Write):
		return Failing{}
	}
	return f
}

// trackFailing stores something only when the target begins to fail, and when it works again.
func (g *Gate) trackFailing(ctx context.Context, r task.Response, write bool) {
	known, now := g.state.Load().Failing, g.env.Now()
	if known.after(r, write, now) != known {
		g.update(ctx, func(s *state) { s.Failing = s.Failing.after(r, write, now) })
	}
}
