package handler

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/rs/zerolog"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/clock"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// Each file in testdata is one race, played over the real handler and a fake store. Only the script says
// what happens when, so it fails every time or never. Its commands are:
//
//	publish NAME OPERATION [JSON]   store an intent with these other members. NAME is its key, or KEY/n for a repeat.
//	chain N WIDTH                   publish and deliver N plain intents, each after the WIDTH before it. The first needs approval.
//	deliver NAME...                 hand over each one's oldest message: its intent, or a decision about its task
//	apply NAME                      hand over the latest decision about a task
//	redeliver NAME                  hand over an intent again, even if it has been acknowledged
//	settle                          deliver messages, the latest first, until none is left
//	decide NAME ACTION              store a person's decision on the task as it is now
//	before METHOD COMMAND...        run a command just before the next call of a method of the store
//	pass DURATION                   let time pass
//	sweep                           check every list, as the slow sweep does
//	repair [NAME...]                lose these tasks' records, and repair the store
//	set SETTING [VALUE]             change the profile, the policy or the store
//	is NAME STATE                   expect a task's state
//	answered NAME STATE             expect the last verdict on an intent
//	sent NAME...                    expect that the target has got exactly these writes, in this order
//	count WHAT N                    expect that many timers, waiters, letters or charges, or at most that many requests
//
// The operations are plain, locked, replace (which is locked too), ordered, create (with a duplicate_window
// of a minute) and invalid. The target honors idempotency keys, and cannot be read.
func TestRaces(t *testing.T) {
	commands := map[string]func(*testscript.TestScript, bool, []string){}
	for name := range (&world{}).commands() {
		commands[name] = func(ts *testscript.TestScript, _ bool, args []string) {
			w := ts.Value(world{}).(*world)
			w.script = ts
			w.commands()[name](args)
		}
	}
	testscript.Run(t, testscript.Params{Dir: "testdata", Cmds: commands, Setup: func(env *testscript.Env) error {
		env.Values[world{}] = newWorld()
		env.Setenv("LONG_TEXT", strings.Repeat("x", 10_000))
		return nil
	}})
}

const (
	agent  = "writer"
	target = "blog"
)

// world is one script's store, target and settings.
type world struct {
	*fakeStore
	*settings
	script *testscript.TestScript
}

type settings struct {
	order *Order
	// noOperations empties the profile, and acceptsAll makes the invalid operation a plain one.
	noOperations, acceptsAll, forbidden bool
	quota                               int
	charges                             int
	sent                                []string
}

func newWorld() *world {
	w := &world{fakeStore: newFakeStore(), settings: &settings{}}
	w.restart()
	return w
}

// restart makes the worker forget what it knows of the order.
func (w *world) restart() {
	w.order = &Order{IsOrdered: func(operation string) bool { return operation == "ordered" && !w.noOperations }}
}

func (w *world) handler() *Handler {
	return &Handler{
		Store: w, Backlog: w, Outbox: w, Policy: w, Bind: w.bind, Order: w.order,
		Flow:   func(*task.Task) Permit { return openPermit{} },
		Follow: func(ctx context.Context, _ *task.Task) (context.Context, func(error)) { return ctx, func(error) {} },
		Now:    func() time.Time { return w.now }, Stopping: func() bool { return false }, KeepBodies: func() bool { return false },
		Lease: 30 * time.Second, Retention: time.Hour, Log: zerolog.Nop(),
	}
}

func (w *world) commands() map[string]func(args []string) {
	return map[string]func([]string){
		"publish": w.publish, "chain": w.chain, "deliver": w.deliver, "apply": w.apply, "redeliver": w.redeliver, "settle": w.settle,
		"decide": w.decide, "before": w.interleave, "pass": w.pass, "sweep": w.sweep, "repair": w.repair, "set": w.set,
		"is": w.expectState, "answered": w.expectAnswer, "sent": w.expectSent, "count": w.expectCount,
	}
}

func (w *world) number(text string) int {
	n, err := strconv.Atoi(text)
	w.script.Check(err)
	return n
}

func (w *world) publish(args []string) {
	key, _, _ := strings.Cut(args[0], "/")
	members := append([]string{fmt.Sprintf(`"key": %q, "operation": %q`, key, args[1])}, args[2:]...)
	w.add(args[0], []byte("{"+strings.Join(members, ", ")+"}"), false)
}

func (w *world) chain(args []string) {
	keys := []string{"k0"}
	w.publish([]string{"k0", "plain", `"approval": true`})
	for i := 1; i < w.number(args[0]); i++ {
		after, err := json.Marshal(keys[max(0, i-w.number(args[1])):])
		w.script.Check(err)
		keys = append(keys, fmt.Sprint("k", i))
		w.publish([]string{keys[i], "plain", `"after": ` + string(after)})
	}
	w.deliver(keys)
}

func (w *world) find(name string, evenIfAcked bool) *fakeMessage {
	i := slices.IndexFunc(w.messages, func(m *fakeMessage) bool { return m.name == name && (evenIfAcked || !m.acked) })
	if i < 0 {
		w.script.Fatalf("no message is stored for %s", name)
	}
	return w.messages[i]
}

func (w *world) deliver(names []string) {
	for _, name := range names {
		w.hand(w.find(name, false))
	}
}

func (w *world) apply(args []string) {
	for _, m := range slices.Backward(w.messages) {
		if m.Decision && m.name == args[0] {
			w.hand(m)
			return
		}
	}
	w.script.Fatalf("no decision is stored for %s", args[0])
}

func (w *world) redeliver(args []string) { w.hand(w.find(args[0], true)) }

func (w *world) hand(m *fakeMessage) {
	handle := w.handler().Intent
	if m.Decision {
		handle = w.handler().Decision
	}
	delivery := Delivery{
		Agent: agent, Target: target, Seq: m.Seq, StoredAt: m.storedAt, Data: m.data, Fresh: !m.seen,
		Enter: func(string) (time.Time, bool) { return time.Time{}, true }, Exit: func() {},
	}
	m.seen = true
	result, err := handle(context.Background(), delivery)
	w.script.Check(err)
	m.acked = m.acked || result.Disposition == Ack
	m.due = result.At
}

func (w *world) settle([]string) {
	for range 2000 {
		var next *fakeMessage
		for _, m := range w.messages {
			if !m.acked && (next == nil || !m.due.After(clock.Later(next.due, w.now))) {
				next = m
			}
		}
		if next == nil {
			return
		}
		w.now = clock.Later(w.now, next.due)
		w.hand(next)
	}
	w.script.Fatalf("messages keep coming back")
}

func (w *world) task(key string) *task.Task {
	t, err := w.peek(task.Owner{Agent: agent}.RecordKey(key))
	w.script.Check(err)
	return t
}

func (w *world) decide(args []string) {
	t := w.task(args[0])
	w.script.Check(w.Decide(context.Background(), task.Decision{
		Format: task.Format, ID: fmt.Sprint(w.seq), Task: t.ID, Target: target, Revision: t.Revision, Action: task.Action(args[1]), By: "operator",
	}))
}

func (w *world) interleave(args []string) {
	earlier := w.before[args[0]]
	w.before[args[0]] = func() {
		if earlier != nil {
			earlier()
		}
		w.commands()[args[1]](args[2:])
	}
}

func (w *world) pass(args []string) {
	d, err := time.ParseDuration(args[0])
	w.script.Check(err)
	w.now = w.now.Add(d)
}

func (w *world) sweep([]string) {
	for _, entry := range slices.Clone(w.waiters) {
		w.script.Check(w.handler().Recheck(context.Background(), entry.List))
	}
}

func (w *world) set(args []string) {
	switch setting := args[0]; setting {
	case "no-operations", "all-operations":
		w.noOperations = setting == "no-operations"
		w.order.ProfileChanged()
	case "accepts-all":
		w.acceptsAll = true
	case "forbidden":
		w.forbidden = true
	case "quota":
		w.quota = w.number(args[1])
	case "new-worker":
		w.restart()
	case "damaged-duplicates":
		w.damagedDuplicates = true
	case "store-full":
		w.room = strategies.StoreFull
	case "store-has-room":
		w.room = strategies.RoomGranted
	case "lost":
		w.find(args[1], false).acked = true
	case "unlisted":
		id := w.task(args[1]).ID
		w.waiters = slices.DeleteFunc(w.waiters, func(entry task.Waiter) bool { return entry.Task == id })
	case "forgotten":
		delete(w.records, task.Owner{Agent: agent}.RecordKey(args[1]))
	case "cancelled-key":
		data, err := (&task.CancelledKey{By: agent, At: w.now}).Encode()
		w.script.Check(err)
		w.records[task.Owner{Agent: agent}.RecordKey(args[1])] = fakeRecord{w.nextSeq(), data}
	default:
		w.script.Fatalf("%s is no setting", setting)
	}
}

// stateOf gives a status and its reason, or for a suspended task what it waits for.
func stateOf(t *task.Task) string {
	waits := map[task.ListKind]string{task.Dependents: "waits-for-dependency", task.Line: "waits-in-line", task.LockWaiters: "waits-for-lock"}
	return cmp.Or(waits[t.WaitList.Kind], outcomeOf(t.Verdict()))
}

func outcomeOf(v wire.Verdict) string {
	return strings.TrimSuffix(fmt.Sprint(v.Status, "/", v.Reason), "/")
}

func (w *world) expectState(args []string) {
	if got := stateOf(w.task(args[0])); got != args[1] {
		w.script.Fatalf("%s is %s: %s", args[0], got, w.task(args[0]).Summary)
	}
}

func (w *world) expectAnswer(args []string) {
	got, seq := "nothing", w.find(args[0], true).Seq
	for _, v := range w.verdicts {
		if v.IntentSeq == seq {
			got = outcomeOf(v)
		}
	}
	if got != args[1] {
		w.script.Fatalf("%s is answered with %s", args[0], got)
	}
}

func (w *world) expectSent(keys []string) {
	if !slices.Equal(w.sent, keys) {
		w.script.Fatalf("the target has got %v", w.sent)
	}
}

func (w *world) expectCount(args []string) {
	counts := map[string]int{"timers": len(w.timers), "waiters": len(w.waiters), "letters": len(w.queued), "charges": w.charges, "requests": w.requests}
	got, want := counts[args[0]], w.number(args[1])
	if got != want && (args[0] != "requests" || got > want) {
		w.script.Fatalf("there are %d %s", got, args[0])
	}
}

func (w *world) Allows(_, _, _ string) bool { return !w.forbidden }

func (w *world) Quota(string) string {
	if w.quota == 0 {
		return ""
	}
	return fmt.Sprint(w.quota, "/d")
}

func (w *world) Charge(context.Context, *task.Task) (bool, error) {
	w.charges++
	return w.charges <= w.quota, nil
}

func (w *world) bind(_, _ string, in *intent.Intent, _ string) Binding {
	switch {
	case w.noOperations:
		return Binding{Unbound: &Unbound{Reason: wire.UnknownOperation, Cause: "the profile is empty"}}
	case in.Unfilled() || in.Operation == "invalid" && !w.acceptsAll:
		return Binding{Unbound: &Unbound{Reason: wire.InvalidIntent, Cause: "require is not true"}}
	}
	plan := strategies.Plan{
		Kind: task.Update, LowRisk: true, NeedsApproval: in.Approval, RequestDigest: "request", Retry: task.Retry{Attempts: 2},
		Guarantees: task.Guarantees{Profile: "profile", Timeout: time.Second, HonoredFor: time.Hour},
	}
	switch in.Operation {
	case "locked", "ordered":
		plan.ResourceKey = "the resource"
	case "replace":
		plan.ResourceKey, plan.Replaces = "the resource", true
	case "create":
		plan.Kind, plan.DuplicateWindow = task.Create, time.Minute
	}
	return Binding{Operation: &fakeWrite{world: w, key: in.Key, plan: plan}}
}

// fakeWrite is always accepted. Its plan has no way to look, so only Send is ever called.
type fakeWrite struct {
	strategies.Operation
	world *world
	key   string
	plan  strategies.Plan
}

func (f *fakeWrite) Plan() strategies.Plan { return f.plan }

func (f *fakeWrite) Send(context.Context, strategies.Known, strategies.Window) task.Response {
	f.world.request("Send")
	f.world.sent = append(f.world.sent, f.key)
	return task.Response{Class: task.OK, HTTPStatus: 200, ID: "1"}
}

// openPermit is flow control that delays nothing.
type openPermit struct{}

func (openPermit) Acquire(context.Context, Step) (time.Time, error) { return time.Time{}, nil }
func (openPermit) NeedsPreflight() bool                             { return false }
func (openPermit) Report(context.Context, Step, task.Response)      {}
func (openPermit) Held() bool                                       { return false }
func (openPermit) IsOutage(context.Context) bool                    { return false }
func (openPermit) Release(context.Context)                          {}
