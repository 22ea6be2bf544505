// Package intent reads an intent strictly, and derives its fingerprint.
package intent

import (
	"encoding/json"
	"time"

	"github.com/writeproof/writeproof/internal/task/canon"
)

// Intent is a parsed intent. It is never changed after Parse, and neither are the values in it.
type Intent struct {
	Key       string
	Operation string
	// User is empty if the intent has none. Like the key, it says whose write this is, and is no part of the fingerprint.
	User string
	// Body is nil if the intent has none. Numbers in it and in Params are json.Number.
	Body   any
	Params map[string]any
	// IfMatch is empty if the intent has none.
	IfMatch   string
	Approval  bool
	ExpiresAt time.Time
	// KeepResponse asks that the target's own response be kept.
	KeepResponse bool
	// Call is nil unless the proxy or wrap has made the intent.
	Call *Call

	After          []string
	From           []Copy
	AllowDuplicate bool
	// written is the intent that Fill made this one from.
	written *Intent

	// Raw is the whole intent as it was published. The others are parts of it, nil where absent, and
	// after Fill they have the values of From in them.
	Raw                             []byte
	RawBody, RawParams, RawMetadata json.RawMessage
}

// Fingerprint is the SHA-256 of the target and of every field that makes this write what it is.
func (in *Intent) Fingerprint(target string) string {
	if in.written != nil {
		return in.written.Fingerprint(target)
	}
	fields := map[string]any{"target": target, "operation": in.Operation}
	if in.Call != nil {
		fields["call"] = in.Call.Identity
		return canon.Sum(fields)
	}
	if in.Body != nil {
		fields["body"] = in.Body
	}
	if len(in.Params) > 0 {
		fields["params"] = in.Params
	}
	if in.IfMatch != "" {
		fields["if_match"] = in.IfMatch
	}
	if in.Approval {
		fields["approval"] = true
	}
	var after []any
	for _, key := range in.After {
		after = append(after, key)
		fields["after"] = after
	}
	from := map[string]any{}
	for _, c := range in.From {
		from[c.Place] = map[string]any{"key": c.Key, "path": c.Path}
		fields["from"] = from
	}
	return canon.Sum(fields)
}

// ExpiredAt reports whether nothing may be sent for the intent at that time.
func (in *Intent) ExpiredAt(now time.Time) bool {
	return !in.ExpiresAt.IsZero() && !now.Before(in.ExpiresAt)
}

// WithoutBody is what a finished task keeps of its intent.
func (in *Intent) WithoutBody() *Intent {
	raw := canon.Append([]byte(`{"key":`), in.Key)
	raw = canon.Append(append(raw, `,"operation":`...), in.Operation)
	if in.User != "" {
		raw = canon.Append(append(raw, `,"user":`...), in.User)
	}
	if in.RawParams != nil {
		raw = append(append(raw, `,"params":`...), in.RawParams...)
	}
	if in.RawMetadata != nil {
		raw = append(append(raw, `,"metadata":`...), in.RawMetadata...)
	}
	var call *Call
	if in.Call != nil {
		var rawCall []byte
		call, rawCall = in.Call.withoutPayload()
		raw = append(append(raw, `,"call":`...), rawCall...)
	}
	return &Intent{
		Call: call,
		Key:  in.Key, User: in.User, Operation: in.Operation, Params: in.Params,
		Raw: append(raw, '}'), RawParams: in.RawParams, RawMetadata: in.RawMetadata,
	}
}
