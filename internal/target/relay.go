package target

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/config/expr"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/target/transport"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/canon"
)

// Some callers get the target's own response beside the verdict. This file makes the copy that may
// leave the worker: redacted first, then cut to size, with a sentence for whatever is missing.

const (
	// maxRelayedBytes bounds a tool's result as JSON, where escapes and base64 make it larger. It must fit in one NATS message.
	maxRelayedBytes = 900 << 10
	// maxRelayedHeaderBytes leaves room in that message for the largest body, in base64.
	maxRelayedHeaderBytes = 32 << 10
)

// observer sees a response once its class is final, and before it is released.
type observer func(*transport.Response, *response)

// observerKey holds an observer in a context, as httptrace holds its hooks.
type observerKey struct{}

func observe(ctx context.Context, received *transport.Response, r *response) {
	if see, ok := ctx.Value(observerKey{}).(observer); ok {
		see(received, r)
	}
}

// SendAndRelay is Send, and also gives the target's own response. That is nil if none arrived whole.
func (w *Write) SendAndRelay(ctx context.Context, k strategies.Known, window strategies.Window) (task.Response, *wire.Response) {
	var own *wire.Response
	see := observer(func(received *transport.Response, r *response) { own = w.client.relay(received, r) })
	outcome := w.Send(context.WithValue(ctx, observerKey{}, see), k, window)
	return outcome, own
}

// relay makes the caller's copy of a response that has been classified.
func (c *Client) relay(received *transport.Response, r *response) *wire.Response {
	out := &wire.Response{Accepted: r.Class == task.OK}
	out.IsError = !out.Accepted && (r.ToolError || received.Class == task.OK)
	switch {
	case received.ToolResult != nil:
		c.relayResult(out, received.ToolResult)
	case received.ToolError != "":
		c.relayBlocks(&toolRoom{wire.MaxResponseBytes, maxRelayedBytes}, out, []json.RawMessage{textBlock(received.ToolError)})
	default:
		out.Status = received.Status
		c.relayHeader(out, received.Header)
		c.relayBody(out, received.Body)
	}
	return out
}

func textBlock(text string) json.RawMessage {
	return expr.Marshal(map[string]any{"type": "text", "text": text})
}

// relayHeader leaves out cookies, which are credentials that the target has given to the worker.
func (c *Client) relayHeader(out *wire.Response, header http.Header) {
	out.Header = map[string][]string{}
	room, omitted := maxRelayedHeaderBytes, 0
	for _, name := range slices.Sorted(maps.Keys(header)) {
		if name == "Set-Cookie" {
			continue
		}
		for _, value := range header[name] {
			value = c.target.Secrets.Redact(value)
			if size := len(name) + len(value) + len(`"":[""],`); size <= room {
				out.Header[name] = append(out.Header[name], value)
				room -= size
			} else {
				omitted++
			}
		}
	}
	if omitted > 0 {
		out.Omitted = append(out.Omitted, fmt.Sprintf("%d headers were left out for their size.", omitted))
	}
}

// RedactBody gives a whole body without its secrets.
func (c *Client) RedactBody(body []byte) string {
	redacted := c.target.Secrets.Redact(string(body))
	// In JSON a secret may be spelled with escapes that only a decoder undoes.
	if strings.Contains(redacted, `\u`) {
		value := decode([]byte(redacted))
		if _, isText := value.(string); !isText && !canon.Equal(value, c.redactValue(value)) {
			redacted = string(expr.Marshal(c.redactValue(value)))
		}
	}
	return redacted
}

func (c *Client) relayBody(out *wire.Response, body []byte) {
	redacted := c.RedactBody(body)
	out.Body = []byte(startOf(redacted, wire.MaxResponseBytes))
	if len(out.Body) < len(redacted) {
		out.Truncated = true
		out.Omitted = append(out.Omitted, cutNote("The body", len(redacted), len(out.Body)))
	}
}

// startOf gives at most size bytes of a text, and does not end within a character.
func startOf(text string, size int) string {
	if len(text) <= size {
		return text
	}
	end := max(size, 0)
	for end > 0 && end > size-utf8.UTFMax && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end]
}

func cutNote(what string, whole, given int) string {
	return fmt.Sprintf("%s is too large, and was cut: it has %d bytes, and only the first %d are given.", what, whole, given)
}

// toolRoom is what is left for a tool's result, in bytes of content and in bytes of JSON.
type toolRoom struct{ content, encoded int }

// take reports whether a part fits, and if so uses up its room.
func (room *toolRoom) take(content, encoded int) bool {
	if content > room.content || encoded > room.encoded {
		return false
	}
	room.content -= content
	room.encoded -= encoded + len(",")
	return true
}

// relayResult gives the content blocks the first claim to the room, since structured content mostly repeats them.
func (c *Client) relayResult(out *wire.Response, toolResult []byte) {
	var result struct {
		Content           []json.RawMessage
		StructuredContent json.RawMessage
		Meta              json.RawMessage `json:"_meta"`
	}
	_ = json.Unmarshal(toolResult, &result) // the transport has read it once
	room := &toolRoom{wire.MaxResponseBytes, maxRelayedBytes}
	c.relayBlocks(room, out, result.Content)

	if structured := decode(result.StructuredContent); structured != nil {
		out.StructuredRepeats = repeatsContent(structured, result.Content)
		text := expr.Marshal(c.redactValue(structured))
		switch {
		case out.StructuredRepeats && room.take(0, len(text)), room.take(len(text), len(text)):
			out.StructuredContent = text
		case !out.StructuredRepeats:
			c.relayBlocks(room, out, []json.RawMessage{textBlock(string(text))}) // as text, its start can be given
		}
	}
	if meta := decode(result.Meta); meta != nil {
		text := expr.Marshal(c.redactValue(meta))
		if room.take(0, len(text)) {
			out.Meta = text
		} else {
			out.Omitted = append(out.Omitted, "The result's _meta was left out for its size.")
		}
	}
}

// repeatsContent reports whether structured content, or its only member, is what a text block holds, or is the blocks themselves.
func repeatsContent(structured any, blocks []json.RawMessage) bool {
	only := structured
	if members, _ := structured.(map[string]any); len(members) == 1 {
		only = slices.Collect(maps.Values(members))[0]
	}
	if list, _ := only.([]any); len(list) > 0 && slices.EqualFunc(list, blocks, func(item any, raw json.RawMessage) bool { return canon.Equal(item, decode(raw)) }) {
		return true
	}
	return slices.ContainsFunc(blocks, func(raw json.RawMessage) bool {
		var block struct{ Text string }
		if json.Unmarshal(raw, &block) != nil || block.Text == "" {
			return false
		}
		value := decode([]byte(block.Text))
		return canon.Equal(block.Text, only) || canon.Equal(value, only) || canon.Equal(value, structured)
	})
}

// relayBlocks adds each block whole if it fits. Of the first text that does not, it adds the start.
func (c *Client) relayBlocks(room *toolRoom, out *wire.Response, blocks []json.RawMessage) {
	omitted, cut := map[string]int{}, false
	for _, raw := range blocks {
		block, _ := decode(raw).(map[string]any)
		size := c.redactBase64(holderOf(block), "data") + c.redactBase64(holderOf(block), "blob")
		block, _ = c.redactValue(block).(map[string]any)
		holder := holderOf(block)
		text, _ := holder["text"].(string)
		size += len(text)
		encoded := expr.Marshal(block)
		fits := room.take(size, len(encoded))
		// Escapes can make the JSON of a text six times its size, so a start that is too large is halved.
		for length := min(len(text), room.content); !fits && !cut && length > 0; length /= 2 {
			start := startOf(text, length)
			holder["text"] = start
			encoded = expr.Marshal(block)
			fits = room.take(len(start), len(encoded))
			if fits {
				cut = true
				out.Omitted = append(out.Omitted, cutNote("A text", len(text), len(start)))
			}
		}
		if fits {
			out.Content = append(out.Content, encoded)
		} else {
			omitted[blockType(block)]++
		}
	}
	for _, name := range slices.Sorted(maps.Keys(omitted)) {
		out.Omitted = append(out.Omitted, fmt.Sprintf("Left out as too large, since a result has at most %d KiB: %d of type %s.", wire.MaxResponseBytes>>10, omitted[name], name))
	}
}

// holderOf gives the object that has a block's text or bytes. In an embedded resource that is one level down.
func holderOf(block map[string]any) map[string]any {
	if resource, ok := block["resource"].(map[string]any); ok {
		return resource
	}
	return block
}

// blockType gives only the types that MCP defines, since any other would be the target's own words.
func blockType(block map[string]any) string {
	name, _ := block["type"].(string)
	if slices.Contains([]string{"text", "image", "audio", "resource", "resource_link"}, name) {
		return name
	}
	return "unknown"
}

// redactBase64 redacts the bytes in a member of a block, and returns how many they are.
func (c *Client) redactBase64(holder map[string]any, member string) int {
	text, _ := holder[member].(string)
	data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "="))
	if err != nil {
		return len(text)
	}
	redacted := []byte(c.target.Secrets.Redact(string(data)))
	if !bytes.Equal(redacted, data) {
		holder[member] = base64.StdEncoding.EncodeToString(redacted)
	}
	return len(redacted)
}
