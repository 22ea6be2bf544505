// Package intent reads an intent strictly, and derives its fingerprint and its token.
package intent

import (
	"encoding/json"
	"time"

	"github.com/google/uuid"

	"github.com/writeproof/writeproof/internal/task/canon"
)

// Intent is a parsed intent. It is never changed after Parse, and neither are the values in it.
type Intent struct {
	Key       string
	Operation string
	// Body is nil if the intent has none. Numbers in it and in Params are json.Number.
	Body   any
	Params map[string]any
	// IfMatch is empty if the intent has none.
	IfMatch   string
	Approval  bool
	ExpiresAt time.Time
	// KeepResponse asks that the target's own response be kept.
	KeepResponse bool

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
	if in.RawParams != nil {
		raw = append(append(raw, `,"params":`...), in.RawParams...)
	}
	if in.RawMetadata != nil {
		raw = append(append(raw, `,"metadata":`...), in.RawMetadata...)
	}
	return &Intent{
		Key: in.Key, Operation: in.Operation, Params: in.Params,
		Raw: append(raw, '}'), RawParams: in.RawParams, RawMetadata: in.RawMetadata,
	}
}

// tokenSpace is the UUID namespace of tokens. Targets remember tokens, so it must never change.
var tokenSpace = uuid.MustParse("6f1d0c52-7a3e-4b8f-9c41-d2e85b7a90c3")

// Token is the idempotency key that a target sees. It follows from agent, key and fingerprint
// alone, so it is the same on every worker and after every restart.
func Token(agent, key, fingerprint string) string {
	return uuid.NewSHA1(tokenSpace, canon.Append(nil, []any{agent, key, fingerprint})).String()
}
