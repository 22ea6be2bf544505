package wrap_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
)

type message struct {
	ID, Params, Result, Error json.RawMessage
	Method                    string
	line                      string
}

// peer is either end of a session.
type peer struct {
	writing sync.Mutex
	out     io.Writer
	lastID  atomic.Int64
	// waiting has a channel for each request without a reply, by its id.
	waiting sync.Map
}

// request is one that a peer has sent.
type request struct {
	id    string
	reply chan message
}

func (p *peer) writeLine(line string) {
	p.writing.Lock()
	defer p.writing.Unlock()
	fmt.Fprintln(p.out, line)
}

func (p *peer) send(format string, values ...any) {
	p.writeLine(strings.ReplaceAll(fmt.Sprintf(`{"jsonrpc": "2.0", `+format+`}`, values...), "\n", " "))
}

func (p *peer) notify(method, params string) { p.send(`"method": %q, "params": %s`, method, params) }

func (p *peer) request(method, params string) request {
	r := request{fmt.Sprint(p.lastID.Add(1)), make(chan message, 1)}
	p.waiting.Store(r.id, r.reply)
	p.send(`"id": %s, "method": %q, "params": %s`, r.id, method, params)
	return r
}

// listen gives take each line that is not the reply to one of the peer's requests.
func (p *peer) listen(in io.Reader, take func(message)) {
	for lines := bufio.NewReader(in); ; {
		line, err := lines.ReadString('\n')
		if err != nil {
			return
		}
		var m message
		_ = json.Unmarshal([]byte(line), &m) // take gets any other line as it is
		m.line = strings.TrimSuffix(line, "\n")
		if reply, ok := p.waiting.Load(string(m.ID)); ok && m.Method == "" {
			p.waiting.Delete(string(m.ID))
			reply.(chan message) <- m
			continue
		}
		take(m)
	}
}

// folder holds the files through which a test and its server talk, and the store.
type folder string

func (f folder) lines(name string) []string {
	text, _ := os.ReadFile(filepath.Join(string(f), name)) // a missing file has none
	lines := strings.Split(string(text), "\n")
	return lines[:len(lines)-1]
}

func (f folder) add(name, line string) {
	file, err := os.OpenFile(filepath.Join(string(f), name), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return // the test has ended
	}
	defer file.Close()
	fmt.Fprintln(file, line)
}
