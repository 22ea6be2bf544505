package probe

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/clock"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/target"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/canon"
)

// A snapshot is a resource as a read or a lookup showed it. The zero value is an absent one.
type snapshot struct {
	there bool
	strategies.Item
	target.Remote
}

func (v snapshot) carries(mark string) bool {
	return v.there && strings.Contains(strings.ToLower(v.Resource.ID+string(canon.Append(nil, v.Value))), mark)
}

// shows reports whether a resource that was fetched for the sample has the sample's content.
func (s *sample) shows(v snapshot) bool {
	return v.carries(s.mark) || (v.there && s.form.distinguishable && v.Comparison.Content == wire.Match)
}

// failureOf says why an observation shows neither a resource nor its absence. It is empty if it shows one of the two.
func failureOf(found strategies.Observation) string {
	switch {
	case found.Failure != nil:
		return found.Failure.Detail
	case found.Partial && len(found.Items) == 0:
		return "the list has more pages than max_pages"
	}
	return ""
}

func snapshots(found strategies.Observation, trial *target.Trial) (all []snapshot, failure string) {
	if failure := failureOf(found); failure != "" {
		return nil, failure
	}
	for i, item := range found.Items {
		v := snapshot{there: true, Item: item}
		if i < len(trial.Remotes) {
			v.Remote = trial.Remotes[i]
		}
		all = append(all, v)
	}
	return all, ""
}

// read fetches one resource. Without a read, it takes it from the lookup.
func (s *sample) read(ctx context.Context, id string) (v snapshot, failure string) {
	var trial target.Trial
	look := s.write.Try(&trial).Read
	if s.form.op.Read == nil {
		look = s.write.Try(&trial).Lookup
	}
	all, failure := snapshots(look(ctx, s.known(id)), &trial)
	for _, v := range all {
		if v.Resource.ID == id || v.Resource.ID == "" {
			return v, ""
		}
	}
	return snapshot{}, failure
}

// search finds the resources that have a sample's content, without the help of a response.
func (p *Probe) search(ctx context.Context, s *sample) (found []snapshot, failure string) {
	var all []snapshot
	switch op := s.form.op; {
	case op.Lookup != nil:
		var trial target.Trial
		all, failure = snapshots(s.write.Try(&trial).Lookup(ctx, s.known("")), &trial)
	case s.form.findable():
		all = []snapshot{{Item: strategies.Item{Resource: wire.Resource{ID: s.write.Plan().ID}}}}
	}
	for i, v := range all {
		if s.form.op.Read != nil {
			var failed string
			v, failed = s.read(ctx, v.Resource.ID)
			failure = cmp.Or(failure, failed)
		}
		if s.shows(v) { // a lookup may match more than it should
			found = append(found, v)
			p.noteSnapshot(s, v, i)
		}
	}
	return found, failure
}

// A pollResult is the outcome of looking for something repeatedly.
type pollResult struct {
	seen bool
	// missed is the start of the last request that worked and found nothing, or zero. ended is the end of the last request.
	missed, ended time.Time
	// failure is why the last request failed, or empty.
	failure string
}

// poll calls look at least once, and then until it succeeds or Wait has passed since the given time.
func (p *Probe) poll(ctx context.Context, since time.Time, look func() (seen bool, failure string)) (v pollResult) {
	until := since.Add(p.options.Wait)
	for pause := 20 * time.Millisecond; ; pause = min(pause*3/2, time.Second) {
		began := time.Now()
		v.seen, v.failure = look()
		if v.ended = time.Now(); v.seen {
			return v
		} else if v.failure == "" {
			v.missed = began
		}
		if began.After(until) {
			return v
		}
		if clock.Sleep(ctx, min(pause, time.Until(until))) != nil {
			v.failure = interrupted
			return v
		}
	}
}

// await reads a resource until it is as wanted.
func (p *Probe) await(ctx context.Context, s *sample, id string, since time.Time, wanted func(snapshot) bool) (last snapshot, v pollResult) {
	v = p.poll(ctx, since, func() (seen bool, failure string) {
		last, failure = s.read(ctx, id)
		return failure == "" && wanted(last), failure
	})
	return last, v
}

func isThere(v snapshot) bool { return v.there }

// settle waits for writes to become visible: as long as the probe's first write took, and a little
// longer after a refused or unclear one.
func (p *Probe) settle(ctx context.Context, sends ...*send) {
	wait := p.lag
	if slices.ContainsFunc(sends, func(x *send) bool { return x.Class != task.OK || x.ID == "" }) {
		wait += p.options.Wait / 10
	}
	_ = clock.Sleep(ctx, time.Until(sends[len(sends)-1].ended.Add(wait))) // an interruption fails the reads that follow
}

// A tally counts the resources that some sends created.
type tally struct {
	// found holds each resource once.
	found []snapshot
	// doubt says why the count may be too low, or is empty.
	doubt string
}

// count takes the ids that the responses and the lookup give, and keeps those that can be read.
func (p *Probe) count(ctx context.Context, sends ...*send) (c tally) {
	p.settle(ctx, sends...)
	has := func(id string) bool {
		return slices.ContainsFunc(c.found, func(v snapshot) bool { return v.Resource.ID == id })
	}
	for _, x := range sends {
		op := x.form.op
		switch {
		case x.refused():
		case x.Class != task.OK:
			c.doubt = cmp.Or(c.doubt, x.describe())
		case x.ID == "" && p.report.outcome(LookupLag) != Immediate && p.report.outcome(LookupLag) != Late:
			c.doubt = cmp.Or(c.doubt, "an answer gave no id, and no lookup was seen to work")
		case x.ID == "" || has(x.ID):
		case op.Read == nil:
			c.found = append(c.found, snapshot{there: true, Item: strategies.Item{Resource: wire.Resource{ID: x.ID}}})
		default:
			if v, polled := p.await(ctx, x.sample, x.ID, x.ended, isThere); polled.seen {
				c.found = append(c.found, v)
			} else {
				c.doubt = cmp.Or(c.doubt, polled.failure, fmt.Sprintf("the id %s was answered and cannot be read", x.ID))
			}
		}
	}
	for i, x := range sends {
		if x.write == nil || slices.ContainsFunc(sends[:i], func(earlier *send) bool { return earlier.sample == x.sample }) {
			continue
		}
		found, failure := p.search(ctx, x.sample)
		c.doubt = cmp.Or(c.doubt, failure)
		for n, v := range found {
			// An item without an id may be one that is counted already. So such items only raise the count
			// when the lookup returns more of them than have been counted.
			if id := v.Resource.ID; (id != "" && !has(id)) || (id == "" && n >= len(c.found)) {
				c.found = append(c.found, v)
			}
		}
	}
	return c
}

// locate waits until what a send made can be read.
func (p *Probe) locate(ctx context.Context, x *send) (v snapshot, failure string) {
	if x.Class != task.OK {
		return v, x.describe()
	}
	var polled pollResult
	switch op := x.form.op; {
	case op.Read == nil && op.Lookup == nil:
		return v, "the operation has neither a read nor a lookup"
	case x.ID != "":
		v, polled = p.await(ctx, x.sample, x.ID, x.ended, isThere)
	case op.Lookup == nil:
		return v, "the answer gave no id, and the operation has no lookup"
	default:
		polled = p.poll(ctx, x.ended, func() (bool, string) {
			found, failure := p.search(ctx, x.sample)
			if len(found) > 0 {
				v = found[0]
			}
			return v.there, failure
		})
	}
	if !polled.seen {
		return v, cmp.Or(polled.failure, "the write did not show within "+formatTime(p.options.Wait))
	}
	return v, ""
}

// effectOf says whether a write that might have been turned down was applied. That is judged by reading. If it was
// not applied, the response tells a refusal from a write that was silently dropped.
func (p *Probe) effectOf(ctx context.Context, x *send, applied func() (bool, string)) Finding {
	var v pollResult
	switch {
	case x.refused():
		p.settle(ctx, x)
		v.seen, v.failure = applied()
	case x.Class == task.OK || x.Class == task.Unknown:
		v = p.poll(ctx, x.ended, applied)
	default:
		return unknown("%s.", sentence(x.describe()))
	}
	switch {
	case v.seen:
		return finding(Applied, "%s, and the write is there.", sentence(x.describe()))
	case v.failure != "":
		return unknown("%s, but looking for the write failed: %s.", sentence(x.describe()), v.failure)
	case x.refused():
		return finding(Refused, "%s.", sentence(x.describe()))
	case x.Class == task.OK:
		return finding(Dropped, "%s, but the write did not show within %s.", sentence(x.describe()), formatTime(p.options.Wait))
	default:
		return unknown("%s.", sentence(x.describe()))
	}
}

// sentence begins text with a capital.
func sentence(text string) string {
	if text != "" && text[0] >= 'a' && text[0] <= 'z' {
		return strings.ToUpper(text[:1]) + text[1:]
	}
	return text
}
