package strategies

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
)

func at(seconds float64) time.Time {
	return time.Date(2026, 1, 5, 10, 0, 0, 0, time.UTC).Add(time.Duration(seconds * float64(time.Second)))
}

// With this plan, a send at second 0 is over at second 12, and has settled at second 42 if settles is given.
func basePlan() Plan {
	return Plan{
		Kind: task.Create, Compares: true, HasRead: true, ReadNeedsID: true, ReadWait: 5 * time.Second,
		Guarantees: task.Guarantees{Profile: "first", Timeout: 10 * time.Second, Margin: 2 * time.Second},
		Retry:      task.Retry{Attempts: 5, Backoff: time.Second, MaxBackoff: time.Second},
		Recheck:    Recheck{After: time.Minute, For: 24 * time.Hour},
	}
}

// script plays one task through Next. Flow control permits everything, and the test supplies every other event.
type script struct {
	*testing.T
	plan   Plan
	state  State
	action Action
	now    time.Time
	// held is true if flow control holds the target when a run starts.
	held bool
}

// step is one line of a script.
type step func(*script)

// play runs the steps on a new task, whose intent has these members beside its key, operation and body.
func play(t *testing.T, members string, steps ...step) *script {
	t.Helper()
	in, err := intent.Parse([]byte(`{"key": "k", "operation": "op", "body": {"title": "T"}` + members + `}`))
	if err != nil {
		t.Fatal(err)
	}
	s := &script{T: t, plan: basePlan(), now: at(0), state: State{Task: *task.New("writer", "blog", in, in.Fingerprint("blog"), 1, at(0))}}
	for _, step := range steps {
		step(s)
	}
	return s
}

func (s *script) feed(event Event) {
	s.Helper()
	before, snapshot := s.state, fmt.Sprintf("%+v", s.state)
	s.state, s.action = Next(before, s.plan, event, s.now)
	if fmt.Sprintf("%+v", before) != snapshot {
		s.Fatalf("Next changed its argument on %T", event)
	}
	s.state.Task.BumpRevision(s.now)
	switch action := s.action.(type) {
	case Acquire:
		s.feed(Permitted{Step: action.Step})
	case TakeSlot:
		s.feed(SlotTaken{Held: s.held})
	}
}

// begin starts a new run, which knows nothing but the task.
func begin(second float64, event Event) step {
	return func(s *script) {
		s.now, s.state = at(second), State{Task: s.state.Task}
		s.feed(event)
	}
}

func run(second float64) step { return begin(second, Started{}) }
func feed(event Event) step   { return func(s *script) { s.feed(event) } }

func held(s *script) { s.held = true }

func profile(change func(*Plan)) step { return func(s *script) { change(&s.plan) } }

var (
	lookup   = profile(func(p *Plan) { p.LookupRequest = "lookup" })
	settles  = profile(func(p *Plan) { p.Guarantees.Settles, p.Guarantees.SettlesIn = true, 30*time.Second })
	honored  = profile(func(p *Plan) { p.Guarantees.HonoredFor = time.Minute })
	enforced = profile(func(p *Plan) { p.Guarantees.Conditional = true })
	moved    = profile(func(p *Plan) { p.Guarantees.Profile, p.RequestDigest = "second", "second" })
	update   = profile(func(p *Plan) { p.Kind, p.ID = task.Update, "1" })
	deletes  = profile(func(p *Plan) { p.Kind, p.ID = task.Delete, "1" })
)

// respond answers the send that must be the current action.
func respond(r task.Response) step {
	return func(s *script) {
		send, ok := s.action.(Send)
		if !ok {
			s.Fatalf("the action is %s, want a send", s.describe())
		}
		s.feed(Responded{Send: send.N, Response: r})
	}
}

func answer(class task.Class) step { return respond(task.Response{Class: class}) }

// observe answers the observation that must be the current action.
func observe(source Source, o Observation) step {
	return func(s *script) {
		request, ok := s.action.(Observe)
		if !ok || request.Source != source {
			s.Fatalf("the action is %s, want a %s", s.describe(), source)
		}
		s.feed(Observed{Request: request, Began: s.now, Observation: o})
	}
}

var nothing = Observation{}

func found(id, version string, content wire.Content) Observation {
	return Observation{Items: []Item{{Resource: wire.Resource{ID: id, Version: version}, Comparison: task.Comparison{Content: content}}}}
}

func cached(o Observation, age time.Duration) Observation {
	o.HasAge, o.Age = true, age
	return o
}

func failed(class task.Class) Observation { return Observation{Failure: &task.Response{Class: class}} }

// decide applies a person's decision, and starts the run that follows it.
func decide(second float64, d task.Decision) step {
	return func(s *script) {
		t := &s.state.Task
		if d.Task, d.Revision, d.ID = t.ID, t.Revision, fmt.Sprint("at ", second); d.By == "" {
			d.By = "reviewer"
		}
		if err := t.Refuses(d); err != nil {
			s.Fatal(err)
		}
		if d.Action == task.Cancel {
			begin(second, CancelRequested{Decision: d})(s)
			return
		}
		if err := t.Apply(d, 2, at(second)); err != nil {
			s.Fatal(err)
		}
		run(second)(s)
	}
}

// describe names the current action in a few words, such as "wait", "lookup" or "confirmed/written".
func (s *script) describe() string {
	switch a := s.action.(type) {
	case Observe:
		return string(a.Source)
	case WaitUntil:
		return "wait"
	case Finish:
		return fmt.Sprint(a.Status, "/", a.Reason)
	case AskPerson:
		return fmt.Sprint(a.Status, "/", a.Reason)
	case Abort:
		return a.Err.Error()
	}
	return strings.ToLower(reflect.TypeOf(s.action).Name())
}

func want(action string) step {
	return func(s *script) {
		if got := s.describe(); got != action {
			s.Fatalf("at %s the action is %s, want %s\n%+v", s.now.Sub(at(0)), got, action, s.state.Task.Evidence)
		}
	}
}

func all(steps ...step) step {
	return func(s *script) {
		for _, step := range steps {
			step(s)
		}
	}
}

// playAll plays each script as a subtest.
func playAll(t *testing.T, members string, scripts map[string]step) {
	for name, script := range scripts {
		t.Run(name, func(t *testing.T) { play(t, members, script) })
	}
}
