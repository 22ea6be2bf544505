package client_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/writeproof/writeproof/client"
	"github.com/writeproof/writeproof/client/wire"
)

func numbered(n int) (intents [][]byte) {
	for i := range n {
		intents = append(intents, fmt.Appendf(nil, `{"key": "%d", "operation": "create_post"}`, i))
	}
	return intents
}

// idleSystem has the streams and no worker, so every intent stays stored. Change is applied to the intent stream.
func idleSystem(t *testing.T, change func(*jetstream.StreamConfig)) (context.Context, *system, jetstream.Stream) {
	t.Parallel()
	ctx, s := newSystem(t)
	s.startWorker()
	s.stopWorker()
	js := sure(jetstream.New(s.nc))
	config := sure(js.Stream(ctx, wire.IntentStream)).CachedInfo().Config
	change(&config)
	return ctx, s, sure(js.UpdateStream(ctx, config))
}

// occupyBatches opens more batches than the server allows at once, as another agent, and commits none.
func occupyBatches(s *system) {
	for i := range 60 {
		header := nats.Header{"Nats-Batch-Id": {strconv.Itoa(i)}, "Nats-Batch-Sequence": {"1"}}
		sure(s.nc.RequestMsg(&nats.Msg{Subject: wire.IntentSubject("other", "blog"), Header: header}, time.Minute))
	}
}

func TestEachReceiptNamesItsStoredIntentWithOrWithoutBatches(t *testing.T) {
	for _, c := range []struct {
		name              string
		allowed, occupied bool
	}{{"batches", true, false}, {"a stream that takes none", false, false}, {"another agent holds every batch", true, true}} {
		t.Run(c.name, func(t *testing.T) {
			ctx, s, stream := idleSystem(t, func(config *jetstream.StreamConfig) {
				config.AllowAtomicPublish = config.AllowAtomicPublish && c.allowed
			})
			if c.occupied {
				occupyBatches(s)
			}
			intents := numbered(260)
			check := func(i int, receipt client.Receipt, err error) (batched bool) {
				m, readErr := stream.GetMsg(ctx, receipt.Seq)
				if err != nil || readErr != nil || string(m.Data) != string(intents[i]) {
					t.Errorf("intent %d: %v, and at %d there is %+v: %v", i, err, receipt.Seq, m, readErr)
					return false
				}
				return m.Header.Get("Nats-Batch-Id") != ""
			}

			i := 0
			for receipt, err := range s.writer.SubmitAllRaw(ctx, "blog", intents) {
				if batched := check(i, receipt, err); receipt.Seq != uint64(i+1) || batched != c.allowed && !c.occupied {
					t.Fatalf("intent %d has the sequence %d, and is in a batch: %t", i, receipt.Seq, batched)
				}
				i++
			}
			var agents sync.WaitGroup
			for agent := range 65 {
				agents.Go(func() {
					for i := agent; i < len(intents); i += 65 {
						receipt, err := s.writer.SubmitRaw(ctx, "blog", intents[i])
						check(i, receipt, err)
					}
				})
			}
			agents.Wait()
			if stored := sure(stream.Info(ctx)).State.Msgs; i != len(intents) || stored < uint64(2*len(intents)) {
				t.Errorf("%d receipts in order, and %d intents stored in all", i, stored)
			}
		})
	}
}

func TestSubmitAllStopsAtTheFirstIntentThatIsNotStored(t *testing.T) {
	ctx, s, stream := idleSystem(t, func(config *jetstream.StreamConfig) { config.MaxMsgs = 30 })
	submit := func(intents [][]byte) (receipts int, err error) {
		for _, err = range s.writer.SubmitAllRaw(ctx, "blog", intents) {
			if err == nil {
				receipts++
			}
		}
		return receipts, err
	}
	broken := numbered(20)
	broken[12] = []byte("no JSON")
	if n, err := submit(broken); n != 12 || !errors.Is(err, client.ErrUnsendable) {
		t.Errorf("with a bad intent: %d receipts and %v", n, err)
	}
	if n, err := submit(numbered(40)); n != 18 || !errors.Is(err, client.ErrMaybeStored) || sure(stream.Info(ctx)).State.Msgs != 30 {
		t.Errorf("on a stream with room for 18: %d receipts and %v", n, err)
	}
	if n, err := submit(numbered(2)); n != 0 || !errors.Is(err, client.ErrNotStored) || errors.Is(err, client.ErrMaybeStored) {
		t.Errorf("too few for a batch, on a full stream: %d receipts and %v", n, err)
	}
}

func TestRefusalAfterAnUnansweredAttemptIsNotCalledNotStored(t *testing.T) {
	t.Parallel()
	ctx, s := newSystem(t)
	attempts := 0
	sure(s.nc.Subscribe(wire.IntentSubject("writer", "blog"), func(m *nats.Msg) {
		attempts++
		if attempts > 1 {
			_ = m.Respond([]byte(`{"error": {"code": 503, "err_code": 10077, "description": "maximum bytes exceeded"}}`))
		}
	}))
	if _, err := s.writer.SubmitRaw(ctx, "blog", numbered(1)[0]); !errors.Is(err, client.ErrMaybeStored) || errors.Is(err, client.ErrNotStored) {
		t.Errorf("got %v", err)
	}
}
