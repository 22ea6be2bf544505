package client

import (
	"context"
	"regexp"

	"github.com/nats-io/nats.go"
)

type traceKey struct{}

var (
	traceparentForm = regexp.MustCompile(`^[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}(-[!-~]{1,200})?$`)
	tracestateForm  = regexp.MustCompile(`^[ -~]{1,512}$`)
)

// WithTrace returns a context whose intents carry a W3C trace context, which the worker continues.
// Tracestate may be empty. A malformed value is dropped, as the standard asks.
func WithTrace(ctx context.Context, traceparent, tracestate string) context.Context {
	if !traceparentForm.MatchString(traceparent) {
		return ctx
	}
	header := nats.Header{"traceparent": {traceparent}}
	if tracestateForm.MatchString(tracestate) {
		header.Set("tracestate", tracestate)
	}
	return context.WithValue(ctx, traceKey{}, header)
}
