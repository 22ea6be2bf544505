package backup

import (
	"errors"
	"strings"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/consumer/recovery"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/target"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// profiles says what the workers' configuration made of the tasks that are to be recovered.
type profiles struct {
	Options
	targets  map[string]*target.Client
	returned returned
}

func openProfiles(o Options) *profiles {
	p := &profiles{Options: o, targets: map[string]*target.Client{}}
	for name, t := range o.Config.Targets {
		p.targets[name] = target.New(t)
	}
	return p
}

func (p *profiles) close() {
	for _, client := range p.targets {
		client.Close()
	}
}

// recoveryInto begins the recovery of tasks into a store.
func (p *profiles) recoveryInto(store recovery.Store, now time.Time, note string) recovery.Recovery {
	return recovery.Recovery{Store: store, Now: now, Note: note, ResourceKey: func(t *task.Task, filled *intent.Intent) string {
		op, _ := p.operation(t.Agent, t.Target, filled, t.Fingerprint)
		return op.ResourceKey
	}}
}

// declared is nil if the configuration lacks the operation.
func (p *profiles) declared(targetName, operation string) *profile.Operation {
	if t := p.Config.Targets[targetName]; t != nil {
		return t.Operations[operation]
	}
	return nil
}

// operation describes the operation under which an intent may have been sent. Where that is not known its
// guarantees have no digest, and so no ground for sending again will hold.
func (p *profiles) operation(agent, targetName string, in *intent.Intent, fingerprint string) (op task.Operation, invalid bool) {
	op.Guarantees.Margin = p.Config.Margin
	declared := p.declared(targetName, in.Operation)
	if declared == nil {
		return op, false
	}
	op.Kind, op.Ordered, op.HasDuplicateWindow = declared.Kind, declared.Ordered, declared.DuplicateWindow > 0

	var plan strategies.Plan
	write, err := p.targets[targetName].Bind(agent, in, fingerprint)
	unfilled, isUnfilled := errors.AsType[*target.UnfilledError](err)
	switch {
	case isUnfilled:
		plan = unfilled.Plan
	case err != nil:
		return op, true
	default:
		plan = write.Plan()
	}
	op.LookupRequest, op.Guarantees, op.ResourceKey = plan.LookupRequest, plan.Guarantees, plan.ResourceKey
	if p.NoResend {
		op.Guarantees.Profile = ""
	}
	return op, false
}

// remainsOfRecord is for a record that was current at a time.
func (p *profiles) remainsOfRecord(t *task.Task, since time.Time) task.Remains {
	from := task.Remains{Record: t, Since: since}
	if !t.Status.Final() {
		from.Operation, _ = p.operation(t.Agent, t.Target, t.Intent, t.Fingerprint)
	}
	if p.returned.possible[t.ID] {
		from.Operation.Guarantees.Profile = ""
	}
	return from
}

// remainsOfQueued is for an intent that had no task at a time. It reports false if no worker would have sent it.
func (p *profiles) remainsOfQueued(q queued, since, now time.Time, contested bool) (task.Remains, bool) {
	op, invalid := p.operation(q.Agent, q.Target, q.Intent, q.fingerprint)
	if (invalid || !p.Config.Agents.Allows(q.Agent, q.Target, q.Intent.Operation)) && !p.NoResend {
		return task.Remains{}, false
	}
	if contested {
		op.Guarantees.Profile = "" // another intent may have taken the key, and have been sent
	}
	return task.Remains{Record: q.Task(q.fingerprint, now), Since: since, Operation: op}, true
}

// remainsOfVerdict is for a task whose record is lost. The intent is nil if no copy of it is left. It
// reports false if the task needs a lock, and its resource key cannot be worked out.
func (p *profiles) remainsOfVerdict(v wire.Verdict, in *intent.Intent) (from task.Remains, lockKnown bool) {
	from = task.Remains{Verdict: &v, Intent: in}
	from.Operation.Guarantees.Margin = p.Config.Margin
	declared := p.declared(v.Target, v.Operation)
	if declared == nil {
		return from, true
	}
	from.Operation.Kind, from.Operation.Ordered = declared.Kind, declared.Ordered
	if in != nil {
		from.Operation, _ = p.operation(v.Agent, v.Target, in, v.Fingerprint)
	}
	if v.Final || declared.ResourceKey == nil || from.Operation.ResourceKey != "" {
		return from, true
	}
	// The verdict has the params, with the values of any "from". They do for a key that needs no more.
	if !strings.Contains(declared.ResourceKey.String(), "$body") {
		from.Operation.ResourceKey = p.targets[v.Target].ResourceKey(v.Agent, task.IntentOfVerdict(v), v.Fingerprint)
	}
	return from, from.Operation.ResourceKey != ""
}
