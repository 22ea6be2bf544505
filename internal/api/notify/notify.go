// Package notify tells people through a webhook that a task waits for them. It follows the review
// queue on its own, so no task ever waits for the webhook.
package notify

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/rs/zerolog"

	"github.com/writeproof/writeproof/internal/clock"
	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/service/operators"
	"github.com/writeproof/writeproof/internal/task"
)

const (
	stateFormat = 1

	interval = time.Second
	// turnTime is how long the other workers wait while one of them posts a message.
	turnTime = postTime + 10*time.Second
)

var backoff = task.Retry{Backoff: time.Second, MaxBackoff: 5 * time.Minute}

// state is shared by all workers. Only a won compare-and-set on it permits a post.
type state struct {
	Format int `json:"format"`
	// Told is the sequence in the review queue up to which people have been told.
	Told uint64 `json:"told"`
	// ToldBlocking is the same for the dead letters that block other tasks. Its name in JSON is a stored one.
	ToldBlocking uint64    `json:"told_holdups,omitempty"`
	RemindedAt   time.Time `json:"reminded_at,omitzero"`
	// NotBefore keeps every worker from posting: one has the turn, or the webhook has failed.
	NotBefore time.Time `json:"not_before,omitzero"`
	Failures  int       `json:"failures,omitempty"`

	revision uint64
}

// Notifier posts notifications. Every worker runs one, and they take turns.
type Notifier struct {
	Store   *kv.Store
	Service *operators.Service
	// Config gives the configuration in force.
	Config func() *config.Config
	// Address is the console's, for links, where the configuration has no public_url.
	Address string
	Log     zerolog.Logger

	cursor *kv.NotifyCursor
}

// Run notifies until the context ends. A post that is under way by then is finished and recorded.
func (n *Notifier) Run(ctx context.Context) {
	sampled := n.Log.Sample(&zerolog.BurstSampler{Burst: 1, Period: time.Minute})
	for ctx.Err() == nil {
		posted, err := n.Step(ctx, time.Now())
		if err != nil && ctx.Err() == nil {
			n.cursor = nil // its bucket may be gone
			sampled.Warn().Err(err).Msg("cannot notify people; trying again")
		}
		if !posted {
			_ = clock.Sleep(ctx, interval) // the loop sees the end
		}
	}
}

// Step posts the next message if one is due and this worker wins the turn, and reports whether it did.
func (n *Notifier) Step(ctx context.Context, now time.Time) (posted bool, err error) {
	config := n.Config()
	if !config.Notify.On() {
		return false, nil
	}
	s, err := n.load(ctx, config.Replicas)
	if err != nil || now.Before(s.NotBefore) {
		return false, err
	}
	m, after, err := n.due(ctx, config, s, now)
	if err != nil {
		return false, err
	} else if m == nil {
		if after.Told != s.Told || after.ToldBlocking != s.ToldBlocking {
			_, err = n.save(ctx, &after)
		}
		return false, err
	}
	s.NotBefore = now.Add(turnTime)
	if won, err := n.save(ctx, &s); !won {
		return false, err
	}

	ctx, began := context.WithoutCancel(ctx), time.Now()
	err = post(ctx, config.Notify, m)
	failed, again := errors.AsType[*failure](err)
	after.revision, after.Failures = s.revision, 0
	if again {
		after = s
		after.Failures++
		after.NotBefore = now.Add(time.Since(began) + min(max(backoff.Delay(after.Failures), failed.wait), backoff.MaxBackoff))
	}
	if err != nil {
		n.Log.Warn().Err(err).Str("task", m.Task).Bool("will_retry", again).Msg("the webhook did not take a notification")
	}
	_, err = n.save(ctx, &after)
	return !again, err
}

// due gives the next message, if any, and the state once it has been posted. New tasks come before reminders.
func (n *Notifier) due(ctx context.Context, config *config.Config, s state, now time.Time) (*message, state, error) {
	address, every := config.PublicURL, config.Notify.RemindEvery
	if address == "" {
		address = n.Address
	}
	v, seq, err := n.Service.NextWaiting(ctx, s.Told)
	s.Told = seq
	if err == nil && v == nil {
		v, s.ToldBlocking, err = n.Service.NextBlockingDeadLetter(ctx, s.ToldBlocking)
	}
	switch {
	case err != nil:
		return nil, s, err
	case v != nil:
		return newMessage(waiting, *v, address), s, nil
	case every == 0 || now.Sub(s.RemindedAt) < every:
		return nil, s, nil
	}
	oldest, _, err := n.Service.NextWaiting(ctx, 0)
	if err != nil || oldest == nil || now.Sub(oldest.At) < every {
		return nil, s, err
	}
	counts, err := n.Service.Counts(ctx)
	m := newMessage(reminder, *oldest, address)
	m.Waiting, s.RemindedAt = max(counts.Reviews, 1), now
	return m, s, err
}

func (n *Notifier) load(ctx context.Context, replicas int) (s state, err error) {
	if n.cursor == nil {
		if n.cursor, err = n.Store.OpenNotifyCursor(ctx, replicas); err != nil {
			return s, err
		}
	}
	data, revision, err := n.cursor.Load(ctx)
	if err != nil {
		return s, err
	}
	err = json.Unmarshal(data, &s)
	if s.Format > stateFormat {
		return s, fmt.Errorf("bucket %s: %w", kv.NotifyBucket, task.ErrNewerFormat)
	} else if err != nil {
		s = state{} // telling people twice is better than never again
	}
	s.revision = revision
	return s, nil
}

// save reports false if another worker was first.
func (n *Notifier) save(ctx context.Context, s *state) (won bool, err error) {
	s.Format = stateFormat
	data, err := json.Marshal(s)
	if err != nil {
		return false, err
	}
	s.revision, err = n.cursor.Save(ctx, data, s.revision)
	if errors.Is(err, task.ErrConflict) {
		return false, nil
	}
	return err == nil, err
}
