package client_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/writeproof/writeproof/client"
	"github.com/writeproof/writeproof/client/wire"
)

// next subscribes until a verdict has been handled, and returns its key.
func (s *system) next(ctx context.Context, t *testing.T, sub client.Subscription, handle func() error) (key string) {
	t.Helper()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	err := client.Subscribe(ctx, s.nc, sub, func(_ context.Context, v client.Verdict) error {
		if err := handle(); err != nil {
			return err
		}
		key = v.Key
		cancel()
		return nil
	})
	if err != nil {
		t.Error(err)
	}
	return key
}

func succeed() error { return nil }

func TestSubscriptionKeepsItsPlaceAndSkipsRepeatsAndOthersVerdicts(t *testing.T) {
	t.Parallel()
	ctx, s := newSystem(t)
	s.startWorker()
	sub := client.Subscription{Name: "audit", Agent: "writer"}
	sure(s.writer.SubmitAndWait(ctx, "blog", post("a", "x")))
	if key := s.next(ctx, t, sub, succeed); key != "a" {
		t.Fatalf("got %q, want a", key)
	}
	sure(s.writer.SubmitAndWait(ctx, "blog", post("a", "x")))
	sure(sure(client.New(s.nc, "other")).SubmitAndWait(ctx, "blog", post("theirs", "x")))
	sure(s.writer.SubmitAndWait(ctx, "blog", post("b", "x")))
	if key := s.next(ctx, t, sub, succeed); key != "b" {
		t.Errorf("got %q, want b", key)
	}

	sub.Agent = "other"
	if err := client.Subscribe(ctx, s.nc, sub, nil); err == nil || !strings.Contains(err.Error(), "other filters") {
		t.Errorf("the same name with other filters: %v", err)
	}
}

func TestVerdictComesAgainAfterItsHandlerFails(t *testing.T) {
	t.Parallel()
	ctx, s := newSystem(t)
	s.startWorker()
	sure(s.writer.Submit(ctx, "blog", post("a", "x")))
	broken := errors.New("broken")
	var heard error
	key := s.next(ctx, t, client.Subscription{Name: "audit", OnError: func(err error) { heard = errors.Join(heard, err) }}, func() error {
		if errors.Is(heard, broken) {
			return nil
		}
		return broken
	})
	if key != "a" {
		t.Errorf("got %q after %v", key, heard)
	}
}

func TestSubscriptionOutlastsARestartAndTheLossOfItsConsumer(t *testing.T) {
	t.Parallel()
	ctx, s := newSystem(t)
	keys := make(chan string, 16)
	go func() {
		defer close(keys)
		_ = client.Subscribe(ctx, s.nc, client.Subscription{Name: "audit"}, func(_ context.Context, v client.Verdict) error {
			keys <- v.Key
			return nil
		})
	}()
	write := func(want string) {
		sure(s.writer.Submit(ctx, "blog", post(want, "x")))
		for key := range keys {
			if key == want {
				return
			}
		}
		t.Fatalf("the verdict on %s never came", want)
	}
	s.startWorker()
	write("first")
	s.restartServer(func() {})
	s.startWorker()
	write("after-the-restart")
	if err := sure(jetstream.New(s.nc)).DeleteConsumer(ctx, wire.VerdictStream, "audit"); err != nil {
		t.Fatal(err)
	}
	write("after-the-loss")
}
