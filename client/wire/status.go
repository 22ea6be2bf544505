package wire

// Status says where a task stands.
type Status string

const (
	// Pending means that nothing has been sent yet. Seen only in repeats and status replies.
	Pending Status = "pending"
	// Submitted means that a send has been claimed and may have reached the target. Only a recorded
	// response or an observation ends this state; a lost lease does not. Seen only in repeats and status replies.
	Submitted Status = "submitted"
	// AwaitingApproval is left when a person approves or declines.
	AwaitingApproval Status = "awaiting_approval"
	// NeedsReview means that the outcome could not be proved. It is left when a person resolves it.
	NeedsReview Status = "needs_review"
	// DeadLetter means that the write could not be made and changed nothing. It is left by a replay,
	// a discard or a cancel.
	DeadLetter Status = "dead_letter"
	// Confirmed is final: the write is there.
	Confirmed Status = "confirmed"
	// Rejected is final: nothing was changed.
	Rejected Status = "rejected"
	// Conflict is final: something else is in the way, and nothing was changed.
	Conflict Status = "conflict"
	// Abandoned is final: a person closed the task. The write may be there.
	Abandoned Status = "abandoned"
)

// Statuses lists every status, from a task's start to its end.
func Statuses() []Status {
	return []Status{Pending, Submitted, AwaitingApproval, NeedsReview, DeadLetter, Confirmed, Rejected, Conflict, Abandoned}
}

// Active reports whether a worker is still at work on the task.
func (s Status) Active() bool { return s == Pending || s == Submitted }

// Final reports whether the task has ended for good.
func (s Status) Final() bool {
	return s == Confirmed || s == Rejected || s == Conflict || s == Abandoned
}

// Next is what should happen to a task in this status.
func (s Status) Next() Next {
	switch s {
	case Confirmed:
		return Done
	case Rejected, Conflict, Abandoned:
		return Revise
	case NeedsReview:
		return Review
	case DeadLetter:
		return Replay
	default:
		return Wait
	}
}

// Next says what should happen after a verdict.
type Next string

// What can come next.
const (
	Done   Next = "done"
	Revise Next = "revise" // a new intent, under a new key
	Wait   Next = "wait"
	Review Next = "review"
	Replay Next = "replay"
)

// Reason says why a task has its status.
type Reason string

// Reasons for Confirmed. Reviewed is also the reason for Abandoned.
const (
	Written        Reason = "written"
	AlreadyPresent Reason = "already_present"
	Recovered      Reason = "recovered"
	Reviewed       Reason = "reviewed"
)

// Reasons for Rejected.
const (
	InvalidIntent    Reason = "invalid_intent"
	TargetRefused    Reason = "target_refused"
	NotFound         Reason = "not_found"
	Declined         Reason = "declined"
	Expired          Reason = "expired"
	Discarded        Reason = "discarded"
	Cancelled        Reason = "cancelled"
	DependencyFailed Reason = "dependency_failed"
	NotAllowed       Reason = "not_allowed"
	QuotaExceeded    Reason = "quota_exceeded"
	CallerLeft       Reason = "caller_left"
)

// Reasons for Conflict.
const (
	KeyReused              Reason = "key_reused"
	ExistsWithOtherContent Reason = "exists_with_other_content"
	VersionChanged         Reason = "version_changed"
	Superseded             Reason = "superseded"
	PossibleDuplicate      Reason = "possible_duplicate"
)

// Reasons for AwaitingApproval and NeedsReview.
const (
	ApprovalRequired Reason = "approval_required"
	OutcomeUnknown   Reason = "outcome_unknown"
	ContentMismatch  Reason = "content_mismatch"
	SeveralMatches   Reason = "several_matches"
	Unverifiable     Reason = "unverifiable"
)

// TargetError is a reason for Abandoned: a tool has answered a call with an error, and may have written all the same.
// A call can also be abandoned for any reason of NeedsReview.
const TargetError Reason = "target_error"

// Reasons for DeadLetter. A call that has one of them is Rejected instead.
const (
	AttemptsExhausted Reason = "attempts_exhausted"
	Unauthorized      Reason = "unauthorized"
	UnknownTarget     Reason = "unknown_target"
	UnknownOperation  Reason = "unknown_operation"
)

// Reasons lists every reason.
func Reasons() []Reason {
	return []Reason{
		Written, AlreadyPresent, Recovered, Reviewed,
		InvalidIntent, TargetRefused, NotFound, Declined, Expired, Discarded, Cancelled, DependencyFailed, NotAllowed, QuotaExceeded, CallerLeft,
		KeyReused, ExistsWithOtherContent, VersionChanged, Superseded, PossibleDuplicate,
		ApprovalRequired, OutcomeUnknown, ContentMismatch, SeveralMatches, Unverifiable, TargetError,
		AttemptsExhausted, Unauthorized, UnknownTarget, UnknownOperation,
	}
}

// Content says whether the remote content is the intent's version.
type Content string

// What can be said of the remote content. Match and Mismatch are said only after it was read.
const (
	Match      Content = "match"
	Mismatch   Content = "mismatch"
	Unverified Content = "unverified"
)
