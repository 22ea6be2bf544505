package fair

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// The server leases only what its consumer delivers. For an intent that overtakes, the workers do that among
// themselves: each publishes a Note when it takes one, puts it off or has removed it, and each applies all notes,
// its own included, in the order in which it hears them. The first to ask for an intent has it.
//
// Nothing of this is stored, and no promise rests on it. If a note is lost, two workers may hold one intent, as
// they can after any lease has lapsed, and the task's compare-and-set decides between them. If all workers
// forget an intent, it is still in the stream.

const (
	// maxLeasesPerAgent bounds the intents of one agent that have overtaken and are not finished.
	maxLeasesPerAgent = 4096
	// hearingDelay allows for workers hearing one note at slightly different times.
	hearingDelay = 100 * time.Millisecond
)

// Verb is what a note says.
type Verb string

const (
	// Take asks for intents, or renews the lease on them.
	Take Verb = "take"
	// PutOff gives intents up. Any worker may take them once they are due.
	PutOff Verb = "put_off"
	// Done says that intents need to overtake no more: they have been removed, or the consumer has delivered them.
	Done Verb = "done"
)

// Intent names a stored intent.
type Intent struct {
	Agent string `json:"agent"`
	Seq   uint64 `json:"seq"`
}

// Note is what one worker tells all.
type Note struct {
	Worker  string   `json:"worker"`
	Verb    Verb     `json:"verb"`
	Intents []Intent `json:"intents"`
	// For is how long the lease or the delay lasts. Unlike a time, it needs no agreement between clocks.
	For time.Duration `json:"for,omitempty"`
	// ID is set if the worker waits to hear this note.
	ID uint64 `json:"id,omitempty"`
}

// Grant is an intent that a Take has won.
type Grant struct {
	// First is true only if no worker has been heard to ask for the intent before.
	First bool
}

// Leases is what one worker knows about one target's overtaking intents. It is safe for concurrent use.
type Leases struct {
	mu    sync.Mutex
	bySeq map[uint64]lease
	// counts holds how many leases each agent has, and latest the highest sequence that was ever asked for.
	counts map[string]int
	latest map[string]uint64
	// No lease ends before nextDue.
	nextDue time.Time
}

// lease has no worker while its intent is put off.
type lease struct {
	agent, worker string
	until         time.Time
}

func (l lease) heldAt(now time.Time) bool { return l.worker != "" && now.Before(l.until) }

// NewLeases knows of no intent.
func NewLeases() *Leases {
	return &Leases{bySeq: map[uint64]lease{}, counts: map[string]int{}, latest: map[string]uint64{}}
}

// Apply takes in a note. For a Take it returns what the note's worker has won, by sequence.
func (l *Leases) Apply(note Note, now time.Time) map[uint64]Grant {
	l.mu.Lock()
	defer l.mu.Unlock()
	won := map[uint64]Grant{}
	for _, in := range note.Intents {
		old := l.bySeq[in.Seq]
		isHolder := old.worker == note.Worker
		switch {
		case note.Verb == Done:
			l.drop(in.Seq)
		case note.Verb == PutOff && isHolder:
			l.set(in.Seq, lease{agent: in.Agent, until: now.Add(note.For)})
		case note.Verb == Take && (isHolder || !old.heldAt(now.Add(hearingDelay))):
			won[in.Seq] = Grant{First: in.Seq > l.latest[in.Agent]}
			l.latest[in.Agent] = max(l.latest[in.Agent], in.Seq)
			l.set(in.Seq, lease{agent: in.Agent, worker: note.Worker, until: now.Add(note.For)})
		}
	}
	return won
}

// Has reports whether an intent is held or put off. If so, Due will name it unless it is finished.
func (l *Leases) Has(seq uint64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, has := l.bySeq[seq]
	return has
}

// Full reports whether no more of an agent's intents may overtake.
func (l *Leases) Full(agent string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.counts[agent] >= maxLeasesPerAgent
}

// Check is for an intent that the consumer has delivered. It reports whether a worker has that in hand
// already, and whether any may ever have had it.
func (l *Leases) Check(in Intent, now time.Time) (held, seen bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.bySeq[in.Seq].heldAt(now), in.Seq <= l.latest[in.Agent]
}

// Due returns up to n intents whose delay is over or whose worker has fallen silent, the longest overdue first.
// It leaves out those up to the sequence that the consumer has delivered, since the server brings them back.
func (l *Leases) Due(n int, delivered uint64, now time.Time) []Intent {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now.Before(l.nextDue) {
		return nil
	}
	var due []Intent
	l.nextDue = now.Add(time.Hour)
	for seq, entry := range l.bySeq {
		if seq <= delivered && !entry.heldAt(now) {
			l.drop(seq)
			continue
		}
		l.noteEnd(entry.until)
		if !now.Before(entry.until) {
			due = append(due, Intent{entry.agent, seq})
		}
	}
	slices.SortFunc(due, func(a, b Intent) int { return l.bySeq[a.Seq].until.Compare(l.bySeq[b.Seq].until) })
	return due[:min(n, len(due))]
}

// Forget drops the agents of which the consumer has delivered every intent that ever overtook.
func (l *Leases) Forget(delivered uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.latest, func(_ string, seq uint64) bool { return seq <= delivered })
}

func (l *Leases) set(seq uint64, entry lease) {
	l.drop(seq)
	l.bySeq[seq] = entry
	l.counts[entry.agent]++
	l.noteEnd(entry.until)
}

func (l *Leases) noteEnd(until time.Time) {
	if until.Before(l.nextDue) {
		l.nextDue = until
	}
}

func (l *Leases) drop(seq uint64) {
	entry, has := l.bySeq[seq]
	if !has {
		return
	}
	delete(l.bySeq, seq)
	l.counts[entry.agent]--
	if l.counts[entry.agent] == 0 {
		delete(l.counts, entry.agent)
	}
}
