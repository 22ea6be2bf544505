package mcptarget

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writeproof/writeproof/internal/target/transport"
	"github.com/writeproof/writeproof/internal/task"
)

// toolResult is the result of tools/call, with its structured content left as it arrived.
type toolResult struct {
	Content []struct {
		Type, Text, Data string
		Resource         struct{ Text, Blob string }
	}
	StructuredContent json.RawMessage
	IsError           bool
	ResultType        string
}

// ResponseOf reads the server's reply to a tool call. Nearly any error is Unknown, since a tool can fail after its effect.
// The status and the header are those of the HTTP response, if there was one.
func ResponseOf(reply *jsonrpc.Response, status int, header http.Header) (*transport.Response, *transport.Failure) {
	r := &transport.Response{Class: task.Unknown, Status: status, Header: header}
	if reply.Error != nil {
		return withProtocolError(r, reply.Error), nil //nolint:nilerr // an error from the server is a complete response
	}
	var result *toolResult
	if json.Unmarshal(reply.Result, &result) != nil || result == nil {
		return nil, &transport.Failure{Class: task.Unknown, Status: status, Detail: "the answer is not the result of a tool call"}
	}
	r.ToolResult = reply.Result
	text, attachment := result.parts()
	switch {
	case len(result.StructuredContent) > 0 && string(result.StructuredContent) != "null":
		r.Body = result.StructuredContent
	case text != "":
		r.Body = []byte(text)
	default:
		r.Body = attachment
	}
	switch {
	case result.ResultType != "" && result.ResultType != "complete":
		r.ToolError = "the tool did not complete (" + result.ResultType + "), and a call is never repeated or continued"
	case result.IsError:
		r.ToolError = cmp.Or(text, string(r.Body), "an error without a text")
	default:
		r.Class = task.OK
	}
	return r, nil
}

// withProtocolError gives expressions the error's message as text, as a tool's own error would.
func withProtocolError(r *transport.Response, err error) *transport.Response {
	r.ToolError = cmp.Or(err.Error(), "a protocol error without a message")
	r.Body = []byte(r.ToolError)
	if lacksCapability(err) {
		r.Class = task.Refused
	}
	return r
}

// lacksCapability reports whether the server has declined to process a call, because that needs something
// that this client does not offer, such as asking a person. The code alone is not enough, since servers of
// earlier protocol versions were free to give it another meaning.
func lacksCapability(err error) bool {
	refusal, ok := errors.AsType[*jsonrpc.Error](err)
	if !ok || refusal.Code != mcp.CodeMissingRequiredClientCapabilities {
		return false
	}
	var data struct{ RequiredCapabilities map[string]json.RawMessage }
	return json.Unmarshal(refusal.Data, &data) == nil && data.RequiredCapabilities != nil
}

// parts gives the text blocks, one per line, and the bytes of the first image, audio or embedded resource.
func (r *toolResult) parts() (text string, attachment []byte) {
	var texts []string
	for _, block := range r.Content {
		switch {
		case block.Type == "text":
			texts = append(texts, block.Text)
		case len(attachment) > 0:
		case block.Resource.Text != "":
			attachment = []byte(block.Resource.Text)
		default:
			attachment, _ = base64.StdEncoding.DecodeString(cmp.Or(block.Data, block.Resource.Blob)) // damage shows as other bytes
		}
	}
	return strings.Join(texts, "\n"), attachment
}
