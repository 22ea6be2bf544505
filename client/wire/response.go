package wire

import "encoding/json"

// MaxResponseBytes limits what a Response holds of a body, or of a tool's content.
const MaxResponseBytes = 512 << 10

// Response is what a target itself answered, with the worker's secrets redacted. It is no part of a verdict.
type Response struct {
	// Accepted is true if the profile takes the response for a success.
	Accepted bool `json:"accepted"`
	// IsError is true for a tool's error, and for a failure inside a 2xx. An HTTP error has its Status instead.
	IsError bool `json:"is_error,omitempty"`

	// Status, Header and Body are those of an HTTP response. Header has no cookies.
	Status int                 `json:"status,omitempty"`
	Header map[string][]string `json:"header,omitempty"`
	Body   []byte              `json:"body,omitempty"`
	// Truncated is true if Body is only the start of the body.
	Truncated bool `json:"truncated,omitempty"`

	// Content, StructuredContent and Meta are those of an MCP tool's result. A protocol error is one text block.
	Content           []json.RawMessage `json:"content,omitempty"`
	StructuredContent json.RawMessage   `json:"structured_content,omitempty"`
	Meta              json.RawMessage   `json:"meta,omitempty"`
	// StructuredRepeats is true if StructuredContent says nothing that Content does not.
	StructuredRepeats bool `json:"structured_repeats,omitempty"`

	// Omitted has a sentence for each thing that was cut or left out. It holds none of the target's words.
	Omitted []string `json:"omitted,omitempty"`
}

// ResponseReply answers a StatusRequest that asks for the response.
type ResponseReply struct {
	// Response is that to the latest send that had one. It is nil if none is kept.
	Response *Response `json:"response"`
	// Fingerprint is that of the intent whose response it is.
	Fingerprint string `json:"fingerprint,omitempty"`
	// Superseded is true if the task has begun another send since.
	Superseded bool     `json:"superseded,omitempty"`
	Problem    *Problem `json:"problem,omitempty"`
}
