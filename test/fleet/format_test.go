package fleet

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/target"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

// Each folder in testdata is what one format stored, and every later release must pass on it as it is.
// A new format adds a folder and a test, like those in format_steps_test.go.

// snapshot is a store at the moment when its worker was killed.
type snapshot struct {
	// Config is the worker's, with a target at URL.
	Config string `json:"config"`
	URL    string `json:"url"`
	// Token is the idempotency key that the target saw for the task "in-flight".
	Token    string          `json:"token,omitempty"`
	Messages []storedMessage `json:"messages"`
}

type storedMessage struct {
	Stream  string      `json:"stream"`
	Seq     uint64      `json:"seq"`
	Subject string      `json:"subject"`
	Header  nats.Header `json:"header,omitempty"`
	Data    string      `json:"data"`
}

// readFixture returns a format's store, and the path of its backup.
func readFixture(t *testing.T, name string) (f snapshot, backup string) {
	folder := filepath.Join(rig.Root(), "test", "fleet", "testdata", name)
	text, err := os.ReadFile(filepath.Join(folder, "store.json"))
	rig.Check(t, err)
	rig.Check(t, json.Unmarshal(text, &f))
	return f, filepath.Join(folder, "store.backup")
}

func TestStoredFormat1StillWorks(t *testing.T) {
	t.Parallel()
	f, backup := readFixture(t, "format-1")
	t.Run("store", func(t *testing.T) {
		t.Parallel()
		r := rig.New(t)
		f.checkGrounds(t, r, f.load(t, r))
		agent, api := f.resume(t, r, func(string) {})
		r.MustRun("review", "approve", "approval", "--agent", "writer")
		r.MustRun("dlq", "replay", "dead", "--agent", "writer")
		r.MustRun("review", "resolve", "review", "--agent", "writer", "--not-written")
		settle(r)
		for _, key := range []string{"approval", "dead", "review"} {
			r.Expect(agent.Status(key), "confirmed/written")
		}
		if left := len(r.Stored(kv.ReviewStream, ">")); left != 0 || len(agent.DeadLetters()) != 1 || len(api.Writes()) != 5 {
			t.Errorf("%d reviews and %d dead letters are left, after %d writes", left, len(agent.DeadLetters()), len(api.Writes()))
		}
	})
	t.Run("backup", func(t *testing.T) {
		t.Parallel()
		r := rig.New(t)
		_, api := f.resume(t, r, func(config string) { mustRestore(t, r, backup, config) })
		if waiting := len(r.Stored(kv.ReviewStream, ">")) + len(r.Stored(wire.DeadLetterStream, ">")); waiting != 4 || len(api.Writes()) != 2 {
			t.Errorf("%d entries wait for people, after %d writes", waiting, len(api.Writes()))
		}
	})
}

// load puts the messages back as they were. Records name intents and decisions by sequence, so those keep theirs.
func (f snapshot) load(t *testing.T, r *rig.Rig) *kv.Store {
	streams, err := kv.SetUp(t.Context(), r.Conn, kv.Settings{Replicas: 1, Retention: time.Hour})
	rig.Check(t, err)
	queues := map[string]jetstream.Stream{wire.IntentStream: streams.Intents, kv.DecisionStream: streams.Decisions}
	for _, m := range f.Messages {
		if queue, first := queues[m.Stream]; first && m.Seq > 1 {
			rig.Check(t, queue.Purge(t.Context(), jetstream.WithPurgeSequence(m.Seq)))
		}
		delete(queues, m.Stream)
		_, err := r.JS.PublishMsg(t.Context(), &nats.Msg{Subject: m.Subject, Header: m.Header, Data: []byte(m.Data)})
		rig.Check(t, err)
	}
	return streams
}

// checkGrounds makes sure that a send of the old release could be made again by this one, under the same token.
func (f snapshot) checkGrounds(t *testing.T, r *rig.Rig, streams *kv.Store) {
	record, err := streams.Load(t.Context(), task.Owner{Agent: "writer"}.RecordKey("in-flight"))
	rig.Check(t, err)
	loaded, err := config.Load(r.WriteFile("old.yaml", f.Config))
	rig.Check(t, err)
	client := target.New(loaded.Targets["blog"])
	defer client.Close()
	write, err := client.Bind(record.Agent, record.Intent, record.Fingerprint)
	rig.Check(t, err)
	plan := write.Plan()
	if plan.Guarantees.Profile != record.LastSend().Profile || task.LockName("blog", plan.ResourceKey) != record.Lock {
		t.Errorf("the same profile now gives another digest or lock: %+v", plan)
	}
	if token := record.Owner().Token(record.Intent.Key, record.Fingerprint); token != f.Token {
		t.Errorf("the token was %s and is now %s", f.Token, token)
	}
}

// resume runs a worker on the store, against a target that holds what the old one held.
func (f snapshot) resume(t *testing.T, r *rig.Rig, prepare func(config string)) (*rig.Agent, *sandbox.Server) {
	api, agent := rig.StartSandbox(t, sandbox.Behavior{}), r.NewAgent("writer", "blog")
	for _, slug := range []string{"finished", "in-flight"} {
		api.Seed(sandbox.Posts, sandbox.Fields{"slug": json.RawMessage(`"` + slug + `"`), "title": json.RawMessage(`"Title"`), "markdown": json.RawMessage(`"Text."`)})
	}
	config := strings.ReplaceAll(f.Config, f.URL, api.URL)
	prepare(config)
	r.Start(rig.Setup{Config: []string{config}})
	settle(r)
	for key, want := range map[string]string{
		"finished": "confirmed/written", "in-flight": "confirmed/recovered", "queued": "confirmed/written",
		"decided": "confirmed/written", "review": "needs_review/outcome_unknown",
	} {
		r.Expect(agent.Status(key), want)
	}
	if v := r.Expect(agent.Submit(post("finished")), "confirmed/written"); !v.Repeat {
		t.Errorf("a known key made a new task: %+v", v)
	}
	return agent, api
}

// write saves the store of a rig whose worker has ended, and a backup of it, as a new fixture.
func (f snapshot) write(t *testing.T, r *rig.Rig, name string) {
	folder := filepath.Join(rig.Root(), "test", "fleet", "testdata", name)
	rig.Check(t, os.Mkdir(folder, 0o755)) // a fixture is never replaced
	for _, stream := range []string{kv.TaskStream, wire.VerdictStream, kv.ReviewStream, wire.DeadLetterStream, kv.DecisionStream, wire.IntentStream, "WRITEPROOF_WAITERS", "WRITEPROOF_TIMERS", "WRITEPROOF_NOTICES"} {
		for _, m := range r.Stored(stream, ">") {
			maps.DeleteFunc(m.Header, func(name string, _ []string) bool { return strings.HasPrefix(name, "Nats-") })
			f.Messages = append(f.Messages, storedMessage{stream, m.Sequence, m.Subject, m.Header, string(m.Data)})
		}
	}
	text, err := json.MarshalIndent(f, "", "  ")
	rig.Check(t, err)
	rig.Check(t, os.WriteFile(filepath.Join(folder, "store.json"), append(text, '\n'), 0o644))
	file, err := os.ReadFile(takeBackup(r))
	rig.Check(t, err)
	rig.Check(t, os.WriteFile(filepath.Join(folder, "store.backup"), file, 0o644))
}
