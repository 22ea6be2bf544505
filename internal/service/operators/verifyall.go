package operators

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/service"
)

const (
	// verifyAtOnce is how many verifications VerifyAll has under way. The target's concurrency and
	// rate limit them further.
	verifyAtOnce = 8
	// laterBatch is how many tasks one search for later writes covers, and laterSearchTime how long it takes at most.
	laterBatch, laterSearchTime = 1000, 30 * time.Second
)

// LaterWrite is a confirmed task that wrote a resource after another had.
type LaterWrite struct {
	Task      string    `json:"task"`
	Agent     string    `json:"agent"`
	Operation string    `json:"operation"`
	At        time.Time `json:"at"`
}

// VerifyAll verifies tasks by id, and calls progress after each. It yields the changed and gone ones
// last, because one search for later writes serves many of them. A task that has been removed is left out.
func (s *Service) VerifyAll(ctx context.Context, ids []string, progress func()) iter.Seq2[Verification, error] {
	return func(yield func(Verification, error) bool) {
		lost := map[string][]Verification{}
		verify := func(id string) (Verification, error) { return s.verifyOne(ctx, service.Ref{Task: id}) }
		for found, err := range prefetchN(verifyAtOnce, Each(ids), verify) {
			progress()
			switch {
			case errors.Is(err, service.ErrNoTask):
				continue
			case err != nil:
				yield(found, err)
				return
			case found.Outcome.Lost():
				lost[found.Target] = append(lost[found.Target], found)
			default:
				if !yield(found, nil) {
					return
				}
			}
		}
		for _, target := range slices.Sorted(maps.Keys(lost)) {
			for batch := range slices.Chunk(lost[target], laterBatch) {
				s.explain(ctx, batch)
				for _, found := range batch {
					if !yield(found, nil) {
						return
					}
				}
			}
		}
	}
}

func laterCall(target string) string { return "later." + target }

type laterReply struct {
	// Writes is by the id of the earlier task.
	Writes   map[string]*LaterWrite
	CutShort bool
}

// explain says of each verification whether a later task wrote its resource. All have one target.
func (s *Service) explain(ctx context.Context, lost []Verification) {
	var ids []string
	for _, found := range lost {
		ids = append(ids, found.Task)
	}
	reply, err := service.Call[laterReply](ctx, s.store, laterCall(lost[0].Target), ids)
	for i := range lost {
		found := &lost[i]
		found.Later = reply.Writes[found.Task]
		if found.Later != nil {
			found.Detail += fmt.Sprintf(" A later task wrote the same resource: %s (%s, by %s).", found.Later.Task, found.Later.Operation, found.Later.Agent)
		} else if err != nil || reply.CutShort {
			found.Detail += " It is not known whether a later task wrote the same resource."
		}
	}
}

// findLaterWrites finds, for confirmed tasks of one target, the latest other task that wrote the same
// resource. Two tasks have the same resource if they read it with the same request.
func (s *Service) findLaterWrites(ctx context.Context, ids []string) (laterReply, error) {
	ctx, cancel := context.WithTimeout(ctx, laterSearchTime)
	defer cancel()
	filter, byAddress := Filter{Status: wire.Confirmed, Since: time.Now()}, map[string][]wire.Verdict{}
	for _, id := range ids {
		item, reread, err := s.prepareReread(ctx, id)
		if err == nil && reread.Address != "" {
			v := item.Verdict
			filter.Target = v.Target
			byAddress[reread.Address] = append(byAddress[reread.Address], v)
			if v.At.Before(filter.Since) {
				filter.Since = v.At
			}
		}
	}
	reply := laterReply{Writes: map[string]*LaterWrite{}}
	if len(byAddress) == 0 {
		return reply, nil
	}
	for item, err := range s.List(ctx, Tasks, filter) {
		if err != nil {
			reply.CutShort = true
			break
		}
		v := item.Verdict
		if v.Sends == 0 && v.Reason == wire.AlreadyPresent {
			continue // it wrote nothing
		}
		if reread, err := s.rereadOf(item); err == nil {
			for _, earlier := range byAddress[reread.Address] {
				if known := reply.Writes[earlier.Task]; v.At.After(earlier.At) && (known == nil || v.At.After(known.At)) {
					reply.Writes[earlier.Task] = &LaterWrite{Task: v.Task, Agent: v.Agent, Operation: v.Operation, At: v.At}
				}
			}
		}
	}
	return reply, nil
}
