package wire

// CancelSubject is where an agent asks for one of its keys to be cancelled.
func CancelSubject(agent string) string { return "writeproof.cancel." + agent }

// CancelRequest asks that nothing be written under a key. The key need not have a task yet.
type CancelRequest struct {
	Key string `json:"key"`
	// User is the end user whose key it is, if any.
	User string `json:"user,omitempty"`
}

// CancelReply answers a CancelRequest. A request that fails is answered with a NoVerdict.
type CancelReply struct {
	// Cancelled is true if the key has written nothing and never will, until retention has passed.
	// If it is false, the task goes on.
	Cancelled bool `json:"cancelled"`
	// Verdict is nil if the key has no task.
	Verdict *Verdict `json:"verdict"`
}
