package target

import (
	"encoding/json"

	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/target/inband"
	"github.com/writeproof/writeproof/internal/target/transport"
	"github.com/writeproof/writeproof/internal/task"
)

// checkSuccess makes a write's response unknown if it has the form of a success and reports a failure.
// It is not taken for a refusal, since some of the write may have been applied.
func (w *Write) checkSuccess(r *response, received *transport.Response) {
	if r.Class != task.OK || r.classified {
		return
	}
	bodies := []any{r.value}
	if w.CallsTool() {
		bodies = append(bodies, unwrapped(r.value))
		bodies = append(bodies, textBlocks(received.ToolResult)...)
	}
	sent := w.sentBody()
	for _, body := range bodies {
		if why := inband.Failure(r.HTTPStatus, body, sent); why != "" {
			r.value = body // for the problem
			w.client.overrule(r, &w.op.Write.Request, why)
			return
		}
	}
}

// textBlocks decodes each text of a tool's result by itself. Expressions see them joined, and only if
// the result has no structured content.
func textBlocks(toolResult []byte) (bodies []any) {
	var result struct{ Content []struct{ Text string } }
	_ = json.Unmarshal(toolResult, &result) // the transport has read it before
	for _, block := range result.Content {
		bodies = append(bodies, decode([]byte(block.Text)))
	}
	return bodies
}

// sentBody is the write's body as a target would echo it. It is nil for a task that has lost its body.
func (w *Write) sentBody() any {
	switch {
	case w.write == nil:
		return nil
	case w.op.Write.Encoding == profile.Text || w.op.Write.Encoding == profile.Base64:
		return decode(w.write.body) // the text may be JSON
	}
	return w.write.value
}

// unwrapped gives what a tool returned, where its server has put that into {"result": …}. Python's MCP
// SDK does so with any value that is not an object with a schema, such as JSON in a string.
func unwrapped(structured any) any {
	members, _ := structured.(map[string]any)
	if len(members) != 1 {
		return nil
	}
	if text, isText := members["result"].(string); isText {
		return decode([]byte(text))
	}
	return members["result"]
}
