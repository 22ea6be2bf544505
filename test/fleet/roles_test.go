package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/writeproof/writeproof/client"
	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

// startWithAccounts runs a worker on a server with deploy/accounts.conf. The fixture is logged in as a worker.
func startWithAccounts(t *testing.T) *rig.Fixture {
	url := serve(t, filepath.Join(rig.Root(), "deploy", "accounts.conf"))
	f := rig.Attach(t, url, nats.UserInfo("worker", password("worker"))).Fixture(rig.Case{})
	f.StartWorker(rig.Setup{Config: []string{sandbox.Profile{Lookup: true, ResourceKey: true}.YAML("blog", f.API.URL)}, Args: as("worker")})
	return f
}

func as(user string, args ...string) []string {
	return append(args, "--user", user, "--password", password(user))
}

func login(f *rig.Fixture, user string) *nats.Conn {
	return rig.Attach(f.T, f.URL, nats.UserInfo(user, password(user)), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})).Conn
}

func submitOver(f *rig.Fixture, nc *nats.Conn, agent, intent string) wire.Verdict {
	f.T.Helper()
	c, err := client.New(nc, agent)
	rig.Check(f.T, err)
	ctx, cancel := context.WithTimeout(f.T.Context(), rig.Patience)
	defer cancel()
	v, err := c.SubmitAndWaitRaw(ctx, "blog", []byte(intent))
	rig.Check(f.T, err)
	return v
}

// sequences gives each stream's last sequence, which any write moves and a deletion loses.
func sequences(f *rig.Fixture, names ...string) string {
	f.T.Helper()
	var all []string
	for _, name := range names {
		stream, err := f.JS.Stream(f.T.Context(), name)
		rig.Check(f.T, err)
		state := stream.CachedInfo().State
		all = append(all, fmt.Sprintf("%s: %d messages up to %d", name, state.Msgs, state.LastSeq))
	}
	return strings.Join(all, "; ")
}

// forbidden lists what no agent or service may reach, with what it would send there.
func forbidden(waiting wire.Verdict) map[string][]byte {
	approval, _ := json.Marshal(task.Decision{Format: task.Format, ID: "x", Task: waiting.Task, Target: "blog", Revision: waiting.Revision, Action: task.Approve, By: "x"})
	record := kv.KeySubject("t." + task.Owner{Agent: waiting.Agent}.RecordKey(waiting.Key))
	return map[string][]byte{
		wire.IntentSubject("editor", "blog"): []byte(post("forged")),
		wire.IntentSubject("*", "blog"):      []byte(post("forged")),
		wire.CancelSubject("editor"):         []byte(`{"key": "waiting"}`),
		wire.QuerySubject("editor", "blog"):  []byte(`{"query": "get_post"}`),
		wire.StatusSubject("editor"):         []byte(`{"key": "waiting"}`),
		kv.DecisionSubject("blog"):           approval,
		record:                               []byte("{}"),
		wire.VerdictSubject("editor", "blog", "confirmed", waiting.Task): []byte("{}"),
		wire.VerdictSubject("writer", "blog", "confirmed", waiting.Task): []byte("{}"),
		wire.DeadLetterSubject("writer", "blog", waiting.Task):           []byte("{}"),
		"$JS.API.STREAM.MSG.GET." + kv.TaskStream:                        fmt.Appendf(nil, `{"last_by_subj": %q}`, record),
		"$JS.API.STREAM.MSG.GET." + wire.VerdictStream:                   []byte(`{"seq": 1}`),
		"$JS.API.STREAM.PURGE." + wire.VerdictStream:                     nil,
		"$JS.API.STREAM.DELETE." + kv.TaskStream:                         nil,
	}
}

// overhear collects what is sent to a forbidden subject in the workers' account.
func overhear(f *rig.Fixture, subjects map[string][]byte) (heard func() []string) {
	messages := make(chan *nats.Msg, 1000)
	_, err := f.Conn.ChanSubscribe(">", messages)
	rig.Check(f.T, err)
	rig.Check(f.T, f.Conn.Flush())
	return func() (names []string) {
		rig.Check(f.T, f.Conn.Flush())
		for len(messages) > 0 {
			m := <-messages
			if _, bad := subjects[m.Subject]; bad && !strings.HasPrefix(m.Subject, "$JS.API.STREAM.MSG.GET.") { // workers read too
				names = append(names, m.Subject)
			}
		}
		return names
	}
}

func TestAgentReachesOnlyWhatIsItsOwn(t *testing.T) {
	t.Parallel()
	f := startWithAccounts(t)
	writer, editor := login(f, "writer"), login(f, "editor")
	received := make(chan *nats.Msg, 1000)
	for _, subject := range []string{">", "writeproof.>", "writeproof.verdicts.>", "writeproof.verdicts.editor.>", "$KV.>", "_INBOX.>", "_R_.>"} {
		_, err := writer.ChanSubscribe(subject, received)
		rig.Check(t, err)
	}
	rig.Check(t, writer.Flush())
	waiting := f.Expect(submitOver(f, editor, "editor", write("announce", "waiting", "The editor's secret.")), "awaiting_approval/approval_required")
	f.Until("the editor's intent to be answered", f.NewAgent("editor", "blog").Drained)
	toEditor, err := editor.SubscribeSync("writeproof.verdicts.editor.>")
	rig.Check(t, err)
	rig.Check(t, editor.Flush())

	subjects := forbidden(waiting)
	heard := overhear(f, subjects)
	for subject, data := range subjects {
		rig.Check(t, writer.PublishRequest(subject, nats.NewInbox(), data))
		// The answers to these come from the stream and from a worker, whom permissions do not bind.
		rig.Check(t, writer.PublishRequest(wire.IntentSubject("writer", "blog"), subject, []byte(post("mine"))))
		rig.Check(t, writer.PublishRequest(wire.StatusSubject("writer"), subject, []byte(`{"key": "mine"}`)))
		rig.Check(t, writer.PublishMsg(&nats.Msg{Subject: wire.StatusSubject("writer"), Header: nats.Header{"Nats-Trace-Dest": {subject}}}))
	}
	f.Expect(submitOver(f, writer, "writer", post("last")), "confirmed/written")
	f.Until("the writer's intents to be answered", f.NewAgent("writer", "blog").Drained)

	if names := heard(); len(names) > 0 {
		t.Errorf("an agent reached %q", names)
	}
	if now := f.NewAgent("editor", "blog").Status("waiting"); now.Revision != waiting.Revision || len(f.NewAgent("editor", "blog").Verdicts()) != 1 {
		t.Errorf("the editor's task was touched: %+v", now)
	}
	rig.Check(t, errors.Join(writer.Flush(), editor.Flush()))
	if n, _, _ := toEditor.Pending(); n > 0 {
		t.Errorf("the editor got %d messages that the writer caused", n)
	}
	own := 0
	for len(received) > 0 {
		m := <-received
		if strings.Contains(string(m.Data), waiting.Fingerprint) || strings.Contains(string(m.Data), `"message":{`) {
			t.Errorf("the writer read %s: %s", m.Subject, m.Data)
		} else if strings.HasPrefix(m.Subject, "writeproof.verdicts.writer.blog.confirmed.") {
			own++
		}
	}
	if own == 0 {
		t.Error("the writer heard none of its own verdicts")
	}
	if posts := f.API.Resources(sandbox.Posts); len(posts) != 2 {
		t.Errorf("the target holds %+v, want the writer's two posts", posts)
	}
}

func TestHeadersCannotHarmTheIntentStream(t *testing.T) {
	t.Parallel()
	f := startWithAccounts(t)
	f.Worker.Stop()
	writer := login(f, "writer")
	f.NewAgent("editor", "blog").Publish(post("theirs"))
	before := sequences(f, wire.IntentStream)
	for _, header := range []nats.Header{
		{"Nats-Rollup": {"all"}},
		{"Nats-Rollup": {"sub"}},
		{"Nats-TTL": {"1s"}},
		{"Nats-Incr": {"+1"}},
		{"Nats-Schedule": {"@every 1s"}, "Nats-Schedule-Target": {wire.IntentSubject("editor", "blog")}},
		{"Nats-Schedule-Next": {"purge"}, "Nats-Scheduler": {wire.IntentSubject("editor", "blog")}},
		{"Nats-Batch-Id": {"b"}, "Nats-Batch-Sequence": {"1"}, "Nats-Batch-Commit": {"1"}, "Nats-Rollup": {"all"}},
	} {
		reply, err := writer.RequestMsg(&nats.Msg{Subject: wire.IntentSubject("writer", "blog"), Header: header, Data: []byte(post("k"))}, rig.Patience)
		rig.Check(t, err)
		if after := sequences(f, wire.IntentStream); !strings.Contains(string(reply.Data), `"error"`) || after != before {
			t.Fatalf("%v was answered with %s, and left %s", header, reply.Data, after)
		}
	}
}

func TestCommandsWorkUnderTheirRoles(t *testing.T) {
	t.Parallel()
	f := startWithAccounts(t)
	intents := f.WriteFile("intents.jsonl", write("announce", "news", "Text.")+"\n"+write("unheard_of", "dead", ""))
	if result := f.Run(as("writer", "submit", intents, "--agent", "writer", "--target", "blog", "--wait")...); result.Code != 4 {
		t.Fatalf("want both tasks to wait for a person: %+v", result)
	}
	if _, err := login(f, "writer").Request("writeproof.operations.writer", nil, rig.Patience); err != nil {
		t.Errorf("an agent cannot list its operations: %v", err)
	}
	for _, subject := range []string{wire.CancelSubject("writer"), wire.QuerySubject("writer", "blog")} {
		if _, err := login(f, "writer").Request(subject, nil, rig.Patience); err != nil {
			t.Errorf("an agent cannot reach %s: %v", subject, err)
		}
	}
	expectFailure(t, f.Run(as("writer", "review", "approve", "news", "--agent", "writer")...), "operator")

	f.NewAgent("writer", "blog").Submit(`{"key": "invalid"}`)
	for _, command := range [][]string{
		{"status", "news", "--agent", "writer"}, {"tasks"}, {"review", "list"}, {"dlq", "list"},
		{"targets", "pause", "blog"}, {"targets", "list"}, {"targets", "resume", "blog"},
		{"review", "decline", "news", "--agent", "writer"}, {"dlq", "discard", "--all"}, {"backup", "taken.backup"},
		{"cancel", "unsent", "--agent", "writer"}, {"export"}, {"verify"},
	} {
		f.MustRun(as("operator", command...)...)
	}
	f.Expect(f.NewAgent("writer", "blog").Status("news"), "rejected/declined")
	f.Expect(f.NewAgent("writer", "blog").Status("dead"), "rejected/discarded")
}

func TestOperatorCannotSubmitOrRewriteRecords(t *testing.T) {
	t.Parallel()
	f := startWithAccounts(t)
	waiting := f.NewAgent("editor", "blog").Submit(write("announce", "waiting", "Text."))
	f.Until("the intent to be answered", f.NewAgent("editor", "blog").Drained)
	subjects := forbidden(waiting)
	delete(subjects, kv.DecisionSubject("blog"))
	delete(subjects, wire.StatusSubject("editor"))
	heard, operator := overhear(f, subjects), login(f, "operator")
	for subject, data := range subjects {
		rig.Check(t, operator.Publish(subject, data))
	}
	rig.Check(t, operator.Flush())
	if names := heard(); len(names) > 0 {
		t.Errorf("an operator reached %q", names)
	}
}

func TestServiceFollowsVerdictsAndChangesNothing(t *testing.T) {
	t.Parallel()
	f := startWithAccounts(t)
	audit, agent := login(f, "audit"), f.NewAgent("editor", "blog")
	next := func() (key string) {
		ctx, stop := context.WithTimeout(t.Context(), rig.Patience)
		defer stop()
		rig.Check(t, client.Subscribe(ctx, audit, client.Subscription{Name: "audit", Statuses: []wire.Status{wire.Confirmed}, OnError: func(err error) { t.Error(err); stop() }},
			func(_ context.Context, v wire.Verdict) error {
				key = v.Key
				stop()
				return nil
			}))
		return key
	}
	for _, key := range []string{"first", "second"} {
		agent.Submit(post(key)) // while the service is away
		if got := next(); got != key {
			t.Fatalf("the service got %q, want %q", got, key)
		}
	}

	waiting := agent.Submit(write("announce", "waiting", "Text."))
	agent.Submit(post("third"))
	f.Until("the intents to be answered", agent.Drained)
	streams := []string{kv.TaskStream, kv.DecisionStream, wire.IntentStream, wire.VerdictStream}
	subjects, before := forbidden(waiting), sequences(f, streams...)
	heard := overhear(f, subjects)
	js, err := jetstream.New(audit, jetstream.WithDefaultTimeout(rig.Patience))
	rig.Check(t, err)
	for subject, data := range subjects {
		rig.Check(t, audit.PublishRequest(subject, nats.NewInbox(), data))
		rig.Check(t, audit.PublishRequest("$JS.API.CONSUMER.MSG.NEXT."+wire.VerdictStream+".audit", subject, []byte(`{"batch": 1, "no_wait": true}`)))
		_, err := js.CreatePushConsumer(t.Context(), wire.VerdictStream, jetstream.ConsumerConfig{Durable: "audit", DeliverSubject: subject})
		if err == nil || !strings.Contains(err.Error(), "only have a pull consumer") {
			t.Errorf("a push consumer to %s: %v", subject, err)
		}
	}
	short, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if _, err := js.CreateConsumer(short, kv.TaskStream, jetstream.ConsumerConfig{Durable: "audit"}); err == nil {
		t.Error("a service made a consumer on the task bucket")
	}
	if names, after := heard(), sequences(f, streams...); len(names) > 0 || after != before {
		t.Errorf("a service reached %q: %s became %s", names, before, after)
	}
}
