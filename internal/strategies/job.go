package strategies

import (
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// Some targets accept a write and apply it later, in a job. The write is verified once that has ended.

// A job is read again after half the time that it has run, within these bounds.
const (
	shortestJobPoll = 50 * time.Millisecond
	longestJobPoll  = time.Minute
)

// pollJob reads the job of an accepted send until it ends, job.wait has passed, or it cannot be read.
func (e *evaluation) pollJob(send task.Send) Action {
	if send.Profile != e.plan.Guarantees.Profile { // the same name may now stand for another job
		return e.endJob(send, JobStatus{State: task.JobUnknown})
	}
	known := e.known(send.Response.ID)
	known.Job = send.Response.Job
	v, action := e.fetch(Observe{Source: Job, Known: known})
	giveUpAt := send.RespondedAt.Add(send.JobWait)
	switch {
	case action != nil:
		return action
	case v.failure == nil && !v.outdated && v.job.State != task.JobRunning:
		return e.endJob(send, v.job)
	case !v.began.Before(giveUpAt):
		return e.endJob(send, JobStatus{State: task.JobUnknown})
	case v.failure != nil:
		if action := e.retryLater(*v.failure); action != nil {
			return action
		}
		return e.endJob(send, JobStatus{State: task.JobUnknown})
	}
	e.t.ObservationWorked()
	wait := min(max(e.now.Sub(send.RespondedAt)/2, shortestJobPoll), longestJobPoll)
	return e.waitUntil(e.now.Add(min(max(wait, v.job.RetryAfter), giveUpAt.Sub(e.now))))
}

func (e *evaluation) endJob(send task.Send, job JobStatus) Action {
	e.t.EndJob(send.N, job.State, job.ResourceID, e.now)
	if job.Problem != nil {
		e.t.Explain(job.Problem)
	}
	if job.State == task.JobUnknown {
		e.t.Note(wire.Evidence{At: e.now, Step: string(Job), Outcome: string(job.State), Detail: "the job was not seen to succeed"})
	}
	return e.evaluate()
}

// afterFailedJob looks for the write, since a job can fail after it has had some effect. Like any
// refusal, the failure is believed if there is no way to look.
func (e *evaluation) afterFailedJob(send task.Send, id string) Action {
	v, action := e.observe(id)
	if action == nil && v.empty() && !v.searched && e.hasLookup() {
		v, action = e.search()
	}
	if action != nil {
		return action
	}
	changed := e.mayOverwrite() && v.observed && !e.wouldShowWrite(v)
	e.record(v)
	if e.showsWrite(v) || changed || v.listedOnly || len(v.unproven) > 0 || v.otherProfile {
		e.t.SetCandidates(idsOf(v.items))
		return e.review(wire.OutcomeUnknown, "The write's job failed, but the target may hold some or all of the write.")
	}
	if v.observed {
		if action := e.allowWriteToShow(v, send); action != nil {
			return action
		}
	}
	e.t.RuleOutFailedJob(send.N)
	return e.evaluate()
}
