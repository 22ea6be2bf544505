package upstream

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"

	"github.com/writeproof/writeproof/internal/api/wrap/rpc"
)

const (
	sessionHeader  = "Mcp-Session-Id"
	revisionHeader = "Mcp-Protocol-Version"
)

// mirrorInHeaders repeats parts of a request in its headers. From revision 2026-07-28 on, a server refuses it otherwise.
func mirrorInHeaders(header http.Header, o Outgoing) {
	header.Set("Mcp-Method", o.Method)
	for _, member := range []string{"name", "uri", "taskId"} {
		if name := rpc.Text(rpc.Get(o.Params, member)); name != "" {
			header.Set("Mcp-Name", headerValue(name))
			break
		}
	}
	var schema property
	_ = rpc.Unmarshal(o.InputSchema, &schema) // what cannot be read names no header
	schema.mirror(header, rpc.Get(o.Params, "arguments"))
}

// property is a part of a tool's input schema.
type property struct {
	Header     string                     `json:"x-mcp-header"`
	Properties map[string]json.RawMessage `json:"properties"`
}

func (p property) mirror(header http.Header, value json.RawMessage) {
	if rpc.IsNull(value) {
		return
	}
	if p.Header != "" {
		header.Set("Mcp-Param-"+p.Header, headerValue(scalarText(value)))
	}
	for name, schema := range p.Properties {
		var inner property
		_ = rpc.Unmarshal(schema, &inner) // a schema may be just "true"
		inner.mirror(header, rpc.Get(value, name))
	}
}

func scalarText(value json.RawMessage) string {
	if number, err := strconv.ParseFloat(string(value), 64); err == nil {
		return strconv.FormatFloat(number, 'f', -1, 64)
	}
	if value[0] == '"' {
		return rpc.Text(value)
	}
	return string(value)
}

// headerValue encodes a text that a header could not carry as it is.
func headerValue(text string) string {
	const prefix, suffix = "=?base64?", "?="
	isPlain := !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) && text == strings.TrimSpace(text)
	looksEncoded := strings.HasPrefix(text, prefix) && strings.HasSuffix(text, suffix)
	if isPlain && !looksEncoded {
		return text
	}
	return prefix + base64.StdEncoding.EncodeToString([]byte(text)) + suffix
}
