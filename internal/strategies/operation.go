package strategies

import (
	"context"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// Operation is one intent bound to its target's profile: all that the chain may do to the outside world.
// Its methods report failure as a value, never as absence.
type Operation interface {
	// Plan describes the operation for this intent.
	Plan() Plan
	// Lookup searches for the resource by its business key, following pages until one has a match.
	Lookup(ctx context.Context, k Known) Observation
	// Read fetches the resource with the id k.ID.
	Read(ctx context.Context, k Known) Observation
	// Job reads the state of the job k.Job.
	Job(ctx context.Context, k Known) Observation
	// Send makes the write request, at most once, within the window.
	Send(ctx context.Context, k Known, w Window) task.Response
}

// Plan is what a profile says about one intent.
type Plan struct {
	Rules
	// Unfilled is true if the intent lacked the values of its "from" when the plan was made. It is then unbound.
	Unfilled bool
	// Unbound is set, and nothing below it is, if the intent has no operation to run.
	Unbound *Unbound
	// NeedsPrepare is true until a write that the target may not offer has been checked.
	NeedsPrepare bool

	Kind       task.Kind
	Guarantees task.Guarantees
	Retry      task.Retry

	// LowRisk allows a write to be confirmed unverified when nothing could verify it.
	LowRisk bool
	// NeedsApproval is true for high risk, for an intent that asks, and unless "approval" is exactly false.
	NeedsApproval bool
	// Approvals is how many different people must approve. Zero means one.
	Approvals int
	// RequestDigest identifies what an approval covers: the write's method, address, headers and body, without
	// credentials and $sent_at. It is only needed if NeedsApproval is true.
	RequestDigest string
	// Recheck says when a task in review is observed again.
	Recheck Recheck

	// ResourceKey is the value of "resource_key", or empty if the operation has none.
	ResourceKey string
	// Replaces makes an update yield to a later one that has been applied.
	Replaces bool
	// Clears is true for an update that may remove what its body leaves out, which no compared field shows.
	Clears bool
	// DuplicateWindow is for how long a create keeps the same one from being made under a new key.
	DuplicateWindow time.Duration
	// AllowsRepeats is true if the profile says that identical creates are meant, by a duplicate_window of zero.
	AllowsRepeats bool

	// ID is the resource's id where it is known before the send: a chosen one, or params.id.
	ID string

	// LookupRequest is a digest of the lookup's first request, or empty if there is no lookup.
	LookupRequest string
	// LookupFirst is false if the lookup is kept for recovery only.
	LookupFirst bool
	// LookupByToken is true if the lookup searches for the task's token, so that it cannot find another task's write.
	LookupByToken bool
	Listing       Listing
	// HasRead is true if the operation has a read, and ReadNeedsID if that read uses the resource's id.
	HasRead, ReadNeedsID bool
	// ReadIsTentative is true if the read is used only once it has worked before the send.
	ReadIsTentative bool
	// Compares is true if the profile names fields to compare.
	Compares bool
	// MayReplace is true for a create that may be an upsert: its read could find a resource from before the
	// send, and neither a precondition nor a lookup rules that out.
	MayReplace bool
	// SendsUnchecked is true for an update, or such a create, whose body has compared fields, and also members
	// that none of them is sure to read.
	SendsUnchecked bool
	// ReadWait is how long a stale or missing answer is put down to lag. It has its default even without a read.
	ReadWait time.Duration
}

// LacksOperation reports whether the profile lacks the intent's target or operation, which a reload may add.
func (p Plan) LacksOperation() bool {
	return p.Unbound != nil && p.Unbound.Reason != wire.InvalidIntent
}

// Rules is what a worker's settings say about an intent, whether or not it has an operation to run.
type Rules struct {
	// NotAllowed is true if the agent's policy does not allow the operation, or no longer does.
	NotAllowed bool
	// Quota is the agent's quota as it is written in the configuration, or empty if it has none.
	Quota string
	// Ordered is true if the operation is ordered.
	Ordered bool
	// StaleFor is how long a server that is no longer the leader may still answer reads. Zero without replicas.
	StaleFor time.Duration
	// Lease is how long a silent worker keeps a message, and Retention how long a finished task is kept at least.
	Lease, Retention time.Duration
}

// Unbound says why an intent has no operation to run.
type Unbound struct {
	// ForAnother is true if only another running worker may deal with the intent. The rules never see such a plan.
	ForAnother bool

	// Reason is UnknownTarget, UnknownOperation or InvalidIntent.
	Reason wire.Reason
	Cause  string
}

// Recheck is the schedule on which a task in review is observed again: first After it went to
// review, then at doubling intervals until For has passed. A For of zero turns it off.
type Recheck struct{ After, For time.Duration }

// Known is what a task has learned that expressions can see.
type Known struct {
	// ID is $id, or empty.
	ID string
	// SentAt is $sent_at: the first send's claim, or zero before it.
	SentAt time.Time
	// ExcludedIDs are resources that a person has said are not this write. A lookup drops them before
	// it decides whether to read the next page.
	ExcludedIDs []string
	// Job is the Job of the write's response.
	Job string
	// Response is $response as JSON text, or empty if the task has not kept one.
	Response string

	// The rest is for a lookup by name or content. Brief has it read little of a long list. Items that were
	// created before Since or, if that is zero, longer ago than Within, are of no interest, unless it is
	// ForAbsence and has found no match.
	Brief, ForAbsence bool
	Since             time.Time
	Within            time.Duration
}

// Window is the time that a claim allows its send.
type Window struct {
	// StartBy is the last moment at which the request's first byte may leave.
	StartBy time.Time
	// Deadline is the last moment at which any byte may leave, and the end of the wait for an answer.
	Deadline time.Time
}

// Observation is what a lookup or a read saw.
type Observation struct {
	// Failure is nil if the look was complete. Otherwise the other fields mean nothing.
	Failure *task.Response
	// HTTPStatus is that of the last answer.
	HTTPStatus int
	// Items is empty if the resource is absent. A read has one at most, a lookup a bounded number.
	Items []Item
	// HasAge is true if a cache gave the response, and Age is then how old the cache says that it is.
	// Of several pages, the oldest counts.
	HasAge bool
	Age    time.Duration
	// Job is set, in place of Items, when a job was read.
	Job JobStatus
	// Others is set likewise for that source.
	Others []Other

	// Partial is true if there may be more than is given, which a lookup by key never says. A list's matches
	// that were created after CompleteAfter are still all there, unless that is zero.
	Partial       bool
	CompleteAfter time.Time
	// ServerTime is the Date of a list's first page, or zero.
	ServerTime time.Time
}

// JobStatus is what a target says of a job.
type JobStatus struct {
	State task.JobState
	// ResourceID is the value of "job.resource_id", if it has one.
	ResourceID string
	// RetryAfter is the wait that the target named before the job is read again.
	RetryAfter time.Duration
	// Problem holds the response about a job that has failed.
	Problem *wire.Problem
}

// Item is one remote resource, held against what the intent sends.
type Item struct {
	Resource   wire.Resource
	Comparison task.Comparison
	Result     task.Result
	// Snapshot is set for the read of an update or a delete that needs approval.
	Snapshot task.Snapshot
	// A lookup by name or content also says when an item was created, if it knows, and whether the list
	// shows it with other content than the write's.
	CreatedAt time.Time
	Differs   bool
}
