package wire

import "encoding/json"

// OperationsSubject is where an agent asks what the running workers can do.
func OperationsSubject(agent string) string { return "writeproof.operations." + agent }

// OperationsRequest asks for one page of operations. An empty message asks for the first.
type OperationsRequest struct {
	// After is the Next of the page before.
	After string `json:"after,omitempty"`
}

// OperationsReply is one page of operations, sorted by target and name, or a problem.
type OperationsReply struct {
	Operations []Operation `json:"operations"`
	// Next is empty on the last page.
	Next    string   `json:"next,omitempty"`
	Problem *Problem `json:"problem,omitempty"`
}

// Operation tells a caller about one kind of write. It holds no address and no credential.
type Operation struct {
	Target      string `json:"target"`
	Name        string `json:"operation"`
	Description string `json:"description,omitempty"`
	// Kind is create, update or delete.
	Kind string `json:"kind"`
	// Risk is low, normal or high.
	Risk string `json:"risk"`
	// Approval says whether the profile has a person approve the write first.
	Approval Need `json:"approval"`
	// IfMatch says whether an intent gives if_match.
	IfMatch Need `json:"if_match"`
	// Params holds the params that the operation is seen to use.
	Params map[string]Need `json:"params"`
	// Schema is the JSON Schema of the body. Without one, any body will do.
	Schema json.RawMessage `json:"schema,omitempty"`
}

// Need says how often something is called for.
type Need string

// The needs.
const (
	Always    Need = "always"
	Sometimes Need = "sometimes"
	Never     Need = "never"
)
