package console

import (
	"strings"
	"time"

	"github.com/writeproof/writeproof/client/wire"
)

// A chart has this many bars, in a box of these units, which the page stretches.
const (
	chartBars   = 60
	chartHeight = 100.0
	barPitch    = 10
)

// charted lists the statuses of a bar from the bottom up.
var charted = []wire.Status{
	wire.Confirmed, wire.Pending, wire.Submitted, wire.AwaitingApproval, wire.NeedsReview, wire.DeadLetter, wire.Conflict, wire.Rejected, wire.Abandoned,
}

// chart counts one target's tasks by their status now, and the time of their last change.
type chart struct {
	From, To time.Time
	counts   [chartBars]map[wire.Status]int
}

func (c *chart) add(status wire.Status, at time.Time) {
	i := min(max(int(at.Sub(c.From)/c.Step()), 0), chartBars-1)
	if c.counts[i] == nil {
		c.counts[i] = map[wire.Status]int{}
	}
	c.counts[i][status]++
}

// Step is the time that one bar stands for.
func (c *chart) Step() time.Duration { return c.To.Sub(c.From) / chartBars }

// Peak is the count of the highest bar.
func (c *chart) Peak() (peak int) {
	for _, counts := range c.counts {
		sum := 0
		for _, n := range counts {
			sum += n
		}
		peak = max(peak, sum)
	}
	return peak
}

type bar struct {
	X      int
	Says   string
	Pieces []piece
}

type piece struct {
	Status    wire.Status
	Y, Height float64
}

// Bars leaves out those that are empty. No piece is too thin to see.
func (c *chart) Bars() (bars []bar) {
	unit := chartHeight / float64(max(c.Peak(), 1))
	for i, counts := range c.counts {
		b, y := bar{X: i*barPitch + 1}, chartHeight
		var says []string
		for _, status := range charted {
			if n := counts[status]; n > 0 {
				height := max(float64(n)*unit, 1.5)
				y -= height
				b.Pieces, says = append(b.Pieces, piece{status, y, height}), append(says, number(n)+" "+total{Status: status, Count: n}.Says())
			}
		}
		if len(says) > 0 {
			b.Says = strings.Join(says, ", ")
			bars = append(bars, b)
		}
	}
	return bars
}

func (c *chart) totals() (totals []total) {
	for _, status := range charted {
		t := total{Status: status}
		for _, counts := range c.counts {
			t.Count += counts[status]
		}
		if t.Count > 0 {
			totals = append(totals, t)
		}
	}
	return totals
}
