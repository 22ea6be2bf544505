package fleet

import (
	"context"
	"errors"

	"github.com/writeproof/writeproof/internal/loop"
)

// watch keeps the retention at the longest that any worker asks for. It calls fail if a worker of an
// earlier release has started.
func (r *Registry) watch(ctx context.Context, fail func(error)) error {
	r.warnOfOtherRetentions()
	if err := CheckRelease(ctx, r.store); errors.Is(err, ErrEarlierRelease) {
		fail(err)
		return loop.ErrDone
	}
	if err := r.AgreeOnRetention(ctx); err != nil {
		r.log.Debug().Err(err).Msg("cannot check the retention; trying again") // the registry's own loop warns
	}
	return nil
}

// warnOfOtherRetentions warns once of each worker whose retention is not this one's.
func (r *Registry) warnOfOtherRetentions() {
	workers := r.Workers()
	own := workers[0]
	compared := map[string]bool{}
	for _, other := range workers[1:] {
		if other.Unreadable {
			continue
		}
		compared[other.ID] = true
		if !r.compared[other.ID] && other.Retention != own.Retention {
			r.log.Warn().Str("worker", other.ID).Stringer("here", own.Retention).Stringer("there", other.Retention).
				Msg("running workers disagree on retention, so the longest holds until they all agree")
		}
	}
	r.compared = compared
}

// AgreeOnRetention puts in force the longest retention of any registered worker. It does not shorten
// the retention while a worker whose setting is unknown may be running.
func (r *Registry) AgreeOnRetention(ctx context.Context) error {
	// A worker registers before it lengthens the retention. So whoever sees its retention here also
	// sees its entry below.
	before, err := r.store.Retention(ctx)
	if err != nil {
		return err
	}
	if err := r.sync(ctx); err != nil {
		return err
	}
	own, peers := r.snapshot()
	longest := own.Retention
	allKnown := true
	for _, p := range peers {
		longest = max(longest, p.Retention)
		allKnown = allKnown && !p.Unreadable
	}
	if longest == before || longest < before && !allKnown {
		return nil
	}
	if err := r.store.SetRetention(ctx, longest); err != nil {
		return err
	}
	why := "a running worker asks for a longer retention, which now applies"
	if longest < before {
		why = "all running workers agree on a shorter retention, which now applies"
	}
	r.log.Info().Stringer("from", before).Stringer("to", longest).Msg(why)
	return nil
}
