package fair

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"
)

// model is one worker on a stream, in steps of 10 ms.
type model struct {
	*Turns
	now time.Time
	// stream holds the agent of each intent that has not been taken, and takes how many steps each agent's writes take.
	stream []string
	takes  map[string]int
	// perStep is how many intents may start in a step.
	perStep int
	running []write
	// started lists the agents of the writes so far, and busy sums the steps for which each has held a credit.
	started   []string
	busy      map[string]int
	overtakes int
}

type write struct {
	agent string
	left  int
}

func newModel(credits, perStep int) *model {
	return &model{Turns: NewTurns(credits), perStep: perStep, now: time.Unix(1e9, 0), takes: map[string]int{}, busy: map[string]int{}}
}

func (m *model) publish(agent string, n int) {
	m.stream = append(m.stream, slices.Repeat([]string{agent}, n)...)
}

func (m *model) run(steps int) {
	for step := range steps {
		m.now = m.now.Add(10 * time.Millisecond)
		m.finishWrites()
		if step%5 == 0 {
			m.Survey(slices.Compact(slices.Sorted(slices.Values(m.stream))), m.now)
		}
		for room := min(m.perStep, m.credits-len(m.running)); room > 0 && len(m.stream) > 0; {
			before := len(m.running)
			m.spend(room)
			room -= len(m.running) - before
		}
	}
}

func (m *model) finishWrites() {
	var running []write
	for _, w := range m.running {
		m.busy[w.agent]++
		if w.left > 1 {
			running = append(running, write{w.agent, w.left - 1})
		} else {
			m.Release(w.agent, 0)
		}
	}
	m.running = running
}

func (m *model) spend(n int) {
	overtake, pull := m.Next(n)
	for _, agent := range slices.Sorted(maps.Keys(overtake)) {
		for range overtake[agent] {
			i := slices.Index(m.stream, agent)
			if i < 0 {
				m.GiveBack(agent, true)
				continue
			}
			m.overtakes++
			m.start(i)
		}
	}
	for range min(pull, len(m.stream)) {
		m.Delivered(m.stream[0])
		m.start(0)
	}
}

func (m *model) start(i int) {
	agent := m.stream[i]
	m.stream = slices.Delete(m.stream, i, i+1)
	m.running = append(m.running, write{agent, m.takes[agent]})
	m.started = append(m.started, agent)
}

func (m *model) writes() map[string]int {
	counts := map[string]int{}
	for _, agent := range m.started {
		counts[agent]++
	}
	return counts
}

func TestAgentAloneGetsAllFromTheConsumer(t *testing.T) {
	m := newModel(20, 20)
	m.publish("a", 2000)
	m.run(100)
	if len(m.started) != 2000 || m.overtakes > 0 {
		t.Errorf("%d writes, of which %d have overtaken", len(m.started), m.overtakes)
	}
}

func TestNewAgentGetsTheNextCredit(t *testing.T) {
	m := newModel(20, 1)
	m.publish("flood", 1000)
	m.run(100)
	for _, agent := range []string{"b", "c", "b"} {
		m.publish(agent, 1)
		m.started = nil
		m.run(20)
		if i := slices.Index(m.started, agent); i < 0 || i > 1 {
			t.Errorf("%s's write is number %d of %v", agent, i, m.started)
		}
	}
}

func TestBacklogsShareTheRateHoweverSlowTheirWrites(t *testing.T) {
	m := newModel(100, 1)
	m.takes["a0"] = 30
	for i := range 5 {
		m.publish(fmt.Sprint("a", i), 500)
	}
	m.run(500)
	shares := slices.Collect(maps.Values(m.writes()))
	const lead = 25 // a quarter of a second's writes
	if len(shares) != 5 || slices.Max(shares)-slices.Min(shares) > lead+leastLead {
		t.Errorf("the shares of the writes are %v", m.writes())
	}
}

func TestSlowAndQuickAgentsShareTheCredits(t *testing.T) {
	for name, publish := range map[string]func(*model){
		"the slow one first":  func(m *model) { m.publish("slow", 1000); m.publish("quick", 3000) },
		"the quick one first": func(m *model) { m.publish("quick", 3000); m.publish("slow", 1000) },
		"in turns":            func(m *model) { m.stream = slices.Repeat([]string{"slow", "quick"}, 3000) },
	} {
		m := newModel(20, 20)
		m.takes = map[string]int{"slow": 100, "quick": 5}
		publish(m)
		m.run(200)
		clear(m.busy)
		m.run(500)
		// Twenty credits go with sixteen slots, so an agent needs eight to fill its half of them.
		if min(m.busy["slow"], m.busy["quick"]) < 8*500 {
			t.Errorf("with %s, the credits were held for %v steps", name, m.busy)
		}
	}
}

func TestNobodyOvertakesInAStreamThatIsFair(t *testing.T) {
	for agents, each := range map[int]int{20: 100, 2000: 1} {
		m := newModel(80, 20)
		for i := range agents * each {
			m.publish(fmt.Sprint("a", i%agents), 1)
		}
		m.run(100)
		if len(m.started) != 2000 || m.overtakes > 0 {
			t.Errorf("%d agents made %d writes, of which %d have overtaken", agents, len(m.started), m.overtakes)
		}
	}
}

func TestStreamOfNewAgentsDoesNotStopABacklog(t *testing.T) {
	m := newModel(20, 1)
	m.publish("flood", 1000)
	m.run(50)
	m.started = nil
	for i := range 500 {
		m.publish(fmt.Sprint("a", i), 1)
		if i%5 == 0 {
			m.run(5)
		}
	}
	if m.writes()["flood"] < 10 {
		t.Errorf("the backlog got %d of %d writes", m.writes()["flood"], len(m.started))
	}
}

func TestOnlyAnAgentThatHoldsNothingIsStarved(t *testing.T) {
	m := newModel(4, 4)
	m.takes["flood"] = 1000
	m.publish("flood", 100)
	m.run(1)
	m.Survey([]string{"flood", "b"}, m.now)
	if first, second := m.Starved(4), m.Starved(4); !maps.Equal(first, map[string]int{"b": 1}) || len(second) > 0 {
		t.Errorf("starved are %v, and then %v", first, second)
	}
}

func TestIdleAgentsAreForgotten(t *testing.T) {
	m := newModel(20, 20)
	m.publish("flood", 200)
	for i := range 1000 {
		m.publish(fmt.Sprint("a", i), 1)
	}
	m.run(100)
	if len(m.started) != 1200 || len(m.agents) > 0 {
		t.Errorf("after %d writes, %d agents are remembered", len(m.started), len(m.agents))
	}
}
