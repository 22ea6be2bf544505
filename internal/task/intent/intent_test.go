package intent

import (
	"strings"
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
)

func with(t *testing.T, fields string) *Intent {
	t.Helper()
	in, err := Parse([]byte(`{"key":"k","operation":"update_post"` + fields + "}"))
	if err != nil {
		t.Fatal(err)
	}
	return in
}

// Records hold fingerprints, so this value is fixed for good.
func TestFingerprintNeverChanges(t *testing.T) {
	t.Parallel()
	in := with(t, `,"body":{"title":"Hi","n":1.0},"params":{"id":7},"if_match":"v1","approval":true`)
	fingerprint := in.Fingerprint("blog")
	if fingerprint != "sha256:7b0c128470ba97d3545ad2e6546568856991f595bb7d5ccb37fec2e682df40bc" {
		t.Errorf("fingerprint %s", fingerprint)
	}
}

func TestFingerprintCountsContentAndNotSpelling(t *testing.T) {
	t.Parallel()
	const body = `,"body":{"a":9007199254740993,"b":"x"}`
	want := with(t, body).Fingerprint("blog")
	for fields, same := range map[string]bool{
		`, "body" : {"b":"\u0078", "a":90071992547409930e-1}`:            true,
		body + `,"approval":false,"if_match":null,"params":null`:         true,
		body + `,"metadata":{"a":1},"expires_at":"2030-01-01T00:00:00Z"`: true,
		`,"body":{"a":9007199254740992,"b":"x"}`:                         false,
		body + `,"approval":true`:                                        false,
		body + `,"if_match":"v1"`:                                        false,
		body + `,"params":{"id":1}`:                                      false,
	} {
		if got := with(t, fields).Fingerprint("blog"); (got == want) != same {
			t.Errorf("%s: same fingerprint is %t", fields, !same)
		}
	}
	if with(t, body).Fingerprint("wiki") == want {
		t.Error("the target does not count")
	}
}

func TestInvalidIntentNamesItsCauseAndKeepsItsKey(t *testing.T) {
	t.Parallel()
	deep := strings.Repeat("[", wire.MaxIntentDepth) + strings.Repeat("]", wire.MaxIntentDepth)
	for rest, want := range map[string]string{
		`,"ifmatch":"v1"}`:            `"ifmatch"`,
		`,"body":1,"body":2}`:         `"body" is repeated`,
		`,"body":{"a":1,"a":2}}`:      `"a" is repeated`,
		`,"if_match":7}`:              "must be a string",
		`,"if_match":""}`:             "has 0 bytes",
		`,"params":{"id":[[1]]}}`:     "a string or a number",
		`,"approval":"yes"}`:          "true or false",
		`,"expires_at":"2030-01-01"}`: "RFC 3339",
		`,"metadata":[]}`:             "must be an object",
		`,"body":` + deep + "}":       "nests deeper",
		`} {}`:                        "one intent",
		`,"body":`:                    "not valid JSON",
		`,"metadata":{"a":"` + strings.Repeat("x", wire.MaxMetadataBytes) + `"}}`: "4 KiB",
		`,"body":"` + strings.Repeat("x", wire.MaxIntentBytes) + `"}`:             "512 KiB",
	} {
		in, err := Parse([]byte(`{"key":"k","operation":"o"` + rest))
		if err == nil || !strings.Contains(err.Error(), want) || in.Key != "k" {
			t.Errorf("%.40s: key %q, error %v; want %s", rest, in.Key, err, want)
		}
	}
	for text, want := range map[string]string{"": "empty", "[]": "one JSON object", "{}": `"key" is missing`, `{"key":"k"}`: `"operation" is missing`} {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v; want %s", text, err, want)
		}
	}
}

func TestBodyKeepsItsBytes(t *testing.T) {
	t.Parallel()
	in, err := Parse([]byte("\uFEFF{\"key\":\"k\",\r\n\"operation\":\"o\",\"body\" :\r\n {\"n\": 1.10}}\r\n"))
	if err != nil || string(in.RawBody) != `{"n": 1.10}` {
		t.Errorf("body %s, error %v", in.RawBody, err)
	}
}

func TestIntentExpiresAtItsTime(t *testing.T) {
	t.Parallel()
	in, at := with(t, `,"expires_at":"2030-01-01 01:00:00+01:00"`), time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	if in.ExpiredAt(at.Add(-1)) || !in.ExpiredAt(at) || with(t, "").ExpiredAt(at) || !with(t, `,"expires_at":"0001-01-01T00:00:00Z"`).ExpiredAt(at) {
		t.Error("an expiry was misjudged")
	}
}

func TestWithoutBodyKeepsWhatVerdictsReturn(t *testing.T) {
	t.Parallel()
	got := with(t, `,"body":"long","params":{"id":7},"metadata":{"a": 1}`).WithoutBody()
	if string(got.Raw) != `{"key":"k","operation":"update_post","params":{"id":7},"metadata":{"a":1}}` {
		t.Errorf("got %s", got.Raw)
	}
}
