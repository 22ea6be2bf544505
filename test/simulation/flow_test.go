package simulation

import (
	"context"
	"time"

	"github.com/writeproof/writeproof/internal/consumer/flow/breaker"
	"github.com/writeproof/writeproof/internal/consumer/handler"
	"github.com/writeproof/writeproof/internal/task"
)

// flowModel is the state of the real breaker, which all holders share.
type flowModel struct {
	breaker.State
	window breaker.Window
}

var breakerSettings = breaker.Settings{After: 1, SearchAfter: 300 * ms, Wait: func(failed int) time.Duration {
	return task.Retry{Backoff: 30 * ms, MaxBackoff: 200 * ms}.Delay(failed + 1)
}}

// permit is flow control. Beside what the breaker says, it delays steps and reports outages at random,
// since the promises must hold whatever flow control does.
type permit struct {
	*holder
	task *task.Task
	// trialEnds is set while this run is the breaker's trial.
	trialEnds, began time.Time
}

func (p *permit) Acquire(_ context.Context, step handler.Step) (retryAt time.Time, err error) {
	p.began = p.clock()
	switch {
	case p.mishap(p.upsets / 2), step == handler.Rechecking && p.flow.Open():
		retryAt = p.began.Add(p.upTo(timeout))
	case (step == handler.Preparing || step == handler.Sending) && p.trialEnds.IsZero():
		var admission breaker.Admission
		if admission, retryAt = p.flow.Admit(len(p.task.Sends) > 0, breakerSettings, p.began); admission == breaker.Trial {
			p.trialEnds = p.began.Add(4 * timeout)
			p.flow.State = p.flow.StartTrial(p.trialEnds)
			p.reached["trial"]++
		}
	}
	err = p.upset()
	p.permittedAt = p.now
	return retryAt, err
}

func (p *permit) Report(_ context.Context, step handler.Step, r task.Response) {
	if p.upset() != nil || !p.scenario.breaker || step == handler.Rechecking {
		return
	}
	f, now, write := &p.flow, p.clock(), step == handler.Sending
	failure := breaker.Failure{Class: r.Class, Write: write, Specific: p.chance(0.5)}
	switch {
	case r.Class == task.OK || r.Class == task.Refused || r.Class == task.Stale:
		f.window.AddSuccess(write, p.began)
		f.State = f.Succeeded(write, breakerSettings, now)
	case !p.trialEnds.IsZero():
		f.State, p.trialEnds = f.TrialFailed(p.trialEnds, failure, breakerSettings, now), time.Time{}
	default:
		f.window.Add(breaker.Request{Task: p.task.ID, Write: write}, breaker.Failed, now)
		f.State = f.Failed(failure, f.window.Counts().Failed, breakerSettings, now)
	}
}

// NeedsPreflight is false where the preflight would be a lookup that is kept for recovery, since its match rightly stops no send.
func (p *permit) NeedsPreflight() bool {
	return p.scenario.read && (p.flow.NeedsPreflight(!p.trialEnds.IsZero()) || p.mishap(p.upsets))
}

func (p *permit) Held() bool                    { return p.flow.Open() || p.mishap(p.upsets) }
func (p *permit) IsOutage(context.Context) bool { return p.flow.Open() || p.mishap(2*p.upsets) }

func (p *permit) Release(context.Context) {
	if !p.dead && !p.trialEnds.IsZero() {
		p.flow.State = p.flow.EndTrial(p.trialEnds)
	}
}
