package agents

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/writeproof/writeproof/client"
	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/limit"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/task"
)

// inquiry asks what has become of one intent, while that is being submitted.
type inquiry interface {
	// status asks once about the intent's task. It does not look for the intent in the queue.
	status(context.Context) (wire.Verdict, error)
	// wait follows a status whose task was missing or active, when the intent has been stored at seq. It
	// returns the latest verdict, if there is any, once the task is final or needs a person, or the context ends.
	wait(ctx context.Context, seq uint64) wire.Verdict
	close()
}

// remoteInquiry asks the workers over NATS.
type remoteInquiry struct {
	client *client.Client
	task.Message
}

func (q remoteInquiry) status(ctx context.Context) (wire.Verdict, error) {
	return q.client.CheckRaw(ctx, q.Target, q.Intent.Raw)
}

func (q remoteInquiry) wait(ctx context.Context, _ uint64) wire.Verdict {
	if !limit.IsSmall(int64(len(q.Intent.Raw))) {
		v, ok := q.waitByKey(ctx)
		if ok {
			return v
		}
	}
	v, _ := q.client.WaitRaw(ctx, q.Target, q.Intent.Raw) // the intent is stored, whatever went wrong
	return v
}

// keyWait is how long waitByKey waits before it looks at what it has been told.
const keyWait = 2 * time.Second

// waitByKey spares the workers parsing a large intent again for each poll. It reports false unless the key has
// this intent's task, since only a question with the whole intent can be told why not.
func (q remoteInquiry) waitByKey(ctx context.Context) (wire.Verdict, bool) {
	owner, err := q.client.ForUser(q.Intent.User) // the intent alone may have named one
	if err != nil {
		return wire.Verdict{}, false
	}
	fingerprint := q.Intent.Fingerprint(q.Target)
	for {
		waiting, cancel := context.WithTimeout(ctx, keyWait)
		v, err := owner.WaitKey(waiting, q.Intent.Key)
		cancel()
		switch {
		case v.Fingerprint == fingerprint && (err == nil || ctx.Err() != nil):
			return v, true
		case v.Fingerprint != fingerprint:
			return v, false
		case !errors.Is(err, context.DeadlineExceeded):
			return v, false
		}
	}
}

func (remoteInquiry) close() {}

// localInquiry reads the store, and so parses and checks the intent only once.
type localInquiry struct {
	read func(context.Context) (wire.Verdict, error)
	// verdicts is fed from the start, so that wait need not begin with a read.
	verdicts  chan []byte
	stopWatch func()
}

func (s *Service) inquire(m task.Message) inquiry {
	q := localInquiry{read: s.statusReader(StatusQuery{Agent: m.Agent, User: m.Intent.User, Key: m.Intent.Key, Message: &m})}
	q.verdicts, q.stopWatch = s.tasks.Watch(m.Owner(), m.Intent.Key)
	return q
}

// A caller has asked for a wait of a certain length, so reads of a silent store must not add much to it.
const (
	statusTimeout   = 3 * time.Second
	lastReadTimeout = time.Second / 2
)

// status makes its read even if the context has ended, since that is when a wait asks for the last time.
func (q localInquiry) status(ctx context.Context) (wire.Verdict, error) {
	limit := statusTimeout
	if ctx.Err() != nil {
		ctx, limit = context.WithoutCancel(ctx), lastReadTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return q.read(ctx)
}

func (q localInquiry) wait(ctx context.Context, seq uint64) (latest wire.Verdict) {
	select {
	case published := <-q.verdicts:
		// A final verdict is published after its record is stored, and cannot go out of date.
		var v wire.Verdict
		if json.Unmarshal(published, &v) == nil && v.Final && !v.Repeat && v.IntentSeq == seq {
			return v
		}
	case <-time.After(service.PollInterval):
	case <-ctx.Done():
	}
	service.Poll(ctx, q.verdicts, service.PollInterval, func() bool {
		v, err := q.status(ctx)
		if err == nil {
			latest = v
		}
		return err == nil && !v.Status.Active()
	})
	return latest
}

func (q localInquiry) close() { q.stopWatch() }
