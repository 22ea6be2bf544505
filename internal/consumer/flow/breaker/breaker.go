// Package breaker is a target's circuit breaker, as a pure state machine: it does no I/O and reads
// no clock. All workers share one State. Each keeps its own Window of recent failures.
package breaker

import (
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

const (
	// headStart is how long a trial is reserved for one kind of task. Tasks that have failed and
	// tasks that have not been tried take turns, so that neither kind can keep the breaker open.
	headStart = 300 * time.Millisecond
	// costlyFactor is how many times rarer trials become when each may leave a task for a person.
	costlyFactor = 32
	// skipPreflightEvery is how often a trial sends without a read first, in case only reads are broken.
	skipPreflightEvery = 32
)

// Settings is a profile's breaker.
type Settings struct {
	// After is how many different tasks must fail to open the breaker. Zero turns it off.
	After int
	// SearchAfter is how long the breaker is open before a search may begin. Zero allows none.
	SearchAfter time.Duration
	// Wait gives the time to the next trial, after that many have failed.
	Wait func(failedTrials int) time.Duration
}

// State is the part of the breaker that is stored. The zero value is closed. Each transition returns
// the next state, which is equal to the old one if nothing changed.
type State struct {
	Outage Outage `json:"outage,omitzero"`
	// LastSearch is when a search last found a task that worked.
	LastSearch time.Time `json:"last_search,omitzero"`
}

// Outage describes an open breaker.
type Outage struct {
	Since time.Time `json:"since"`
	// Class, Cause, CauseCode and Specific describe the latest failure.
	Class     task.Class `json:"class"`
	Cause     string     `json:"cause"`
	CauseCode wire.Cause `json:"cause_code,omitempty"`
	Specific  bool       `json:"specific,omitempty"`
	// Writes is true once a write has failed. Only a write can then close the breaker.
	Writes bool `json:"writes,omitempty"`
	// Trials counts the trials that have failed, and Costly those that may have left a task for a person.
	Trials    int       `json:"trials,omitempty"`
	Costly    int       `json:"costly,omitempty"`
	NextTrial time.Time `json:"next_trial"`
	// TrialEnds is set while a trial runs. After that time its worker is presumed dead.
	TrialEnds time.Time `json:"trial_ends,omitzero"`
}

// Failure is a request that failed.
type Failure struct {
	Class task.Class
	// Cause is text for people. CauseCode is set too if the network is at fault.
	Cause     string
	CauseCode wire.Cause
	Write     bool
	// Specific is true if the response may be about this request alone, as a 500 or a 403 may be.
	Specific bool
	// Costly is true for an unclear send that cannot be repeated without a person.
	Costly bool
}

// Admission is what the breaker lets a task do.
type Admission int

const (
	// Wait means that the task must come back later.
	Wait Admission = iota
	// Pass means that the task may go on.
	Pass
	// Trial means that the task may go on if it is the first to store StartTrial.
	Trial
)

// Open reports whether the breaker is open.
func (s State) Open() bool { return !s.Outage.Since.IsZero() }

// Searching reports whether every task that has not been tried gets one try, although the breaker is
// open. That is the only way to find a good task among any number of bad ones. It happens when the
// failures may be the tasks' own, and either have lasted, or come soon after a search that succeeded.
func (s State) Searching(set Settings, now time.Time) bool {
	o := s.Outage
	return o.Specific && set.SearchAfter > 0 && (now.Sub(o.Since) >= set.SearchAfter || o.Since.Sub(s.LastSearch) < set.SearchAfter)
}

// Admit decides about a task, which has been tried on the target before or not. With Wait it also
// returns when to ask again.
func (s State) Admit(tried bool, set Settings, now time.Time) (Admission, time.Time) {
	if !s.Open() || set.After == 0 || !tried && s.Searching(set, now) {
		return Pass, time.Time{}
	}
	due := s.Outage.NextTrial
	if now.Before(s.Outage.TrialEnds) {
		due = now.Add(headStart)
	} else if triedGoFirst := s.Outage.Trials%2 == 1; tried != triedGoFirst {
		due = due.Add(headStart)
	}
	if due.After(now) {
		return Wait, due
	}
	return Trial, time.Time{}
}

// NeedsPreflight reports whether a send should follow a read that works, because the latest failure
// was unclear and another would probably be so too.
func (s State) NeedsPreflight(trial bool) bool {
	return s.Outage.Class == task.Unknown && (!trial || (s.Outage.Trials+1)%skipPreflightEvery != 0)
}

// Failed takes a failure outside a trial, and how many different tasks have now failed.
func (s State) Failed(f Failure, failedTasks int, set Settings, now time.Time) State {
	switch {
	case !s.Open() && set.After > 0 && failedTasks >= set.After:
		s.Outage = Outage{Since: now, NextTrial: now.Add(set.Wait(0))}.with(f)
	case s.Searching(set, now) && !f.Specific:
		// This may be a real outage, so the search stops until a trial says otherwise.
		s.Outage = s.Outage.with(f)
		s.Outage.Trials, s.Outage.NextTrial = 0, now.Add(set.Wait(0))
	}
	return s
}

func (o Outage) with(f Failure) Outage {
	o.Class, o.Cause, o.Specific, o.Writes = f.Class, f.Cause, f.Specific, o.Writes || f.Write
	o.CauseCode = f.CauseCode
	return o
}

// Succeeded takes a request that worked. A read does not make up for failed writes, since many
// targets let anyone read.
func (s State) Succeeded(write bool, set Settings, now time.Time) State {
	if !s.Open() || s.Outage.Writes && !write {
		return s
	}
	if s.Searching(set, now) {
		s.LastSearch = now
	}
	s.Outage = Outage{}
	return s
}

// StartTrial keeps other trials out until ends, which also identifies this one.
func (s State) StartTrial(ends time.Time) State {
	s.Outage.TrialEnds = ends
	return s
}

// EndTrial takes a trial that ended without a result, so that the next task need not wait for it.
func (s State) EndTrial(ends time.Time) State {
	if s.Outage.TrialEnds.Equal(ends) {
		s.Outage.TrialEnds = time.Time{}
	}
	return s
}

// TrialFailed takes a trial's failure, and schedules the next trial.
func (s State) TrialFailed(ends time.Time, f Failure, set Settings, now time.Time) State {
	if !s.Outage.TrialEnds.Equal(ends) {
		return s
	}
	if skippedPreflight := s.NeedsPreflight(false) && !s.NeedsPreflight(true); skippedPreflight {
		f.Specific = false // nothing has shown that the target is up
	}
	o := s.Outage.with(f)
	o.Trials++
	wait := set.Wait(o.Trials)
	if willSearch := f.Specific && set.SearchAfter > 0; f.Costly && !willSearch {
		wait = max(wait, task.Retry{Backoff: set.Wait(0), MaxBackoff: costlyFactor * wait}.Delay(o.Costly+2))
		o.Costly++
	}
	o.NextTrial, o.TrialEnds = now.Add(wait), time.Time{}
	s.Outage = o
	return s
}

// TryNow makes the next trial due at once, and starts the waits between trials afresh.
func (s State) TryNow(now time.Time) State {
	if o := &s.Outage; s.Open() {
		o.Trials, o.Costly, o.NextTrial, o.TrialEnds = 0, 0, now, time.Time{}
	}
	return s
}
