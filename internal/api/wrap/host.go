package wrap

import (
	"bytes"
	"encoding/json"
	"io"
	"slices"
	"sync"

	"github.com/writeproof/writeproof/internal/api/wrap/rpc"
)

// host writes to the MCP host, one whole message at a time.
type host struct {
	out io.Writer

	mu sync.Mutex
	// batches has the batch of each request that came in one and has no reply yet.
	batches map[rpc.Key]*batch
}

// batch collects the replies to requests that the host sent as one array, which revision 2025-03-26 allows.
// The requests are taken one by one, since any of them may be a write.
type batch struct {
	open    int
	replies [][]byte
}

func (h *host) expectBatch(messages []*rpc.Message) {
	h.mu.Lock()
	defer h.mu.Unlock()
	b := new(batch)
	for _, m := range messages {
		if key := rpc.KeyOf(m.ID); m.IsRequest() && h.batches[key] == nil {
			h.batches[key] = b
			b.open++
		}
	}
}

// send returns nil once the message has been written, or waits for the rest of its batch.
func (h *host) send(m *rpc.Message) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	key := rpc.KeyOf(m.ID)
	b := h.batches[key]
	if b == nil || !m.IsReply() {
		return h.writeLine(m.Raw)
	}
	b.replies = append(b.replies, m.Raw)
	return h.leaveBatch(key)
}

// expectNoReply keeps a cancelled request from holding up its batch.
func (h *host) expectNoReply(id json.RawMessage) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if key := rpc.KeyOf(id); h.batches[key] != nil {
		_ = h.leaveBatch(key) // a host that has gone is noticed when its input ends
	}
}

func (h *host) leaveBatch(key rpc.Key) error {
	b := h.batches[key]
	delete(h.batches, key)
	b.open--
	if b.open > 0 || len(b.replies) == 0 {
		return nil
	}
	return h.writeLine(slices.Concat([]byte("["), bytes.Join(b.replies, []byte(",")), []byte("]")))
}

func (h *host) writeLine(line []byte) error {
	_, err := h.out.Write(slices.Concat(line, []byte("\n")))
	return err
}

// tell sends a message whose loss changes nothing: a host that has gone is noticed when its input ends.
func (h *host) tell(m *rpc.Message) { _ = h.send(m) }
