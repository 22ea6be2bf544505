// Package fair decides which agent is served next, where several have work for one target. It does no I/O.
//
//	turns.go    whose intent a worker takes next
//	leases.go   which worker has an intent that was taken out of the stream's order
//	slots.go    which of the tasks that a worker has taken runs next
package fair

import (
	"cmp"
	"slices"
	"sync"
	"time"
)

// A target's consumer delivers intents in the order in which they were stored. That is fair for as long as
// agents take turns in the stream, and it is the cheapest way to get an intent. Turns counts what each agent
// has been given. When one pulls ahead, it names the others, whose next intents then overtake the backlog.
//
// Every worker counts for itself, and gives equal shares of what it takes. So the sum is equal too.

const (
	// Batches put runs of one agent's intents in the stream, and on a quick target those even out sooner than anyone
	// could notice. So an agent may lead by the turns that the worker gives in leadTime, and hold more than its
	// share by what the consumer delivers in excessTime. Both stay within the bounds below.
	leadTime, excessTime   = 250 * time.Millisecond, 100 * time.Millisecond
	leastLead, longestLead = 2, 512
)

// Turns is one worker's count for one target. It is safe for concurrent use.
type Turns struct {
	// credits is how many intents the worker holds at once.
	credits int

	mu     sync.Mutex
	agents map[string]*account
	// queued is how many of them are queued.
	queued int
	// lead is how many turns one agent may be ahead of another, and excess how many credits beyond its share it may get.
	lead, excess int
	// firstTurn is where an agent starts, so that it is owed nothing for the time in which it had no work.
	firstTurn int
	// overtaken is true if an intent has overtaken since the consumer's last delivery.
	overtaken bool
	// No queued agent has had fewer turns than fewestTurns. None has had more than mostTurns, or holds more
	// than mostHeld. These bounds save Next from looking at each agent while all is fair.
	fewestTurns, mostTurns, mostHeld int

	surveyedAt         time.Time
	starts, deliveries meter
}

// meter averages a rate over about a second. Slow writes often end together, which is no sign of a quick target.
type meter struct {
	count     int
	perSecond float64
}

// inTime takes in the count of the elapsed time, and returns how many there are in another, as a lead.
func (m *meter) inTime(elapsed, other time.Duration) int {
	m.perSecond = m.perSecond*max(1-elapsed.Seconds(), 0) + float64(m.count)/max(elapsed.Seconds(), 1)
	m.count = 0
	return min(max(int(m.perSecond*other.Seconds()), leastLead), longestLead)
}

// account is kept only while its agent has intents, stored or in hand.
type account struct {
	name string
	// turns counts the intents that the agent has been given, and held those of them that have a credit.
	turns, held int
	// queued is true while the agent may have intents that nobody has taken.
	queued bool
}

// NewTurns returns the count of a worker that holds so many intents at once.
func NewTurns(credits int) *Turns {
	return &Turns{credits: credits, agents: map[string]*account{}, lead: leastLead, excess: leastLead}
}

// Survey says which agents have stored intents now.
func (t *Turns) Survey(agents []string, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	elapsed := now.Sub(t.surveyedAt)
	t.surveyedAt = now
	t.lead = t.starts.inTime(elapsed, leadTime)
	t.excess = t.deliveries.inTime(elapsed, excessTime)

	t.measure()
	t.firstTurn = max(t.firstTurn, t.mostTurns-t.lead)
	start := t.firstTurn
	if t.overtaken {
		start++ // in the next round, or a stream of new agents would keep the consumer from its turn
	}
	stored := make(map[string]bool, len(agents))
	for _, name := range agents {
		stored[name] = true
		if a := t.account(name); !a.queued {
			a.queued = true
			a.turns = max(a.turns, start)
		}
	}
	for name, a := range t.agents {
		a.queued = stored[name]
		t.dropIfIdle(a)
	}
	t.measure()
}

// Delivered counts an intent that the consumer has delivered. Release must follow.
func (t *Turns) Delivered(agent string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	a := t.account(agent)
	a.turns++
	a.held++
	t.mostTurns = max(t.mostTurns, a.turns)
	t.mostHeld = max(t.mostHeld, a.held)
	t.starts.count++
	t.deliveries.count++
	t.overtaken = false
}

// Resumed counts an overtaking intent that has come back, and whose turn has been paid for. Release must follow.
func (t *Turns) Resumed(agent string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	a := t.account(agent)
	a.held++
	t.mostHeld = max(t.mostHeld, a.held)
}

// Release says that one of the agent's intents has given up its credit. It adds turns to the agent's count:
// one to pay for a later run, or minus one if this run was turned back.
func (t *Turns) Release(agent string, turns int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	a := t.account(agent)
	a.held--
	a.turns += turns
	t.dropIfIdle(a)
}

// Next shares out up to n free credits. It returns how many intents of each agent should overtake, and counts
// them as held: Release or GiveBack must follow for each. If there are none, it says how many to pull.
func (t *Turns) Next(n int) (overtake map[string]int, pull int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.queued < 2 {
		return nil, n
	}
	share := max(t.credits/t.queued, 1)
	if t.hoards(share) || t.fewestTurns <= t.mostTurns-t.lead {
		t.measure()
		overtake = t.evenOutCredits(n, share)
		if len(overtake) == 0 {
			overtake = t.evenOutTurns(n, share)
		}
	}
	if len(overtake) > 0 {
		t.overtaken = true
		return overtake, 0
	}
	return nil, min(n, t.excess)
}

// Starved is Next for a worker that has no free credit. It names up to n agents that hold nothing while
// another holds more than its share. One intent of each may wait for the next free slot.
func (t *Turns) Starved(n int) map[string]int {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.measure()
	if t.queued < 2 || t.mostHeld <= max(t.credits/t.queued, 1) {
		return nil
	}
	return t.deal(n, func(a *account) bool { return a.held == 0 }, func(a *account) { a.turns++ })
}

// hoards reports whether some agent holds more credits than its share, and than a run in the stream explains.
func (t *Turns) hoards(share int) bool { return t.mostHeld > share+t.excess-leastLead }

// evenOutCredits is for an agent whose slow writes would fill every slot, although it gets no more turns than the others.
func (t *Turns) evenOutCredits(n, share int) map[string]int {
	if !t.hoards(share) {
		return nil
	}
	return t.deal(n, func(a *account) bool { return a.held < share }, func(*account) {})
}

// evenOutTurns serves the agents that have fallen behind. One that holds more than its share loses the turn.
func (t *Turns) evenOutTurns(n, share int) map[string]int {
	behind := t.mostTurns - t.lead
	for _, a := range t.agents {
		if a.held > share {
			a.turns = max(a.turns, behind)
		}
	}
	isOwed := func(a *account) bool { return a.turns <= behind && a.held <= share }
	return t.deal(n, isOwed, func(a *account) { a.turns++ })
}

// deal gives out up to n credits, one at a time, going round the queued agents that are owed one.
func (t *Turns) deal(n int, isOwed func(*account) bool, charge func(*account)) map[string]int {
	var owed []*account
	for _, a := range t.agents {
		if a.queued && isOwed(a) {
			owed = append(owed, a)
		}
	}
	slices.SortFunc(owed, func(a, b *account) int { return cmp.Or(cmp.Compare(a.turns, b.turns), cmp.Compare(a.held, b.held)) })
	dealt := map[string]int{}
	for ; n > 0 && len(owed) > 0; n-- {
		a := owed[0]
		owed = owed[1:]
		dealt[a.name]++
		t.starts.count++
		a.held++
		charge(a)
		if isOwed(a) {
			owed = append(owed, a)
		}
	}
	return dealt
}

// GiveBack returns a turn that found no intent to take. With empty set, the agent has none left, and gets
// no turn until the next survey.
func (t *Turns) GiveBack(agent string, empty bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	a := t.account(agent)
	a.held--
	a.turns--
	t.starts.count--
	if empty && a.queued {
		a.queued = false
		t.queued--
	}
	t.fewestTurns = min(t.fewestTurns, a.turns)
	t.dropIfIdle(a)
}

func (t *Turns) account(agent string) *account {
	if t.agents[agent] == nil {
		t.agents[agent] = &account{name: agent, turns: t.firstTurn}
	}
	return t.agents[agent]
}

func (t *Turns) dropIfIdle(a *account) {
	if !a.queued && a.held == 0 {
		delete(t.agents, a.name)
	}
}

// measure makes the bounds exact.
func (t *Turns) measure() {
	t.mostTurns, t.mostHeld = t.firstTurn, 0
	for _, a := range t.agents {
		t.mostTurns = max(t.mostTurns, a.turns)
		t.mostHeld = max(t.mostHeld, a.held)
	}
	t.fewestTurns, t.queued = t.mostTurns, 0
	for _, a := range t.agents {
		if a.queued {
			t.queued++
			t.fewestTurns = min(t.fewestTurns, a.turns)
		}
	}
}
