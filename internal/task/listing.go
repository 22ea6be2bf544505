package task

import "time"

// This file has what is stored for a create whose lookup goes by a name or by content, and so can find
// other resources than its own.

// ListSnapshot is what the lookup showed just before a send.
type ListSnapshot struct {
	// Send is the number of that send, and Profile the digest of its profile.
	Send    int       `json:"send"`
	Profile string    `json:"profile"`
	At      time.Time `json:"at"`
	// ServerTime is what the target's clock said, in whole seconds. It is zero if the target did not say.
	ServerTime time.Time `json:"server_time,omitzero"`
	Items      []Listed  `json:"items,omitempty"`
	// Complete is true if Items has every match. If not, it has each one that was created after
	// CompleteAfter, unless that is zero.
	Complete      bool      `json:"complete,omitempty"`
	CompleteAfter time.Time `json:"complete_after,omitzero"`
}

// Listed is one match in a snapshot.
type Listed struct {
	// ID is a short digest of the item's id, or empty if it has none.
	ID string `json:"id,omitempty"`
	// Differs is true if its content was not the write's.
	Differs bool `json:"differs,omitempty"`
}

// ListedAs is how a snapshot names an item.
func ListedAs(id string, differs bool) Listed {
	if id == "" {
		return Listed{Differs: differs}
	}
	return Listed{ID: digest("item", "", id)[:12], Differs: differs}
}

// TookListSnapshot records what the lookup showed before the next send. It is saved with that send's claim.
func (t *Task) TookListSnapshot(s ListSnapshot) {
	s.Send = t.LastSend().N + 1
	t.ListSnapshot = s
}

// NoticeLife is how long the store keeps a notice.
const NoticeLife = 7 * 24 * time.Hour

// Notice tells the other tasks of a list that this one may add an item to it. It is stored before each
// send's claim, and only names the task: that task's record says what came of the send.
type Notice struct {
	// List is where the notice is stored.
	List    string        `json:"-"`
	Task    string        `json:"task"`
	Send    int           `json:"send"`
	At      time.Time     `json:"at"`
	Content ContentDigest `json:"content"`
}

// ListName is where the notices of one of a target's lists are stored.
func ListName(target, list string) string { return digest("list", target, list) }

// ContentDigest has a short digest of each compared field that a write sends, by the field's name.
type ContentDigest map[string]string

// Overlaps reports whether one resource could match both writes. A field that only one of them sends
// tells them apart no more than an equal one does: the other's resource may have that value by default.
func (c ContentDigest) Overlaps(other ContentDigest) bool {
	for name, digest := range c {
		if theirs, ok := other[name]; ok && theirs != digest {
			return false
		}
	}
	return true
}
