package operators

import (
	"context"
	"fmt"
	"iter"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/task"
)

// picked is a task, or an invalid intent, that a person has picked from a list for a decision about many.
// A command's DecideAll and the console's batches pace themselves differently, and agree on the rest here.
type picked struct {
	agent, target, id string
	// revision is the one at which it was listed.
	revision int
	// refused is true for an intent that made no task.
	refused bool
}

func pickVerdict(v wire.Verdict) picked {
	return picked{agent: v.Agent, target: v.Target, id: v.Task, revision: v.Revision, refused: service.IsRefusal(v)}
}

func pickLetter(b kv.Batch, l kv.Letter) picked {
	return picked{agent: l.Agent, target: b.Target, id: l.Task, revision: l.Revision, refused: b.Reason == wire.InvalidIntent}
}

func pickLetters(b kv.Batch, letters []kv.Letter) (all []picked) {
	for _, letter := range letters {
		all = append(all, pickLetter(b, letter))
	}
	return all
}

// decisionID follows from the task and its revision. So a run that is started again repeats no decision,
// and neither does a command that runs beside a batch.
func (p picked) decisionID(action task.Action) string {
	return fmt.Sprint(action, "-", p.id, "-", p.revision)
}

// isSameLetter reports whether an item is the dead letter that was picked, and has not been tried again since.
func (p picked) isSameLetter(item service.Item) bool {
	return item.Discardable() && (item.Record == nil || item.Record.QueueRevision() == p.revision)
}

// getPicked returns what was picked, as it is now.
func (s *Service) getPicked(ctx context.Context, p picked) (service.Item, error) {
	if p.refused {
		return s.tasks.GetRefused(ctx, p.agent, p.target, p.id)
	}
	return s.Get(ctx, service.Ref{Task: p.id})
}

// pickedItem is an item with its place in the list that it was picked from.
type pickedItem struct {
	service.Item
	index int
}

// getAllPicked is getPicked for each of a list, in order. It goes on after an error.
func (s *Service) getAllPicked(ctx context.Context, all []picked) iter.Seq2[pickedItem, error] {
	return prefetch(indexes(len(all)), func(i int) (pickedItem, error) {
		item, err := s.getPicked(ctx, all[i])
		return pickedItem{item, i}, err
	})
}
