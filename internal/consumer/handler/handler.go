// Package handler takes one delivered message, an intent or a decision, as far as it can go. Its
// order is fixed: record, then publish the verdict, and only then let the message be acknowledged.
// Redelivery repairs a crash between any two steps. What to do is for strategies.Admit and
// strategies.Next to say: this package only carries that out.
package handler

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/rs/zerolog"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// Store keeps tasks, locks, timers and wait lists. A save is a compare-and-set on the value's KVRevision,
// which it advances. It fails with task.ErrConflict if somebody else came first.
type Store interface {
	NoticeStore

	// Load fails with task.ErrMissing only if there certainly is no task under the key.
	Load(ctx context.Context, recordKey string) (*task.Task, error)
	Save(ctx context.Context, t *task.Task) error
	// LoadLock gives a lock that names no task if there is none.
	LoadLock(ctx context.Context, name string) (task.Lock, error)
	SaveLock(ctx context.Context, name string, l *task.Lock) error
	// LoadDuplicates gives an empty list if there is none. An unreadable one comes with its error.
	LoadDuplicates(ctx context.Context, name string) (task.DuplicateList, error)
	SaveDuplicates(ctx context.Context, name string, list task.DuplicateList) error
	// ReserveRoom asks for room for that many bytes of values. It makes no request.
	ReserveRoom(bytes int) strategies.Room

	SetTimer(ctx context.Context, t task.Timer) error
	ClearTimer(ctx context.Context, taskID string) error

	// AddWaiter keeps the position of an entry that is there already.
	AddWaiter(ctx context.Context, w task.Waiter) error
	RemoveWaiter(ctx context.Context, w task.Waiter) error
	// Waiters yields the entries of a list in their order. It reads each only when it is asked for.
	Waiters(ctx context.Context, list task.List) iter.Seq2[task.Waiter, error]
	// EachWaiter calls visit for every entry of a list, perhaps for several at once.
	EachWaiter(ctx context.Context, list task.List, visit func(task.Waiter) error) error
}

// Backlog tells of intents that have not run yet. Only dependencies and ordered operations need it.
type Backlog interface {
	// NextIntent returns a target's first stored intent at or after a sequence, and IntentAt the one with a
	// sequence. Both return nil if there is none. The message's Intent is nil if it cannot be parsed.
	NextIntent(ctx context.Context, target string, from uint64) (*task.Message, error)
	IntentAt(ctx context.Context, seq uint64) (*task.Message, error)
	// QueuedBefore reports whether an agent's key is that of an intent which is stored before a sequence,
	// and has not been answered as invalid. The target may be "*".
	QueuedBefore(ctx context.Context, owner task.Owner, target, key string, seq uint64) (bool, error)
	// RepeatedBefore reports whether an intent that was stored before a sequence has been answered as a
	// repeat of the task.
	RepeatedBefore(ctx context.Context, t *task.Task, seq uint64) (bool, error)
	// UnboundDeadLetters returns the ids of a target's tasks that have become dead letters for lack of
	// their operation, after a position in the queue. It also returns the position that it has got to.
	UnboundDeadLetters(ctx context.Context, target string, after uint64) (ids []string, position uint64, err error)
}

// Outbox is where verdicts, the queues for people and decisions are stored. Every method may be
// called twice with the same value.
type Outbox interface {
	// Publish stores a verdict. It stores a final one once, however often it is called.
	Publish(ctx context.Context, v wire.Verdict) error
	// Latest returns the last verdict stored under an id, or nil.
	Latest(ctx context.Context, agent, target, id string) (*wire.Verdict, error)
	// Enqueue puts the task in the queue that its verdict calls for, if any.
	Enqueue(ctx context.Context, v wire.Verdict, rawIntent []byte) error
	// Dequeue removes the task's entries from before the verdict's revision.
	Dequeue(ctx context.Context, v wire.Verdict) error
	// Decide stores a decision.
	Decide(ctx context.Context, d task.Decision) error
	// Holds reports whether a message is still stored, and so will be delivered again.
	Holds(ctx context.Context, m task.Driver) (bool, error)
}

// Unbound says why an intent has no operation to run.
type Unbound = strategies.Unbound

// Binder joins an intent to its target's profile. It does no I/O.
type Binder func(agent, target string, in *intent.Intent, fingerprint string) Binding

// Binding is an intent's operation, or why it has none.
type Binding struct {
	Operation strategies.Operation
	Unbound   *Unbound
	// Prepare checks the write against what the target itself offers, and returns why it cannot be made,
	// or nil. It is nil itself if the profile is all that there is to check.
	Prepare func(context.Context) *Unbound
}

// Handler handles messages. It needs to keep nothing between them, and is safe for concurrent use, even on the same message.
type Handler struct {
	Store   Store
	Backlog Backlog
	Outbox  Outbox
	Bind    Binder
	// Policy is nil if every agent may do everything.
	Policy Policy
	// RunsElsewhere reports whether another running worker has an operation. It is nil if there is no other.
	RunsElsewhere func(ctx context.Context, target, operation string) (bool, error)
	// CallerWaits reports whether the caller of a call is known to wait for it.
	CallerWaits func(ctx context.Context, t *task.Task) (bool, error)
	// Order is nil for a target that has no profile.
	Order *Order
	// Flow returns flow control's permit for one run of a task.
	Flow func(t *task.Task) Permit
	// Follow gives the context for one run of a task, and what to call with the outcome when it ends.
	Follow func(ctx context.Context, t *task.Task) (context.Context, func(error))

	Now func() time.Time
	// Sleep waits, and fails if the context ends first.
	Sleep func(context.Context, time.Duration) error
	// Stopping reports that the worker is shutting down, and should claim no more sends.
	Stopping func() bool
	// KeepBodies reports whether finished tasks keep the body of their intent.
	KeepBodies func() bool

	// Offline makes a handler for the backlog of a target that is held. It makes no request.
	Offline bool
	// StaleFor is how long a server that is no longer the leader may still answer reads. Zero without replicas.
	StaleFor time.Duration
	// Lease is how long a silent worker keeps a message.
	Lease time.Duration
	// Retention is how long a finished task is kept at least.
	Retention time.Duration
	Log       zerolog.Logger
}

// Delivery is one delivery of a stored message.
type Delivery struct {
	// Agent is empty for a decision.
	Agent, Target string
	Seq           uint64
	StoredAt      time.Time
	Data          []byte
	// Trace is an intent's W3C trace context, by header name. Its task keeps it.
	Trace map[string]string
	// Fresh is true only if no worker can have seen the message before.
	Fresh bool
	// Enter takes one of the target's "concurrency" slots for the task's agent, unless the message has one.
	// If none is free, it returns when to come back.
	Enter func(agent string) (comeBack time.Time, ok bool)
	// Exit frees the slot early, when all that is left is to store the outcome.
	Exit func()
}

// Disposition is what becomes of a delivered message.
type Disposition int

const (
	// Ack removes the message: all that it asked for is stored.
	Ack Disposition = iota + 1
	// Defer has the message delivered again at Result.At.
	Defer
	// Leave says nothing to the server, because another holder of the message is at work.
	Leave
)

// Result says what to do with a message that was handled without an error.
type Result struct {
	Disposition Disposition
	At          time.Time
}

// unreadablePoll is how often a message that waits for a record to be restored, or for a newer
// worker, is delivered again.
const unreadablePoll = 10 * time.Second

func (h *Handler) waitForRepair() Result {
	return Result{Disposition: Defer, At: h.Now().Add(min(h.Lease, unreadablePoll))}
}

// loadRecord is Store.Load for a task that may be missing or unreadable.
func (h *Handler) loadRecord(ctx context.Context, recordKey string) (strategies.Record, error) {
	t, err := h.Store.Load(ctx, recordKey)
	switch {
	case errors.Is(err, task.ErrMissing):
		_, cancelled := errors.AsType[*task.CancelledKey](err)
		return strategies.Record{Cancelled: cancelled}, nil
	case task.Unreadable(err):
		return strategies.Record{Unreadable: true}, nil
	}
	return strategies.Record{Task: t}, err
}
