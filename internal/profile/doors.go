package profile

// Doors says who may come in over HTTP, and how.
type Doors struct {
	// PublicURL is where people reach the worker, without a last slash. It may be empty.
	PublicURL string
}

func (l *loader) readDoors(_ map[string]node) {}
