package task

import (
	"encoding/hex"

	"github.com/google/uuid"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task/canon"
)

// Owner is an agent, together with the end user for whom it acts. Each owner has keys, tokens,
// dependencies, duplicate lists and kept responses of its own.
type Owner struct {
	Agent string
	// User is empty if the agent acts for nobody.
	User string
}

// OwnerOf is the owner that a verdict names. An erased verdict has lost its user.
func OwnerOf(v wire.Verdict) Owner { return Owner{Agent: v.Agent, User: v.User} }

// Owner is the task's agent and user. An erased task has lost its user.
func (t *Task) Owner() Owner { return Owner{Agent: t.Agent, User: t.Intent.User} }

// Owner is the agent that has published the intent, and the user that it names.
func (m Message) Owner() Owner { return Owner{Agent: m.Agent, User: m.Intent.User} }

// Digest is a hash that names something of this owner's in the store. The kind is a constant.
func (o Owner) Digest(kind, name string) string {
	if o.User == "" {
		return digest(kind, o.Agent, name)
	}
	// An agent's name has no dot, and in hex a user has no NUL.
	return digest(kind, o.Agent+"."+hex.EncodeToString([]byte(o.User)), name)
}

// RecordKey is where one of the owner's keys is stored. It holds one task at a time.
func (o Owner) RecordKey(key string) string { return o.Digest("task", key) }

// RecordKey is where the intent's key is stored.
func (m Message) RecordKey() string { return m.Owner().RecordKey(m.Intent.Key) }

// RecordKeyFor is where the key that a verdict is about is stored.
func RecordKeyFor(v wire.Verdict) string {
	if v.Erased {
		recordKey, _ := RecordKeyOf(v.Task)
		return recordKey
	}
	return OwnerOf(v).RecordKey(v.Key)
}

// tokenSpace is the UUID namespace of tokens. Targets remember tokens, so it must never change.
var tokenSpace = uuid.MustParse("6f1d0c52-7a3e-4b8f-9c41-d2e85b7a90c3")

// Token is the idempotency key that a target sees. It follows from owner, key and fingerprint
// alone, so it is the same on every worker and after every restart.
func (o Owner) Token(key, fingerprint string) string {
	parts := []any{o.Agent, key, fingerprint}
	if o.User != "" {
		parts = append(parts, o.User)
	}
	return uuid.NewSHA1(tokenSpace, canon.Append(nil, parts)).String()
}
