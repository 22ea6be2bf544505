package proxy

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/writeproof/writeproof/client/wire"
)

// problemKind is a type of problem. Callers go by its name, so that never changes.
type problemKind struct {
	name, title string
	status      int
}

var (
	badRequest        = problemKind{"bad_request", "Bad request", http.StatusBadRequest}
	unauthorized      = problemKind{"unauthorized", "Unauthorized", http.StatusUnauthorized}
	forbidden         = problemKind{"forbidden", "Forbidden", http.StatusForbidden}
	notAllowed        = problemKind{"not_allowed", "Not allowed", http.StatusForbidden}
	unlistedWrite     = problemKind{"unlisted_write", "Unlisted write", http.StatusForbidden}
	noOperation       = problemKind{"no_operation", "No operation takes the request", http.StatusForbidden}
	override          = problemKind{"override", "Override refused", http.StatusForbidden}
	outsideBase       = problemKind{"outside_base_url", "Not found", http.StatusNotFound}
	notFound          = problemKind{"not_found", "Not found", http.StatusNotFound}
	methodNotAllowed  = problemKind{"method_not_allowed", "Method not allowed", http.StatusMethodNotAllowed}
	tooLarge          = problemKind{"too_large", "Too large", http.StatusRequestEntityTooLarge}
	possibleDuplicate = problemKind{"possible_duplicate", "Possible duplicate", http.StatusUnprocessableEntity}
	needsVersion      = problemKind{"needs_if_match", "If-Match is needed", http.StatusPreconditionRequired}
	tooMany           = problemKind{"too_many", "Too many requests", http.StatusTooManyRequests}
	quotaExceeded     = problemKind{"quota_exceeded", "Quota exceeded", http.StatusTooManyRequests}
	readFailed        = problemKind{"read_failed", "The read failed", http.StatusBadGateway}
	contentMismatch   = problemKind{"content_mismatch", "The target holds other content", http.StatusBadGateway}
	responseOmitted   = problemKind{"response_omitted", "The write was made", http.StatusBadGateway}
	awaitsApproval    = problemKind{"awaiting_approval", "Waiting for approval", http.StatusServiceUnavailable}
	notSent           = problemKind{"not_sent", "Not sent", http.StatusServiceUnavailable}
	unavailable       = problemKind{"unavailable", "Unavailable", http.StatusServiceUnavailable}
	outcomeUnknown    = problemKind{"outcome_unknown", "The write may have been made", http.StatusGatewayTimeout}
)

// problem is an RFC 9457 problem, with the members that SDKs raise on. Stripe's takes an answer without "error"
// for a success whatever its status, and octokit's text is "message".
type problem struct {
	wire.Problem
	Message string `json:"message"`
	Error   struct {
		Type    string `json:"type"`
		Message string `json:"message"`
	} `json:"error"`
	// Task is the one that the problem is about, if there is one.
	Task string `json:"task,omitempty"`
	// Resource and Diff go with a mismatch.
	Resource wire.Resource     `json:"resource,omitzero"`
	Diff     []wire.Difference `json:"diff,omitempty"`

	// retryAfter is in seconds, and zero if no wait is known.
	retryAfter int
}

func fail(k problemKind, format string, args ...any) *problem {
	detail := strings.TrimSuffix(fmt.Sprintf(format, args...), ".") + "."
	p := &problem{
		Problem: wire.Problem{Type: "urn:writeproof:problem:" + k.name, Title: k.title, Status: k.status, Detail: detail},
		// In an SDK's exception, nothing else tells the reader that this is not the API's own error.
		Message: "Writeproof: " + detail,
	}
	p.Error.Type, p.Error.Message = k.name, p.Message
	return p
}

func (x *exchange) sendProblem(p *problem) error {
	header := x.w.Header()
	if p.Status == http.StatusServiceUnavailable || p.Status == http.StatusTooManyRequests {
		header.Set("Retry-After", strconv.Itoa(cmp.Or(p.retryAfter, 1)))
	}
	// Without the charset, octokit takes this type for binary, and throws "Unknown error".
	header.Set("Content-Type", "application/problem+json; charset=utf-8")
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	p.Task = header.Get(taskHeader)
	var body strings.Builder
	encoder := json.NewEncoder(&body)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(p); err != nil {
		return err
	}
	return x.sendWhole(p.Status, []byte(body.String()))
}

// sendWhole sends an answer whose headers have been set. It fails unless all of it has left.
func (x *exchange) sendWhole(status int, body []byte) error {
	if hasBody(status) {
		x.w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	} else {
		body = nil
	}
	x.beginAnswer(status)
	_, err := callerWriter{x.w}.Write(body)
	return err
}

func hasBody(status int) bool {
	return status != http.StatusNoContent && status != http.StatusNotModified
}
