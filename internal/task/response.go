package task

import (
	"fmt"
	"time"

	"github.com/writeproof/writeproof/client/wire"
)

// Class is what a response means.
type Class string

const (
	// OK means that the target accepted the request. It proves nothing about the content.
	OK Class = "ok"
	// Throttled asks us to come back later.
	Throttled Class = "throttled"
	// Unauthorized means that the target refuses our credentials.
	Unauthorized Class = "unauthorized"
	// Stale means that a precondition failed, or that the resource is there already.
	Stale Class = "stale"
	// Refused means that the target says it did nothing.
	Refused Class = "refused"
	// Unknown means that the request may or may not have been applied.
	Unknown Class = "unknown"
	// Unsent means that the request provably never reached the target. No profile can give it.
	Unsent Class = "unsent"
)

// Flag is the value of a response's dedup flag.
type Flag string

const (
	// NoFlag means that the response does not say that it is a duplicate.
	NoFlag Flag = ""
	// Deduplicated means that the target says it created nothing.
	Deduplicated Flag = "deduplicated"
	// UnreadableFlag means that the profile's expression for the flag failed.
	UnreadableFlag Flag = "unreadable"
)

// Response is the outcome of one request. Its texts are truncated and hold no secret.
type Response struct {
	Class Class `json:"class,omitempty"`
	// HTTPStatus is shown to people, and no rule reads it. It is zero for a target that does not speak HTTP.
	HTTPStatus int `json:"http_status,omitempty"`
	// ID is the resource's id, if the response to a write gives one.
	ID   string `json:"id,omitempty"`
	Flag Flag   `json:"flag,omitempty"`
	// NotFound is true if a write was refused because its resource does not exist.
	NotFound bool `json:"not_found,omitempty"`
	// Created is the value of "write.created" for an accepted write. False does not prove that nothing was created.
	Created *bool `json:"created,omitempty"`
	// Queued is true if the target accepted the write and says that it has not applied it yet.
	Queued bool `json:"queued,omitempty"`
	// Job names the job that will apply an accepted write. Only the target package interprets it.
	Job string `json:"job,omitempty"`

	// NoUserToken is true if the request never left, because its user's token could not be had. Its class is
	// Unauthorized if the source knows no such user, and otherwise Unsent.
	NoUserToken bool `json:"no_user_token,omitempty"`
	// TokenRenewed is true if the target refused an access token, and the next request will have a new one.
	TokenRenewed bool `json:"token_renewed,omitempty"`

	// OfUser is true for a failure that is about one end user's token or limits, and says nothing about the target.
	OfUser bool `json:"-"`
	// Transient is true for a failed observation that may well work if it is made again at once.
	Transient bool `json:"-"`
	// RetryAfter is the wait that the target named, or zero if it named none that is positive.
	RetryAfter time.Duration `json:"-"`
	// Detail names the cause of any class but OK in a few words: "no answer within 30s".
	Detail string `json:"-"`
	// Cause is set if the network is at fault. It is shown to people, and no rule reads it.
	Cause wire.Cause `json:"-"`
	// Problem is the target's own error, if it sent one.
	Problem *wire.Problem `json:"-"`
	// ToolError is true if an MCP server answered with an error. Whatever the class, the server is up.
	ToolError bool `json:"tool_error,omitempty"`
	// Over is true if the transport knows that nothing more can come of the request, however long before or after
	// its deadline that is: the server has answered it, or the server's process has gone.
	Over bool `json:"-"`
	// Result is set for an accepted write whose operation has neither a read nor a lookup.
	Result Result `json:"-"`
	// Receipt is set for any other accepted write whose "result" uses $response.
	Receipt Receipt `json:"-"`
}

// Receipt is what a task keeps of an accepted write's response until it ends, for the sake of
// $response. The write may be read back much later, and by another worker.
type Receipt struct {
	// Result is set if the response alone decides the result. It stands, whatever is read back.
	Result Result `json:"result,omitzero"`
	// Body is the response as JSON text, if the result also depends on what is read back.
	Body string `json:"body,omitempty"`
}

// WithStatus ends a clause such as "the target refused the write" with the HTTP status, if there is one.
func (r Response) WithStatus(clause string) string {
	if r.HTTPStatus == 0 {
		return clause
	}
	return fmt.Sprintf("%s with HTTP %d", clause, r.HTTPStatus)
}

// WhyUnauthorized is a clause about a response of that class. What was asked, such as " for the read", may be empty.
func (r Response) WhyUnauthorized(asked string) string {
	if r.NoUserToken {
		return "the source of user_token knows no such user"
	}
	return r.WithStatus("our credentials were refused" + asked)
}

// TurnsDown reports whether the target says that it has done nothing, for a reason that the worker cannot mend.
func (r Response) TurnsDown() bool {
	return r.Class != OK && r.Class != Unknown && !r.NeverLeft() && !r.TokenRenewed
}

// NeverLeft reports whether the request provably did not reach the target.
func (r Response) NeverLeft() bool { return r.Class == Unsent || r.NoUserToken }

// NamesWait reports whether a request that did nothing comes with a time to try again. It uses up no attempt.
func (r Response) NamesWait() bool {
	return (r.Class == Throttled || r.Class == Unsent) && r.RetryAfter > 0
}

// Result is the value of an operation's "result" expression, or the reason why there is none.
type Result struct {
	// Value is JSON text.
	Value string `json:"value,omitempty"`
	Error string `json:"error,omitempty"`
}

// Comparison is the outcome of comparing remote content with what was sent.
type Comparison struct {
	// Content is Match or Mismatch, or Unverified if not one field could be compared.
	Content  wire.Content `json:"content,omitempty"`
	Compared []string     `json:"compared,omitempty"`
	Skipped  []string     `json:"skipped,omitempty"`
	// Unchecked lists the members of the body as sent that no compared field reads.
	Unchecked []string          `json:"unchecked,omitempty"`
	Digest    wire.Digest       `json:"digest,omitzero"`
	Diff      []wire.Difference `json:"diff,omitempty"`
	// Basis is a digest of the profile and of its compared fields, so that a later verification can
	// tell a changed resource from a changed profile. The first release does not record it.
	Basis string `json:"basis,omitempty"`
}

// JobState is how far a target's job has come.
type JobState string

// The states of a job. A profile gives the first three.
const (
	JobRunning JobState = "running"
	JobDone    JobState = "done"
	JobFailed  JobState = "failed"
	// JobUnknown means that the job could not be read, was still running after "job.wait", or ended with errors in some part.
	JobUnknown JobState = "unknown"
)
