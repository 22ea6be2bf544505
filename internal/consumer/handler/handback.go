package handler

import "time"

// The workers of one target share its consumer, which deals messages out in turn. So a message that is handed
// back goes to the next of them, and soon reaches the one that it is for. A model waits meanwhile, so the pause
// starts at nothing. It grows with the message's age, in case that worker takes none for a while.
const (
	handBackShare   = 8
	longestHandBack = 100 * time.Millisecond
)

// isForAnother reports whether the bound intent must be left to another worker.
func (w *work) isForAnother() bool { return w.binding.Unbound != nil && w.binding.Unbound.ForAnother }

func (w *work) handBack() Result {
	now := w.Now()
	pause := min(now.Sub(w.delivery.StoredAt)/handBackShare, longestHandBack)
	return Result{Disposition: Defer, At: now.Add(pause)}
}
