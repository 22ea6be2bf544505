package strategies

import (
	"slices"
	"time"
)

// A look before a send is what later tells the write from what was there already. The write goes ahead
// without it, but may then need a person if its response is lost. A target that drops a read is likely to
// drop a write too, so a look that fails by chance is made again.

const (
	// maxRepeatedLooks bounds the looks that are made again before one send.
	maxRepeatedLooks = 2
	// slowFailure is the time after which a failed look is not repeated, since the write's caller may be waiting.
	slowFailure = 2 * time.Second
)

// lookBeforeSend is fetch for such a look. The view that it returns may still be a failed one.
func (e *evaluation) lookBeforeSend(request Observe) (view, Action) {
	v, action := e.fetch(request)
	failedByChance := v.failure != nil && v.failure.Transient && v.ended.Sub(v.began) < slowFailure
	// Once the breaker is open the failure is no chance, and another look would use up the trial.
	if !failedByChance || e.held || e.repeatedLooks == maxRepeatedLooks {
		return v, action
	}
	e.repeatedLooks++
	// The failed view is dropped, because the checks that share this look would find it before the new one.
	e.used--
	e.views = slices.Delete(slices.Clone(e.views), e.used, e.used+1)
	return e.lookBeforeSend(request)
}
