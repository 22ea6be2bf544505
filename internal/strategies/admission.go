package strategies

import (
	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// Admission is what Admit says: a question for the store, or what the intent is. Prepare and ComeBack mean
// the same here as they do for Next.
type Admission interface{ admission() }

// Questions, whose answers go into Stored.
type (
	// FindAnswer asks whether the message has a verdict under its own id, as an invalid one gets.
	FindAnswer struct{}

	// LoadKey asks what the store holds under the intent's key.
	LoadKey struct{}

	// FindMessage asks whether a message is still stored, and so has not been acknowledged.
	FindMessage struct{ Message task.Driver }

	// FindEarlier asks whether a valid intent with the same key is queued before this one.
	FindEarlier struct{}

	// FindVerdict asks for the last verdict on the task with that id.
	FindVerdict struct{ Task string }
)

// What an intent can be.
type (
	// Drive says that the intent makes this task, or has made it. A new one has not been saved yet.
	Drive struct{ Task *task.Task }

	// Amend says that the intent changes what is under its key. It is admitted again once that is saved.
	Amend struct {
		Task *task.Task
		// Err is set if the change was an illegal transition, which is a bug.
		Err error
	}

	// TryAgain says that the intent makes this task in place of Old, a call that has changed nothing.
	TryAgain struct{ Task, Old *task.Task }

	// Repeat says that another intent has made this task, whose verdict is the answer.
	Repeat struct {
		Task *task.Task
		// NeedsDriver is true if the task has work left, and no message that would bring a worker to it.
		NeedsDriver bool
	}

	// KeyReused says that the key belongs to a task with other content.
	KeyReused struct{ Verdict wire.Verdict }

	// Invalid says that the intent cannot be carried out as it is written. Its key stays free.
	Invalid struct{ Verdict wire.Verdict }

	// Misaddressed says that the intent's subject leaves no place to publish a verdict.
	Misaddressed struct{ Verdict wire.Verdict }

	// Damaged says that people must be told that the key's record is damaged. The intent stays stored.
	Damaged struct{ Verdict wire.Verdict }

	// AwaitRepair says that the intent stays stored until its key's record can be read.
	AwaitRepair struct{}

	// Ignore says that the intent has been answered before.
	Ignore struct{}
)

func (FindAnswer) admission()   {}
func (LoadKey) admission()      {}
func (FindMessage) admission()  {}
func (FindEarlier) admission()  {}
func (FindVerdict) admission()  {}
func (Prepare) admission()      {}
func (ComeBack) admission()     {}
func (Drive) admission()        {}
func (Amend) admission()        {}
func (TryAgain) admission()     {}
func (Repeat) admission()       {}
func (KeyReused) admission()    {}
func (Invalid) admission()      {}
func (Misaddressed) admission() {}
func (Damaged) admission()      {}
func (AwaitRepair) admission()  {}
func (Ignore) admission()       {}
