package operators

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/config/secret"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/target"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
)

const (
	// inspectTimeout is how long a person's page waits for a target.
	inspectTimeout = 3 * time.Second
	// maxReads is how many such reads one worker makes at once.
	maxReads = 8
)

// ErrNoProfile means that this worker has no profile for a target.
var ErrNoProfile = errors.New("this worker has no profile for the target")

// Preview is an unfinished task joined to this worker's profile. It cannot send the write.
type Preview struct {
	Intent *intent.Intent
	Plan   strategies.Plan
	// Secrets must be used to redact whatever is shown of SentFields or of a Remote.
	Secrets *secret.Set

	reads  *semaphore.Weighted
	write  *target.Write
	sentAt time.Time
	// shown is what Request and Read have given so far.
	shown task.Shown
}

// Remote is a resource as the target holds it now.
type Remote struct {
	strategies.Item
	target.Remote
}

// ReadError says why a target could not be read.
type ReadError struct {
	// Cause is set if the network is at fault.
	Cause  wire.Cause
	Detail string
}

func (e *ReadError) Error() string { return e.Detail }

// Preview binds a task's intent to its operation.
func (s *Service) Preview(item service.Item) (*Preview, error) {
	v := item.Verdict
	client := s.worker.Target(v.Target)
	if client == nil {
		return nil, ErrNoProfile
	}
	in, err := intent.Parse(item.Intent)
	if err != nil {
		return nil, err
	}
	write, err := client.Bind(v.Agent, in, v.Fingerprint)
	if err != nil {
		return nil, err
	}
	return &Preview{Intent: in, Plan: write.Plan(), Secrets: write.Secrets(), reads: s.reads, write: write, sentAt: item.SentAt()}, nil
}

// Request returns what would be sent, with secrets masked.
func (p *Preview) Request() (target.Request, error) {
	request, err := p.write.Preview()
	if err != nil {
		return request, err
	}
	p.shown.Request, err = p.write.RequestDigest()
	return request, err
}

// Shown is what a person approves who has before them the latest results of Request and Read.
func (p *Preview) Shown() task.Shown { return p.shown }

// MayClear reports whether an update may remove what its body leaves out. HTTP lets any PUT do so,
// whether or not the profile says it.
func (p *Preview) MayClear() bool {
	request, _ := p.write.Preview() // one that cannot be made is never sent
	return p.Plan.Kind == task.Update && (p.Plan.Clears || request.Method == http.MethodPut)
}

// SentFields returns the compared fields that the write sends, before they are normalized.
func (p *Preview) SentFields() map[string]any { return p.write.SentFields() }

// Read returns the resource with an id, or nil if it is absent. An update or a delete needs no id.
func (p *Preview) Read(ctx context.Context, id string) (*Remote, error) {
	ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	if p.reads.Acquire(ctx, 1) != nil {
		return nil, errors.New("too many reads are under way")
	}
	defer p.reads.Release(1)
	seen, remote := p.write.Inspect(ctx, strategies.Known{ID: id, SentAt: p.sentAt})
	switch {
	case seen.Failure != nil && ctx.Err() != nil:
		return nil, fmt.Errorf("no answer within %s", inspectTimeout)
	case seen.Failure != nil:
		return nil, &ReadError{Cause: seen.Failure.Cause, Detail: cmp.Or(seen.Failure.Detail, string(seen.Failure.Class))}
	case len(seen.Items) == 0:
		p.shown.Resource = task.AbsentSnapshot()
		return nil, nil
	default:
		p.shown.Resource = seen.Items[0].Snapshot
		return &Remote{seen.Items[0], remote}, nil
	}
}
