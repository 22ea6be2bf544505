package flow

import (
	"context"
	"time"

	"github.com/writeproof/writeproof/internal/clock"
	"github.com/writeproof/writeproof/internal/consumer/flow/breaker"
	"github.com/writeproof/writeproof/internal/consumer/handler"
	"github.com/writeproof/writeproof/internal/task"
)

// On a target with user_token, each user has credentials and limits of their own. So a refusal of one user's
// token never counts toward the breaker, and a wait that is named to one user holds that user alone.
//
// There may be many such waits, so they are not stored. Workers tell each other, and one that has missed the
// word learns it from its own next request.

// maxHeldUsers bounds the users whose waits a gate remembers.
const maxHeldUsers = 16384

// userWait is a wait that the target has named to one user.
type userWait struct {
	// User is a hash.
	User string `json:"user"`
	// Tasks and Reads are how long the user's tasks wait, and their queries and verifications.
	Tasks time.Duration `json:"tasks,omitempty"`
	Reads time.Duration `json:"reads,omitempty"`
}

// userHold is until when one user is held.
type userHold struct{ tasks, reads time.Time }

func hashUser(user string) string { return task.Owner{User: user}.Digest("flow", "") }

// hasUsers reports whether each of the target's users has limits of their own.
func (g *Gate) hasUsers() bool { return g.profile.Load().UserToken != nil }

func (g *Gate) holdOf(user string) (hold userHold) {
	if g.hasUsers() && g.heldUsers.Len() > 0 {
		hold, _ = g.heldUsers.Peek(hashUser(user))
	}
	return hold
}

// holdUser holds a user on all workers.
func (g *Gate) holdUser(user string, tasks, reads time.Duration) {
	wait := userWait{User: hashUser(user), Tasks: min(tasks, longestThrottle), Reads: min(reads, longestReadHold)}
	g.noteWait(wait)
	g.share(sharedOutcome{Wait: &wait})
}

func (g *Gate) noteWait(wait userWait) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := g.env.Now()
	hold, _ := g.heldUsers.Peek(wait.User)
	g.heldUsers.Add(wait.User, userHold{clock.Later(hold.tasks, now.Add(wait.Tasks)), clock.Later(hold.reads, now.Add(wait.Reads))})
}

// userHeldUntil is when to come back if the task's user must wait, or else zero. Unlike under a hold on the whole
// target, the task goes away until then, so that the tasks behind it get their turn. What has been sent is followed up.
func (p *permit) userHeldUntil(step handler.Step, now time.Time) time.Time {
	until := p.holdOf(p.user).tasks
	if step == handler.Checking || !now.Before(until) {
		return time.Time{}
	}
	return until
}

// reportOfUser takes a failure that concerns the task's user alone.
func (p *permit) reportOfUser(ctx context.Context, step handler.Step, r task.Response) {
	if r.RetryAfter > 0 && r.Class != task.Unauthorized {
		p.holdUser(p.user, r.RetryAfter, r.RetryAfter)
	}
	if !p.trialEnds.IsZero() && !r.NoUserToken {
		// The target has answered. Without this, its breaker would stay open while only refused users have work.
		p.succeeded(ctx, sharedOutcome{Outcome: breaker.Worked, Request: breaker.Request{Task: p.id, Write: step == handler.Sending}})
	}
}
