package groupcommit

import "time"

// batchMode decides whether a group of writes goes as one atomic batch or as single messages. A batch
// is several times faster on a server that syncs every message. It halves the rate on one that does
// not, and is slower when writes often conflict. A client cannot ask which case applies, so it times the mode in
// use, and now and then gives the other a trial.
type batchMode struct {
	batch bool
	// usual times the mode in use since the last trial. The next trial begins when that reaches gap.
	usual, trial timing
	gap          time.Duration
	// wins counts the trials in a row that the mode in use has won. Each makes the gap four times as long.
	wins int
}

const (
	trialTime = 50 * time.Millisecond
	maxWins   = 4
	// trialGroup bounds a group of single messages until they have proved faster. On a slow disk that syncs, a
	// full group of them takes half a second.
	trialGroup = 32
)

type timing struct {
	writes int
	spent  time.Duration
}

func (t timing) perWrite() time.Duration { return t.spent / time.Duration(t.writes) }

func (m *batchMode) onTrial() bool { return m.usual.spent >= max(m.gap, trialTime) }

// batchNext reports whether the next group should go as a batch.
func (m *batchMode) batchNext() bool { return m.batch != m.onTrial() }

// groupLimit is the most writes that the next group may have.
func (m *batchMode) groupLimit() int {
	if m.batchNext() || !m.batch && m.wins > 0 {
		return maxGroup
	}
	return trialGroup
}

// took records the time of the group that batchNext was last asked about.
func (m *batchMode) took(writes int, spent time.Duration) {
	t := &m.usual
	if m.onTrial() {
		t = &m.trial
	}
	t.writes += writes
	t.spent += spent
	if m.trial.spent < trialTime {
		return
	}
	singly, batched := m.usual, m.trial
	if m.batch {
		singly, batched = batched, singly
	}
	// Timings on a busy machine are rough. Batches must win clearly, since they do wherever they help.
	next := batchMode{batch: batched.perWrite() < singly.perWrite()*3/4}
	if next.batch == m.batch {
		next.wins = min(m.wins+1, maxWins)
	}
	if batched.perWrite() < singly.perWrite()/4 { // no noise explains that, and here a trial costs the most
		next.wins = maxWins
	}
	next.gap = m.trial.spent * 2 << (2 * next.wins)
	*m = next
}
