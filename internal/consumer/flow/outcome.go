package flow

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/writeproof/writeproof/internal/consumer/flow/breaker"
	"github.com/writeproof/writeproof/internal/task"
)

// outcomeOf is empty for a response that says nothing about the target, such as a lookup whose
// expression failed.
func outcomeOf(r task.Response, write bool) breaker.Outcome {
	refused := r.Class == task.Refused || r.Class == task.Stale
	switch {
	case r.Class == task.OK, write && refused, r.ToolError && r.Class == task.Unknown:
		return breaker.Worked
	case r.Class == task.Throttled && r.RetryAfter > 0:
		return breaker.Throttled
	case refused, !write && r.Class == task.Unknown && r.HTTPStatus/100 == 2:
		return ""
	}
	return breaker.Failed
}

// specific reports whether a failure may be about this one request, while the target works for others.
// No response at all, a gateway's error, a rate limit or bad credentials would meet any request, and
// so would a server error on a read.
func specific(r task.Response, write bool) bool {
	switch r.HTTPStatus {
	case 0, http.StatusUnauthorized, http.StatusProxyAuthRequired, http.StatusRequestTimeout:
		return false
	}
	return r.Class != task.Throttled && (r.HTTPStatus < http.StatusInternalServerError || write && r.HTTPStatus <= http.StatusNotImplemented)
}

// sharedOutcome is what a worker tells the others, so that all count the same failures. Nothing
// depends on its arrival.
type sharedOutcome struct {
	Format  int             `json:"format"`
	From    string          `json:"from"`
	Outcome breaker.Outcome `json:"outcome"`
	breaker.Request
	// Took is how long ago the request began. Unlike a time, it needs no agreement between clocks.
	Took time.Duration `json:"took,omitempty"`
	// Wait, in place of all else, is a wait that the target has named to one user.
	Wait *userWait `json:"wait,omitempty"`
}

// record enters an outcome in the window, and reports whether the window changed.
func (g *Gate) record(o sharedOutcome) (changed bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if now := g.env.Now(); o.Outcome == breaker.Worked {
		changed = g.window.AddSuccess(o.Write, now.Add(-o.Took))
	} else {
		g.window.Add(o.Request, o.Outcome, now)
		changed = true
	}
	g.failing.Store(!g.window.Empty())
	return changed
}

func (g *Gate) share(o sharedOutcome) {
	o.Format, o.From = format, g.env.Worker
	if data, err := json.Marshal(o); err == nil {
		g.env.Store.ShareOutcome(g.target, data)
	}
}

func (g *Gate) receive(data []byte) {
	var o sharedOutcome
	err := json.Unmarshal(data, &o)
	switch {
	case err != nil || o.Format != format || o.From == g.env.Worker:
	case o.Wait != nil:
		g.noteWait(*o.Wait)
	default:
		g.record(o)
	}
}

// windowView is the failure window at one moment, and where one request stands in it.
type windowView struct {
	breaker.Counts
	has, ownFault bool
}

func (g *Gate) view(r breaker.Request) windowView {
	g.mu.Lock()
	defer g.mu.Unlock()
	return windowView{g.window.Counts(), g.window.Has(r), g.window.OwnFault(r)}
}
