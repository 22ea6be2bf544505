package wire

import (
	"encoding/json"
	"strconv"
	"strings"
	"time"
)

// Verdict answers three questions about a write: was something created, is the remote content this
// version, and what should happen next?
type Verdict struct {
	// Task is opaque and never used for another task. A subscriber that must act once keys on it.
	Task string `json:"task"`
	// Revision grows with each change of the task. Among verdicts of one task the highest wins.
	Revision int `json:"revision"`
	// IntentSeq is the stream sequence of the task's first intent or, in a repeat, of the repeat.
	IntentSeq uint64 `json:"intent_seq"`
	// Repeat is true in the answer to a key that was seen before.
	Repeat bool `json:"repeat"`
	// Erased is true if the task's user has been erased, and with them all that came from the agent or the target.
	Erased bool `json:"erased,omitempty"`

	Agent       string `json:"agent"`
	User        string `json:"user,omitempty"`
	Key         string `json:"key"`
	Target      string `json:"target"`
	Operation   string `json:"operation"`
	Fingerprint string `json:"fingerprint,omitempty"`
	// Origin is set if the proxy or wrap has made the task.
	Origin Origin `json:"origin,omitzero"`

	Status Status `json:"status"`
	Reason Reason `json:"reason,omitempty"`
	Final  bool   `json:"final"`
	// Created is nil when it is not known whether the task created something.
	Created *bool   `json:"created"`
	Content Content `json:"content"`
	Next    Next    `json:"next"`
	Summary string  `json:"summary"`

	Resource Resource     `json:"resource,omitzero"`
	Compared []string     `json:"compared"`
	Skipped  []string     `json:"skipped"`
	Digest   Digest       `json:"digest,omitzero"`
	Diff     []Difference `json:"diff,omitempty"`
	// Unchecked lists the members of the body as sent that no compared field reads, as dotted paths.
	Unchecked []string `json:"unchecked,omitempty"`
	// Result is the value of the operation's result expression, up to MaxResultBytes.
	Result json.RawMessage `json:"result,omitempty"`

	// Sends counts the write requests that may have reached the target.
	Sends    int        `json:"sends"`
	Evidence []Evidence `json:"evidence"`
	// WaitingFor is the task that this one waits for: the holder of its resource, the ordered task
	// ahead of it, or a dependency.
	WaitingFor string `json:"waiting_for,omitempty"`
	// WaitingForKey is the key of a dependency that is not confirmed yet.
	WaitingForKey string `json:"waiting_for_key,omitempty"`
	// DuplicateOf goes with PossibleDuplicate. It is the key of the earlier task with the same content.
	DuplicateOf string `json:"duplicate_of,omitempty"`
	// Approvals is set if the task needs the approval of more than one person.
	Approvals Approvals `json:"approvals,omitzero"`
	// Problem is the target's own error, or what is wrong with the intent.
	Problem *Problem `json:"problem,omitempty"`

	Params   json.RawMessage `json:"params,omitempty"`
	Metadata json.RawMessage `json:"metadata,omitempty"`
	At       time.Time       `json:"at"`
}

// Subject is where the verdict is stored.
func (v Verdict) Subject() string {
	// An erasure is the one repeat that answers no later intent. A task's id ends in its first intent's sequence.
	if v.Repeat && v.Erased && strings.HasSuffix(v.Task, "-"+strconv.FormatUint(v.IntentSeq, 10)) {
		return VerdictSubject(v.Agent, v.Target, ErasedToken, v.Task)
	}
	if v.Repeat {
		return VerdictSubject(v.Agent, v.Target, RepeatToken, v.Task)
	}
	return VerdictSubject(v.Agent, v.Target, string(v.Status), v.Task)
}

// MaxResultBytes limits a verdict's Result. A larger one is left out, and the evidence says so.
const MaxResultBytes = 16 << 10

// Approvals says how many different people must approve a task, and who has.
type Approvals struct {
	Required int      `json:"required"`
	By       []string `json:"by,omitempty"`
}

// Missing is how many more people must approve.
func (a Approvals) Missing() int { return max(a.Required-len(a.By), 0) }

// Resource names what a write made or changed, as far as it is known.
type Resource struct {
	ID      string `json:"id,omitempty"`
	Version string `json:"version,omitempty"`
	URL     string `json:"url,omitempty"`
}

// Digest holds the SHA-256 of the compared fields on each side.
type Digest struct {
	Sent  string `json:"sent"`
	Found string `json:"found"`
}

// Difference is one compared field whose two sides differ. Long values are cut.
type Difference struct {
	Field string          `json:"field"`
	Sent  json.RawMessage `json:"sent"`
	Found json.RawMessage `json:"found"`
	// Note says what the two values cannot: that the remote lacks the field, or that it could not be compared.
	Note string `json:"note,omitempty"`
}

// Evidence is one thing that happened to a task.
type Evidence struct {
	At time.Time `json:"at"`
	// Step says what was done, such as admit, approval, lookup, read, write or decision. New steps may be added.
	Step    string `json:"step"`
	Outcome string `json:"outcome"`
	// Send is the number of the claim that a write step is about, from 1.
	Send       int    `json:"send,omitempty"`
	HTTPStatus int    `json:"http_status,omitempty"`
	Detail     string `json:"detail,omitempty"`
	// Cause is set if a request failed in the network. Detail then has the network library's own text.
	Cause Cause `json:"cause,omitempty"`
	// By is who made a decision.
	By string `json:"by,omitempty"`
	// Forced is true for a decision that was to hold whatever the target showed.
	Forced bool `json:"forced,omitempty"`
	// Count goes with the step "omitted", which stands for that many entries of a long history.
	Count int `json:"count,omitempty"`
}

// Cause is the way in which a request failed in the network. New causes may be added.
type Cause string

// The causes. After the last two, the request may have reached the target.
const (
	CauseHostNotFound      Cause = "host_not_found"
	CauseConnectionRefused Cause = "connection_refused"
	CauseNoConnection      Cause = "no_connection"
	CauseBadCertificate    Cause = "bad_certificate"
	CauseHandshakeFailed   Cause = "handshake_failed"
	CauseConnectionBroke   Cause = "connection_broke"
	CauseAnswerUnreadable  Cause = "answer_unreadable"
)

// Problem is an RFC 9457 problem.
type Problem struct {
	Type   string `json:"type,omitempty"`
	Title  string `json:"title,omitempty"`
	Status int    `json:"status,omitempty"`
	Detail string `json:"detail,omitempty"`
}

// Error makes a problem usable as an error.
func (p *Problem) Error() string {
	if p.Title == "" || p.Detail == "" {
		return p.Title + p.Detail
	}
	return p.Title + ": " + p.Detail
}
