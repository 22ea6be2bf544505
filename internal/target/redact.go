package target

import (
	"bytes"

	"github.com/writeproof/writeproof/internal/config/expr"
	"github.com/writeproof/writeproof/internal/task/canon"
)

// A response is used in two ways. Decisions, such as whether it matches, are made on the response as it
// came: once redacted, two different texts could be equal, and two equal ones different. Whatever leaves
// the worker is taken from a redacted copy, since a secret that an expression has cut or encoded can no
// longer be recognized.

// holdsSecret reports whether a response has a secret in its body or its headers.
func (c *Client) holdsSecret(value any, vars *expr.Vars) bool {
	text := vars.Bytes
	if bytes.Contains(text, []byte(`\u00`)) { // JSON may spell even a letter so
		text = append(expr.Marshal(value), text...)
	}
	return c.hasSecret(string(text)) || c.hasSecret(string(expr.Marshal(vars.Headers)))
}

func (c *Client) hasSecret(text string) bool { return c.target.Secrets.Redact(text) != text }

// redacted gives the input and the variables for an expression whose value will be shown or stored.
// The value is a response's body, or a part of it.
func (c *Client) redacted(value any, vars expr.Vars) (any, *expr.Vars) {
	if !vars.IsConfidential() {
		return value, &vars
	}
	vars.Bytes = []byte(c.target.Secrets.Redact(string(vars.Bytes)))
	vars.Headers, vars.Response, vars.Confidential = c.redactValue(vars.Headers), c.redactValue(vars.Response), nil
	return c.redactValue(value), &vars
}

// redactValue copies a JSON value without its secrets. Redacting its text could leave invalid JSON.
func (c *Client) redactValue(value any) any {
	redact := c.target.Secrets.Redact
	return canon.MapScalars(value, redact, func(value any) any {
		text, _ := scalar(value)
		if hidden := redact(text); hidden != text {
			return hidden
		}
		return value
	})
}
