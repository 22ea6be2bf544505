package breaker

import "time"

// maxRemembered bounds each of a window's maps. It is above the highest breaker.after.
const maxRemembered = 1024

// Outcome is what a response says about the target as a whole.
type Outcome string

// The outcomes. Throttled is a response that names a time to wait.
const (
	Worked    Outcome = "worked"
	Failed    Outcome = "failed"
	Throttled Outcome = "throttled"
)

// Request stands for all of a task's writes, or for all of its lookups and reads.
type Request struct {
	Task  string `json:"task"`
	Write bool   `json:"write"`
}

// Window tells an outage from bad tasks. It holds the failures since the target last worked. The
// zero value is ready to use.
type Window struct {
	recent map[Request]entry
	// ownFault holds the requests that failed before another one worked. If they fail again, that
	// says nothing about the target.
	ownFault map[Request]bool
}

type entry struct {
	outcome Outcome
	at      time.Time
	// inRow is true until any request works, even a slow one that began before this one failed.
	inRow bool
}

// Add records a request that failed or was throttled.
func (w *Window) Add(r Request, o Outcome, now time.Time) {
	if w.recent == nil {
		w.recent = map[Request]entry{}
	}
	if _, known := w.recent[r]; known || len(w.recent) < maxRemembered {
		w.recent[r] = entry{o, now, true}
	}
}

// AddSuccess records a request that began at that time and worked. It reports whether the window changed.
func (w *Window) AddSuccess(write bool, began time.Time) (changed bool) {
	for r, e := range w.recent {
		switch {
		case r.Write && !write: // a read says nothing about writes
		case e.at.Before(began):
			if w.ownFault == nil || len(w.ownFault) >= maxRemembered {
				w.ownFault = map[Request]bool{}
			}
			delete(w.recent, r)
			w.ownFault[r], changed = true, true
		case e.inRow:
			w.recent[r], changed = entry{e.outcome, e.at, false}, true
		}
	}
	return changed
}

// Empty reports whether the window holds no failure.
func (w *Window) Empty() bool { return len(w.recent) == 0 }

// Has reports whether the request has failed and no later one has worked.
func (w *Window) Has(r Request) bool { return w.recent[r].outcome != "" }

// OwnFault reports whether the target has worked for another task since this request first failed.
func (w *Window) OwnFault(r Request) bool { return w.ownFault[r] }

// Counts are numbers of different tasks, without those whose failures are their own fault.
type Counts struct {
	// Failed counts all tasks that failed, and InRow those that did so since the latest success.
	Failed, InRow int
	// TurnedAway is InRow plus the tasks that were throttled since the latest success.
	TurnedAway int
	// Writes is true if a write is among the failures. Reads is true if any lookup or read is in the window.
	Writes, Reads bool
}

// Counts sums the window up.
func (w *Window) Counts() (c Counts) {
	for r, e := range w.recent {
		c.Reads = c.Reads || !r.Write
		if w.ownFault[r] || !r.Write && w.Has(Request{r.Task, true}) {
			continue
		}
		if e.inRow {
			c.TurnedAway++
		}
		if e.outcome == Failed {
			c.Writes = c.Writes || r.Write
			c.Failed++
			if e.inRow {
				c.InRow++
			}
		}
	}
	return c
}
