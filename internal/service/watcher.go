package service

import (
	"slices"
	"sync"

	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/task"
)

// watcher passes waiters each verdict that any worker publishes on their task, unless they have yet to
// take the one before. It has one subscription for each agent with a waiter.
type watcher struct {
	store *kv.Store

	mu     sync.Mutex
	agents map[string]*agentWatch
}

type agentWatch struct {
	unsubscribe func()
	byRecordKey map[string][]chan<- []byte
}

func (w *watcher) watch(agent, recordKey string, signal chan<- []byte) (stop func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	a := w.agents[agent]
	if a == nil {
		a = &agentWatch{byRecordKey: map[string][]chan<- []byte{}}
		// If this fails, waiters still find their verdict by polling.
		a.unsubscribe, _ = w.store.WatchVerdicts(agent, func(id string, verdict []byte) { w.notify(a, id, verdict) })
		w.agents[agent] = a
	}
	a.byRecordKey[recordKey] = append(a.byRecordKey[recordKey], signal)

	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		rest := slices.DeleteFunc(a.byRecordKey[recordKey], func(c chan<- []byte) bool { return c == signal })
		a.byRecordKey[recordKey] = rest
		if len(rest) == 0 {
			delete(a.byRecordKey, recordKey)
		}
		if len(a.byRecordKey) == 0 {
			a.unsubscribe()
			delete(w.agents, agent)
		}
	}
}

func (w *watcher) notify(a *agentWatch, id string, verdict []byte) {
	recordKey, _ := task.RecordKeyOf(id)
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, signal := range a.byRecordKey[recordKey] {
		select {
		case signal <- verdict:
		default:
		}
	}
}
