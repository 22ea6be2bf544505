package intent

import (
	"encoding/json"
	"fmt"

	"github.com/writeproof/writeproof/client/wire"
)

// maxOriginPath keeps a long address from filling a verdict.
const maxOriginPath = 200

// Origin is what a verdict says of the call. It is zero for an intent that is no call.
func (c *Call) Origin() wire.Origin {
	switch {
	case c == nil:
		return wire.Origin{}
	case c.Session != "":
		return wire.Origin{Via: wire.ViaWrap}
	}
	var request struct{ Method, Path string }
	_ = json.Unmarshal(c.Request, &request) // a call without them is still the proxy's
	return wire.Origin{Via: wire.ViaProxy, Method: fmt.Sprintf("%.16s", request.Method), Path: fmt.Sprintf("%.*s", maxOriginPath, request.Path)}
}
