package profile

// Storage limits what NATS keeps.
type Storage struct{}

func (l *loader) readStorage(n node) { n.fields() }
