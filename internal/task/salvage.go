package task

import "github.com/writeproof/writeproof/client/wire"

// Salvage names a task whose record is damaged. A decision to abandon that task carries it, since the
// worker has no record to apply the decision to.
type Salvage struct {
	Agent       string `json:"agent"`
	User        string `json:"user,omitempty"`
	Key         string `json:"key"`
	Target      string `json:"target"`
	Operation   string `json:"operation"`
	Fingerprint string `json:"fingerprint"`
	IntentSeq   uint64 `json:"intent_seq"`
	Revision    int    `json:"revision"`
}

// SalvageOf keeps what a verdict tells of its task.
func SalvageOf(v wire.Verdict) Salvage {
	return Salvage{v.Agent, v.User, v.Key, v.Target, v.Operation, v.Fingerprint, v.IntentSeq, v.Revision}
}

// Remains is what Recover needs to stand in for the damaged record.
func (s Salvage) Remains(damage *DamagedError) Remains {
	return Remains{Damage: damage, Verdict: &wire.Verdict{
		Agent: s.Agent, User: s.User, Key: s.Key, Target: s.Target, Operation: s.Operation,
		Fingerprint: s.Fingerprint, IntentSeq: s.IntentSeq, Revision: s.Revision,
	}}
}
