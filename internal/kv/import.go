package kv

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/writeproof/writeproof/internal/task"
)

// A restoration stores messages in order and without conditions, and does not wait for each.

const (
	// importWindow is how many messages may await their acknowledgment. That many of the largest fit a stream's inbox.
	importWindow = 64
	// importTimeout is how long an acknowledgment may take before its message counts as lost.
	importTimeout = 30 * time.Second
)

// Put stores a message of a backup as it was.
func (r *Restoration) Put(ctx context.Context, e Exported) error {
	// These were conditions of the first publish, and would make the copy fail.
	maps.DeleteFunc(e.Header, func(name string, _ []string) bool { return strings.HasPrefix(strings.ToLower(name), "nats-") })
	return r.publish(ctx, &nats.Msg{Subject: e.Subject, Header: e.Header, Data: e.Data})
}

// PutTask stores a task in place of any record under its key.
func (r *Restoration) PutTask(ctx context.Context, t *task.Task) error {
	data, err := t.Encode()
	if err != nil {
		return err
	}
	return r.publish(ctx, &nats.Msg{Subject: r.Tasks.subject(taskPrefix + t.RecordKey()), Header: withUser(withRevision(t.Revision), t.Intent.User), Data: data})
}

// PutDecision stores a decision for the workers to apply once they start.
func (r *Restoration) PutDecision(ctx context.Context, d task.Decision) error {
	data, err := json.Marshal(d)
	if err != nil {
		return err
	}
	return r.publish(ctx, &nats.Msg{Subject: r.Decisions.subject(d.Target), Data: data})
}

// Flush returns once everything that was put is stored.
func (r *Restoration) Flush(ctx context.Context) error { return r.await(ctx, 0) }

func (r *Restoration) publish(ctx context.Context, m *nats.Msg) error {
	ack, err := r.importer.PublishMsgAsync(m)
	if err != nil {
		return err
	}
	r.pending = append(r.pending, ack)
	return r.await(ctx, importWindow)
}

// await returns once no more than that many messages are unacknowledged.
func (r *Restoration) await(ctx context.Context, left int) error {
	for ; len(r.pending) > left; r.pending = r.pending[1:] {
		var err error
		select {
		case <-r.pending[0].Ok():
			continue
		case err = <-r.pending[0].Err():
		case <-ctx.Done():
			err = ctx.Err()
		}
		return fmt.Errorf("store a message on %.200q: %w", r.pending[0].Msg().Subject, err)
	}
	return nil
}
