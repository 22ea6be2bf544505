// Package groupcommit lets concurrent publishes to one JetStream stream share an fsync, by sending them
// as one atomic batch. The client and the workers use it, so an agent need not.
package groupcommit

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/jetstreamext"
)

const (
	// MinBatch is the fewest messages that are worth the fsyncs with which the server stages a batch.
	MinBatch = 8
	// maxGroup and maxGroupBytes bound a group. deploy/server.conf allows batches of maxGroup.
	maxGroup      = 250
	maxGroupBytes = 4 << 20
	// commitTimeout is how long the server has to answer a batch that it has received, and uploadTimeout
	// how long a slow link has to get it there.
	commitTimeout = 3 * time.Second
	uploadTimeout = 2 * time.Minute
	// linger is the pause after a batch, in which the next can fill. Writes that come one by one never wait for it.
	linger = time.Millisecond
	// maxTries bounds the batches that are tried for one group.
	maxTries = 3
)

// ErrBatchFailed is joined to the error of a message that was in a batch which failed, and that then failed
// on its own. It may be stored, whatever that second error says: see Commit.
var ErrBatchFailed = errors.New("a batch that held it has failed")

// Writer publishes to one stream. One group of messages is in flight at a time, and those that come
// meanwhile form the next, so a lone message waits for nothing. It is safe for concurrent use.
type Writer struct {
	Conn *nats.Conn
	// Single publishes one message, and returns its sequence once it is stored. It takes every message
	// that does not go in a batch, or whose batch has failed.
	Single func(context.Context, *nats.Msg) (uint64, error)
	// ServerSyncs says that the server is known to sync every message, so that batches need no trial.
	ServerSyncs bool
	// Stream lets a batch whose compare-and-set has failed go again without its offenders. If it is nil,
	// every message of that batch goes alone.
	Stream jetstream.Stream

	mu      sync.Mutex
	busy    bool
	waiting []*write
	created creations

	// mode belongs to whoever has set busy.
	mode batchMode
}

type write struct {
	ctx context.Context
	msg *nats.Msg
	// stored gets the sequence if a batch has stored the message.
	stored chan uint64
	// alone tells the caller to send the message itself, and to call Done when it has the answer.
	alone chan *sync.WaitGroup
	// batched is set before anything is sent on alone, if the message has been in a batch.
	batched bool
	// suspect is true if the message is likely to be refused, and so stays out of batches.
	suspect bool
}

// Write returns the message's sequence once it is stored, or else the error of Single or of the context.
// If the answer to a batch is lost, its messages are sent again, so storing one twice must be harmless.
// The message must not be changed afterwards, since it may still be sent after the context has ended.
func (w *Writer) Write(ctx context.Context, m *nats.Msg) (uint64, error) {
	w.mu.Lock()
	again := w.created.add(m)
	if !w.busy {
		w.busy = true
		w.mu.Unlock()
		seq, err := w.Single(ctx, m)
		group := w.next()
		if group != nil {
			go w.drain(group)
		}
		return seq, err
	}
	queued := &write{ctx: ctx, msg: m, suspect: again, stored: make(chan uint64, 1), alone: make(chan *sync.WaitGroup)}
	w.waiting = append(w.waiting, queued)
	w.mu.Unlock()
	select {
	case seq := <-queued.stored:
		return seq, nil
	case sending := <-queued.alone:
		defer sending.Done()
		seq, err := w.Single(ctx, m)
		if err != nil && queued.batched {
			err = fmt.Errorf("%w, and then: %w", ErrBatchFailed, err)
		}
		return seq, err
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

// next takes the next group, without the writes whose callers have given up. If there is none, the
// writer is no longer busy.
func (w *Writer) next() (group []*write) {
	w.mu.Lock()
	defer w.mu.Unlock()
	most := maxGroup
	if !w.ServerSyncs {
		most = w.mode.groupLimit()
	}
	for size := 0; len(w.waiting) > 0 && len(group) < most && size < maxGroupBytes; w.waiting = w.waiting[1:] {
		if wr := w.waiting[0]; wr.ctx.Err() == nil {
			group, size = append(group, wr), size+len(wr.msg.Data)
		}
	}
	if group == nil {
		w.busy, w.waiting = false, nil
	}
	return group
}

// HasRoom reports whether a batch of so many messages and bytes can take one more message.
func HasRoom(messages, bytes int) bool { return messages < maxGroup && bytes < maxGroupBytes }

func (w *Writer) drain(group []*write) {
	for ; group != nil; group = w.next() {
		batched := w.send(group)
		if batched && !w.hasFullGroup() {
			time.Sleep(linger)
		}
	}
}

func (w *Writer) hasFullGroup() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.waiting) >= maxGroup
}

// send stores a group in the way that is fastest, and reports whether that was as a batch.
func (w *Writer) send(group []*write) (batched bool) {
	if len(group) < MinBatch {
		singly(group)
		return false
	}
	began := time.Now()
	left := group
	if w.ServerSyncs || w.mode.batchNext() {
		left = w.atomically(group)
	}
	singly(left)
	w.mode.took(len(group), time.Since(began))
	return len(left) < len(group)
}

// singly has each write sent on its own, all at once, and waits for the answers.
func singly(group []*write) {
	var sending sync.WaitGroup
	sending.Add(len(group))
	for _, wr := range group {
		select {
		case wr.alone <- &sending:
		case <-wr.ctx.Done():
			sending.Done()
		}
	}
	sending.Wait()
}

// atomically stores what it can of a group as one batch, and returns the writes that are left.
func (w *Writer) atomically(group []*write) (left []*write) {
	for try := range maxTries {
		batch, suspects := partition(group)
		if len(batch) < MinBatch {
			break
		}
		err := w.commit(batch)
		if err == nil {
			return suspects
		}
		found := w.markOffenders(batch, err, try > 0)
		if !found {
			break
		}
	}
	return group
}

// commit gives each write its sequence, or fails, as it does when any one of them is refused.
func (w *Writer) commit(batch []*write) error {
	messages := make([]*nats.Msg, len(batch))
	for i, wr := range batch {
		messages[i] = wr.msg
		wr.batched = true
	}
	first, err := Commit(context.Background(), w.Conn, messages)
	if err != nil {
		return err
	}
	for i, wr := range batch {
		wr.stored <- first + uint64(i)
	}
	return nil
}

// Commit stores all of the messages, in order, or none. It returns the sequence of the first, which the
// others follow. After an error they may still be stored, if only the answer was lost. A server that reaches
// its own limit on storage can also keep the first few, and then stores the others at its next start.
func Commit(ctx context.Context, nc *nats.Conn, messages []*nats.Msg) (first uint64, err error) {
	js, err := jetstream.New(nc)
	if err != nil {
		return 0, err
	}
	// Giving up while the batch is still on its way would store it twice. So if the answer is slow, most of
	// the timeout runs only once a flush has shown that the server has it all.
	const beforeFlush = commitTimeout / 3
	ctx, cancel := context.WithTimeout(ctx, uploadTimeout+commitTimeout)
	defer cancel()
	slow := time.AfterFunc(beforeFlush, func() {
		_ = nc.FlushTimeout(uploadTimeout) // if it fails, the batch is lost with the connection
		time.AfterFunc(commitTimeout-beforeFlush, cancel)
	})
	defer slow.Stop()

	// Without an answer to its first message, a batch takes one round trip.
	ack, err := jetstreamext.PublishMsgBatch(ctx, js, messages, jetstreamext.BatchFlowControl{AckTimeout: commitTimeout})
	if err != nil {
		return 0, fmt.Errorf("the batch was not acknowledged: %w", err)
	}
	return ack.Sequence - uint64(len(messages)-1), nil
}
