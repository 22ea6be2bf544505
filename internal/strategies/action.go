package strategies

import (
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// Action is the one thing to do next.
type Action interface{ action() }

// Actions that come before a task starts. Each leads to another event.
type (
	// FindOperation asks whether another running worker has the task's operation.
	FindOperation struct{}

	// Charge takes the task from its agent's quota, as of when its intent was stored.
	Charge struct{}

	// AskCaller asks whether the caller of a call still waits.
	AskCaller struct{}

	// FillLines gives each ordered task up to this one its place in its line, in the order of their intents.
	FillLines struct{}

	// LoadDependencies reads the state of each dependency that the task has not seen confirmed.
	LoadDependencies struct{}

	// ReserveRoom asks the store for room for the values that the task is about to copy.
	ReserveRoom struct{ Bytes int }

	// Bind makes the plan again, for the task's intent as it is now. It does no I/O.
	Bind struct{}

	// LoadDuplicates reads the list of the tasks with this one's content, and their records. A new task is
	// saved first: that shows whether its key is new, and the list must name only tasks that exist.
	LoadDuplicates struct{}

	// SaveDuplicates stores that list, if it is still the one that was loaded.
	SaveDuplicates struct{ List task.DuplicateList }

	// JoinLine appends the task to its line, behind those that the same dependencies released and that
	// were stored before it.
	JoinLine struct{}

	// ReadLine finds the head of the task's line.
	ReadLine struct{}

	// TakeSlot waits for one of the target's "concurrency" slots.
	TakeSlot struct{}

	// Prepare checks the write against what the target itself offers, such as an MCP server's tools. It may
	// leave the plan unbound.
	Prepare struct{}
)

// Other actions that lead to another event.
type (
	// Acquire asks flow control for a permit.
	Acquire struct{ Step Step }

	// CheckOutage asks flow control whether the task's failure is the whole target's.
	CheckOutage struct{}

	// ReadLock reads the lock that the task names, and the record of the task that the lock names. A task that
	// is being driven is saved first, because a lock that names a task without an active record is free.
	ReadLock struct{}

	// TakeLock stores the lock, if it is still the one that was read.
	TakeLock struct{ Lock task.Lock }

	// Observe makes a request that changes nothing, once flow control permits its step.
	Observe struct {
		Source Source
		Known  Known
		Step   Step
		// Optional is true if the task goes on whatever the result, which is then left out of the evidence.
		Optional bool
		// Others is set for that source.
		Others OthersQuery
	}

	// Send saves the task, which holds the claim for send N. Only if that succeeds does it make the write request.
	Send struct {
		N      int
		Known  Known
		Window Window
		// Notice, if it names a list, is stored before the task.
		Notice task.Notice
	}
)

// Actions that end the run, and have the task saved.
type (
	// WaitUntil has the task run again at that time.
	WaitUntil struct{ At time.Time }

	// Wait says that the task is suspended until it is woken from that list.
	Wait struct{ List task.List }

	// AskPerson says that the task now waits for a person.
	AskPerson struct {
		Status wire.Status
		Reason wire.Reason
	}

	// Finish says that the task has ended.
	Finish struct {
		Status wire.Status
		Reason wire.Reason
	}

	// CancelRefused says that it is too late to cancel. The task goes on under its own driver.
	CancelRefused struct{}
)

// Actions that end the run, and leave the task as it is stored.
type (
	// ComeBack has the message delivered again at that time, perhaps to another worker.
	ComeBack struct{ At time.Time }

	// Wake says that a suspended task can go on, and needs a message to drive it.
	Wake struct{ Why string }

	// KeepWaiting says that the task is not to be woken. For holds the unfinished tasks that it was seen to wait for.
	KeepWaiting struct{ For []*task.Task }

	// NoChange says that there is nothing to save.
	NoChange struct{}

	// Abort says that the decision tried an illegal transition, which is a bug.
	Abort struct{ Err error }
)

func (FindOperation) action()    {}
func (Charge) action()           {}
func (AskCaller) action()        {}
func (FillLines) action()        {}
func (LoadDependencies) action() {}
func (ReserveRoom) action()      {}
func (Bind) action()             {}
func (LoadDuplicates) action()   {}
func (SaveDuplicates) action()   {}
func (JoinLine) action()         {}
func (ReadLine) action()         {}
func (TakeSlot) action()         {}
func (Prepare) action()          {}
func (Acquire) action()          {}
func (CheckOutage) action()      {}
func (TakeLock) action()         {}
func (ReadLock) action()         {}
func (Observe) action()          {}
func (Send) action()             {}
func (WaitUntil) action()        {}
func (Wait) action()             {}
func (ComeBack) action()         {}
func (Wake) action()             {}
func (KeepWaiting) action()      {}
func (AskPerson) action()        {}
func (Finish) action()           {}
func (CancelRefused) action()    {}
func (NoChange) action()         {}
func (Abort) action()            {}

// Source is the kind of request that observes a target. Its value is the step's name in the evidence.
type Source string

// The sources of an observation.
const (
	Lookup Source = "lookup"
	Read   Source = "read"
	Job    Source = "job"
	// Others asks the store, and not the target, which other tasks write to the same list.
	Others Source = "others"
)

// Step tells flow control what a task is about to do.
type Step int

const (
	// Preparing is all that leads up to a send: taking the lock, and the lookups and reads before it.
	Preparing Step = iota
	// Sending is the claim and the write request.
	Sending
	// Checking is a lookup or read that finds out what an earlier send has done.
	Checking
	// Rechecking is a lookup or read for a task that waits in review. It is delayed while the target
	// is held, is never the breaker's trial, and its result does not count toward the breaker.
	Rechecking
	// Answering is a lookup or read for a person's decision or a cancellation. Somebody is waiting for
	// the answer, so flow control is not asked.
	Answering
)
