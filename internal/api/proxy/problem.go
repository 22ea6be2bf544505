package proxy

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/api/httpproblem"
	"github.com/writeproof/writeproof/internal/kv"
)

var (
	badRequest        = httpproblem.NewKind("bad_request", "Bad request", http.StatusBadRequest)
	unauthorized      = httpproblem.NewKind("unauthorized", "Unauthorized", http.StatusUnauthorized)
	forbidden         = httpproblem.NewKind("forbidden", "Forbidden", http.StatusForbidden)
	notAllowed        = httpproblem.NewKind("not_allowed", "Not allowed", http.StatusForbidden)
	unlistedWrite     = httpproblem.NewKind("unlisted_write", "Unlisted write", http.StatusForbidden)
	noOperation       = httpproblem.NewKind("no_operation", "No operation takes the request", http.StatusForbidden)
	override          = httpproblem.NewKind("override", "Override refused", http.StatusForbidden)
	outsideBase       = httpproblem.NewKind("outside_base_url", "Not found", http.StatusNotFound)
	notFound          = httpproblem.NewKind("not_found", "Not found", http.StatusNotFound)
	methodNotAllowed  = httpproblem.NewKind("method_not_allowed", "Method not allowed", http.StatusMethodNotAllowed)
	tooLarge          = httpproblem.NewKind("too_large", "Too large", http.StatusRequestEntityTooLarge)
	possibleDuplicate = httpproblem.NewKind("possible_duplicate", "Possible duplicate", http.StatusUnprocessableEntity)
	needsVersion      = httpproblem.NewKind("needs_if_match", "If-Match is needed", http.StatusPreconditionRequired)
	tooMany           = httpproblem.NewKind("too_many", "Too many requests", http.StatusTooManyRequests)
	quotaExceeded     = httpproblem.NewKind("quota_exceeded", "Quota exceeded", http.StatusTooManyRequests)
	readFailed        = httpproblem.NewKind("read_failed", "The read failed", http.StatusBadGateway)
	contentMismatch   = httpproblem.NewKind("content_mismatch", "The target holds other content", http.StatusBadGateway)
	responseOmitted   = httpproblem.NewKind("response_omitted", "The write was made", http.StatusBadGateway)
	awaitsApproval    = httpproblem.NewKind("awaiting_approval", "Waiting for approval", http.StatusServiceUnavailable)
	notSent           = httpproblem.NewKind("not_sent", "Not sent", http.StatusServiceUnavailable)
	unavailable       = httpproblem.NewKind("unavailable", "Unavailable", http.StatusServiceUnavailable)
	outcomeUnknown    = httpproblem.NewKind("outcome_unknown", "The write may have been made", http.StatusGatewayTimeout)
)

// problem is an RFC 9457 problem, with the members that SDKs raise on. Stripe's takes an answer without "error"
// for a success whatever its status, and octokit's text is "message".
type problem struct {
	httpproblem.Problem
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
}

func fail(k httpproblem.Kind, format string, args ...any) *problem {
	detail := strings.TrimSuffix(fmt.Sprintf(format, args...), ".") + "."
	p := &problem{
		Problem: httpproblem.New(k, detail),
		// In an SDK's exception, nothing else tells the reader that this is not the API's own error.
		Message: "Writeproof: " + detail,
	}
	p.Error.Type, p.Error.Message = k.Name, p.Message
	return p
}

func (x *exchange) sendProblem(p *problem) error {
	header := x.w.Header()
	p.SetRetryAfter(header)
	// Without the charset, octokit takes this type for binary, and throws "Unknown error".
	header.Set("Content-Type", "application/problem+json; charset=utf-8")
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	p.Task = header.Get(taskHeader)
	body, err := kv.Encode(p)
	if err != nil {
		return err
	}
	return x.sendWhole(p.Status, append(body, '\n'))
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
