package strategies

import (
	"time"

	"github.com/writeproof/writeproof/internal/task"
)

// Event is something that has happened to a task.
type Event interface{ event() }

// Events that begin a run.
type (
	// Started begins a run that drives an active task.
	Started struct {
		// Offline forbids every request.
		Offline bool
	}

	// CancelRequested begins a run that cancels a task. Seq is the sequence of the decision's message.
	CancelRequested struct {
		Decision task.Decision
		Seq      uint64
	}

	// TimerFired begins a run for a task that waits for a person.
	TimerFired struct{}

	// ListRechecked begins a run that finds out whether a task in a wait list can go on. In a line or among
	// a lock's waiters, no entry that is Present or Unknown is ahead of the task's.
	ListRechecked struct {
		List task.List
		// Dependency is the task that a list of dependents belongs to. It may be nil.
		Dependency *task.Task
	}
)

// Events that come before a task starts.
type (
	// OperationFound answers FindOperation.
	OperationFound struct{ OnOtherWorker bool }

	// Charged answers Charge.
	Charged struct{ Granted bool }

	// CallerAsked answers AskCaller.
	CallerAsked struct{ Waits bool }

	// LinesFilled answers FillLines and JoinLine.
	LinesFilled struct{}

	// DependenciesLoaded answers LoadDependencies, by key.
	DependenciesLoaded struct{ Found map[string]DependencyState }

	// RoomReserved answers ReserveRoom.
	RoomReserved struct{ Room Room }

	// Bound answers Bind and Prepare. Next gets the new plan with it.
	Bound struct{}

	// DuplicatesLoaded answers LoadDuplicates.
	DuplicatesLoaded struct {
		List task.DuplicateList
		// Unreadable says why the list could not be read. List then has no tasks.
		Unreadable error
		// Records holds, by id, the listed tasks that could be read. It may lack those outside the window.
		Records map[string]*task.Task
	}

	// DuplicatesSaved answers SaveDuplicates. Won is false if another task changed the list first.
	DuplicatesSaved struct{ Won bool }

	// LineRead answers ReadLine with the first entry that is not obsolete.
	LineRead struct {
		Head  string
		State EntryState
	}

	// SlotTaken answers TakeSlot. Held is true if the target is paused or its breaker open.
	SlotTaken struct{ Held bool }

	// NoSlot answers TakeSlot if the message should come back at another time.
	NoSlot struct{ Until time.Time }
)

// Room is the store's answer to a request for room.
type Room int

const (
	// RoomGranted means that the values may be stored.
	RoomGranted Room = iota + 1
	// RoomTaken means that other tasks have been granted all the room that the store had when it was last measured.
	RoomTaken
	// StoreFull means that the store had too little room then.
	StoreFull
)

// Other events.
type (
	// Permitted answers Acquire.
	Permitted struct {
		Step Step
		// NeedsPreflight is true if a send would probably get an unclear response now.
		NeedsPreflight bool
	}

	// Delayed answers Acquire or Observe if flow control, or a shutdown, does not allow it now.
	Delayed struct{ Until time.Time }

	// OutageChecked answers CheckOutage.
	OutageChecked struct{ Outage bool }

	// LockRead answers ReadLock.
	LockRead struct {
		Lock task.Lock
		// Unreadable says why the lock is of no use: it is damaged, or of a newer format.
		Unreadable error
		// Holder is what is stored under the key of the task that the lock names, if that is another task.
		Holder Record
	}

	// Locked answers TakeLock if the task now holds the lock.
	Locked struct{ Lock task.Lock }

	// LockLost answers TakeLock if the lock has changed since it was read.
	LockLost struct{}

	// Observed answers Observe. Began is when its first request started.
	Observed struct {
		Request Observe
		Began   time.Time
		Observation
		Held bool
	}

	// Responded answers Send.
	Responded struct {
		Send     int
		Response task.Response
		Held     bool
	}
)

func (Started) event()            {}
func (CancelRequested) event()    {}
func (TimerFired) event()         {}
func (ListRechecked) event()      {}
func (OperationFound) event()     {}
func (Charged) event()            {}
func (CallerAsked) event()        {}
func (LinesFilled) event()        {}
func (DependenciesLoaded) event() {}
func (RoomReserved) event()       {}
func (Bound) event()              {}
func (DuplicatesLoaded) event()   {}
func (DuplicatesSaved) event()    {}
func (LineRead) event()           {}
func (SlotTaken) event()          {}
func (NoSlot) event()             {}
func (Permitted) event()          {}
func (Delayed) event()            {}
func (OutageChecked) event()      {}
func (Locked) event()             {}
func (LockLost) event()           {}
func (LockRead) event()           {}
func (Observed) event()           {}
func (Responded) event()          {}
