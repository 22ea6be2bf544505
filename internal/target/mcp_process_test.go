package target

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/target/mcptarget"
	"github.com/writeproof/writeproof/internal/task"
)

// counter is the file of the server's "count".
type counter string

func newCounter(t *testing.T) counter { return counter(filepath.Join(t.TempDir(), "count")) }

func (c counter) body(milliseconds int) string {
	return fmt.Sprintf(`"body":{"do":"count","text":%q,"milliseconds":%d}`, c, milliseconds)
}

func (c counter) begun() bool {
	_, err := os.Stat(string(c) + ".begun")
	return err == nil
}

func (c counter) expect(t *testing.T, want int) {
	t.Helper()
	if held, _ := os.ReadFile(string(c)); len(held) != want {
		t.Errorf("the server holds %d of %d writes", len(held), want)
	}
}

func TestReloadNeverRunsTwoProcessesAtOnce(t *testing.T) {
	t.Parallel()
	for name, mode := range map[string]string{"the same command": "plain", "a changed command": "changed"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			commands, file := WithCommands(new(mcptarget.Commands)), newCounter(t)
			old, _ := startCommand(t, "plain", "", act, commands)
			slow := make(chan task.Response, 1)
			go func() { slow <- old.send(file.body(500)) }()
			for !file.begun() && len(slow) == 0 {
				time.Sleep(5 * time.Millisecond)
			}
			next, _ := startCommand(t, mode, "", act, commands)
			old.client.Close()

			// A task that was under way keeps its old client, beside the tasks of the new one.
			second, first, third := next.send(file.body(0)), <-slow, old.send(file.body(0))
			if first.Class != task.OK || second.Class != task.OK || third.Class != task.OK || first.ID == second.ID {
				t.Errorf("the sends: %+v, %+v, %+v", first, second, third)
			}
			file.expect(t, 3)
		})
	}
}

func TestWriteThatTimedOutIsNotOverlappedByTheNext(t *testing.T) {
	t.Parallel()
	f, _ := startCommand(t, "plain", "", act)
	file := newCounter(t)
	r := task.Response{Class: task.Unsent}
	// On a busy machine a short window can pass before the call leaves.
	for ms := 100; r.Class == task.Unsent && ms < 10_000; ms *= 2 {
		r = f.bind(file.body(2*ms)).Send(t.Context(), strategies.Known{}, windowOf(time.Duration(ms)*time.Millisecond))
	}
	if next := f.send(file.body(0)); r.Class != task.Unknown || next.Class != task.OK {
		t.Errorf("the sends: %+v, %+v", r, next)
	}
	file.expect(t, 2)
}

func TestDataFolderWaitsForTheCommandsOfItsLastWorker(t *testing.T) {
	t.Parallel()
	if runtime.GOOS == "windows" {
		t.Skip("a worker's commands end with it")
	}
	data := t.TempDir()
	last, err := mcptarget.OpenCommands(t.Context(), data)
	if err != nil {
		t.Fatal(err)
	}
	f, _ := startCommand(t, "plain", "", act, WithCommands(last))
	f.send("")
	last.Close() // as the death of the worker would

	briefly, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := mcptarget.OpenCommands(briefly, data); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("while the command runs: %v", err)
	}
	f.client.Close()
	next, err := mcptarget.OpenCommands(t.Context(), data)
	if err != nil {
		t.Fatalf("after it has ended: %v", err)
	}
	next.Close()
}
