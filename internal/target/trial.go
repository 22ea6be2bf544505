package target

import (
	"context"
	"time"

	"github.com/writeproof/writeproof/internal/config/expr"
	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/task"
)

// Trial lets the probe vary one request and see more of its response than a worker does. What it
// collects may hold secrets.
type Trial struct {
	// KeyHeader carries the token in place of the profile's header. If it is empty, no header does.
	KeyHeader string
	// HangUpAfter, unless zero, is how long after its request a send gives up on the response.
	HangUpAfter time.Duration

	// Body and Headers are those of a send's response, as expressions see them.
	Body    any
	Headers map[string]any
	// Remotes has an entry for each item that a read or a lookup compared, in their order.
	Remotes []Remote
}

// Remote is a resource as the target gave it.
type Remote struct {
	Value any
	// Fields has the compared fields that it holds, before normalize, read from a redacted copy.
	Fields map[string]any
}

// Try gives the same write under a trial, for one request.
func (w *Write) Try(t *Trial) *Write {
	tried := *w
	tried.trial = t
	return &tried
}

// Inspect is Read for a person. If the resource is there, it also gives all of it, which may hold secrets.
func (w *Write) Inspect(ctx context.Context, k strategies.Known) (strategies.Observation, Remote) {
	var t Trial
	seen := w.Try(&t).Read(ctx, k)
	if len(seen.Items) == 0 {
		return seen, Remote{}
	}
	return seen, t.Remotes[0]
}

// SentFields gives the compared fields that the write sends, before normalize.
func (w *Write) SentFields() map[string]any {
	return w.fields(w.write.value, w.varsFor(strategies.Known{}), func(f profile.Field) *expr.Expr { return f.Sent })
}

// CheckCompares fails if the operation has fields to compare, and this write sends none of them.
func (w *Write) CheckCompares() error {
	if len(w.op.Compare) == 0 || w.op.Kind == task.Delete || len(w.SentFields()) > 0 {
		return nil
	}
	body, _ := w.write.value.(map[string]any)
	return w.client.cleanError(w.op.ComparesNothing(body))
}

func (w *Write) fields(input any, vars *expr.Vars, finder func(profile.Field) *expr.Expr) map[string]any {
	fields := map[string]any{}
	for _, f := range w.op.Compare {
		if s := readSide(finder(f), nil, input, vars); s.present && s.err == nil {
			fields[f.Name] = s.value
		}
	}
	return fields
}

func (w *Write) noteRemote(remote any, vars *expr.Vars) {
	if t := w.trial; t != nil {
		shown, shownVars := w.client.redacted(remote, *vars)
		t.Remotes = append(t.Remotes, Remote{remote, w.fields(shown, shownVars, func(f profile.Field) *expr.Expr { return f.Remote })})
	}
}

func (t *Trial) noteResponse(r *response) {
	if t != nil {
		t.Body, t.Headers = r.value, r.vars.Headers.(map[string]any)
	}
}
