package probe

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/writeproof/writeproof/internal/config/duration"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/target"
	"github.com/writeproof/writeproof/internal/task"
)

// firstWrite makes an ordinary write and measures how long it takes to show in the read and the lookup.
// It stops the probe on failure: if that write fails or cannot be found, more writes would teach nothing and could not be cleaned up.
func (p *Probe) firstWrite(ctx context.Context) (write, read, lookup Finding) {
	x := p.send(ctx, p.sample(p.create))
	if p.first = x; x.Class != task.OK {
		p.report.Stopped = "its first write failed: " + x.describe()
		if x.refused() {
			p.report.Stopped += ". If a mark is the cause, write " + Placeholder + " in the intent where marks may go"
			return finding(Refused, "%s.", sentence(x.describe())), read, lookup
		}
		return unknown("%s.", sentence(x.describe())), read, lookup
	}
	op := p.create.op
	read = unknown("The answer gave no id, so the read could not be timed.")
	var reading, looking pollResult
	var both sync.WaitGroup
	if op.Read != nil && x.ID != "" {
		both.Go(func() { _, reading = p.await(ctx, x.sample, x.ID, x.ended, isThere) })
	}
	if op.Lookup != nil {
		both.Go(func() { looking = p.poll(ctx, x.ended, func() (bool, string) { return p.listed(ctx, x) }) })
	}
	both.Wait()
	if op.Read != nil && x.ID != "" {
		read = p.lagFinding(x, reading)
	}
	if op.Lookup != nil {
		lookup = p.lagFinding(x, looking)
		p.checkSettles(x, looking)
	} else if x.ID != "" && op.Read != nil {
		p.checkSettles(x, reading)
	}
	if read.Outcome == Late {
		p.advice.readLag = reading.ended.Sub(x.ended)
	}

	if op.Read == nil && op.Lookup == nil {
		return unknown("%s. With no read and no lookup, the counts below rest on the ids in answers alone.", sentence(x.describe())), read, lookup
	}
	var failure string
	p.firstSeen, failure = p.locate(ctx, x)
	if mistake := p.wrongID(ctx, x, p.firstSeen); mistake != "" {
		p.report.Stopped = mistake
		return unknown("%s, but the read does not show the write.", sentence(x.describe())), read, lookup
	} else if failure != "" {
		p.report.Stopped = "its first write cannot be found: " + failure + ". Check write.id and the read, or raise --wait"
		return unknown("%s, but %s.", sentence(x.describe()), failure), read, lookup
	}
	p.fresh = append(p.fresh, x)
	p.wrongFields(x, p.firstSeen)
	return finding(Applied, "%s in %s, and the write is there.%s", sentence(x.describe()), formatTime(x.ended.Sub(x.began)), x.ambiguousID()), read, lookup
}

// listed reports whether the lookup has what a send made.
func (p *Probe) listed(ctx context.Context, x *send) (bool, string) {
	if x.ID == "" {
		found, failure := p.search(ctx, x.sample)
		return len(found) > 0, failure
	}
	found := x.write.Lookup(ctx, x.known(""))
	if failure := failureOf(found); failure != "" {
		return false, failure
	}
	return slices.ContainsFunc(found.Items, func(item strategies.Item) bool { return item.Resource.ID == x.ID || item.Resource.ID == "" }), ""
}

func (p *Probe) lagFinding(x *send, v pollResult) Finding {
	took := v.ended.Sub(x.ended)
	switch {
	case v.seen && v.missed.IsZero():
		return finding(Immediate, "There at the first look, %s after the answer.", formatTime(took))
	case v.seen:
		p.lag = max(p.lag, took)
		return finding(Late, "Missing %s after the answer, there after %s. Other writes may take longer.", formatTime(v.missed.Sub(x.ended)), formatTime(took))
	case v.failure != "":
		return unknown("It failed: %s.", v.failure)
	default:
		return finding(NotSeen, "Still missing after %s. Either it lags by more, or the profile looks in the wrong place.", formatTime(took))
	}
}

// checkSettles reports settles_in as broken if a write that was applied took longer than that to show.
func (p *Probe) checkSettles(x *send, v pollResult) {
	g := x.write.Plan().Guarantees
	if g.Settles && v.missed.After(x.began.Add(g.Timeout+g.SettlesIn)) {
		p.breaks(p.create, settlesIn, "A write that was made was still missing %s after it was sent, which is past timeout (%s) plus settles_in (%s). "+
			"A worker would take it for lost, and send it again.", formatTime(v.missed.Sub(x.began)), duration.Format(g.Timeout), duration.Format(g.SettlesIn))
	}
}

// hangUps divide the quickest write's duration to give the times after which the client hangs up.
var hangUps = []time.Duration{2, 4, 16}

// quickest is the least time that a create took to succeed. The first, on a cold server, can take many times that.
func (p *Probe) quickest() time.Duration {
	least := p.first.ended.Sub(p.first.began)
	for _, x := range p.sends {
		if x.Class == task.OK && x.form == p.create && !slices.Contains(p.repeats, x) {
			least = min(least, x.ended.Sub(x.began))
		}
	}
	return least
}

func (p *Probe) hangUp(ctx context.Context) Finding {
	var cut []*send
	polls := make([]pollResult, len(hangUps))
	var polling sync.WaitGroup
	for _, part := range hangUps {
		after := max(p.quickest()/part, time.Microsecond)
		x := p.sendAs(ctx, p.sample(p.create), target.Trial{KeyHeader: p.create.keyHeader(), HangUpAfter: after})
		if x.Class != task.Unknown || x.ToolError || (x.HTTPStatus != 0 && !x.write.CallsTool()) {
			continue
		}
		v := &polls[len(cut)]
		cut = append(cut, x)
		polling.Go(func() {
			*v = p.poll(ctx, x.ended, func() (bool, string) {
				found, failure := p.search(ctx, x.sample)
				return len(found) > 0, failure
			})
		})
	}
	polling.Wait()

	var applied, late int
	var slowest time.Duration
	var failure string
	for i, x := range cut {
		v := polls[i]
		if !v.seen {
			failure = max(failure, v.failure)
			continue
		}
		if applied++; !v.missed.IsZero() {
			late++
		}
		slowest = max(slowest, v.ended.Sub(x.ended))
		p.checkSettles(x, v)
	}
	p.advice.lateCommit = slowest
	switch {
	case len(cut) == 0:
		return unknown("No request could be cut off between its sending and its answer.")
	case applied > 0:
		return finding(Applied, "%d of %d writes were made although the client had left; %d missed the first look. The slowest showed after %s. Others may take longer.",
			applied, len(cut), late, formatTime(slowest))
	case failure != "":
		return unknown("Looking for the writes failed: %s.", failure)
	default:
		return finding(NotSeen, "0 of %d writes showed within %s. One that is cut off later may still be made.", len(cut), formatTime(p.options.Wait))
	}
}
