package wrap_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/test/rig"
)

const (
	stormWrites = 500
	// stormModels is how many calls are under way at once. Most of the time goes into waiting for unclear sends to settle.
	stormModels = 50
	// stormFaultEvery is how many writes are begun between two kills or restarts.
	stormFaultEvery = 40
	// stormTries is how often a model makes one call at most.
	stormTries = 4
)

// storm is a host that times out, cancels, retries and restarts, while wrap and the server are killed.
type storm struct {
	*desk
	current atomic.Pointer[host]

	mu sync.Mutex
	// told has, for each write's text, every result that reached the model.
	told map[string][]result
	// leftOpen is true for a write whose last call got no answer. That call may have written, whatever the one before was told.
	leftOpen map[string]bool
}

func TestStormMakesNoDuplicateAndNoUntrueResult(t *testing.T) {
	rig.SkipIfShort(t)
	s := &storm{desk: newDesk(t, "QUIET=1"), told: map[string][]result{}, leftOpen: map[string]bool{}}
	s.current.Store(s.wrap())
	writes := make(chan int)
	var models sync.WaitGroup
	for range stormModels {
		models.Go(func() {
			for n := range writes {
				s.write(n)
			}
		})
	}
	for n := range stormWrites {
		writes <- n
		if n%stormFaultEvery == stormFaultEvery-1 {
			s.disturb(n / stormFaultEvery)
		}
	}
	close(writes)
	models.Wait()
	s.current.Load().stop()
	s.judge()
}

// disturb waits for a write to reach the server, so that it strikes while calls are at every stage.
func (s *storm) disturb(round int) {
	before := len(s.lines("ledger"))
	for giveUp := time.Now().Add(time.Second); len(s.lines("ledger")) == before && time.Now().Before(giveUp); {
		time.Sleep(time.Millisecond)
	}
	old := s.current.Load()
	switch round % 3 {
	case 0:
		s.killServer()
	case 1:
		old.kill()
		s.current.Store(s.wrap())
	case 2:
		s.current.Store(s.wrap()) // for a while two sessions have the same server
		old.stop()
	}
}

// write is one thing that a model wants written. It makes the same call again until it is told that it has worked.
func (s *storm) write(n int) {
	random := rand.New(rand.NewPCG(22, uint64(n)))
	tool := []string{"send_mail", "create_note"}[n%2]
	text := fmt.Sprint([]string{"quick", "slow"}[random.IntN(2)], " ", n)
	for try := range stormTries {
		wait := patience
		if try == 0 && random.IntN(4) == 0 {
			wait = time.Duration(random.IntN(200)) * time.Millisecond
		}
		got, answered := s.attempt(tool, text, wait)
		s.mu.Lock()
		s.leftOpen[text] = !answered
		if answered {
			s.told[text] = append(s.told[text], got)
		}
		s.mu.Unlock()
		if got.Content != nil && !got.IsError {
			return
		}
	}
}

func (s *storm) attempt(tool, text string, wait time.Duration) (_ result, answered bool) {
	h := s.current.Load()
	call := h.begin(tool, text)
	select {
	case reply := <-call.reply:
		return resultOf(s.T, reply), true
	case <-h.gone:
		for s.current.Load() == h && s.T.Context().Err() == nil {
			time.Sleep(5 * time.Millisecond)
		}
	case <-time.After(wait):
		if wait == patience {
			s.T.Errorf("%s got no answer", text)
		}
		h.cancel(call)
	}
	return result{}, false
}

// judge holds what the model was told against the server's ledger.
func (s *storm) judge() {
	ledger, counts := s.lines("ledger"), map[string]int{}
	for i, text := range ledger {
		if slices.Index(ledger, text) != i {
			s.T.Errorf("%s was written twice: %v", text, s.told[text])
		}
	}
	for text, results := range s.told {
		id := slices.Index(ledger, text) + 1
		for i, r := range results {
			v, isLast := r.Meta.Verdict, i == len(results)-1
			claimsWrite := r.Content != nil && !r.IsError || v.Status == wire.Confirmed
			namesOtherWrite := strings.HasPrefix(r.text, "Sent mail ") && !strings.HasPrefix(r.text, fmt.Sprintf("Sent mail %d\n", id)) ||
				!r.IsError && r.StructuredContent != nil && r.StructuredContent.ID != fmt.Sprint(id)
			if claimsWrite && id == 0 || namesOtherWrite || isLast && !s.leftOpen[text] && v.Status == wire.Rejected && id != 0 {
				s.T.Errorf("%s is line %d of the ledger, and the model was told: %s", text, id, r.line)
			}
			if isLast {
				counts[kindOf(r)]++
			}
		}
	}
	s.T.Logf("%d writes in the ledger, by %d server processes; the last answers: %v", len(ledger), len(s.lines("pids")), counts)
	if counts["own"] < stormWrites/4 || counts["own"] == stormWrites {
		s.T.Error("the storm has either stopped most writes, or touched none")
	}
}

func kindOf(r result) string {
	switch {
	case refusedID.MatchString(r.text):
		return "refused"
	case r.IsError || r.Content == nil:
		return "error"
	case strings.Contains(r.text, "Writeproof:"):
		return "replayed or recovered"
	}
	return "own"
}
