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
	// MaxDependencies limits After and From, each by itself.
	MaxDependencies = 32
)

// Intent asks for one write.
type Intent struct {
	// Key names this one write for this agent, whatever its target.
	Key string `json:"key"`
	// User is the end user for whom the agent acts, if any. Each user has keys of their own.
	User string `json:"user,omitempty"`
	// Operation is one of the target's operations.
	Operation string `json:"operation"`
	// Body is any JSON. Use json.RawMessage or json.Number where every digit counts.
	Body any `json:"body,omitempty"`
	// Params holds strings and numbers for the operation's paths. One that fills a query may be an array of them.
	Params map[string]any `json:"params,omitempty"`
	// IfMatch is the version that an update or a delete was based on.
	IfMatch string `json:"if_match,omitempty"`
	// Approval asks for a person's approval. It cannot waive one.
	Approval bool `json:"approval,omitempty"`
	// ExpiresAt, unless zero, is the time after which nothing is sent.
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	// Metadata comes back in verdicts.
	Metadata map[string]any `json:"metadata,omitempty"`
	// After lists keys of this agent and user whose tasks must be confirmed before this one starts. Their
	// intents must have been stored before this one.
	After []string `json:"after,omitempty"`
	// From fills parts of this intent with values from earlier verdicts. Each name is a JSON Pointer:
	// /if_match, or a place under /params or /body that the intent leaves empty. Its keys count as After.
	From map[string]Source `json:"from,omitempty"`
	// AllowDuplicate lets the intent through an operation's duplicate_window. It needs a new key.
	AllowDuplicate bool `json:"allow_duplicate,omitempty"`
	// KeepResponse has the worker keep the target's own response for a while, at the cost of one more
	// stored message. It counts only in a key's first intent.
	KeepResponse bool `json:"keep_response,omitempty"`
}

// Source names a value in the final verdict of another task of the same agent and user.
type Source struct {
	Key string `json:"key"`
	// Path is a JSON Pointer into that verdict, such as /resource/id.
	Path string `json:"path"`
}

// MaxStatusWait is the longest that a worker holds a status reply, whatever the request asks for.
const MaxStatusWait = 5 * time.Minute

// StatusRequest asks about a task, by Key or by Target and Intent. The second form also tells
// when the intent is invalid or its key belongs to other content.
type StatusRequest struct {
	Key    string          `json:"key,omitempty"`
	Target string          `json:"target,omitempty"`
	Intent json.RawMessage `json:"intent,omitempty"`
	// User is the end user whose key it is, if any. With Intent, it stands for that intent's.
	User string `json:"user,omitempty"`
	// Wait, such as "30s", holds the reply while the task is missing, pending or submitted.
	Wait string `json:"wait,omitempty"`
	// SkipQueued spares the search of the agent's queued intents, so a key that has no task yet is not found.
	SkipQueued bool `json:"skip_queued,omitempty"`
	// Response, with Key alone, asks for a ResponseReply in place of the verdict.
	Response bool `json:"response,omitempty"`
}

// NoVerdict is the reply to a status request that has no verdict to give. Its problem's status is
// 404 for an unknown key, 400 for a malformed request, and 5xx when the record cannot be read.
type NoVerdict struct {
	Problem Problem `json:"problem"`
}
