package calls

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"sync"
	"time"

	"github.com/writeproof/writeproof/internal/fleet"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// Store is the part of kv.Store that calls need. The simulation has another.
type Store interface {
	Load(ctx context.Context, recordKey string) (*task.Task, error)
	Save(ctx context.Context, t *task.Task) error
	CancelKey(ctx context.Context, recordKey string, c task.CancelledKey) error
	Decide(ctx context.Context, d task.Decision) error
	StoreIntent(ctx context.Context, agent, target string, intent []byte) (uint64, error)
	LoadResponse(ctx context.Context, owner task.Owner, key string) (*kv.KeptResponse, error)

	LoadCall(ctx context.Context, name task.CallName) (task.CallRecord, error)
	SaveCall(ctx context.Context, name task.CallName, record *task.CallRecord) error
	CallsSavedAfter(ctx context.Context, name task.CallName, seq uint64) iter.Seq2[task.CallRecord, error]
}

// Callers knows which callers wait, in any process.
type Callers interface {
	// Enter adds a caller that waits for the task under an owner's key, until the context ends at the latest.
	Enter(ctx context.Context, owner task.Owner, key string) Caller
	Ask(ctx context.Context, id, recordKey string) (fleet.CallerState, error)
}

// Caller is one caller that waits in this process.
type Caller interface {
	ID() string
	// Pause waits for that long at most. It ends early with the context, on a verdict about the task, and
	// on the target's response to the caller's own write, which it then returns.
	Pause(ctx context.Context, longest time.Duration) *kv.KeptResponse
	// StopWaiting keeps the caller's write from being begun. Close also lets identical calls go on.
	StopWaiting()
	Close()
}

// Bound is a call's intent, bound to its operation.
type Bound struct {
	Plan strategies.Plan
	// Revisit observes the resource of a confirmed write, and also gives it as JSON if it is there.
	Revisit func(context.Context, strategies.Source, strategies.Known) (strategies.Observation, json.RawMessage)
}

// Service takes calls. It is safe for concurrent use.
type Service struct {
	Store   Store
	Callers Callers
	// Bind does no I/O. An intent that it cannot bind has a plan that says why.
	Bind func(agent, target string, in *intent.Intent, fingerprint string) Bound

	Now func() time.Time
	// Sleep waits, and fails if the context ends first.
	Sleep func(context.Context, time.Duration) error
	// NewID gives a text that it has never given, in any process.
	NewID func() string
}

// ErrUnknownOutcome is in an error of Do if the call's write may have been made, or still may.
var ErrUnknownOutcome = errors.New("the write may have been made")

// ErrNoResult is for a front end to return if it had to give its caller an error in place of a write's result.
// That caller may try again, and must not make a second write by it.
var ErrNoResult = errors.New("the result could not be given")

const (
	// maxTries bounds how often a call starts over because the task that it waited for has changed nothing.
	maxTries = 8
	// maxRaces bounds how often it does so because an identical call was first to store its record. Many may
	// rightly come at once, each under its own key.
	maxRaces = 1000
)

// storeTimeout bounds the work on the store that goes on even if the caller has left.
const storeTimeout = 5 * time.Second

// After these errors, what a try has found out counts no more.
var (
	errStartOver = errors.New("the call was begun several times, and each time it ended unsent")
	errLostRace  = errors.New("identical calls keep coming, and this one found no turn")
)

// Do makes a call, waits for it, and passes the outcome to answer. That must return nil only if the caller has
// been given it, since an identical call is treated differently afterwards.
//
// The caller has left when the context ends. A write that has not been sent by then never is, unless it waits
// for approval. If Do fails before it has called answer, nothing was sent, unless the error is ErrUnknownOutcome.
func (s *Service) Do(ctx context.Context, c Call, answer func(Outcome) error) error {
	began := cmp.Or(c.ReceivedAt, s.Now())
	tries, races := 0, 0
	for {
		t := s.newTry(ctx, &c, began)
		outcome, err := t.run(ctx)
		if err == nil {
			err = t.deliver(ctx, outcome, answer)
		}
		t.caller.Close()
		switch {
		case errors.Is(err, errStartOver) && tries < maxTries:
			tries++
		case errors.Is(err, errLostRace) && races < maxRaces:
			races++
		default:
			return err
		}
	}
}

// try is one pass of a call through the decision and the wait.
type try struct {
	*Service
	call  *Call
	began time.Time
	name  task.CallName

	// key is that of the task which the try waits for. At first it is the one that a new write would have.
	key    string
	caller Caller

	in          *intent.Intent
	fingerprint string
	plan        strategies.Plan
	earlier     strategies.Earlier
	// record is the record of identical calls as the try has saved it. It is zero until then.
	record task.CallRecord
	// resource is what the latest read has found.
	resource json.RawMessage
}

func (s *Service) newTry(ctx context.Context, c *Call, began time.Time) *try {
	t := &try{Service: s, call: c, began: began, name: c.Owner.CallName(c.Target, c.Scope, c.Identity), key: c.Key}
	if t.key == "" {
		t.key = "call-" + s.NewID()
	}
	t.caller = s.Callers.Enter(ctx, c.Owner, t.key)
	return t
}

func (t *try) recordKey() string { return t.call.Owner.RecordKey(t.key) }

func (t *try) message(seq uint64) task.Message {
	return task.Message{Agent: t.call.Owner.Agent, Target: t.call.Target, Seq: seq, StoredAt: t.began, Intent: t.in}
}

func (t *try) run(ctx context.Context) (Outcome, error) {
	var fault error
	t.in, fault = t.call.intent(t.key, t.caller.ID(), "")
	if fault != nil {
		return Outcome{Kind: Rejected, Verdict: t.message(0).Invalid(fault.Error(), t.began)}, nil
	}
	t.fingerprint = t.in.Fingerprint(t.call.Target)
	// A call that the profile refuses makes a task all the same. It may be the retry of one that an earlier profile took.
	t.plan = t.Bind(t.call.Owner.Agent, t.call.Target, t.in, t.fingerprint).Plan

	step, err := t.decide(ctx)
	// A call whose caller has left must not take the record from a retry that has overtaken it.
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return Outcome{}, err
	}
	switch step := step.(type) {
	case strategies.Begin:
		return t.begin(ctx, step)
	case strategies.Join:
		return t.join(ctx, step.Task)
	case strategies.KeyTaken:
		return t.keyTaken(step.Task), nil
	case strategies.Refuse:
		return refusal(step), nil
	}
	return Outcome{}, fmt.Errorf("cannot carry out the step %T", step)
}

func refusal(step strategies.Refuse) Outcome {
	o := Outcome{Kind: Refused, Refusal: step.Why}
	if step.Task != nil {
		o.Verdict = step.Task.Verdict()
	}
	return o
}

func (t *try) keyTaken(owner *task.Task) Outcome {
	return Outcome{Kind: Rejected, Verdict: t.message(0).KeyReused(t.fingerprint, owner, t.Now())}
}

// begin makes a new write. The record comes first: of several identical calls, only one can store it.
func (t *try) begin(ctx context.Context, step strategies.Begin) (Outcome, error) {
	if step.Replaces != "" {
		var err error
		t.in, err = t.call.intent(t.key, t.caller.ID(), step.Replaces)
		if err != nil {
			return Outcome{}, err
		}
	}
	err := t.saveRecord(ctx, task.CallRecord{
		RecordKey: t.recordKey(), Replaces: step.Replaces, Caller: t.caller.ID(),
		Session: t.call.Session, Variant: t.call.Variant, BeganAt: t.Now(), KVRevision: t.earlier.Latest.Record.KVRevision,
	})
	if err != nil {
		return Outcome{}, err
	}
	if t.call.OnBegin != nil {
		t.call.OnBegin(t.key)
	}
	storing, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	seq, err := t.Store.StoreIntent(storing, t.call.Owner.Agent, t.call.Target, t.in.Raw)
	w := &wait{try: t, replaces: step.Replaces, seq: seq}
	switch {
	case errors.Is(err, kv.ErrNoRoom):
		return Outcome{}, err
	case err != nil:
		return w.giveUp(ctx)
	}
	return w.run(ctx)
}

// join waits for an earlier call's task. Without a key, the call takes that one's place in the record, so that
// a result goes to one caller only.
func (t *try) join(ctx context.Context, earlier *task.Task) (Outcome, error) {
	if t.call.Key == "" {
		t.caller.Close()
		t.key = earlier.Intent.Key
		t.caller = t.Callers.Enter(ctx, t.call.Owner, t.key)
		record := t.earlier.Latest.Record
		record.Caller = t.caller.ID()
		if err := t.saveRecord(ctx, record); err != nil {
			return Outcome{}, err
		}
	}
	w := &wait{try: t, progress: progress{task: earlier}, joined: true}
	return w.run(ctx)
}

func (t *try) saveRecord(ctx context.Context, record task.CallRecord) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	err := t.Store.SaveCall(ctx, t.name, &record)
	if errors.Is(err, task.ErrConflict) {
		return errLostRace
	}
	t.record = record
	return err
}

// deliver answers the caller, and then records what it has got. In the other order, a crash between the two
// would refuse the retry of a caller that has nothing. In this order it only replays a result once more.
func (t *try) deliver(ctx context.Context, o Outcome, answer func(Outcome) error) error {
	t.caller.StopWaiting()
	if err := ctx.Err(); err != nil {
		return fmt.Errorf("%w: %w", ErrUnknownOutcome, err)
	}
	o.WriteKind = t.plan.Kind
	var recording sync.Mutex
	retracted := false
	o.Retract = func() {
		recording.Lock()
		defer recording.Unlock()
		retracted = true
		t.recordReceiving(ctx, task.GotNothing)
	}
	if err := answer(o); err != nil {
		return err
	}
	recording.Lock()
	defer recording.Unlock()
	if retracted {
		return nil
	}
	inSession := t.call.Session != ""
	got := o.receiving(inSession && t.Now().Sub(t.began) <= strategies.QuickResult)
	if got.IsResult() || got == task.GotError && inSession {
		t.recordReceiving(ctx, got)
	}
	return nil
}

// recordReceiving may fail without harm to the caller, which has its answer.
func (t *try) recordReceiving(ctx context.Context, got task.Receiving) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	record := t.record
	for range maxTries {
		if record.KVRevision == 0 {
			record, _ = t.Store.LoadCall(ctx, t.name) // after an error it names no task
		}
		retractsOwn := got == task.GotNothing && record.Session == t.call.Session
		if record.RecordKey != t.recordKey() || record.Got.IsResult() && !retractsOwn {
			return // a later call has taken its place, or another caller with the same key was first
		}
		record.Got, record.Session = got, t.call.Session
		if record.Caller == t.caller.ID() {
			record.Caller = ""
		}
		err := t.Store.SaveCall(ctx, t.name, &record)
		if !errors.Is(err, task.ErrConflict) {
			return
		}
		record = task.CallRecord{}
	}
}
