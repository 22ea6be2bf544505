package consumer

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/clock"
	"github.com/writeproof/writeproof/internal/consumer/handler"
	"github.com/writeproof/writeproof/internal/kv"
)

const (
	// longHold is the shortest wait named by a target for which its backlog is scanned.
	longHold = 2 * time.Second
	// maxDue bounds the intents that are remembered for their expiry. Any more expire when the hold ends.
	maxDue = 1 << 20
	// sampleFor is how long a sampled intent is followed up in place. After that it waits for its delivery.
	sampleFor = 10 * time.Second
)

// backlogScanner works on the intents of a held target. It reads each once and answers those that need
// no request: repeats, and intents that are invalid, have expired or need approval. While the breaker
// is open it also tries each agent's newest intent, so that bad ones ahead of it cannot hold it up.
type backlogScanner struct {
	*Target
	offline, sampling source
	active            atomic.Bool
	cursor            uint64
	// sampledAt holds, by agent, when its newest intent was last tried.
	sampledAt map[string]time.Time
	// samples bounds the intents that are being tried at once.
	samples *semaphore.Weighted

	dueMu sync.Mutex
	// due holds the sequences of the messages to read again, by the Unix second at which to do so.
	due      map[int64][]uint64
	dueCount int
}

func newBacklogScanner(t *Target, h *handler.Handler) *backlogScanner {
	offline, sampling := *h, *h
	offline.Offline, sampling.Flow = true, t.gate.SamplePermit
	s := &backlogScanner{Target: t, due: map[int64][]uint64{}, samples: semaphore.NewWeighted(scanConcurrency)}
	s.offline, _ = t.sources(&offline)
	s.sampling, _ = t.sources(&sampling)
	return s
}

func (s *backlogScanner) held() bool { return s.gate.HeldAt(time.Now().Add(longHold)) }

// startIfHeld starts a scan that lasts as long as the hold, unless one is running.
func (s *backlogScanner) startIfHeld() {
	if !s.held() || s.active.Swap(true) {
		return
	}
	s.loops.Go(func() {
		defer s.active.Store(false)
		for s.sampledAt = map[string]time.Time{}; s.held() && s.pulling.Err() == nil; {
			var more bool
			var err error
			s.cursor, more, err = scan(s.pulling, s.offline, s.name, s.cursor, s.answer)
			err = errors.Join(err, s.answerDue(), s.sampleAgents())
			if err != nil && s.pulling.Err() == nil {
				s.log.Warn().Err(err).Str("target", s.name).Msg("cannot go through the held backlog; trying again")
			}
			if !more {
				_ = clock.Sleep(s.pulling, scanEvery)
			}
		}
	})
}

func (s *backlogScanner) answer(w *kv.Work) error {
	result, err := s.deliverInPlace(s.offline, deliveryOf(w))
	if err != nil {
		s.remember(w.Seq, time.Now().Add(errorDelay))
	} else if result.Disposition == handler.Defer && result.At.After(time.Now().Add(-scanEvery)) {
		s.remember(w.Seq, result.At)
	}
	return err
}

func (s *backlogScanner) remember(seq uint64, at time.Time) {
	s.dueMu.Lock()
	defer s.dueMu.Unlock()
	if second := at.Unix() + 1; s.dueCount < maxDue {
		s.due[second] = append(s.due[second], seq)
		s.dueCount++
	}
}

// answerDue reads again the messages whose time has come. It never runs beside a scan, so it reads
// the map without the mutex.
func (s *backlogScanner) answerDue() error {
	var due []uint64
	now := time.Now().Unix()
	for second, seqs := range s.due {
		if second <= now {
			due, s.dueCount = append(due, seqs...), s.dueCount-len(seqs)
			delete(s.due, second)
		}
	}
	var group errgroup.Group
	group.SetLimit(scanConcurrency)
	for _, seq := range due {
		group.Go(func() error {
			w, err := s.offline.At(s.pulling, seq)
			if err != nil {
				s.remember(seq, time.Now().Add(errorDelay))
			} else if w != nil {
				err = s.answer(w)
			}
			return err
		})
	}
	return group.Wait()
}

func (s *backlogScanner) sampleAgents() error {
	if !s.gate.SampleDue(time.Time{}) {
		return nil
	}
	agents, err := s.store.AgentsWithIntents(s.pulling, s.name)
	for _, agent := range agents {
		if !wire.ValidName(agent) || !s.gate.SampleDue(s.sampledAt[agent]) {
			continue
		}
		w, err := s.store.NewestIntent(s.pulling, agent, s.name)
		if err != nil {
			return err
		} else if w != nil && s.samples.TryAcquire(1) {
			s.sampledAt[agent] = time.Now()
			s.loops.Go(func() { s.sample(w) })
		}
	}
	return err
}

// sample runs an intent ahead of the backlog, and again while it asks to be run soon.
func (s *backlogScanner) sample(w *kv.Work) {
	defer s.samples.Release(1)
	for end := time.Now().Add(sampleFor); ; {
		// If the message cannot be removed, it is acknowledged when it is delivered.
		result, _ := s.deliverInPlace(s.sampling, s.withSlot(deliveryOf(w), false, 0))
		if result.Disposition != handler.Defer || result.At.After(end) || clock.Sleep(s.pulling, max(time.Until(result.At), scanEvery)) != nil {
			return
		}
	}
}
