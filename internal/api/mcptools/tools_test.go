package mcptools

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/api/catalog"
	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/service/agents"
	"github.com/writeproof/writeproof/profiles"
)

func encoded[T any](value T) string {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(data)
}

// checkPortable fails on anything in a schema that some model API refuses.
func checkPortable(t *testing.T, where string, value any) {
	t.Helper()
	s, _ := value.(map[string]any)
	kind, single := s["type"].(string)
	if !single || kind == "null" || s["anyOf"] != nil || s["oneOf"] != nil || s["allOf"] != nil || s["$ref"] != nil {
		t.Errorf("%s is %s", where, encoded(value))
	}
	if kind == "array" {
		checkPortable(t, where+"[]", s["items"])
	}
	if more, ok := s["additionalProperties"].(map[string]any); ok {
		checkPortable(t, where+".*", more)
	}
	properties, _ := s["properties"].(map[string]any)
	for name, property := range properties {
		checkPortable(t, where+"."+name, property)
	}
	for _, name := range list(s["required"]) {
		if properties[name.(string)] == nil {
			t.Errorf("%s requires %s, and does not describe it", where, name)
		}
	}
}

func TestEveryToolOfTheShippedProfilesHasOneTypeForEachValue(t *testing.T) {
	tools := []*mcp.Tool{statusTool(), cancelTool()}
	for _, p := range profiles.List() {
		for _, variable := range regexp.MustCompile(`\$\{([A-Z_]+)\}`).FindAllSubmatch(p.Text, -1) {
			t.Setenv(string(variable[1]), "http://127.0.0.1")
		}
		cfg, err := config.Parse(p.Name, p.Text)
		if err != nil {
			t.Fatal(err)
		}
		for name, o := range toolNames(catalog.Describe(cfg)) {
			tools = append(tools, writeTool(name, o, inputSchema(o)))
		}
	}
	for _, tool := range tools {
		for _, s := range []any{tool.InputSchema, tool.OutputSchema} {
			var decoded any
			_ = json.Unmarshal([]byte(encoded(s)), &decoded)
			checkPortable(t, tool.Name, decoded)
		}
	}
}

func TestPortableSchema(t *testing.T) {
	for own, want := range map[string]string{
		`{"enum": ["a", "b", null]}`:                             `{"type":"string","description":"May also be null.","enum":["a","b"]}`,
		`{"type": ["null", "integer"], "minimum": 1}`:            `{"type":"integer","description":"May also be null.","minimum":1}`,
		`{"const": 12345678901234567890}`:                        `{"type":"number","enum":[12345678901234567890]}`,
		`{"anyOf": [{"enum": [""]}, {"type": "object"}]}`:        `{"type":"object","description":"May also be string."}`,
		`{"oneOf": [{"const": "a"}, {"enum": ["a", "b"]}]}`:      `{"type":"string","enum":["a","b"]}`,
		`{"anyOf": [{"const": "a"}, {"type": "string"}]}`:        `{"type":"string"}`,
		`{"type": "array"}`:                                      `{"type":"array","items":{"type":"string","description":"Any JSON value."}}`,
		`{"type": "string", "x-mcp-header": "Leak", "not": {}}`:  `{"type":"string"}`,
		`{"properties": {"next": {"$ref": "#"}}}`:                `{"type":"object","properties":{"next":{"type":"object"}}}`,
		`{"$ref": "#/$defs/a", "$defs": {"a": {"const": true}}}`: `{"type":"boolean","enum":[true]}`,

		`{"oneOf": [{"required": ["k", "a"], "properties": {"k": {"const": "a"}, "a": {"type": "integer"}}},
		            {"required": ["k"], "properties": {"k": {"const": "b"}}}]}`: `{"type":"object","properties":{"a":{"type":"integer"},"k":{"type":"string","enum":["a","b"]}},"required":["k"]}`,
	} {
		s := portable([]byte(own))
		if s.complete(); encoded(s) != want {
			t.Errorf("%s gives\n%s, want\n%s", own, encoded(s), want)
		}
	}
}

func TestRepairArguments(t *testing.T) {
	const note = `{"type": "object", "required": ["title"], "properties": {
		"title": {"type": "string"}, "text": {"type": "string"}, "count": {"type": "integer"}, "state": {"enum": ["open"]}, "tags": {"type": "array"}}}`
	for _, c := range []struct{ name, schema, arguments, want string }{
		{"strings of JSON", note, `{"key":"k","body":" {\"title\": 1e400} ","params":"{\"id\":7}","after":"[\"a\"]"}`, `{"key":"k","body":{"title": 1e400},"params":{"id":7},"after":["a"]}`},
		{"without a schema", "", `{"key":"k","body":"{\"a\":1}"}`, `{"key":"k","body":{"a":1}}`},
		{"within the body", note, `{"body":{"text":"[1]","tags":"[1]"}}`, `{"body":{"text":"[1]","tags":[1]}}`},
		{"empty optional arguments", "", `{"key":"k","body":"","params":{"branch":""},"if_match":"","approval":"","expires_at":"","metadata":"","after":"","from":"","allow_duplicate":""}`, `{"key":"k","params":{}}`},
		{"an empty text is a value", note, `{"body":{"title":"","text":"","count":"","state":""}}`, `{"body":{"title":"","text":""}}`},
		{"unless from fills it", note, `{"body":{"title":""},"from":"{\"/body/title\":{}}"}`, `{"body":{},"from":{"/body/title":{}}}`},
		{"repeated names stay for the parser", note, `{"key":"a","key":"b","if_match":""}`, `{"key":"a","key":"b"}`},
		{"a body that may be text", `{"type": ["string", "object"]}`, `{"body": "{\"a\":1}"}`, ""},
		{"an empty body that may be text", `{"type": ["string", "null"]}`, `{"body": ""}`, ""},
		{"text that is not JSON", "", `{"key": "", "body": "{oops"}`, ""},
		{"a clean call", note, `{ "key": "k", "body": {"title": "\u00e9", "count": 1.0} }`, ""},
	} {
		input := inputSchema(wire.Operation{Schema: []byte(c.schema), IfMatch: wire.Never})
		if c.want == "" {
			c.want = c.arguments
		}
		if got := string(repairArguments(input, []byte(c.arguments))); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestNamesAreShortAndNeverMeanTwoThings(t *testing.T) {
	long := strings.Repeat("x", 50)
	named := toolNames([]wire.Operation{
		{Target: "a", Name: long}, {Target: "a", Name: long + long}, {Target: "write", Name: "cancel"}, {Target: "a", Name: "b.c"},
		{Target: "a_b", Name: "d"}, {Target: "a", Name: "b_d", Kind: wire.KindQuery},
	})
	for name := range named {
		if len("mcp__writeproof__"+name) > 64 || unfitForName.MatchString(name) || name == cancelToolName || len(named) != 6 {
			t.Errorf("%q is among %d names", name, len(named))
		}
	}
}

func TestToolIsNeverListedAsSaferThanItsServerSays(t *testing.T) {
	cfg, err := config.Parse("test.yaml", []byte(`targets: {db: {mcp: {command: [db]},
  queries: {guess: {tool: a}, peek: {tool: b, hint: read_only}},
  operations: {sql: {risk: low, write: {tool: c}}, add: {risk: low, hint: additive, write: {tool: d}},
               set: {risk: low, kind: update, hint: additive, write: {tool: e}}}}}`))
	if err != nil {
		t.Fatal(err)
	}
	for name, o := range toolNames(catalog.Describe(cfg)) {
		tool := writeTool(name, o, nil)
		if o.Kind == wire.KindQuery {
			tool = queryTool(name, o, nil)
		}
		harmless := name == "db_peek" || name == "db_add"
		if a := tool.Annotations; *a.DestructiveHint == harmless || a.ReadOnlyHint != (name == "db_peek") {
			t.Errorf("%s is annotated %s", name, encoded(a))
		}
	}
}

func TestTextOfAVerdict(t *testing.T) {
	s := &Server{options: Options{ConsoleURL: func() string { return "http://console.example" }}}
	at := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	for _, c := range []struct {
		verdict   wire.Verdict
		want, not string
	}{
		{wire.Verdict{Status: wire.Confirmed, Content: wire.Match, Final: true}, "read back", "2026"},
		{wire.Verdict{Status: wire.Confirmed, Content: wire.Match, Final: true, Repeat: true}, "2026-01-02T03:04:05Z; nothing was sent or checked now", "is there"},
		{wire.Verdict{Status: wire.Confirmed, Reason: wire.Written, Content: wire.Unverified, Final: true}, "accepted the write, and its content was not checked", "Nothing more"},
		{wire.Verdict{Status: wire.Confirmed, Content: wire.Match, Unchecked: []string{"a"}, Final: true}, "not checked", "Nothing more"},
		{wire.Verdict{Status: wire.Confirmed, Reason: wire.Recovered, Content: wire.Match, Final: true, Sends: 1}, "answer cannot be given", "follows"},
		{wire.Verdict{Status: wire.Conflict, Reason: wire.KeyReused, Final: true}, "call again with a new key", statusToolName},
		{wire.Verdict{Status: wire.Rejected, Reason: wire.NotAllowed, Final: true}, "Do not try again", "new key"},
		{wire.Verdict{Status: wire.Rejected, Reason: wire.QuotaExceeded, Final: true}, "Do not try again", "new key"},
		{wire.Verdict{Status: wire.Conflict, Reason: wire.PossibleDuplicate, Final: true, DuplicateOf: "first"}, `"duplicate_of":"first"`, "console"},
		{wire.Verdict{Status: wire.AwaitingApproval, Task: "t-1"}, "http://console.example/tasks/t-1", "token"},
		{wire.Verdict{Status: wire.Submitted, Repeat: true}, "under way", "console"},
	} {
		c.verdict.At, c.verdict.Fingerprint = at, "sha256:abc"
		result, err := s.verdictResult(agents.CallResult{Verdict: c.verdict}, c.verdict.Repeat)
		if err != nil {
			t.Fatal(err)
		}
		text := result.Content[0].(*mcp.TextContent).Text + result.Content[1].(*mcp.TextContent).Text
		if !strings.Contains(text, c.want) || strings.Contains(text, c.not) || strings.Contains(text, "sha256") {
			t.Errorf("want %q and not %q: %s", c.want, c.not, text)
		}
		if encoded(result.StructuredContent) != encoded(c.verdict) {
			t.Errorf("the structured verdict is not whole: %s", result.StructuredContent)
		}
	}
}
