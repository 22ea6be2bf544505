package wire

import "encoding/json"

// MaxQueryResultBytes limits the Result of a QueryReply.
const MaxQueryResultBytes = 512 << 10

// QuerySubject is where an agent asks for a read of a target.
func QuerySubject(agent, target string) string { return "writeproof.query." + agent + "." + target }

// QueryRequest asks a worker to run one of a target's queries. It makes no task and stores nothing.
type QueryRequest struct {
	Query string `json:"query"`
	// User is the end user for whom the agent reads, if any.
	User string `json:"user,omitempty"`
	// Params holds strings and numbers for the query's path. One that fills a query may be an array of them.
	Params map[string]any `json:"params,omitempty"`
	// Body is any JSON. Use json.RawMessage or json.Number where every digit counts.
	Body any `json:"body,omitempty"`
	// Response asks for the target's own response too, wherever the result may not tell all of it.
	Response bool `json:"response,omitempty"`
}

// QueryReply has either a Result or a Problem. One with a Response may have neither.
type QueryReply struct {
	Result json.RawMessage `json:"result,omitempty"`
	// Version can be given as the IfMatch of an update or a delete.
	Version string   `json:"version,omitempty"`
	Problem *Problem `json:"problem,omitempty"`
	// RetryAfter is, with a Problem, the seconds to wait before asking again. It is zero if that is not known.
	RetryAfter int `json:"retry_after,omitempty"`
	// Response is set only if the request asked for it.
	Response *Response `json:"response,omitempty"`
}
