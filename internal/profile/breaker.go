package profile

// Breaker says when a target's work is held.
type Breaker struct{}

func readBreaker(n node) Breaker {
	n.fields()
	return Breaker{}
}
