package mcptools

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/service/agents"
)

func blocks(raw ...string) (r wire.Response) {
	for _, block := range raw {
		r.Content = append(r.Content, json.RawMessage(block))
	}
	return r
}

func TestAnswerKeepsTheTypeOfEachBlockThatAHostTakes(t *testing.T) {
	body := func(kind, data string) wire.Response {
		return wire.Response{Header: map[string][]string{"Content-Type": {kind}}, Body: []byte(data)}
	}
	const (
		audio    = `{"type":"audio","mimeType":"audio/wav","data":"AAAA"}`
		resource = `{"type":"resource","resource":{"uri":"a:b","text":"line"}}`
		link     = `{"type":"resource_link","uri":"a:b","name":"b"}`
	)
	for want, r := range map[string]wire.Response{
		audio + "," + resource + "," + link:                                     blocks(audio, resource, link),
		`{"type":"resource","resource":{"uri":"a:b","blob":""}}`:                blocks(`{"type":"resource","resource":{"uri":"a:b","text":""}}`),
		`{"type":"text","text":"{\"type\":\"video\"}"}`:                         blocks(`{"type":"video"}`),
		`{"type":"text","text":"{\"type\":\"image\",\"data\":\"not base64\"}"}`: blocks(`{"type":"image","data":"not base64"}`),
		`{"type":"text","text":"{\"id\":7}"}`:                                   {StructuredContent: []byte(`{"id":7}`)},
		`{"type":"text","text":"saved"}`:                                        body("text/plain", "saved"),
		`{"type":"image","mimeType":"image/png","data":"iVBORw=="}`:             body("image/png", "\x89PNG"),

		`{"type":"resource","resource":{"uri":"writeproof:response","mimeType":"application/pdf","blob":"/w=="}}`: body("application/pdf", "\xff"),
	} {
		if got := encoded(answerOf(&r).blocks); got != "["+want+"]" {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestResultIsAnErrorUntilTheWriteIsFound(t *testing.T) {
	failed := blocks(`{"type":"text","text":"no such project"}`)
	failed.IsError, failed.Omitted = true, []string{"A text was cut."}
	for _, c := range []struct {
		status              wire.Status
		superseded, isError bool
	}{{wire.Submitted, false, true}, {wire.NeedsReview, false, true}, {wire.Submitted, true, false}, {wire.Confirmed, false, false}} {
		result, err := (&Server{}).verdictResult(agents.CallResult{
			Verdict:       wire.Verdict{Status: c.status, Final: c.status.Final(), Sends: 1, Result: []byte(`"no such project"`)},
			ResponseReply: wire.ResponseReply{Response: &failed, Superseded: c.superseded},
		}, false)
		if err != nil {
			t.Fatal(err)
		}
		text := encoded(result.Content)
		if result.IsError != c.isError || strings.Count(text, "no such project") != 1 || !strings.Contains(encoded(result.Content[0]), "was cut") {
			t.Errorf("%+v: isError is %t, with %s", c, result.IsError, text)
		}
	}
}
