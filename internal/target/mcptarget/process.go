package mcptarget

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/rs/zerolog"

	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/config/secret"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/target/transport"
)

const (
	// exitGrace is how long a server gets to exit once its standard input is closed, and again after SIGTERM.
	exitGrace = time.Second
	// maxLogLine is the longest line of standard error that is logged.
	maxLogLine = 64 << 10
)

// process is a running command, and the connection to it. The SDK's own CommandTransport cannot say
// whether a call left, and does not check a deadline when it writes.
type process struct {
	name    string
	timeout time.Duration
	secrets *secret.Set
	log     zerolog.Logger
	group   *ProcessGroup

	stdin, stdout, stderr *os.File
	lines                 *bufio.Scanner
	// answered is true once the server has replied to a request. Only Read uses it.
	answered bool
	// skipped is the last line of standard output that was not MCP.
	skipped atomic.Pointer[string]
	// writing is held while a message is written.
	writing chan struct{}

	// exited is closed when the command has ended and its standard error has been logged.
	exited   chan struct{}
	lastLine atomic.Pointer[string]
	cause    atomic.Pointer[error]
	stopping atomic.Bool
	stop     sync.Once
}

// startProcess takes a locked file, or nil. The lock lasts until the process has gone.
func startProcess(t *profile.Target, base profile.Base, log zerolog.Logger, lock *os.File) (*process, error) {
	args, env, err := t.Command(base)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env = []string{} // not nil, which would pass on all of the worker's variables
	for _, name := range inheritedVariables {
		if value, ok := os.LookupEnv(name); ok {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	cmd.Env = append(cmd.Env, env...)

	p := &process{name: args[0], timeout: t.Timeout, secrets: t.Secrets, log: log, writing: make(chan struct{}, 1), exited: make(chan struct{})}
	var in, out, errOut *os.File
	var failed [3]error
	in, p.stdin, failed[0] = os.Pipe()
	p.stdout, out, failed[1] = os.Pipe()
	p.stderr, errOut, failed[2] = os.Pipe()
	defer closeAll(in, out, errOut)
	if err = errors.Join(failed[:]...); err == nil {
		cmd.Stdin, cmd.Stdout, cmd.Stderr = in, out, errOut
		p.group, err = StartInGroup(cmd, lock)
	}
	if err != nil {
		closeAll(p.stdin, p.stdout, p.stderr)
		return nil, fmt.Errorf("cannot start the MCP server: %w", err)
	}
	p.lines = bufio.NewScanner(p.stdout)
	p.lines.Buffer(nil, transport.MaxResponseBytes)
	go p.supervise(cmd)
	return p, nil
}

func closeAll(files ...*os.File) {
	for _, f := range files {
		f.Close()
	}
}

// supervise waits for the command to end, and then ends whatever it has started.
func (p *process) supervise(cmd *exec.Cmd) {
	defer close(p.exited)
	var logging sync.WaitGroup
	logging.Go(p.logStderr)
	_ = cmd.Wait() // ProcessState says how it ended
	p.group.Kill()
	// A descendant that has left the group may still hold the pipes open.
	giveUp := time.AfterFunc(exitGrace, func() { p.stderr.Close() })
	logging.Wait()
	giveUp.Stop()
	p.stderr.Close()
	if p.stopping.Load() {
		return
	}
	err := fmt.Errorf("%s ended (%s)", p.name, cmd.ProcessState)
	if last := p.lastLine.Load(); last != nil {
		err = fmt.Errorf("%w; its last message: %.200s", err, *last)
	}
	err = fmt.Errorf("%w%s", err, p.otherOutput())
	p.log.Warn().Str("cause", p.secrets.Redact(err.Error())).Msg("the MCP server has ended, and is started again when it is needed")
	p.cause.CompareAndSwap(nil, &err)
}

// logStderr leaves out a line that is too long, since a secret that is cut in two cannot be redacted.
func (p *process) logStderr() {
	reader := bufio.NewReaderSize(p.stderr, maxLogLine)
	for tooLong := false; ; {
		line, more, err := reader.ReadLine()
		if err != nil {
			return
		}
		if text := strings.TrimSpace(p.secrets.Redact(string(line))); text != "" && !more && !tooLong {
			p.lastLine.Store(&text)
			p.log.Info().Str("stderr", text).Msg("the MCP server printed a line")
		}
		tooLong = more
	}
}

// fault says why the process can no longer be used, or gives nil.
func (p *process) fault() error {
	if cause := p.cause.Load(); cause != nil {
		return *cause
	}
	return nil
}

// Connect implements mcp.Transport.
func (p *process) Connect(context.Context) (mcp.Connection, error) { return p, nil }

// SessionID implements mcp.Connection.
func (p *process) SessionID() string { return "" }

// Read logs and skips other text. Many servers print a banner, or log to standard output.
func (p *process) Read(context.Context) (jsonrpc.Message, error) {
	for p.lines.Scan() {
		line := bytes.TrimSpace(bytes.TrimPrefix(p.lines.Bytes(), []byte("\uFEFF")))
		if len(line) == 0 {
			continue
		}
		if message := p.decode(bytes.Clone(line)); message != nil {
			_, isReply := message.(*jsonrpc.Response)
			p.answered = p.answered || isReply
			return message, nil
		}
		text := fmt.Sprintf("%.200s", p.secrets.Redact(string(line)))
		p.skipped.Store(&text)
		p.log.Warn().Str("stdout", text).Msg("a line from the MCP server is not MCP, and was skipped")
	}
	if errors.Is(p.lines.Err(), bufio.ErrTooLong) {
		p.cause.CompareAndSwap(nil, new(fmt.Errorf("a message from %s could not be read: %w", p.name, transport.ErrTooBig)))
	} else {
		p.waitForExit() // so that fault can say how it ended
	}
	return nil, io.EOF
}

// decode gives nil for a line that is not MCP. The first reply may follow a banner that has no line end.
// Later replies may not: the line could be a log that quotes a message, and no call must take that for its result.
func (p *process) decode(line []byte) jsonrpc.Message {
	if message, err := jsonrpc.DecodeMessage(line); err == nil {
		return message
	}
	start := bytes.Index(line, []byte(`{"`))
	if p.answered || start <= 0 {
		return nil
	}
	message, _ := jsonrpc.DecodeMessage(line[start:]) // it is nil after an error
	if reply, isReply := message.(*jsonrpc.Response); isReply {
		return reply
	}
	return nil
}

// otherOutput is a sentence to follow an error, if the process has printed text that is not MCP.
func (p *process) otherOutput() string {
	if text := p.skipped.Load(); text != nil {
		return fmt.Sprintf(". It printed %.100q, which is not MCP", *text)
	}
	return ""
}

// Write checks a tool call's window just before its first byte leaves.
func (p *process) Write(ctx context.Context, message jsonrpc.Message) error {
	line, err := jsonrpc.EncodeMessage(message)
	if err != nil {
		return err
	}
	x, deadline := exchangeOf(ctx), time.Now().Add(p.timeout)
	if x == nil || !x.started {
		x = &exchange{request: &transport.Request{}, window: strategies.Window{StartBy: deadline, Deadline: deadline}, cancel: func() {}}
	}
	written := 0
	select {
	case p.writing <- struct{}{}:
		written, err = p.writeWithin(append(line, '\n'), x.window)
		<-p.writing
	case <-ctx.Done():
		err = transport.ErrLate
	}
	switch {
	case err == nil && x.request.OnSent != nil:
		x.request.OnSent()
	case written == 0 && errors.Is(err, transport.ErrLate):
		x.failure = transport.Unsent(err)
		x.cancel() // the SDK keeps the session if a write fails after its context has ended
	case written == 0:
		p.waitForExit()
		x.failure = transport.Unsent(cmp.Or(p.fault(), err))
	case err != nil:
		p.stdin.Close() // the rest of the line must never follow
	}
	return err
}

func (p *process) writeWithin(line []byte, window strategies.Window) (int, error) {
	_ = p.stdin.SetWriteDeadline(window.Deadline) // it fails only on a closed pipe, or on Windows
	// Round(0) makes the wall clock decide, as it does for other workers.
	if now := time.Now().Round(0); now.After(window.StartBy) || now.After(window.Deadline) {
		return 0, transport.ErrLate
	}
	return p.stdin.Write(line)
}

func (p *process) waitForExit() bool {
	select {
	case <-p.exited:
		return true
	case <-time.After(exitGrace):
		return false
	}
}

// Close closes the server's standard input, and then signals it until it has exited.
func (p *process) Close() error {
	p.stop.Do(func() {
		p.stopping.Store(true)
		p.stdin.Close()
		if !p.waitForExit() {
			p.group.Terminate()
			if !p.waitForExit() {
				p.group.Kill()
				p.waitForExit()
			}
		}
		p.stdout.Close()
	})
	return nil
}
