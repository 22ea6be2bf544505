package mcptools

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"mime"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task/canon"
)

// targetMetaKey is where a result's _meta has that of the target's result.
const targetMetaKey = "writeproof/target"

// answer is the target's own response, as parts of a tool's result. The zero value stands for none.
type answer struct {
	blocks []mcp.Content
	meta   mcp.Meta
	// omitted has a sentence of ours for each thing that the blocks lack.
	omitted []string
	// values holds the texts and the structured content, to tell whether a "result" only repeats one.
	values [][]byte
}

func answerOf(r *wire.Response) answer {
	if r == nil {
		return answer{}
	}
	a := answer{omitted: slices.Clone(r.Omitted), values: [][]byte{r.StructuredContent}}
	for _, raw := range r.Content {
		a.addBlock(raw)
	}
	// Our structured content is the verdict, so the target's goes as text.
	if r.StructuredContent != nil && !r.StructuredRepeats {
		a.addText(string(r.StructuredContent))
	}
	if r.Meta != nil {
		a.meta = mcp.Meta{targetMetaKey: r.Meta}
	}
	if len(r.Body) > 0 {
		a.addBody(r)
	}
	return a
}

func (a *answer) addText(text string) {
	a.blocks = append(a.blocks, &mcp.TextContent{Text: text})
	a.values = append(a.values, []byte(text))
}

// addBlock gives a block that a host would refuse as text, since it would refuse the verdict with it.
func (a *answer) addBlock(raw json.RawMessage) {
	var decoded mcp.CallToolResult
	if json.Unmarshal(fmt.Appendf(nil, `{"content":[%s]}`, raw), &decoded) != nil || !isComplete(decoded.Content[0]) {
		a.addText(string(raw))
		return
	}
	switch block := decoded.Content[0].(type) {
	case *mcp.TextContent:
		a.values = append(a.values, []byte(block.Text))
	case *mcp.EmbeddedResource:
		if block.Resource.Text == "" && block.Resource.Blob == nil { // the SDK would write an empty file with neither
			block.Resource.Blob = []byte{}
		}
	}
	a.blocks = append(a.blocks, decoded.Content[0])
}

// isComplete reports whether a block is of a type that a tool may give, and has the members which that needs.
func isComplete(block mcp.Content) bool {
	switch block := block.(type) {
	case *mcp.TextContent:
		return true
	case *mcp.ImageContent:
		return block.MIMEType != ""
	case *mcp.AudioContent:
		return block.MIMEType != ""
	case *mcp.ResourceLink:
		return block.URI != "" && block.Name != ""
	case *mcp.EmbeddedResource:
		return block.Resource != nil
	}
	return false
}

// addBody gives an HTTP body as the type of block that fits it.
func (a *answer) addBody(r *wire.Response) {
	kind, _, _ := mime.ParseMediaType(http.Header(r.Header).Get("Content-Type"))
	whole := len(r.Omitted) == 0
	switch {
	case utf8.Valid(r.Body):
		a.addText(string(r.Body))
	case strings.HasPrefix(kind, "text/") || strings.HasSuffix(kind, "json") || strings.HasSuffix(kind, "xml"):
		a.addText(strings.ToValidUTF8(string(r.Body), "\uFFFD"))
		a.omitted = append(a.omitted, "The body is not UTF-8, and the bytes that could not be read were replaced.")
	case whole && strings.HasPrefix(kind, "image/"):
		a.blocks = append(a.blocks, &mcp.ImageContent{MIMEType: kind, Data: r.Body})
	case whole && strings.HasPrefix(kind, "audio/"):
		a.blocks = append(a.blocks, &mcp.AudioContent{MIMEType: kind, Data: r.Body})
	default:
		body := &mcp.ResourceContents{URI: "writeproof:response", MIMEType: cmp.Or(kind, "application/octet-stream"), Blob: r.Body}
		a.blocks = append(a.blocks, &mcp.EmbeddedResource{Resource: body})
	}
}

// repeats reports whether a JSON value is one that the blocks show already, so that a model need not read it twice.
func (a *answer) repeats(result json.RawMessage) bool {
	want, err := canon.ParseLenient(result, wire.MaxIntentDepth)
	return err == nil && slices.ContainsFunc(a.values, func(text []byte) bool {
		value, err := canon.ParseLenient(text, wire.MaxIntentDepth)
		return canon.Equal(want, string(text)) || err == nil && canon.Equal(want, value)
	})
}

// result puts a tool's result together: our sentence, a line of JSON if there is any, and then the
// target's own blocks. The sentence gains what the blocks lack.
func (a *answer) result(sentence string, shown []byte) *mcp.CallToolResult {
	result := &mcp.CallToolResult{Meta: a.meta}
	sentence = strings.TrimSpace(strings.Join(append([]string{sentence}, a.omitted...), " "))
	for _, part := range []string{sentence, string(shown)} {
		if part != "" {
			result.Content = append(result.Content, &mcp.TextContent{Text: part})
		}
	}
	result.Content = append(result.Content, a.blocks...)
	return result
}

// encode leaves <, > and & as they are, for a model to read.
func encode[T any](value T) (json.RawMessage, error) {
	var text bytes.Buffer
	enc := json.NewEncoder(&text)
	enc.SetEscapeHTML(false)
	err := enc.Encode(value)
	return bytes.TrimSpace(text.Bytes()), err
}

// queryResult shows the reply's result only where the target's own blocks do not hold it.
func queryResult(reply wire.QueryReply) (*mcp.CallToolResult, error) {
	a := answerOf(reply.Response)
	isError := reply.Problem != nil || reply.Response != nil && reply.Response.IsError
	var sentence string
	switch {
	case reply.Problem != nil && reply.Problem.Status == http.StatusForbidden:
		sentence = "You are not allowed to make this query. " + notAllowed
	case reply.Problem != nil:
		sentence = "The query failed; the problem says why."
	case isError:
		sentence = "The tool reports a failure."
	case reply.Response != nil && len(a.blocks) == 0:
		sentence = "The target's answer has no content."
	}
	if len(a.blocks) > 0 {
		sentence += " " + answerFollows
	}

	if r := reply.Response; r != nil && reply.Result == nil && reply.Problem == nil && len(r.Omitted) == 0 {
		reply.Result = r.StructuredContent // a large result is not sent twice
	}
	reply.Response = nil
	structured, err := encode(reply)
	if err != nil {
		return nil, err
	}
	hasStructured := reply.Result != nil || reply.Problem != nil
	if a.repeats(reply.Result) {
		reply.Result = nil
	}
	shown, _ := encode(reply) // it has been encoded once
	if string(shown) == "{}" {
		shown = nil
	}
	result := a.result(sentence, shown)
	result.IsError = isError
	if hasStructured {
		result.StructuredContent = structured
	}
	return result, nil
}
