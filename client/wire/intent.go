package wire

import (
	"encoding/json"
	"time"
)

// Limits of an intent.
const (
	MaxIntentBytes   = 512 << 10
	MaxIntentDepth   = 100
	MaxKeyBytes      = 255
	MaxMetadataBytes = 4 << 10
)

// Intent asks for one write.
type Intent struct {
	// Key names this one write for this agent, whatever its target.
	Key string `json:"key"`
	// Operation is one of the target's operations.
	Operation string `json:"operation"`
	// Body is any JSON. Use json.RawMessage or json.Number where every digit counts.
	Body any `json:"body,omitempty"`
	// Params holds strings and numbers for the operation's paths.
	Params map[string]any `json:"params,omitempty"`
	// IfMatch is the version that an update or a delete was based on.
	IfMatch string `json:"if_match,omitempty"`
	// Approval asks for a person's approval. It cannot waive one.
	Approval bool `json:"approval,omitempty"`
	// ExpiresAt, unless zero, is the time after which nothing is sent.
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	// Metadata comes back in verdicts.
	Metadata map[string]any `json:"metadata,omitempty"`
}

// MaxStatusWait is the longest that a worker holds a status reply, whatever the request asks for.
const MaxStatusWait = 5 * time.Minute

// StatusRequest asks about a task, by Key or by Target and Intent. The second form also tells
// when the intent is invalid or its key belongs to other content.
type StatusRequest struct {
	Key    string          `json:"key,omitempty"`
	Target string          `json:"target,omitempty"`
	Intent json.RawMessage `json:"intent,omitempty"`
	// Wait, such as "30s", holds the reply while the task is missing, pending or submitted.
	Wait string `json:"wait,omitempty"`
}

// NoVerdict is the reply to a status request that has no verdict to give. Its problem's status is
// 404 for an unknown key, 400 for a malformed request, and 5xx when the record cannot be read.
type NoVerdict struct {
	Problem Problem `json:"problem"`
}
