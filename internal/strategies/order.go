package strategies

import (
	"time"

	"github.com/writeproof/writeproof/internal/clock"
	"github.com/writeproof/writeproof/internal/task"
)

// The ordered tasks of one resource form a line, and each starts when those ahead of it are final.
// Intents are delivered in any order, so a task's entry is often added by the worker of a later one,
// before the task itself has run.

// longestLinePoll caps the time between two looks at a line whose head has not arrived.
const longestLinePoll = 5 * time.Second

// fillLines makes sure that every ordered task that was stored before this one has its place.
func (e *evaluation) fillLines() Action {
	if e.plan.Ordered && e.t.MayJoinLine() && !e.linesFilled {
		return FillLines{}
	}
	return nil
}

func (e *evaluation) awaitTurn() Action {
	if e.plan.Ordered && e.plan.ResourceKey != "" && e.t.MayJoinLine() {
		e.t.JoinLine(task.LineOf(e.t.Target, e.plan.ResourceKey))
		if len(e.t.Dependencies) > 0 || e.t.Driver.Decision {
			return JoinLine{} // its place was not known when its intent was in the queue
		}
	}
	switch {
	case !e.t.AwaitsTurn():
		return nil
	case e.line == nil:
		return ReadLine{}
	case e.line.Head == e.t.ID:
		e.t.HeadLine()
		return nil
	}
	if action := e.expireBeforeStart(); action != nil {
		return action
	}
	e.t.WaitFor(e.line.Head)
	if e.line.State != Absent {
		return e.suspend(e.t.Line)
	}
	// The head's entry was added for it, and its own record does not name the line yet. If it ends now it
	// wakes nobody, so this task has to poll.
	waited := e.now.Sub(clock.Later(e.t.UpdatedAt, e.t.AdmittedAt()))
	return e.waitUntil(e.now.Add(min(max(waited/2, shortestPoll), longestLinePoll)))
}
