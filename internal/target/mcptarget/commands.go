package mcptarget

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/task/canon"
)

// Many MCP servers keep their state in one file, which each process reads whole and writes back whole.
// Two processes of such a server overwrite each other's writes, confirmed ones too. So a process starts
// only once the one before it has gone. Three things see to that:
//
//   - Clients whose commands are the same share one process, whichever target or configuration they are of.
//   - A process holds its target's turn, for the case that a reload has changed the command.
//   - Its watchdog holds a lock in the data folder, for the case that its worker is killed.

const (
	// commandsLockFile is in the data folder.
	commandsLockFile = "commands-lock"
	// turnPoll is how often a process that is in the way is asked to end.
	turnPoll = 20 * time.Millisecond
)

// Commands runs the MCP commands of one worker. The zero value is for a worker that has no data folder.
type Commands struct {
	// lock is nil without a data folder.
	lock *os.File

	mu sync.Mutex
	// servers is by the digest of a command, and turns by the name of a target.
	servers map[string]*server
	turns   map[string]*turn
}

// OpenCommands waits until the processes of the data folder's last worker have gone. The folder may be "".
func OpenCommands(ctx context.Context, data string) (*Commands, error) {
	if data == "" {
		return &Commands{}, nil
	}
	file, err := os.OpenFile(filepath.Join(data, commandsLockFile), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := lockForWatchdogs(ctx, file); err != nil {
		file.Close()
		return nil, fmt.Errorf("waiting for the MCP servers of the last worker to end: %w", err)
	}
	return &Commands{lock: file}, nil
}

// Close gives up this process's share of the lock. The lock lasts for as long as any command runs.
func (c *Commands) Close() {
	if c.lock != nil {
		c.lock.Close()
	}
}

// join gives the server of a target's command, and the target's turn. The caller must leave the server.
func (c *Commands) join(t *profile.Target) (*server, *turn) {
	key := commandKey(t)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.servers == nil {
		c.servers, c.turns = map[string]*server{}, map[string]*turn{}
	}
	if c.servers[key] == nil {
		c.servers[key] = newServer(key)
	}
	if c.turns[t.Name] == nil {
		c.turns[t.Name] = newTurn()
	}
	c.servers[key].clients.Add(1)
	return c.servers[key], c.turns[t.Name]
}

// leave forgets a server when its last client has left.
func (c *Commands) leave(s *server) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.clients.Add(-1) == 0 {
		delete(c.servers, s.key)
	}
}

// commandKey covers the credentials too: one program with two tokens is two servers.
func commandKey(t *profile.Target) string {
	base, baseErr := t.Base()
	args, env, err := t.Command(base)
	if baseErr != nil || err != nil {
		return t.Name // a file cannot be read now, so nothing shows that another target has the same command
	}
	return canon.Sum([]any{base.Address, fmt.Sprintf("%q %q", args, env)})
}

// turn is the right to have a process running.
type turn struct {
	taken chan struct{}
	// holder is the server whose process has the turn, or last had it.
	holder atomic.Pointer[server]
}

func newTurn() *turn { return &turn{taken: make(chan struct{}, 1)} }

// take waits for the turn. Meanwhile it has the holder end its process, which that does once its calls are over.
func (t *turn) take(ctx context.Context, by *server) error {
	for {
		select {
		case t.taken <- struct{}{}:
			t.holder.Store(by)
			return nil
		case <-ctx.Done():
			return errors.New("the MCP server's last process has not ended yet")
		case <-time.After(turnPoll):
		}
		if holder := t.holder.Load(); holder != nil {
			holder.replace(nil)
		}
	}
}

func (t *turn) release() { <-t.taken }

// startProcess starts the client's command, once neither the target nor the command has a process.
func (c *Client) startProcess(ctx context.Context, base profile.Base) (*process, error) {
	ctx, cancel := context.WithTimeout(ctx, c.target.Timeout)
	defer cancel()
	if err := c.turn.take(ctx, c.server); err != nil {
		return nil, err
	}
	if err := c.server.turn.take(ctx, c.server); err != nil {
		c.turn.release()
		return nil, err
	}
	releaseTurns := func() {
		c.server.turn.release()
		c.turn.release()
	}
	p, err := startProcess(c.target, base, c.log, c.commands.lock)
	if err != nil {
		releaseTurns()
		return nil, err
	}
	go func() {
		<-p.exited
		releaseTurns()
	}()
	return p, nil
}
