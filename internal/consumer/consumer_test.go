package consumer

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/writeproof/writeproof/internal/consumer/handler"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/limit"
)

func TestMessageIsKeptAfterAnErrorOrAPanic(t *testing.T) {
	for name, handle := range map[string]func() (handler.Result, error){
		"error": func() (handler.Result, error) {
			return handler.Result{Disposition: handler.Ack}, errors.New("NATS is away")
		},
		"panic": func() (handler.Result, error) { panic("a bug") },
	} {
		synctest.Test(t, func(t *testing.T) {
			c := &Consumer{log: zerolog.Nop(), pulling: t.Context(), working: t.Context()}
			s := source{&kv.WorkQueue{}, func(context.Context, handler.Delivery) (handler.Result, error) { return handle() }}
			slotFreed := false
			result := c.deliver(s, handler.Delivery{Exit: func() { slotFreed = true }})
			if result.Disposition != handler.Defer || !result.At.After(time.Now()) || !slotFreed {
				t.Errorf("%s: %+v, and the slot is free: %t", name, result, slotFreed)
			}
		})
	}
}

func TestMessageInHandIsNotHandledTwice(t *testing.T) {
	c := &Consumer{leased: map[messageID]message{}}
	intent, decision := messageID{"intents", 1}, messageID{"decisions", 1}
	if !c.lease(intent, nil) || !c.lease(decision, nil) || c.lease(intent, nil) {
		t.Error("only the second delivery of the intent should be dropped")
	}
	c.endLease(intent)
	if !c.lease(intent, nil) {
		t.Error("a message that comes again after its run is dropped")
	}
}

// Many tasks that one dependency has woken must not keep a person's decision waiting behind them.
func TestDecisionsThatFindNoSlotComeBackOneAfterAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		target := &Target{Consumer: &Consumer{}, pulling: t.Context(), queuedDecisions: limit.NewPool(0, 1)}
		var last time.Time
		for range 5000 {
			comeBack, entered := target.withSlot(handler.Delivery{}, true, 1).Enter("writer")
			if entered || !comeBack.After(time.Now()) {
				t.Fatalf("entered: %t, and told to come back at %s", entered, comeBack)
			}
			last = comeBack
		}
		if wait := time.Until(last); wait != 5*time.Second {
			t.Errorf("the last comes back after %s", wait)
		}
	})
}
