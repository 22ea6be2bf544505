package limit

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnePartysBacklogIsNotInFrontOfAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, served := NewPool(1, 1), make(chan string, 11)
		for name := range strings.FieldsSeq(strings.Repeat("greedy ", 10) + "other") {
			go func() {
				release, _ := pool.Acquire(t.Context(), name, 1)
				served <- name
				time.Sleep(time.Second)
				release()
			}()
			synctest.Wait()
		}
		time.Sleep(time.Minute)
		synctest.Wait()
		if first, second := <-served, <-served; first != "greedy" || second != "other" || len(pool.parties) > 0 {
			t.Errorf("served %s and then %s, and %d parties are left", first, second, len(pool.parties))
		}
	})
}

func TestLargeDataWaitsForRoomAndSmallDataDoesNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory, dense := NewMemory(time.Second), []byte(strings.Repeat(`{"a":0},`, 62_500))
		open := func(party string) (context.Context, *Account) { return memory.Open(t.Context(), party) }
		expect := func(ctx context.Context, data []byte, want error) {
			t.Helper()
			if err := Reserve(ctx, data); !errors.Is(err, want) {
				t.Fatalf("got %v, want %v", err, want)
			}
		}
		first, account := open("greedy")
		second, _ := open("greedy")
		third, _ := open("greedy")
		other, _ := open("other")
		expect(first, dense, nil)
		expect(second, dense, nil)
		expect(second, dense, nil) // the same intent, read from its record
		expect(third, dense, ErrBusy)
		expect(third, dense[:400], nil)
		expect(other, dense, nil)

		running, frozen := open("greedy")
		frozen.Freeze()
		expect(running, dense, nil)
		account.Close()
		expect(third, dense, nil)
	})
}
