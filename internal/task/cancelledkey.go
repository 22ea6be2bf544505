package task

import (
	"encoding/json"
	"time"

	"github.com/writeproof/writeproof/client/wire"
)

// CancelledKey is what the store holds for a key that was cancelled before it had a task. It takes
// the place of the task's record, so an intent that is being admitted at that moment loses its
// compare-and-set.
//
// Loading it gives it as an error that is an ErrMissing, since there is still no task.
type CancelledKey struct {
	By   string    `json:"by"`
	Note string    `json:"note,omitempty"`
	At   time.Time `json:"at"`
	// CallerLeft is true if the key is that of a call whose caller no longer waits.
	CallerLeft bool `json:"caller_left,omitempty"`
	// KVRevision is the store's sequence of this value, which the task that replaces it must name.
	KVRevision uint64 `json:"-"`
}

type storedCancelledKey struct {
	Format int           `json:"format"`
	Key    *CancelledKey `json:"cancelled_key"`
}

func (c *CancelledKey) Error() string { return c.By + " cancelled the key before it had a task" }

func (c *CancelledKey) Unwrap() error { return ErrMissing }

// Encode gives the stored form. It fails if By or Note would not do for a decision.
func (c *CancelledKey) Encode() ([]byte, error) {
	if err := c.decision().checkTexts(); err != nil {
		return nil, err
	}
	return json.Marshal(storedCancelledKey{Format, c})
}

// decodeCancelledKey returns nil if the value is something else.
func decodeCancelledKey(stored uint64, data []byte) *CancelledKey {
	var value storedCancelledKey
	if json.Unmarshal(data, &value) == nil && value.Key != nil {
		value.Key.KVRevision = stored
		return value.Key
	}
	return nil
}

func (c *CancelledKey) decision() Decision { return Decision{Action: Cancel, By: c.By, Note: c.Note} }

// Apply ends the task that the key's intent has just made, so that saving it replaces this value.
func (c *CancelledKey) Apply(t *Task) error {
	t.KVRevision = c.KVRevision
	if c.CallerLeft {
		return t.EndForCaller()
	}
	t.Note(c.decision().Evidence(c.At))
	return t.Finish(wire.Rejected, wire.Cancelled, c.By+" cancelled the key before its intent was admitted. Nothing was changed.")
}
