package httpapi

import (
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/api/httpproblem"
)

var (
	badRequest       = httpproblem.NewKind("bad_request", "Bad request", http.StatusBadRequest)
	keyMissing       = httpproblem.NewKind("key_missing", "Key missing", http.StatusBadRequest)
	invalidIntent    = httpproblem.NewKind("invalid_intent", "Invalid intent", http.StatusBadRequest)
	unauthorized     = httpproblem.NewKind("unauthorized", "Unauthorized", http.StatusUnauthorized)
	forbidden        = httpproblem.NewKind("forbidden", "Forbidden", http.StatusForbidden)
	notFound         = httpproblem.NewKind("not_found", "Not found", http.StatusNotFound)
	methodNotAllowed = httpproblem.NewKind("method_not_allowed", "Method not allowed", http.StatusMethodNotAllowed)
	tooLarge         = httpproblem.NewKind("too_large", "Too large", http.StatusRequestEntityTooLarge)
	keyReused        = httpproblem.NewKind("key_reused", "Key reused", http.StatusUnprocessableEntity)
	tooMany          = httpproblem.NewKind("too_many", "Too many open requests", http.StatusTooManyRequests)
	unreadable       = httpproblem.NewKind("unreadable", "Record unreadable", http.StatusInternalServerError)
	queryFailed      = httpproblem.NewKind("query_failed", "Query failed", http.StatusBadGateway)
	notStored        = httpproblem.NewKind("not_stored", "Intent not stored", http.StatusServiceUnavailable)
	unavailable      = httpproblem.NewKind("unavailable", "NATS unavailable", http.StatusServiceUnavailable)
)

// problem is an RFC 9457 problem.
type problem struct {
	httpproblem.Problem
	// Verdict is what an agent on NATS would have been told, where there is such a thing.
	Verdict *wire.Verdict `json:"verdict,omitempty"`
	// Cause is why a query failed at its target, as an agent on NATS would have been told.
	Cause *wire.Problem `json:"problem,omitempty"`
}

func fail(k httpproblem.Kind, format string, args ...any) *problem {
	return &problem{Problem: httpproblem.New(k, fmt.Sprintf(format, args...))}
}

// refusal is the problem for a verdict that refuses an intent.
func refusal(v wire.Verdict) *problem {
	k := invalidIntent
	if v.Reason == wire.KeyReused {
		k = keyReused
	}
	p := fail(k, "%s", v.Summary)
	p.Verdict = &v
	return p
}

func (p *problem) write(w http.ResponseWriter) {
	p.SetRetryAfter(w.Header())
	writeJSON(w, p.Status, "application/problem+json", p)
}

func writeJSON[T any](w http.ResponseWriter, status int, mediaType string, value T) {
	w.Header().Set("Content-Type", mediaType)
	w.WriteHeader(status)
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // the caller has gone
}
