package target

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/writeproof/writeproof/internal/config/expr"
	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/task/canon"
)

const maxIDBytes = 1024

var errRequestTooBig = fmt.Errorf("it is larger than the limit of %d MiB", maxRequestBytes>>20)

// encode writes a body, or a tool's arguments. Raw, if not nil, is the value's own JSON.
func encode(spec *profile.Request, value any, raw []byte) (body []byte, contentType string, err error) {
	fields, isObject := value.(map[string]any)
	if !isObject && spec.Tool != "" {
		return nil, "", fmt.Errorf("a tool needs an object, and this is of type %s", expr.TypeOf(value))
	} else if !isObject && (spec.Encoding == profile.Form || spec.Encoding == profile.Multipart) {
		return nil, "", fmt.Errorf("a form needs an object, and this is of type %s", expr.TypeOf(value))
	}
	switch spec.Encoding {
	case profile.Form:
		body, err = encodeForm(fields, spec.Arrays)
		contentType = "application/x-www-form-urlencoded"
	case profile.Multipart:
		body, contentType, err = encodeMultipart(fields, spec.Arrays)
	case profile.Base64:
		body, err = decodeBase64(value)
		contentType = "application/octet-stream"
	case profile.Text:
		text, ok := scalar(value)
		if !ok {
			err = fmt.Errorf("text needs a string, and this is of type %s", expr.TypeOf(value))
		}
		body, contentType = []byte(text), "text/plain; charset=utf-8"
	default:
		if body, contentType = raw, "application/json"; raw == nil {
			body = expr.Marshal(value)
		}
	}
	if len(body) > maxRequestBytes {
		err = errRequestTooBig
	}
	return body, contentType, err
}

// scalar spells a string, a number or a boolean as text.
func scalar(value any) (string, bool) {
	switch value := value.(type) {
	case nil, []any, map[string]any:
		return "", false
	case string:
		return value, true
	case bool:
		return strconv.FormatBool(value), true
	case json.Number:
		return canon.Number(string(value)), true
	}
	text := string(expr.Marshal(value))
	return canon.Number(text), text != "null" // NaN
}

// identifier spells an id, a version or a similar value as text. Null gives the empty string.
func identifier(value any, limit int) (string, error) {
	text, ok := scalar(value)
	_, isBool := value.(bool)
	switch {
	case value == nil:
		return "", nil
	case !ok || isBool:
		return "", fmt.Errorf("it is of type %s, and must be a string or a number", expr.TypeOf(value))
	case text == "" || len(text) > limit:
		return "", fmt.Errorf("it has %d bytes, and must have 1 to %d", len(text), limit)
	}
	return text, nil
}

// remoteID reads an id from a response. It is empty if the expression gives null.
func (c *Client) remoteID(e *expr.Expr, input any, vars *expr.Vars) (string, error) {
	value, err := e.One(input, vars)
	if err != nil {
		return "", err
	}
	id, err := identifier(value, maxIDBytes)
	shown := value
	if vars.IsConfidential() {
		shown, _ = e.One(c.redacted(input, *vars)) // an error gives null, which is another id
	}
	if c.hasSecret(id) || err == nil && asText(shown) != asText(value) {
		return "", errors.New("it holds a secret")
	}
	return id, err
}
