package wire

import "encoding/json"

// OperationsSubject is where an agent asks what the running workers can do.
func OperationsSubject(agent string) string { return "writeproof.operations." + agent }

// OperationsRequest asks for one page of operations. An empty message asks for the first.
type OperationsRequest struct {
	// After is the Next of the page before.
	After string `json:"after,omitempty"`
}

// OperationsReply is one page of operations and queries, each sorted by target and name, or a problem.
type OperationsReply struct {
	Operations []Operation `json:"operations"`
	// Queries have the Kind KindQuery. They are listed apart, so that no older caller takes one for a write.
	Queries []Operation `json:"queries,omitempty"`
	// Next is empty on the last page.
	Next    string   `json:"next,omitempty"`
	Problem *Problem `json:"problem,omitempty"`
}

// KindQuery is the Kind of a query, which reads and changes nothing.
const KindQuery = "query"

// Operation tells a caller about one kind of write, or one query. It holds no address and no credential.
type Operation struct {
	Target      string `json:"target"`
	Name        string `json:"operation"`
	Description string `json:"description,omitempty"`
	// Kind is create, update, delete or query.
	Kind string `json:"kind"`
	// Risk is low, normal or high.
	Risk string `json:"risk"`
	// Destructive is true if it may change or remove what is there, and for an MCP tool whose server does not deny that.
	Destructive bool `json:"destructive,omitempty"`
	// Approval says whether the profile has a person approve the write first.
	Approval Need `json:"approval"`
	// IfMatch says whether an intent gives if_match.
	IfMatch Need `json:"if_match"`
	// Params holds the params that the operation is seen to use.
	Params map[string]Need `json:"params"`
	// ParamDocs holds what the profile says about them.
	ParamDocs map[string]ParamDoc `json:"param_docs,omitempty"`
	// DuplicateWindow is true if the same write under a new key is refused for a while, unless it sets allow_duplicate.
	DuplicateWindow bool `json:"duplicate_window,omitempty"`
	// Schema is the JSON Schema of the body. Without one, any body will do.
	Schema json.RawMessage `json:"schema,omitempty"`
}

// ParamDoc describes a param to callers. The worker does not check a param against it.
type ParamDoc struct {
	// Type is string, integer, number or array, or empty if the profile does not say.
	Type string `json:"type,omitempty"`
	// Items is the type of an array's items, or empty.
	Items       string `json:"items,omitempty"`
	Description string `json:"description,omitempty"`
}

// Need says how often something is called for.
type Need string

// The needs.
const (
	Always    Need = "always"
	Sometimes Need = "sometimes"
	Never     Need = "never"
)
