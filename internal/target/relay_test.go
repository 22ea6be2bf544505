package target

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/task"
)

const relaySecret = "headers: {Authorization: Bearer open-sesame},"

// relayed makes the write, and gives the caller's copy of its response.
func (f *fixture) relayed() *wire.Response {
	f.Helper()
	outcome, own := f.bind("").SendAndRelay(f.Context(), strategies.Known{}, windowOf(time.Minute))
	if own == nil {
		f.Fatalf("there is no response: %+v", outcome)
	}
	return own
}

// asMessage fails for a value that NATS would not take.
func asMessage[T any](t *testing.T, value T) string {
	t.Helper()
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil || text.Len() > 1<<20-4<<10 {
		t.Fatalf("a message of %d bytes: %v", text.Len(), err)
	}
	return text.String()
}

func TestToolResultIsRelayedWholeOrSaysWhatItLacks(t *testing.T) {
	t.Parallel()
	text := func(text string) string { return string(textBlock(text)) }
	image := func(data string) string {
		return `{"data":"` + base64.StdEncoding.EncodeToString([]byte(data)) + `","mimeType":"image/png","type":"image"}`
	}
	const link = `{"name":"a","type":"resource_link","uri":"repo://a"}`
	large, rows := strings.Repeat("é", 200<<10)+"end", "first"+strings.Repeat("\nrow", 150<<10)+"last"
	for name, c := range map[string]struct{ content, more, want, not string }{
		"every block":           {text("a") + "," + image("\x89PNG") + "," + link, "", text("a") + "," + image("\x89PNG") + "," + link, "omitted"},
		"structured":            {text("saved"), `,"structuredContent":{"id":9007199254740993}`, `"structured_content":{"id":9007199254740993}}`, "omitted"},
		"structured, repeated":  {text(large), `,"structuredContent":{"content":"` + large + `"}`, `end"},"structured_repeats":true`, "omitted"},
		"structured, as blocks": {link, `,"structuredContent":{"content":[` + link + `]}`, `"structured_repeats":true`, "omitted"},
		"structured, too long":  {"", `,"structuredContent":{"a":1,"b":"` + large + large + `"}`, "was cut", "structured_content"},
		"an error":              {text("no"), `,"isError":true`, `"accepted":false,"is_error":true`, "omitted"},
		"a failure":             {text(`{"success": false}`), "", `"accepted":false,"is_error":true`, "omitted"},
		"a secret in a text":    {text("it is open-sesame"), `,"_meta":{"a":"open-sesame"}`, "it is [redacted]", "sesame"},
		"a secret in bytes":     {image("open-sesame"), "", image("[redacted]"), "omitted"},
		"a secret at the cut":   {text(strings.Repeat("x", wire.MaxResponseBytes-8) + "open-sesame"), "", "was cut", "open-"},
		"a long text":           {text(rows), "", `"text":"first\nrow`, "last"},
		"a text of escapes":     {text(strings.Repeat("\x01", 500<<10)), "", "was cut", "Left out"},
		"a large image":         {image(large+large) + "," + link, "", "1 of type image", "of type resource_link"},
	} {
		result := always(`{"content":[` + c.content + `]` + c.more + `}`)
		f := startScripted(t, relaySecret+"queries: {q: {tool: act}},", "write: {tool: act}", always(`{"tools": [`+actTool+`]}`), result)
		kept, reply := f.relayed(), f.client.QueryAndRelay(t.Context(), task.Owner{Agent: "writer"}, "q", nil, nil)
		asMessage(t, reply)
		reply.Response.Accepted = kept.Accepted // a failure is a query's answer, and no success of a write
		for _, got := range []string{asMessage(t, kept), asMessage(t, reply.Response)} {
			if !strings.Contains(got, c.want) || strings.Contains(got, c.not) {
				t.Errorf("%s: want %.200q and not %q: %.300s … %s", name, c.want, c.not, got, got[max(0, len(got)-300):])
			}
		}
	}
}

func TestHTTPResponseIsRelayedWithoutSecrets(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		status     int
		body, want string
		isError    bool
	}{
		{201, `{"token": "open-sesame"}`, `{"token": "[redacted]"}`, false},
		{201, `{"token": "\u006fpen-sesame"}`, `{"token":"[redacted]"}`, false},
		{200, `{"ok": false}`, `{"ok": false}`, true},
		{422, "\xff\x00", "\xff\x00", false},
		{200, strings.Repeat("x", 600<<10), strings.Repeat("x", wire.MaxResponseBytes), false},
	} {
		kept := start(t, relaySecret, post, answer(c.status, c.body, "Location", "/a?t=open-sesame", "Set-Cookie", "id=1")).relayed()
		header, cut := http.Header(kept.Header), len(c.body) > wire.MaxResponseBytes
		if kept.Status != c.status || string(kept.Body) != c.want || kept.IsError != c.isError || (len(kept.Omitted) > 0) != cut {
			t.Errorf("%.50q gives %.50q, in %.200s", c.body, kept.Body, asMessage(t, kept))
		}
		if header.Get("Location") != "/a?t=[redacted]" || header.Get("Set-Cookie") != "" {
			t.Errorf("the headers are %v", header)
		}
	}
}

func TestHTTPQueryRelaysOnlyWhatItsResultCannotTell(t *testing.T) {
	t.Parallel()
	large := strings.Repeat("x", 600<<10)
	for _, c := range []struct {
		status            int
		body, result, own string
	}{
		{200, `{"title": "a", "private": 1}`, `"a"`, ""},
		{200, `{"private": 1, "title": "` + large + `"}`, "", `"` + large[:wire.MaxResponseBytes-1]},
		{200, "\x89PNG", "", "\x89PNG"},
		{422, "no such filter", "", "no such filter"},
	} {
		f := start(t, "queries: {q: {path: /p, result: '.title? // .'}},", post, answer(c.status, c.body))
		reply := f.client.QueryAndRelay(t.Context(), task.Owner{Agent: "writer"}, "q", nil, nil)
		var own []byte
		if reply.Response != nil {
			own = reply.Response.Body
		}
		if string(reply.Result) != c.result || string(own) != c.own || (reply.Problem != nil) != (c.status != 200) {
			t.Errorf("%.50q gives %.300s", c.body, asMessage(t, reply))
		}
	}
}
