package task

import (
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"strings"
	"time"
)

// recordKeyLength is 128 bits in hex: enough that no agent can find a key that lands on another's task.
const recordKeyLength = 32

// LockName is where the lock of a target's resource is stored.
func LockName(target, resourceKey string) string { return digest("lock", target, resourceKey) }

// NewID names a task by its record key and its first intent, so that a key used again after retention
// gets another id.
func NewID(recordKey string, intentSeq uint64) string {
	return recordKey + "-" + strconv.FormatUint(intentSeq, 10)
}

// MessageID names the answer to a message that makes no task. It is the same on every delivery.
func MessageID(agent string, seq uint64, storedAt time.Time) string {
	return NewID(digest("message", agent, strconv.FormatInt(storedAt.UnixNano(), 10)), seq)
}

// RecordKeyOf returns the record key that an id points to, and false if the text is no id.
func RecordKeyOf(id string) (string, bool) {
	recordKey, seq, _ := strings.Cut(id, "-")
	_, err := strconv.ParseUint(seq, 10, 64)
	return recordKey, err == nil && len(recordKey) == recordKeyLength && strings.Trim(recordKey, "0123456789abcdef") == ""
}

// IntentSeqOf returns the sequence of the intent that an id was made from.
func IntentSeqOf(id string) uint64 {
	_, text, _ := strings.Cut(id, "-")
	seq, _ := strconv.ParseUint(text, 10, 64)
	return seq
}

// digest is unambiguous because neither kind nor owner can hold a NUL.
func digest(kind, owner, name string) string {
	sum := sha256.Sum256([]byte(kind + "\x00" + owner + "\x00" + name))
	return hex.EncodeToString(sum[:recordKeyLength/2])
}
