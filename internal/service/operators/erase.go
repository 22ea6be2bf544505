package operators

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/clock"
	"github.com/writeproof/writeproof/internal/fleet"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/task"
)

const (
	// erasedAtOnce is how many keys are worked on at once.
	erasedAtOnce = 8
	// erasePause is the first pause between two rounds. Later ones double, up to a second.
	erasePause = 20 * time.Millisecond
)

// EraseRequest asks that an end user be erased.
type EraseRequest struct {
	// Owner may lack the agent, and then stands for the user's tasks under every agent.
	Owner    task.Owner
	By, Note string
	// DryRun counts, and changes nothing.
	DryRun bool
	// Patience is how long tasks that are under way, and workers, are waited for.
	Patience time.Duration
	// Progress is told of each long stage.
	Progress func(stage string, total int) Stage
}

// Stage shows how far one stage of an erasure has come.
type Stage interface {
	Step()
	Close()
}

type silentStage struct{}

func (silentStage) Step()  {}
func (silentStage) Close() {}

// Erasure says what an erasure has done, or in a dry run what it would do.
type Erasure struct {
	// Erased counts tasks. It includes the Cancelled ones.
	Erased    int `json:"erased"`
	Cancelled int `json:"cancelled"`
	// Refused counts the invalid intents and reused keys that were removed.
	Refused int `json:"refused"`
	// Waiting has the tasks that wait for a person, and UnderWay those that workers have yet to finish. Neither are erased.
	Waiting  []wire.Verdict `json:"waiting"`
	UnderWay []wire.Verdict `json:"under_way"`
}

// eraser is one run of Erase.
type eraser struct {
	*Service
	EraseRequest
	result Erasure
	search *kv.UserSearch
	// asked holds the status in which each task was last asked to cancel.
	asked map[string]wire.Status
	// refused holds the record keys of the refusals that have been removed.
	refused map[string]bool
	// unanswered holds the targets for which no worker has applied a cancellation in time.
	unanswered map[string]bool
}

// foundKey is a footprint, with the record that is under its key now.
type foundKey struct {
	kv.Footprint
	// task is nil if err says why there is none.
	task *task.Task
	err  error
}

// Erase cancels what can be cancelled of an end user's, and erases each of their finished tasks. It can be
// stopped at any point and run again.
//
// It works in rounds, since a cancellation stores a new record and a new verdict. It is done when a search
// finds nothing new, and all that is left waits for a person.
func (s *Service) Erase(ctx context.Context, request EraseRequest) (Erasure, error) {
	if err := cmp.Or(wire.CheckUser(request.Owner.User), task.Erasure{By: request.By, Note: request.Note}.Check()); err != nil {
		return Erasure{}, err
	}
	e := &eraser{
		Service: s, EraseRequest: request, search: s.store.SearchUser(request.Owner),
		asked: map[string]wire.Status{}, refused: map[string]bool{}, unanswered: map[string]bool{},
	}
	keys, _, err := e.find(ctx)
	if err != nil || e.DryRun {
		return e.forecast(keys), err
	}
	var giveUpAt time.Time
	for pause := erasePause; ; pause = min(2*pause, time.Second) {
		if err := e.round(ctx, keys); err != nil {
			return e.result, err
		}
		e.Progress = nil // the later rounds have only what was left
		giveUpAt = cmp.Or(giveUpAt, time.Now().Add(e.Patience))
		var foundMore bool
		keys, foundMore, err = e.find(ctx)
		if err != nil {
			return e.result, err
		}
		e.result.Waiting, e.result.UnderWay = leftOver(keys)
		if len(e.result.UnderWay) == 0 && !foundMore || time.Now().After(giveUpAt) {
			return e.result, nil
		}
		if err := clock.Sleep(ctx, pause); err != nil {
			return e.result, err
		}
	}
}

func (e *eraser) begin(stage string, total int) Stage {
	if e.Progress == nil {
		return silentStage{}
	}
	return e.Progress(stage, total)
}

// find continues the search, and reads the record of each key that is not done with.
func (e *eraser) find(ctx context.Context) (keys []foundKey, foundMore bool, err error) {
	progress := e.begin("search", e.search.Size())
	foundMore, err = e.search.Continue(ctx, progress.Step)
	progress.Close()
	if err != nil {
		return nil, false, err
	}
	load := func(f *kv.Footprint) (foundKey, error) {
		t, err := e.store.Load(ctx, f.RecordKey)
		if t != nil && t.Status.Final() {
			t.DropBody() // a user may have many
		}
		return foundKey{Footprint: *f, task: t, err: err}, nil
	}
	for key := range prefetch(Each(slices.Collect(maps.Values(e.search.Found))), load) {
		switch {
		case key.err != nil && !errors.Is(key.err, task.ErrMissing) && !task.Unreadable(key.err):
			return nil, false, key.err
		case key.task != nil && cmp.Or(e.Owner.Agent, key.task.Agent) != key.task.Agent:
			delete(e.search.Found, key.RecordKey)
		default:
			keys = append(keys, key)
		}
	}
	return keys, foundMore, nil
}

func (k foundKey) isQueued() bool { return k.task == nil && len(k.Intents) > 0 }

// isLost reports whether the key's record cannot be read, or is missing although something shows that it had one.
func (k foundKey) isLost() bool { return task.Unreadable(k.err) || k.task == nil && k.HasTask }

func (k foundKey) isCancellable() bool {
	t := k.task
	return t != nil && t.Refuses(task.Decision{Task: t.ID, Revision: t.Revision, Action: task.Cancel, By: "anybody"}) == nil
}

// round stops the user's writes before it spends time on the finished ones.
func (e *eraser) round(ctx context.Context, keys []foundKey) error {
	var queued, cancellable, others []foundKey
	for _, key := range keys {
		switch {
		case key.isQueued():
			queued = append(queued, key)
		case key.isCancellable():
			cancellable = append(cancellable, key)
		case !key.isLost() && (key.task == nil || key.task.Status.Final()):
			others = append(others, key)
		}
	}
	if err := e.eraseAll(ctx, "cancel queued", queued); err != nil {
		return err
	}
	if err := e.cancelAll(ctx, cancellable); err != nil {
		return err
	}
	return e.eraseAll(ctx, "erase", others)
}

// cancelAll takes the newest first, since the end of a task lets those behind it go on to their sends.
func (e *eraser) cancelAll(ctx context.Context, keys []foundKey) error {
	slices.SortFunc(keys, func(a, b foundKey) int { return cmp.Compare(b.task.IntentSeq, a.task.IntentSeq) })
	progress := e.begin("cancel", len(keys))
	defer progress.Close()
	for _, key := range keys {
		if err := e.cancelTask(ctx, key.task); !service.AffectsOneTask(err) {
			return err
		}
		progress.Step()
	}
	return nil
}

func (e *eraser) cancelTask(ctx context.Context, t *task.Task) error {
	if e.asked[t.ID] == t.Status {
		return nil
	}
	e.asked[t.ID] = t.Status
	if e.unanswered[t.Target] { // the decision waits for the next worker
		decision := service.Decision{Action: task.Cancel, By: e.By, Note: e.Note}
		_, err := e.tasks.StoreDecision(ctx, service.Item{Record: t}, decision, uuid.NewString())
		return err
	}
	waiting, stop := context.WithTimeout(ctx, e.Patience)
	defer stop()
	reply, err := e.Cancel(waiting, service.Ref{Task: t.ID}, e.By, e.Note)
	if reply.Cancelled {
		e.result.Cancelled++
	}
	if err != nil && waiting.Err() != nil && ctx.Err() == nil {
		e.unanswered[t.Target] = true
		return nil
	}
	return err
}

// eraseAll has workers do the work if any runs, because an operator's login cannot write to the task bucket.
func (e *eraser) eraseAll(ctx context.Context, stage string, keys []foundKey) error {
	progress := e.begin(stage, len(keys))
	defer progress.Close()
	erase := func(key foundKey) (keyErased, error) {
		request := keyErasure{key.Footprint, task.Erasure{By: e.By, Note: e.Note, At: time.Now().UTC()}}
		result, err := service.Call[keyErased](ctx, e.store, eraseCall, request)
		if errors.Is(err, fleet.ErrNoAnswerer) {
			return e.eraseKey(ctx, request)
		}
		return result, err
	}
	next := 0
	for result, err := range prefetchN(erasedAtOnce, Each(keys), erase) {
		if err != nil {
			return err
		}
		e.count(keys[next], result)
		next++
		progress.Step()
	}
	return nil
}

func (e *eraser) count(key foundKey, result keyErased) {
	if result.Cancelled {
		e.result.Cancelled++
	}
	if result.Erased {
		e.result.Erased++
	}
	if !result.Done {
		return
	}
	delete(e.search.Found, key.RecordKey)
	if key.task == nil && len(key.Verdicts)+len(key.DeadLetters) > 0 {
		e.refused[key.RecordKey] = true
		e.result.Refused = len(e.refused)
	}
}

// forecast is the result of a dry run.
func (e *eraser) forecast(keys []foundKey) (would Erasure) {
	var left []foundKey
	for _, key := range keys {
		switch {
		case key.isLost():
			left = append(left, key)
		case key.isQueued() || key.isCancellable():
			would.Cancelled++
			would.Erased++
		case key.task == nil:
			would.Refused++
		case !key.task.Status.Final():
			left = append(left, key)
		case !key.task.Erased:
			would.Erased++
		}
	}
	would.Waiting, would.UnderWay = leftOver(left)
	return would
}

// leftOver sorts the keys that are not erased by whom they wait for.
func leftOver(keys []foundKey) (waiting, underWay []wire.Verdict) {
	waiting, underWay = []wire.Verdict{}, []wire.Verdict{}
	for _, key := range keys {
		switch {
		case key.isLost():
			waiting = append(waiting, key.standIn(wire.NeedsReview, "Its record is damaged or lost. Abandon the task, or repair the store."))
		case key.task == nil:
			underWay = append(underWay, key.standIn(wire.Pending, "The user's intents are still coming in."))
		case key.task.Parked() && !key.isCancellable():
			waiting = append(waiting, key.task.Verdict())
		default:
			underWay = append(underWay, key.task.Verdict())
		}
	}
	byAge := func(a, b wire.Verdict) int { return cmp.Compare(a.IntentSeq, b.IntentSeq) }
	slices.SortFunc(waiting, byAge)
	slices.SortFunc(underWay, byAge)
	return waiting, underWay
}

// standIn names a key that has no record to give a verdict.
func (k foundKey) standIn(status wire.Status, summary string) wire.Verdict {
	return wire.Verdict{
		Task: task.NewID(k.RecordKey, 0), Status: status, Content: wire.Unverified, Next: status.Next(), Summary: summary,
		Compared: []string{}, Skipped: []string{}, Evidence: []wire.Evidence{},
	}
}
