package upstream

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"

	"github.com/writeproof/writeproof/internal/api/wrap/rpc"
	"github.com/writeproof/writeproof/internal/target/mcptarget"
	"github.com/writeproof/writeproof/internal/target/transport"
)

// exitGrace is how long a server gets to exit once its standard input is closed, and again after SIGTERM.
const exitGrace = time.Second

// ErrExited means that a command and all that it started have gone.
var ErrExited = errors.New("the MCP server ended")

// Command runs a server with the given environment. Whatever it prints that is not MCP goes to stderr.
func Command(args, env []string, stderr io.Writer) Dialer {
	return func(receiver Receiver) (Conn, error) {
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Env, cmd.Stderr, cmd.WaitDelay = env, stderr, exitGrace
		p := &process{cmd: cmd, receiver: receiver, stderr: stderr, exited: make(chan struct{}), ended: make(chan struct{})}
		if err := p.start(); err != nil {
			return nil, fmt.Errorf("cannot start the MCP server: %w", err)
		}
		go p.wait()
		go p.read()
		return p, nil
	}
}

type process struct {
	cmd      *exec.Cmd
	group    *mcptarget.ProcessGroup
	receiver Receiver
	stderr   io.Writer

	stdin, stdout *os.File
	writing       sync.Mutex
	// answered is true once the server has replied to a request. Only read uses it.
	answered bool
	// exited is closed when the command and all that it started are gone, and ended when the receiver knows.
	exited, ended chan struct{}
}

// start makes its own pipes, since exec closes the ones that it makes before the last reply has been read.
func (p *process) start() (err error) {
	in, stdin, inErr := os.Pipe()
	stdout, out, outErr := os.Pipe()
	defer in.Close()
	defer out.Close()
	p.stdin, p.stdout = stdin, stdout
	p.cmd.Stdin, p.cmd.Stdout = in, out
	err = errors.Join(inErr, outErr)
	if err == nil {
		p.group, err = mcptarget.StartInGroup(p.cmd, nil)
	}
	if err != nil {
		stdin.Close()
		stdout.Close()
	}
	return err
}

func (p *process) wait() {
	_ = p.cmd.Wait() // ProcessState says how it ended
	p.group.Kill()
	close(p.exited)
	// A descendant that has left the group may hold the pipe open for ever.
	_ = p.stdout.SetReadDeadline(time.Now().Add(exitGrace))
}

// read reports the end only once the process has gone. Until then it could still make a write.
func (p *process) read() {
	defer close(p.ended)
	err := rpc.ReadLines(p.stdout, p.take)
	p.stop()
	p.stdout.Close()
	cause := fmt.Errorf("%w (%s)", ErrExited, p.cmd.ProcessState)
	if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		cause = fmt.Errorf("%w, since its output cannot be read: %w", ErrExited, err)
	}
	p.receiver.End(cause)
}

// take passes on the messages of one line. The first reply may follow a banner that has no line end.
// Later replies may not: the line could be a log that quotes a message.
func (p *process) take(line []byte) {
	messages, _, err := rpc.ParseAll(line)
	if start := bytes.Index(line, []byte(`{"`)); err != nil && !p.answered && start > 0 {
		reply, replyErr := rpc.Parse(line[start:])
		if replyErr == nil && reply.IsReply() {
			messages, line = []*rpc.Message{reply}, line[:start]
		}
	}
	if err != nil {
		fmt.Fprintf(p.stderr, "%s\n", line)
	}
	for _, m := range messages {
		p.answered = p.answered || m.IsReply()
		p.receiver.Receive(m)
	}
}

func (p *process) Send(o Outgoing) {
	written, err := p.write(o)
	// After a part of a line the server cannot be used, and its end is reported like any other.
	if err != nil && !errors.Is(err, transport.ErrLate) {
		go p.stop()
	}
	if err != nil && written == 0 && o.IsRequest() {
		p.receiver.Fail(o.ID, transport.Unsent(err))
	}
}

func (p *process) write(o Outgoing) (int, error) {
	line := slices.Concat(o.Raw, []byte("\n"))
	p.writing.Lock()
	defer p.writing.Unlock()
	if o.isLate() {
		return 0, transport.ErrLate
	}
	return p.stdin.Write(line)
}

func (p *process) Close() {
	p.stop()
	<-p.ended
}

// stop closes the server's standard input, and then signals it until it has exited.
func (p *process) stop() {
	p.stdin.Close()
	for _, signal := range []func(){p.group.Terminate, p.group.Kill} {
		select {
		case <-p.exited:
		case <-time.After(exitGrace):
			signal()
		}
	}
	<-p.exited
}
