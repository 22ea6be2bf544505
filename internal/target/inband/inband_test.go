package inband

import (
	"encoding/json"
	"testing"
)

func decoded(text string) (value any) {
	if text != "" && json.Unmarshal([]byte(text), &value) != nil {
		return text
	}
	return value
}

func multistatus(status string) string {
	return `<?xml version="1.0" encoding="ISO-8859-1"?><d:multistatus xmlns:d="DAV:">
		<d:response><d:status>HTTP/1.1 200 OK</d:status></d:response>
		<d:response><d:propstat><d:status> HTTP/1.1 ` + status + `</d:status></d:propstat></d:response></d:multistatus>`
}

func TestFailureInsideASuccess(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		status     int
		body, sent string
		failed     bool
	}{
		{200, `{"ok": false}`, `{"text": "a"}`, true},
		{0, `{"success": false}`, ``, true},
		{201, `{"data": null, "errors": [{}]}`, `[1]`, true},
		{200, `{"ok": false, "success": false}`, `{"ok": false}`, true},
		{200, `{"success": false}`, `{"success": false}`, false},
		{200, `{"errors": ["a"]}`, `{"errors": null}`, false},
		{200, `{"ok": true, "success": null, "errors": []}`, ``, false},
		{200, `{"ok": {}, "errors": 3, "run": {"success": false}}`, ``, false},
		{200, `[{"status": 422}]`, ``, false},
		{0, `{"error": "the table is read-only"}`, ``, true},
		{200, `{"jsonrpc": "2.0", "id": 1, "error": {"code": -32000}}`, ``, true},
		{200, `{"error": "a"}`, `{"error": "a"}`, false},
		{200, `{"error": 0, "message": "saved"}`, ``, false},
		{201, `{"id": 1, "error": "a field of the resource"}`, ``, false},
		{200, `Error: no`, ``, false},
		{207, `{"results": [{"status": 201}, {"status": 422}]}`, ``, true},
		{207, `[{"statusCode": "409"}]`, ``, true},
		{207, `{"status": 200, "data": {"a": {"http_status": "HTTP/1.1 500 Oops"}}}`, ``, true},
		{207, `[{"id": 1}, {"error": {"message": "no"}}]`, ``, true},
		{207, `[{"status": "FAILED"}]`, ``, true},
		{207, `[{"success": true}, {"success": false}]`, ``, true},
		{207, `{"status": "COMPLETE", "numErrors": 1}`, ``, true},
		{207, `{"results": [{"status": 201, "body": {"state": "failed"}}], "failed": 0, "errors": [], "error": null}`, ``, false},
		{207, multistatus("423 Locked"), ``, true},
		{207, multistatus("404 Not Found"), ``, true},
		{207, multistatus("204 No Content"), ``, false},
		{207, multistatus("200 OK")[:150], ``, true},
		{207, `1 of 2 stored`, ``, true},
	} {
		if why := Failure(c.status, decoded(c.body), decoded(c.sent)); (why != "") != c.failed {
			t.Errorf("%d %s, having sent %s: got %q", c.status, c.body, c.sent, why)
		}
	}
}

func TestMissingPropertyDoesNotFailARead(t *testing.T) {
	t.Parallel()
	if why := ReadFailure(207, multistatus("404 Not Found"), nil); why != "" {
		t.Errorf("a missing property: %s", why)
	}
	if ReadFailure(207, multistatus("507 Insufficient Storage"), nil) == "" {
		t.Error("a list that was cut short is no failure")
	}
}
