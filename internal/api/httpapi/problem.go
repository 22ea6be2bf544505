package httpapi

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"

	"github.com/writeproof/writeproof/client/wire"
)

// kind is a type of problem. Callers go by its name, so that never changes.
type kind struct {
	name, title string
	status      int
}

var (
	badRequest       = kind{"bad_request", "Bad request", http.StatusBadRequest}
	keyMissing       = kind{"key_missing", "Key missing", http.StatusBadRequest}
	invalidIntent    = kind{"invalid_intent", "Invalid intent", http.StatusBadRequest}
	unauthorized     = kind{"unauthorized", "Unauthorized", http.StatusUnauthorized}
	forbidden        = kind{"forbidden", "Forbidden", http.StatusForbidden}
	notFound         = kind{"not_found", "Not found", http.StatusNotFound}
	methodNotAllowed = kind{"method_not_allowed", "Method not allowed", http.StatusMethodNotAllowed}
	tooLarge         = kind{"too_large", "Too large", http.StatusRequestEntityTooLarge}
	keyReused        = kind{"key_reused", "Key reused", http.StatusUnprocessableEntity}
	tooMany          = kind{"too_many", "Too many open requests", http.StatusTooManyRequests}
	unreadable       = kind{"unreadable", "Record unreadable", http.StatusInternalServerError}
	queryFailed      = kind{"query_failed", "Query failed", http.StatusBadGateway}
	notStored        = kind{"not_stored", "Intent not stored", http.StatusServiceUnavailable}
	unavailable      = kind{"unavailable", "NATS unavailable", http.StatusServiceUnavailable}
)

// problem is an RFC 9457 problem.
type problem struct {
	wire.Problem
	// Verdict is what an agent on NATS would have been told, where there is such a thing.
	Verdict *wire.Verdict `json:"verdict,omitempty"`
	// Cause is why a query failed at its target, as an agent on NATS would have been told.
	Cause *wire.Problem `json:"problem,omitempty"`
	// retryAfter is in seconds, and zero if no wait is known.
	retryAfter int
}

func fail(k kind, format string, args ...any) *problem {
	return &problem{Problem: wire.Problem{
		Type: "urn:writeproof:problem:" + k.name, Title: k.title, Status: k.status, Detail: fmt.Sprintf(format, args...),
	}}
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
	if p.retryAfter > 0 || p.Status == http.StatusServiceUnavailable || p.Status == http.StatusTooManyRequests {
		w.Header().Set("Retry-After", strconv.Itoa(max(p.retryAfter, 1)))
	}
	writeJSON(w, p.Status, "application/problem+json", p)
}

func writeJSON[T any](w http.ResponseWriter, status int, mediaType string, value T) {
	w.Header().Set("Content-Type", mediaType)
	w.WriteHeader(status)
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // the caller has gone
}
