//go:build unix

package mcptarget

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"

	"github.com/writeproof/writeproof/internal/clock"
)

// inheritedVariables are the only variables of the worker that a command gets.
var inheritedVariables = []string{"PATH", "HOME"}

// watchdogScript waits for its standard input to close, which happens however the worker ends, even
// by SIGKILL. It gives the server a second to exit, and then kills the whole process group.
const watchdogScript = `trap '' TERM HUP; read -r _; sleep 1; kill -s KILL 0`

// ProcessGroup holds a command, all that it starts (npx and uvx start the real server), and a watchdog.
type ProcessGroup struct {
	watchdog *exec.Cmd
	// lifeline is the watchdog's standard input. Nothing is written to it.
	lifeline io.Closer

	mu     sync.Mutex
	killed bool
}

// lockForWatchdogs waits for the lock on a file. Such a lock belongs to the open file and not to this process,
// so it lasts until every watchdog that has inherited the file has died, together with its group.
func lockForWatchdogs(ctx context.Context, file *os.File) error {
	for {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return err
		}
		if err := clock.Sleep(ctx, turnPoll); err != nil {
			return err
		}
	}
}

// StartInGroup starts a command so that it cannot outlive this process. The lock, if there is one, lasts until the group has gone.
func StartInGroup(cmd *exec.Cmd, lock *os.File) (*ProcessGroup, error) {
	g := &ProcessGroup{watchdog: exec.Command("/bin/sh", "-c", watchdogScript)}
	g.watchdog.Env, g.watchdog.SysProcAttr = []string{"PATH=/bin:/usr/bin"}, &syscall.SysProcAttr{Setpgid: true}
	if lock != nil {
		g.watchdog.ExtraFiles = []*os.File{lock}
	}
	var err error
	if g.lifeline, err = g.watchdog.StdinPipe(); err == nil {
		err = g.watchdog.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("its watchdog needs /bin/sh: %w", err)
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: g.watchdog.Process.Pid}
	if err := cmd.Start(); err != nil {
		g.Kill()
		return nil, err
	}
	return g, nil
}

// Terminate asks every process to end.
func (g *ProcessGroup) Terminate() { g.signal(syscall.SIGTERM) }

// Kill ends every process at once.
func (g *ProcessGroup) Kill() { g.signal(syscall.SIGKILL) }

// signal does nothing once the watchdog has been reaped, since the group's id may then be reused.
func (g *ProcessGroup) signal(signal syscall.Signal) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.killed {
		return
	}
	_ = syscall.Kill(-g.watchdog.Process.Pid, signal) // it fails only if all have exited
	if g.killed = signal == syscall.SIGKILL; g.killed {
		_ = g.watchdog.Wait() // this closes the lifeline too
	}
}
