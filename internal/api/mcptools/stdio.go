package mcptools

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"

	jsonv1 "github.com/go-json-experiment/json/v1"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	// maxMessageBytes and maxMessageDepth are within what the SDK reads, and far above what an intent may have.
	maxMessageBytes = 8 << 20
	maxMessageDepth = 500
	// maxOutlineBytes bounds a message without its nested values, which leaves little but its id and method.
	maxOutlineBytes = 4 << 10
)

// Stdio is the transport to a host that has started this process. The SDK ends the whole session over one
// message that it cannot read, and a model writes part of each. So such a message is answered here.
func Stdio(in io.Reader, out io.Writer) mcp.Transport {
	writer := &lockedWriter{out: out}
	return &mcp.IOTransport{Reader: io.NopCloser(&screen{lines: bufio.NewReader(in), out: writer}), Writer: writer}
}

// lockedWriter keeps our messages and the SDK's apart. Closing it leaves its writer open.
type lockedWriter struct {
	mu  sync.Mutex
	out io.Writer
}

func (w *lockedWriter) Write(message []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.out.Write(message)
}

func (*lockedWriter) Close() error { return nil }

// screen passes on the lines that the SDK can read.
type screen struct {
	lines *bufio.Reader
	out   io.Writer
	// unread is the rest of the line that is being passed on.
	unread []byte
	// begun is true once a line has passed. Other text before that does not come from a host at all.
	begun bool
}

func (s *screen) Read(p []byte) (int, error) {
	for len(s.unread) == 0 {
		line, err := readLine(s.lines)
		if err != nil {
			return 0, err
		}
		text := bytes.TrimSpace(bytes.TrimPrefix(line.text, []byte("\uFEFF")))
		if len(text) == 0 {
			continue
		}
		fault := line.fault(text)
		if fault == nil {
			text = append(text, '\n')
			s.unread, s.begun = text, true
			break
		}
		if err := s.refuse(line, fault); err != nil {
			return 0, err
		}
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

// refuse answers a message with an error, under its id if that can be found.
func (s *screen) refuse(l *line, fault error) error {
	reply := struct {
		JSONRPC string          `json:"jsonrpc"`
		ID      json.RawMessage `json:"id"`
		Error   jsonrpc.Error   `json:"error"`
	}{JSONRPC: "2.0", Error: jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: fmt.Sprintf("nothing was sent, since the message cannot be read: %.200v", fault)}}
	var message struct{ ID json.RawMessage }
	if json.Unmarshal(l.outline, &message) != nil {
		reply.Error.Code = jsonrpc.CodeParseError
	}
	if message.ID == nil && !s.begun {
		return fault
	}
	reply.ID = message.ID
	encoded, err := json.Marshal(reply)
	if err == nil {
		_, err = s.out.Write(append(encoded, '\n'))
	}
	return err
}

// line is a line of input. It is measured as it is read, since a decoder gives up on one that is too large or too deep.
type line struct {
	// text stops at maxMessageBytes.
	text []byte
	// outline is the line with its nested objects and arrays emptied.
	outline           []byte
	size, deepest     int
	depth             int
	inString, escaped bool
}

func readLine(from *bufio.Reader) (*line, error) {
	l := &line{}
	for {
		part, err := from.ReadSlice('\n')
		l.add(part)
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
		case err == nil || l.size > 0:
			return l, nil
		default:
			return nil, err
		}
	}
}

func (l *line) add(part []byte) {
	l.size += len(part)
	if l.size <= maxMessageBytes {
		l.text = append(l.text, part...)
	}
	for _, b := range part {
		before := l.depth
		switch {
		case l.escaped:
			l.escaped = false
		case l.inString:
			l.escaped, l.inString = b == '\\', b != '"'
		case b == '"':
			l.inString = true
		case b == '{' || b == '[':
			l.depth++
		case b == '}' || b == ']':
			l.depth--
		}
		l.deepest = max(l.deepest, l.depth)
		if min(before, l.depth) <= 1 && len(l.outline) < maxOutlineBytes {
			l.outline = append(l.outline, b)
		}
	}
}

// fault says why the SDK could not read the line, whose text is given without the space around it.
func (l *line) fault(text []byte) error {
	if l.size > maxMessageBytes {
		return fmt.Errorf("it has %d bytes, and the limit is %d MiB", l.size, maxMessageBytes>>20)
	}
	if l.deepest > maxMessageDepth {
		return fmt.Errorf("it nests %d levels deep, and the limit is %d", l.deepest, maxMessageDepth)
	}
	if !jsonv1.Valid(text) {
		return errors.New("it is not JSON")
	}
	var batch []json.RawMessage
	if text[0] != '[' || json.Unmarshal(text, &batch) != nil || len(batch) == 0 {
		batch = []json.RawMessage{text}
	}
	for _, message := range batch {
		if _, err := jsonrpc.DecodeMessage(message); err != nil {
			return err
		}
	}
	return nil
}
