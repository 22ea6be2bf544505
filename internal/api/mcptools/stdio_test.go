package mcptools

import (
	"bufio"
	"io"
	"strings"
	"testing"
)

func TestMessageThatCannotBeReadIsAnsweredAndEndsNothing(t *testing.T) {
	const ping = `{"jsonrpc":"2.0","id":1,"method":"ping"}` + "\n"
	call := func(body string) string {
		return `{"method":"tools/call","params":{"arguments":{"id":2,"body":` + body + `}},"jsonrpc":"2.0","id":"last"}`
	}
	for name, c := range map[string]struct{ line, want string }{
		"deep":      {call(strings.Repeat("[", 20_000) + `"]\""` + strings.Repeat("]", 20_000)), `"id":"last","error":{"code":-32600`},
		"large":     {call(`"` + strings.Repeat("x", maxMessageBytes) + `"`), `"id":"last","error":{"code":-32600`},
		"malformed": {call(`{a}`), `"id":"last","error":{"code":-32600`},
		"no JSON":   {`hello`, `"id":null,"error":{"code":-32700`},
		"no batch":  {`[]`, `"id":null,"error"`},
	} {
		var replies strings.Builder
		input := "\uFEFF" + ping + "\r\n" + c.line + "\r\n" + ping
		passed, err := io.ReadAll(&screen{lines: bufio.NewReader(strings.NewReader(input)), out: &replies})
		if err != nil || string(passed) != ping+ping || !strings.Contains(replies.String(), c.want) {
			t.Errorf("%s: %v, having passed on %.200q and answered %s", name, err, passed, &replies)
		}
	}
	if _, err := io.ReadAll(&screen{lines: bufio.NewReader(strings.NewReader("hello\n")), out: io.Discard}); err == nil {
		t.Error("text from a person at a terminal is taken for a session")
	}
}
