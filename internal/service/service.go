// Package service holds what requests by agents and by operators have in common: reading a task, waiting
// for it to change, storing a decision about it, and cancelling it.
//
// A front end takes only values and errors from here. It works through one of the two packages below,
// according to who calls it: agents, or operators.
package service

import (
	"time"

	"github.com/writeproof/writeproof/internal/kv"
)

const (
	// ReadTimeout bounds a read of the store that goes on even if the caller has left.
	ReadTimeout = 5 * time.Second
	// StoreTimeout is the same for the storing of an intent or a decision.
	StoreTimeout = 6 * time.Second
)

// Tasks reads tasks and stores decisions about them. It does not check who asks. It is safe for concurrent use.
type Tasks struct {
	store   *kv.Store
	watcher *watcher
}

// NewTasks returns the tasks of a store.
func NewTasks(store *kv.Store) *Tasks {
	return &Tasks{store: store, watcher: &watcher{store: store, agents: map[string]*agentWatch{}}}
}
