package intent

import (
	"bytes"
	"encoding/json"
	"errors"

	"github.com/writeproof/writeproof/client/wire"
)

// Call is set on an intent that the proxy or wrap has made of a call in the target's own protocol.
// An agent can publish one too, but gains nothing: no caller of ours waits for it, so it is never sent.
type Call struct {
	// Caller is the id under which the front end says that the caller still waits.
	Caller string `json:"caller"`
	// Identity is a digest that is the same for identical requests. It takes the place of the content in the fingerprint.
	Identity string `json:"identity"`
	// Variant is a digest of what may differ between identical requests, and then keeps them from being joined.
	Variant string `json:"variant,omitempty"`
	// Session names the MCP session on whose server the write must run.
	Session string `json:"session,omitempty"`
	// Unattended is true if nobody is to be asked about an outcome that stays unknown.
	Unattended bool `json:"unattended,omitempty"`
	// Replaces is the id of a task under the same key that has changed nothing, and of which this is a new try.
	Replaces string `json:"replaces,omitempty"`
	// Request is what the front end needs to make the request and its reads, beside the intent's params.
	Request json.RawMessage `json:"request,omitempty"`
	// Payload is the request's body as it came, if the intent has no body of its own.
	Payload []byte `json:"payload,omitempty"`
}

// maxCallBytes has room for a request of the largest size in base64, and for its headers.
const maxCallBytes = 768 << 10

// callPrefix begins the intent of a call, so that its limit is known before it is parsed.
const callPrefix = `{"call":`

// IsCall reports, without parsing it, whether an intent is one that the proxy or wrap has made.
func IsCall(data []byte) bool { return bytes.HasPrefix(data, []byte(callPrefix)) }

// limitOf is the most bytes that an intent may have.
func limitOf(data []byte) int {
	if IsCall(data) {
		return maxCallBytes
	}
	return wire.MaxIntentBytes
}

var errCallByAgent = errors.New(`"call" is set by the proxy and by wrap: leave it out`)

func (in *Intent) setCall(raw []byte) error {
	var call Call
	err := json.Unmarshal(raw, &call)
	if err != nil || call.Caller == "" || call.Identity == "" {
		return errCallByAgent
	}
	in.Call = &call
	return nil
}

// withoutPayload is what a finished task keeps of a call, and its JSON.
func (c *Call) withoutPayload() (*Call, []byte) {
	kept := *c
	kept.Payload = nil
	raw, _ := json.Marshal(kept) // the request has been parsed
	return &kept, raw
}
