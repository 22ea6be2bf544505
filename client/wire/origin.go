package wire

// Origin says how a task was made of a call in the target's own protocol. Its key is then often a generated one.
type Origin struct {
	Via Via `json:"via"`
	// Method and Path are those of a request to the proxy. The path follows base_url, and a long one is cut.
	Method string `json:"method,omitempty"`
	Path   string `json:"path,omitempty"`
}

// Via is a front end that takes calls.
type Via string

// The front ends.
const (
	ViaProxy Via = "proxy"
	ViaWrap  Via = "wrap"
)
