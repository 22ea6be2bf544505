package desktop_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/broker"
	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/service/calls"
	"github.com/writeproof/writeproof/internal/target/proxied"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/internal/worker/desktop"
	"github.com/writeproof/writeproof/internal/worker/web"
)

const patience = 45 * time.Second

// holdVariable makes the test binary a process that holds the folder which it names, until it is killed.
const holdVariable = "TEST_HOLD_FOLDER"

func TestMain(m *testing.M) {
	if folder := os.Getenv(holdVariable); folder != "" {
		d := must(desktop.Open(desktop.Options{Data: folder, Log: zerolog.Nop()}))
		must(d.Conn(context.Background()))
		fmt.Println(d.Session())
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	os.Exit(m.Run())
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// machine is a data folder and a target.
type machine struct {
	t      *testing.T
	folder string
	api    *sandbox.Server
}

func newMachine(t *testing.T) *machine {
	t.Parallel()
	m := &machine{t: t, folder: filepath.Join(t.TempDir(), "data"), api: must(sandbox.Start(sandbox.Behavior{}))}
	t.Cleanup(m.api.Close)
	return m
}

func (m *machine) open() *desktop.Desktop {
	d := must(desktop.Open(desktop.Options{Data: m.folder, Log: zerolog.Nop()}))
	m.t.Cleanup(d.Close)
	return d
}

func (m *machine) config(target, settings string) *config.Config {
	profile := sandbox.Profile{Lookup: true, Timeout: 2 * time.Second, SettlesIn: 100 * time.Millisecond}
	return must(config.Parse("wrap", []byte("margin: 100ms\n"+settings+profile.YAML(target, m.api.URL))))
}

func (m *machine) serve(target string) *desktop.Desktop {
	d := m.open()
	if err := d.Serve(m.t.Context(), m.config(target, "")); err != nil {
		m.t.Error(err)
	}
	return d
}

// holder starts another process on the folder, and returns its session once it has the store open.
func (m *machine) holder() (session string, kill func()) {
	cmd := exec.Command(must(os.Executable()))
	cmd.Env = append(os.Environ(), holdVariable+"="+m.folder)
	must(cmd.StdinPipe())
	out := must(cmd.StdoutPipe())
	if err := cmd.Start(); err != nil {
		m.t.Fatal(err)
	}
	kill = sync.OnceFunc(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	m.t.Cleanup(kill)
	return strings.TrimSpace(must(bufio.NewReader(out).ReadString('\n'))), kill
}

func post(key string) []byte {
	return fmt.Appendf(nil, `{"key": %q, "operation": "create_post", "body": {"slug": %[1]q, "title": "T"}}`, key)
}

// write submits an intent until it has a final verdict, as a caller does whose request was cut off.
func (m *machine) write(d *desktop.Desktop, target, key string) {
	var v wire.Verdict
	var err error
	for giveUpAt := time.Now().Add(patience); !v.Final && time.Now().Before(giveUpAt); {
		agent := must(must(d.Worker(m.t.Context())).Agents.Agent("assistant"))
		v, err = agent.Submit(m.t.Context(), target, post(key), time.Second)
	}
	if posts := len(m.api.BySlug(sandbox.Posts, key)); v.Status != wire.Confirmed || posts != 1 {
		m.t.Errorf("%s is %s (%v), and the target has it %d times", key, v.Status, err, posts)
	}
}

func (m *machine) until(what string, holds func() bool) {
	m.t.Helper()
	for giveUpAt := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(giveUpAt) {
			m.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func TestProcessesThatStartTogetherShareOneStore(t *testing.T) {
	m := newMachine(t)
	var all sync.WaitGroup
	for i, target := range []string{"files", "files", "mail", "notes"} {
		all.Go(func() {
			d := m.serve(target)
			m.write(d, target, fmt.Sprint("own-", i))
			if target == "files" {
				m.write(d, target, "shared")
			}
		})
	}
	all.Wait()
	if writes := m.api.Count(sandbox.Create); writes != 5 {
		t.Errorf("the target got %d writes, want 5", writes)
	}
}

func TestOthersGoOnWhenTheHolderEnds(t *testing.T) {
	holders := map[string]func(*machine) (end func()){
		"it exits": func(m *machine) func() { return m.serve("first").Close },
		"it is killed": func(m *machine) func() {
			_, kill := m.holder()
			return kill
		},
	}
	for name, start := range holders {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			end := start(m)
			var writers sync.WaitGroup
			for _, target := range []string{"files", "mail"} {
				d := m.serve(target)
				writers.Go(func() {
					for i := range 30 {
						m.write(d, target, fmt.Sprint(target, i))
					}
					m.write(d, target, target+"0") // the next holder knows what the first has stored
				})
			}
			m.until("some writes", func() bool { return m.api.Count(sandbox.Create) >= 10 })
			end()
			writers.Wait()
			if writes := m.api.Count(sandbox.Create); writes != 60 {
				t.Errorf("the target got %d writes, want 60", writes)
			}
		})
	}
}

func TestConsoleMovesWithTheStore(t *testing.T) {
	m := newMachine(t)
	first, second := m.serve("files"), m.serve("mail")
	consoleOf := func() string {
		link, err := web.AskForLink(t.Context(), must(second.Conn(t.Context())))
		if err != nil || !link.SignsIn || second.ConsoleURL() == "" || !strings.HasPrefix(link.URL, second.ConsoleURL()) {
			return ""
		}
		response, err := http.Get(second.ConsoleURL() + "/healthz")
		if err != nil {
			return ""
		}
		response.Body.Close()
		return second.ConsoleURL()
	}
	m.until("the first console", func() bool { return consoleOf() != "" })
	first.Close()
	m.until("the second console", func() bool { return consoleOf() != "" })
}

func TestIntentWaitsForItsAbsentWrap(t *testing.T) {
	m := newMachine(t)
	other := m.serve("mail")
	agent := must(must(other.Worker(t.Context())).Agents.Agent("assistant"))
	if v, _ := agent.Submit(t.Context(), "files", post("k"), time.Second); v.Status == wire.DeadLetter {
		t.Fatalf("another wrap has answered it: %s", v.Summary)
	}
	m.serve("files")
	m.until("the write", func() bool { return m.api.Count(sandbox.Create) == 1 })
}

// call makes a write in a session, as a wrap does.
func call(ctx context.Context, d *desktop.Desktop, target, slug string) (outcome calls.Outcome, err error) {
	request := proxied.Request{Method: http.MethodPost, Path: "/posts", Header: http.Header{"Content-Type": {"application/json"}}}
	c := calls.Call{
		Owner: task.Owner{Agent: "assistant"}, Target: target, Operation: "create_post", Session: d.Session(), Unattended: true,
		Request: request.Head(), Payload: fmt.Appendf(nil, `{"slug": %q, "title": "T"}`, slug), Identity: slug,
	}
	err = must(d.Worker(ctx)).Calls.Do(ctx, c, func(o calls.Outcome) error {
		outcome = o
		return nil
	})
	return outcome, err
}

func TestCallRunsInItsOwnSessionWhereATargetIsOpenThreeTimes(t *testing.T) {
	first := newMachine(t)
	var sessions sync.WaitGroup
	for i := range 3 {
		m := *first
		m.api = must(sandbox.Start(sandbox.Behavior{})) // each session has a server of its own
		t.Cleanup(m.api.Close)
		d := m.serve("files")
		sessions.Go(func() {
			for n := range 15 {
				outcome, err := call(t.Context(), d, "files", fmt.Sprint("post-", i, "-", n))
				if err != nil || outcome.Kind != calls.Written || m.api.Count(sandbox.Create) != n+1 {
					t.Errorf("call %d of session %d: %v, %s; its server has %d writes", n, i, err, outcome.Verdict.Summary, m.api.Count(sandbox.Create))
					return
				}
			}
		})
	}
	sessions.Wait()
}

func TestCallOfAKilledWrapIsEndedByAnother(t *testing.T) {
	m := newMachine(t)
	other := m.serve("mail")
	session, kill := m.holder()
	w := must(other.Worker(t.Context()))
	agent := must(w.Agents.Agent("assistant"))
	stored := fmt.Sprintf(`{"call": {"caller": "c", "identity": "i", "session": %q}, "key": "k", "operation": "create_post"}`, session)
	must(w.Store.JS.Publish(t.Context(), wire.IntentSubject("assistant", "files"), []byte(stored)))
	if v, _ := agent.Status(t.Context(), "k", time.Second); v.Final {
		t.Fatalf("it was ended while its wrap ran: %s", v.Summary)
	}
	kill()
	if v := must(agent.Status(t.Context(), "k", patience)); v.Status != wire.Rejected || v.Reason != wire.CallerLeft {
		t.Errorf("it is %s / %s", v.Status, v.Reason)
	}
}

func TestProfileCanChange(t *testing.T) {
	m := newMachine(t)
	d := m.serve("files")
	if err := d.Serve(t.Context(), m.config("renamed", "")); err != nil {
		t.Fatal(err)
	}
	m.write(d, "renamed", "k")
}

func TestOldRecordsGoAndACommandKeepsTheRetention(t *testing.T) {
	m := newMachine(t)
	wrap := m.open()
	if err := wrap.Serve(t.Context(), m.config("files", "retention: 1s\n")); err != nil {
		t.Fatal(err)
	}
	m.write(wrap, "files", "k")
	command := m.open()
	if err := command.StandIn(t.Context()); err != nil {
		t.Fatal(err)
	}
	store := must(wrap.Worker(t.Context())).Store
	m.until("the record to go", func() bool { return must(store.Tasks.State(t.Context())).Msgs == 0 })
}

func TestTargetThatNoWrapUsesIsForgotten(t *testing.T) {
	m := newMachine(t)
	stays, leaves := m.open(), m.open()
	if err := errors.Join(
		stays.Serve(t.Context(), m.config("files", "retention: 500ms\n")), leaves.Serve(t.Context(), m.config("mail", "retention: 500ms\n")),
	); err != nil {
		t.Fatal(err)
	}
	leaves.Close()
	store := must(stays.Worker(t.Context())).Store
	m.until("only the running wrap's target to be known", func() bool {
		targets, _ := store.Backlogs(t.Context()) // the folder may be changing hands
		_, kept := targets["files"]
		return kept && len(targets) == 1
	})
}

func TestStoreThatCannotBeOpenedGivesTheReason(t *testing.T) {
	for name, damage := range map[string]string{"the folder is a file": ".", "the store is a file": "jetstream", "the lock is a folder": "lock/x"} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			path := filepath.Join(m.folder, damage)
			if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, nil, 0o600)); err != nil {
				t.Fatal(err)
			}
			d, err := desktop.Open(desktop.Options{Data: m.folder, Log: zerolog.Nop()})
			if err == nil {
				defer d.Close()
				if d.Serve(t.Context(), m.config("files", "")) == nil {
					t.Fatal("a worker has started")
				}
				err = <-d.Failed()
			}
			if !strings.Contains(err.Error(), m.folder) || !strings.Contains(err.Error(), "directory") {
				t.Errorf("want the folder and the cause: %v", err)
			}
		})
	}
}

func TestStoreOfAWorkerIsNotTakenForADesktop(t *testing.T) {
	m := newMachine(t)
	must(broker.Embed(t.Context(), broker.EmbedOptions{Data: m.folder, Port: broker.RandomPort, Log: zerolog.Nop()})).Close()
	m.open()
	if desktop.Owns(m.folder) {
		t.Error("commands would open it with default settings")
	}
}

func TestSessionRunsUntilItsProcessIsKilled(t *testing.T) {
	m := newMachine(t)
	session, kill := m.holder()
	d := m.serve("files")
	elsewhere := must(d.Worker(t.Context())).Desktop.SessionRunsElsewhere
	if !elsewhere(session) || elsewhere(d.Session()) || elsewhere("../lock") {
		t.Error("want only the other process's session to run elsewhere")
	}
	kill()
	if elsewhere(session) {
		t.Error("a killed process still counts as running")
	}
}
