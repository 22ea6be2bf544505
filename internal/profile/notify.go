package profile

// Notify says how people hear that a task waits for them.
type Notify struct{}

func (l *loader) readNotify(n node) { n.fields() }
