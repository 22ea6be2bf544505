package service

import (
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// IsRefusal reports whether a verdict refuses an intent without making a task. A task that proves
// invalid after its admission has a fingerprint, and has used up its key.
func IsRefusal(v wire.Verdict) bool {
	return (v.Reason == wire.InvalidIntent && v.Fingerprint == "") || v.Reason == wire.KeyReused
}

// IsRepeat reports whether a verdict is about a task that an earlier intent made, and not the one
// stored at seq.
func IsRepeat(v wire.Verdict, seq uint64) bool {
	return v.Task != "" && !IsRefusal(v) && v.IntentSeq != seq
}

// QueuedVerdict stands in for the verdict on a stored intent that no worker has admitted yet.
func QueuedVerdict(m task.Message) wire.Verdict {
	in := m.Intent
	return wire.Verdict{
		IntentSeq: m.Seq, Agent: m.Agent, User: in.User, Key: in.Key, Target: m.Target, Operation: in.Operation, Fingerprint: in.Fingerprint(m.Target),
		Status: wire.Pending, Content: wire.Unverified, Next: wire.Wait,
		Summary:  "The intent is stored, and waits for a worker to admit it.",
		Compared: []string{}, Skipped: []string{}, Evidence: []wire.Evidence{},
		Params: in.RawParams, Metadata: in.RawMetadata, At: time.Now().UTC(),
	}
}
