package draft

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/config/expr"
	"github.com/writeproof/writeproof/internal/config/profile"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func library() string { return string(must(os.ReadFile("testdata/library.yaml"))) }

// loaded checks that a worker would load the draft, and gives its target.
func loaded(t *testing.T, d *Draft, err error) *profile.Target {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range d.Variables {
		t.Setenv(name, "value")
	}
	cfg, err := config.Parse("draft.yaml", d.YAML)
	if err != nil || len(cfg.Targets) != 1 {
		t.Fatalf("%v\n%s", err, d.YAML)
	}
	return cfg.Targets["t"]
}

func draftOf(t *testing.T, document string, options OpenAPIOptions) *Draft {
	t.Helper()
	options.Target = "t"
	d, err := FromOpenAPI(strings.NewReader(document), options)
	loaded(t, d, err)
	return d
}

// expect checks values in the draft's target. A key is a dotted path, and a value is YAML, with "null" for nothing.
func expect(t *testing.T, d *Draft, prefix string, want map[string]string) {
	t.Helper()
	parse := func(text []byte) (value any) {
		if err := yaml.Unmarshal(text, &value); err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		return value
	}
	for path, text := range want {
		value := parse(d.YAML)
		for key := range strings.SplitSeq("targets.t."+prefix+path, ".") {
			object, _ := value.(map[string]any)
			value = object[key]
		}
		if got, want := must(json.Marshal(value)), must(json.Marshal(parse([]byte(text)))); !bytes.Equal(got, want) {
			t.Errorf("%s is %s, want %s", path, got, want)
		}
	}
}

func TestDraftsEachKindOfWrite(t *testing.T) {
	d := draftOf(t, library(), OpenAPIOptions{})
	expect(t, d, "", map[string]string{"base_url": "https://eu.library.example:8443/v2"})
	expect(t, d, "operations.", map[string]string{
		"shelves_create.description": "Adds a shelf. It starts empty.",
		"shelves_create.idempotency": "{header: Idempotency-Key}",
		"shelves_create.write":       `{method: POST, path: /shelves, id: .id, headers: {Library-Version: "2024-01-01"}}`,
		"shelves_create.lookup": `{by: name, before_write: false, path: /shelves, query: {slug: $body.slug | tidy}, id: .id,
			matches: 'if has("items") then .items // [] else error("the list is missing") end | .[] | select((.slug | tostring | tidy | ascii_downcase) == ($body.slug | tostring | tidy | ascii_downcase))'}`,
		"shelves_create.read": `{path: "/shelves/{id}"}`,
		// The cycle is cut, and neither a read-only field nor a pattern that RE2 lacks can refuse an intent.
		"shelves_create.schema": `{type: object, required: [slug], properties: {slug: {type: string}, note: {type: [string, "null"]}, parent: {type: object}}}`,

		"books_create.write":  `{method: POST, path: "/shelves/{id}/books", encoding: form, arrays: {tags: repeat}, id: .number}`,
		"books_create.read":   `{path: "/shelves/{params.id}/books/{id}", absent: $status == 404 or $status == 410 or (.deleted == true)}`,
		"books_create.lookup": `{by: content, before_write: false, path: "/shelves/{params.id}/books", matches: '. // [] | .[] | select((.deleted == true) | not)', id: .number}`,
		"books_create.compare": `{title: {normalize: tidy}, due: {normalize: tidy}, author: .author.id // 0, tags: {remote: ".tags // []", normalize: tidy | unique},
			metadata: {sent: .metadata | objects, normalize: tidy, remote: ".metadata as $found | $body.metadata | objects | with_entries(.value = $found[.key])"}}`,

		"books_delete.write":  `{method: DELETE, path: "/shelves/{shelf}/books/{index}", id: $params.index}`,
		"books_delete.read":   `{path: "/shelves/{shelf}/books/{id}", tentative: true, absent: $status == 404 or $status == 410 or (.deleted == true)}`,
		"books_delete.params": `{shelf: {type: integer}, index: {type: integer, description: Its place on the shelf.}}`,

		"files_put.kind":    "update",
		"files_put.read":    `{path: "/files/{+id}", query: {ref: $body.branch}}`,
		"files_put.compare": `{content: {normalize: tidy}}`,

		"files_append.write.headers": `{Content-Type: application/merge-patch+json}`,
		"shelves_dust.require":       "$params.force != null",
		"shelves_dust.write.query":   "{force: $params.force}",

		"post_covers.write.encoding":                   "multipart",
		"post_covers.schema.properties.image.required": "[filename, base64]",
		"scans_start.write":                            "{method: POST, path: /scans, encoding: base64, headers: {Content-Type: image/png}}",
		"scans_start.job": `{id: .taskUid, path: "/tasks/{job}",
			state: '.status | if IN("succeeded") then "done" elif IN("failed") then "failed" else "running" end'}`,
	})
	if guarantee := regexp.MustCompile(`(honored_for|settles_in|conditional):`).Find(d.YAML); guarantee != nil {
		t.Errorf("the draft declares %s", guarantee)
	}
}

// In each of these, the nearest GET could match although the write had not happened.
func TestDraftsNoReadThatCouldConfirmFalsely(t *testing.T) {
	d := draftOf(t, library(), OpenAPIOptions{})
	for _, name := range []string{"shelves_dust", "books_lend"} {
		expect(t, d, "operations."+name, map[string]string{".risk": "low", ".read": "null", ".compare": "null"})
	}
}

func TestListsWhatCannotBeDrafted(t *testing.T) {
	d := draftOf(t, library(), OpenAPIOptions{})
	if len(d.Skipped) != 1 || !strings.Contains(d.Skipped[0].Reason, "upload.library.example") {
		t.Errorf("skipped %+v", d.Skipped)
	}
	if !bytes.Contains(d.YAML, []byte("# - imports_create: it has a server")) {
		t.Error("the file does not list them")
	}

	t.Setenv("CARD", "7")
	d = draftOf(t, library(), OpenAPIOptions{
		BaseURL: "http://127.0.0.1:1", Headers: []Variable{{"card-number", "${CARD}"}}, Only: regexp.MustCompile("^(loans|imports)_"),
	})
	expect(t, d, "", map[string]string{"base_url": "http://127.0.0.1:1", "headers": `{card-number: "${CARD}"}`})
	if len(d.Skipped) != 0 || len(d.Operations) != 2 || len(d.Variables) != 0 {
		t.Errorf("drafted %+v and skipped %+v", d.Operations, d.Skipped)
	}
}

const swagger = `{"swagger": "2.0", "info": {"title": "Notes", "version": "1"}, "host": "notes.example", "basePath": "/api",
  "paths": {
    "/notes": {"post": {"operationId": "add", "parameters": [{"name": "note", "in": "body", "schema": {"$ref": "#/definitions/Note"}}],
      "responses": {"201": {"description": "Made.", "headers": {"Location": {"type": "string"}}}}}},
    "/notes/{note_id}": {"get": {"responses": {"200": {"$ref": "#/definitions/Note"}}},
      "put": {"operationId": "add", "consumes": ["application/x-www-form-urlencoded"],
        "parameters": [{"name": "text", "in": "formData", "type": "string"}], "responses": {"204": {"description": "Done."}}}}},
  "definitions": {"Note": {"properties": {"text": {"type": "string"}}}}}`

func TestDraftsFromSwagger(t *testing.T) {
	expect(t, draftOf(t, swagger, OpenAPIOptions{}), "", map[string]string{
		"base_url":                        "https://notes.example/api",
		"operations.add.write.id":         `'$headers.location | strings | split("?")[0] | rtrimstr("/") | split("/")[-1] | @urid'`,
		"operations.add.compare":          "{text: {normalize: tidy}}",
		"operations.add_2.write.encoding": "form",
		"operations.add_2.compare":        "{text: {normalize: tidy}}",
	})
}

func TestDocumentGivesTheSameDraftHoweverItWasSaved(t *testing.T) {
	for _, document := range []string{library(), swagger} {
		var zipped bytes.Buffer
		zipper := gzip.NewWriter(&zipped)
		must(zipper.Write([]byte(document)))
		must(0, zipper.Close())
		want := draftOf(t, document, OpenAPIOptions{}).YAML
		for _, saved := range []string{"\uFEFF\r\n" + strings.ReplaceAll(document, "\n", "\r\n"), zipped.String()} {
			if got := draftOf(t, saved, OpenAPIOptions{}).YAML; !bytes.Equal(got, want) {
				t.Errorf("got\n%s\nwant\n%s", got, want)
			}
		}
	}
}

func TestBadDocumentGetsAnErrorThatNamesTheCause(t *testing.T) {
	bomb := []byte("openapi: 3.0.0\na0: &a0 [x, x, x, x, x, x, x, x, x, x]\n")
	for i := range 9 {
		bomb = fmt.Appendf(bomb, "a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 10))
	}
	for _, c := range []struct{ document, want string }{
		{" \n", "it is empty"},
		{"# Only a comment\n", "not an OpenAPI document"},
		{"<!doctype html><title>Sign in</title>", "not an OpenAPI document"},
		{`{"name": "a package"}`, "not an OpenAPI document"},
		{"\x89PNG\r\n\x1a\n\x00", "neither JSON nor valid YAML"},
		{"{\"openapi\": \"3.0.0\",\n\"paths\": }}", "not valid JSON: line 2"},
		{swagger[:len(swagger)/2], "cut short"},
		{strings.Split(library(), "    Book:")[0], `"#/components/schemas/Book", which it does not contain. It may be cut short`},
		{"openapi: 3.1.0\ninfo: {title: x}\n", `no "paths"`},
		{"openapi: 4.0.0\npaths: {/a: {}}", "its version"},
		{"openapi: 3.0.0\npaths: {/a: {post: 7}}", "not valid OpenAPI"},
		{"openapi: 3.0.0\nservers: [{url: 'https://a.example'}]\npaths: {/a: {head: {}}}", "no GET, POST"},
		{"openapi: 3.0.0\nservers: [{url: /v1}]\npaths: {/a: {post: {}}}", "--base-url https://api.example.com/v1"},
		{strings.Repeat(" ", MaxDocumentBytes) + swagger, "limit of 16 MiB"},
		{string(bomb), "more than 2000000 values"},
	} {
		if _, err := FromOpenAPI(strings.NewReader(c.document), OpenAPIOptions{Target: "t"}); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.60q gives %v, want %q", c.document, err, c.want)
		}
	}
}

func TestLoadsNothingThatTheDocumentRefersTo(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer server.Close()
	d := draftOf(t, fmt.Sprintf(`
openapi: 3.1.0
servers: [{url: %q}]
paths:
  /a: {$ref: "%[1]s/a.yaml"}
  /b: {post: {parameters: [{$ref: "testdata/library.yaml#/paths/~1shelves/post/parameters/0"}]}}
  /c: {post: {requestBody: {content: {application/json: {schema: {required: [x], properties: {x: {$ref: "%[1]s/x.yaml"}}}}}}}}
`, server.URL), OpenAPIOptions{})
	expect(t, d, "operations.", map[string]string{"post_c.schema.properties": "{x: {}}"})
	if requests.Load() != 0 || len(d.Skipped) != 2 || !strings.Contains(d.Skipped[1].Reason, "not loaded") {
		t.Errorf("made %d requests, and skipped %+v", requests.Load(), d.Skipped)
	}
}

func TestSchemaThatMultipliesIsShortened(t *testing.T) {
	document := []byte("openapi: 3.0.0\nservers: [{url: 'https://a.example'}]\n" +
		"paths: {/a: {post: {requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/s0'}}}}}}}\ncomponents:\n  schemas:\n    s30: {type: string}\n")
	for i := range 30 {
		next := fmt.Sprintf("{$ref: '#/components/schemas/s%d'}", i+1)
		document = fmt.Appendf(document, "    s%d: {properties: {a: %s, b: %[2]s, c: %[2]s, d: %[2]s}}\n", i, next)
	}
	d := draftOf(t, string(document), OpenAPIOptions{})
	expect(t, d, "operations.post_a.", map[string]string{"schema.properties.a.properties.b.type": "object"})
	if !bytes.Contains(d.YAML, []byte("# Shortened")) {
		t.Error("the draft does not say that the schema is shortened")
	}
}

// awkward holds text that means something in YAML, in a comment, in jq or to ${…}.
var awkward = []string{
	"a\nsettles_in: 1s", "a\rb", "a\u2028risk: high", "a\u0085b", `"] | error("ran") | .["`, `\(error)`, "${DRAFT_VALUE}", "$${DRAFT_VALUE}",
	"<<", "null", "true", "1e3", "*a", "&a", "# a", "a: b", " a ", "'", "\x1b[2J", "名", "x-a", "a.b", "end", "$ref",
}

func TestDocumentTextStaysText(t *testing.T) {
	t.Setenv("DRAFT_VALUE", "leaked")
	for _, text := range awkward {
		quoted := string(must(json.Marshal(text)))
		header := string(must(json.Marshal("v" + oneLine(text, 99) + "v")))
		d, err := FromOpenAPI(strings.NewReader(strings.NewReplacer("TEXT", quoted, "HEADER", header).Replace(`{
			"openapi": "3.0.0", "info": {"title": TEXT}, "servers": [{"url": "https://a.example/${DRAFT_VALUE}"}],
			"components": {"securitySchemes": {"key": {"type": "apiKey", "in": "header", "name": TEXT}}},
			"paths": {"/a": {
				"get": {"responses": {"200": {"content": {"application/json": {"schema": {"properties": {TEXT: {"type": "string"}}}}}}}},
				"post": {"operationId": "skipped", "parameters": [{"name": TEXT, "in": "cookie", "required": true}]},
				"patch": {"operationId": "edit", "summary": TEXT,
					"parameters": [{"name": TEXT, "in": "query"}, {"name": "Version", "in": "header", "schema": {"default": HEADER}}],
					"requestBody": {"content": {"application/json": {"schema": {"properties": {TEXT: {"type": "string", "enum": [TEXT]}}}}}}}}}}`)),
			OpenAPIOptions{Target: "t"})
		target := loaded(t, d, err)
		o := target.Operations["edit"]
		if o == nil || len(o.Compare) != 1 || len(o.Write.Query) != 1 || o.Risk != profile.Normal {
			t.Fatalf("%q gives\n%s", text, d.YAML)
		}
		value := map[string]any{text: text}
		remote, _ := o.Compare[0].Remote.One(value, &expr.Vars{})
		sent, _ := o.Compare[0].Sent.One(value, &expr.Vars{})
		query, _ := o.Write.Query[0].Value.One(nil, &expr.Vars{Params: value})
		if remote != text || sent != text || query != text || o.Write.Query[0].Name != text || o.CheckBody(value) != nil {
			t.Errorf("%q is read as %q, %q and %q, and the schema says %v", text, remote, sent, query, o.CheckBody(value))
		}
		base, headers := must(target.Base()), http.Header{}
		must(0, target.SetHeaders(headers, &o.Write.Request, base, ""))
		if base.URL.Path != "/${DRAFT_VALUE}" || headers.Get("Version") != "v"+oneLine(text, 99)+"v" {
			t.Errorf("%q gives the address %s and the headers %q", text, base.URL, headers)
		}
		if slices.ContainsFunc([]rune("\x1b\r\u2028\u0085"), func(r rune) bool { return bytes.ContainsRune(d.YAML, r) }) {
			t.Errorf("%q leaves a control character in the file", text)
		}
	}
}
