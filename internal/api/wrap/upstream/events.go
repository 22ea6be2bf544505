package upstream

import (
	"bytes"
	"io"
	"strconv"
	"time"

	"github.com/writeproof/writeproof/internal/api/wrap/rpc"
)

const defaultRetry = time.Second

// eventStream reads server-sent events, and remembers where a broken stream can be taken up again.
type eventStream struct {
	lastID string
	// retry is how long the server wants us to wait before that.
	retry time.Duration
}

// read calls take with each event that has data, until take returns false or the stream ends.
func (s *eventStream) read(in io.Reader, take func(name string, data []byte) bool) {
	var name string
	var data []byte
	id := s.lastID
	for lines := rpc.NewScanner(in); lines.Scan() && len(data) <= rpc.MaxMessageBytes; {
		line := bytes.TrimPrefix(lines.Bytes(), []byte("\uFEFF"))
		field, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch string(field) {
		case "event":
			name = string(value)
		case "id":
			id = string(value)
		case "data":
			data = append(append(data, value...), '\n')
		case "retry":
			if milliseconds, err := strconv.ParseUint(string(value), 10, 31); err == nil {
				s.retry = time.Duration(milliseconds) * time.Millisecond
			}
		}
		if len(line) > 0 {
			continue
		}
		s.lastID, data = id, rpc.OneLine(data)
		if len(data) > 0 && !take(name, data) {
			return
		}
		name, data = "", nil
	}
}
