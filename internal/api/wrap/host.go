package wrap

import (
	"bytes"
	"context"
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
	// written is closed once the array has been written, and err then says whether that has worked.
	written chan struct{}
	err     error
}

func (h *host) expectBatch(messages []*rpc.Message) {
	h.mu.Lock()
	defer h.mu.Unlock()
	b := &batch{written: make(chan struct{})}
	for _, m := range messages {
		if key := rpc.KeyOf(m.ID); m.IsRequest() && h.batches[key] == nil {
			h.batches[key] = b
			b.open++
		}
	}
}

// deliver returns nil only once a message has been written. A reply in a batch is written with the last one,
// so deliver may wait for as long as the server takes over another request.
func (h *host) deliver(ctx context.Context, m *rpc.Message) error {
	b, err := h.send(m)
	if b == nil {
		return err
	}
	select {
	case <-b.written:
		return b.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// send writes a message, unless it has to wait for the rest of its batch. It then returns that batch.
func (h *host) send(m *rpc.Message) (*batch, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	key := rpc.KeyOf(m.ID)
	b := h.batches[key]
	if b == nil || !m.IsReply() {
		return nil, h.writeLine(m.Raw)
	}
	b.replies = append(b.replies, m.Raw)
	h.leaveBatch(key)
	if b.open > 0 {
		return b, nil
	}
	return nil, b.err
}

// expectNoReply keeps a cancelled request from holding up its batch.
func (h *host) expectNoReply(id json.RawMessage) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if key := rpc.KeyOf(id); h.batches[key] != nil {
		h.leaveBatch(key)
	}
}

func (h *host) leaveBatch(key rpc.Key) {
	b := h.batches[key]
	delete(h.batches, key)
	b.open--
	if b.open > 0 || len(b.replies) == 0 {
		return
	}
	b.err = h.writeLine(slices.Concat([]byte("["), bytes.Join(b.replies, []byte(",")), []byte("]")))
	close(b.written)
}

func (h *host) writeLine(line []byte) error {
	_, err := h.out.Write(slices.Concat(line, []byte("\n")))
	return err
}

// tell sends a message whose loss changes nothing: a host that has gone is noticed when its input ends.
func (h *host) tell(m *rpc.Message) { _, _ = h.send(m) }
