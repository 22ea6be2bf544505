package draft

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/task/canon"
)

// schemaCases pairs the schema of a body with a body that it must take, and one that it must still refuse.
// A reference to X/Name stands for one of sharedSchemas.
var schemaCases = map[string]struct{ schema, valid, invalid string }{
	"a lookahead":           {`{"properties": {"a": {"type": "string", "pattern": "^(?!0)"}}}`, `{"a": "1"}`, `{"a": 1}`},
	"a lookahead under not": {`{"properties": {"a": {"type": "string", "not": {"pattern": "^(?=0)"}}}}`, `{"a": "1"}`, `{"a": 1}`},
	"lookaheads in oneOf": {
		`{"properties": {"a": {"oneOf": [{"type": "string", "pattern": "(?=a)"}, {"type": "string", "pattern": "(?=b)"}]}}}`, `{"a": "a"}`, `{"a": 1}`,
	},
	"a lookahead for names": {
		`{"required": ["a"], "properties": {"a": {}}, "patternProperties": {"^(?!x)": {}}, "additionalProperties": false}`, `{"a": 1, "b": 1}`, `{}`,
	},
	"a count with a fraction": {`{"properties": {"a": {"type": "string", "maxLength": 2.0}}}`, `{"a": "12"}`, `{"a": "123"}`},
	"keywords of the wrong kind": {
		`{"properties": {"a": {"type": "string", "minLength": -1, "maximum": "9", "enum": "x", "required": true, "description": []},
		  "b": {"type": "array", "items": [{"type": "string"}], "allOf": {}}, "c": true, "d": {"type": "text"}}}`, `{"a": "", "b": [1], "c": 1, "d": 1}`, `{"b": 1}`,
	},
	"a reference to another file": {`{"required": ["a"], "properties": {"a": {"$ref": "other.json"}}}`, `{"a": 1}`, `{}`},
	"nullable":                    {`{"properties": {"a": {"type": "string", "nullable": true}}}`, `{"a": null}`, `{"a": 1}`},
	"nullable in allOf":           {`{"properties": {"a": {"allOf": [{"$ref": "X/Stored"}, {"nullable": true}]}}}`, `{"a": null}`, `{"a": 1}`},
	"nullable beside a reference": {`{"properties": {"a": {"$ref": "X/Stored", "nullable": true}}}`, `{"a": null}`, `{"a": 1}`},
	"nullable in another part": {
		`{"allOf": [{"$ref": "X/Stored"}, {"properties": {"name": {"nullable": true}}}]}`, `{"name": null}`, `{"name": 1}`,
	},
	"readOnly in another part":    {`{"allOf": [{"$ref": "X/Stored"}, {"required": ["id", "name"]}]}`, `{"name": ""}`, `{}`},
	"readOnly in allOf":           {`{"required": ["a", "b"], "properties": {"a": {"allOf": [{"$ref": "X/ID"}]}}}`, `{"b": 1}`, `{}`},
	"readOnly beside a reference": {`{"required": ["a", "b"], "properties": {"a": {"$ref": "X/Stored", "readOnly": true}}}`, `{"b": 1}`, `{}`},
	"readOnly around a choice":    {`{"allOf": [{"$ref": "X/Stored"}], "oneOf": [{"required": ["id", "name"]}]}`, `{"name": ""}`, `{}`},
}

const sharedSchemas = `{"ID": {"type": "integer", "readOnly": true},
	"Stored": {"type": "object", "properties": {"id": {"$ref": "X/ID"}, "name": {"type": "string"}}}}`

// toolSchema puts a case's schema beside sharedSchemas, if it refers to them.
func toolSchema(schema string) string {
	if !strings.Contains(schema, "X/") {
		return `{"type": "object", ` + schema[1:]
	}
	return strings.ReplaceAll(`{"type": "object", "$defs": `+sharedSchemas+", "+schema[1:], "X/", "#/$defs/")
}

func checkSchemaCases(t *testing.T, draft func(t *testing.T, schema string) *profile.Operation) {
	for name, c := range schemaCases {
		t.Run(name, func(t *testing.T) {
			o := draft(t, c.schema)
			if err := o.CheckBody(must(canon.ParseLenient([]byte(c.valid), 10))); err != nil {
				t.Errorf("%s refuses %s: %v", o.Schema, c.valid, err)
			}
			if o.CheckBody(must(canon.ParseLenient([]byte(c.invalid), 10))) == nil {
				t.Errorf("%s takes %s", o.Schema, c.invalid)
			}
		})
	}
}

func TestSchemaOfADocumentKeepsWhatCanBeUsed(t *testing.T) {
	for _, form := range []struct{ document, shared string }{
		{`{"openapi": "3.0.3", "components": {"schemas": %s}, "paths": {"/a": {"post": {"operationId": "a",
			"requestBody": {"content": {"application/json": {"schema": %s}}}}}}}`, "#/components/schemas/"},
		{`{"swagger": "2.0", "definitions": %s, "paths": {"/a": {"post": {"operationId": "a",
			"parameters": [{"name": "q", "in": "query", "type": "string", "maxLength": 9.0}, {"name": "body", "in": "body", "schema": %s}]}}}}`, "#/definitions/"},
	} {
		checkSchemaCases(t, func(t *testing.T, schema string) *profile.Operation {
			if form.shared == "#/definitions/" && (strings.Contains(schema, "oneOf") || strings.Contains(schema, "patternProperties")) {
				t.Skip("Swagger 2.0 lacks this keyword")
			}
			document := strings.ReplaceAll(fmt.Sprintf(form.document, sharedSchemas, schema), "X/", form.shared)
			d, err := FromOpenAPI(strings.NewReader(document), OpenAPIOptions{Target: "t", BaseURL: "http://127.0.0.1:1"})
			return loaded(t, d, err).Operations["a"]
		})
	}
}

func TestSchemaOfAToolKeepsWhatCanBeUsed(t *testing.T) {
	checkSchemaCases(t, func(t *testing.T, schema string) *profile.Operation {
		d, err := FromServer(Server{Tools: []*mcp.Tool{{Name: "a", InputSchema: json.RawMessage(toolSchema(schema))}}}, MCPOptions{Target: "t", URL: "http://127.0.0.1:1"})
		return loaded(t, d, err).Operations["a"]
	})
}

// The size of the draft stands in for time and memory, which follow it.
func TestSchemasThatAllReferToEachOtherStaySmall(t *testing.T) {
	const count = 20
	var schemas, paths, members []string
	for i := range count {
		members = append(members, fmt.Sprintf(`"m%d": {"$ref": "#/components/schemas/S%[1]d"}`, i))
	}
	for i := range count {
		schemas = append(schemas, fmt.Sprintf(`"S%d": {"required": ["name"], "properties": {"name": {"type": "string"}, %s}}`, i, strings.Join(members, ",")))
		paths = append(paths, fmt.Sprintf(`"/p%d": {"post": {"requestBody": {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/S%[1]d"}}}}}}`, i))
	}
	document := fmt.Sprintf(`{"openapi": "3.0.3", "components": {"schemas": {%s}}, "paths": {%s}}`, strings.Join(schemas, ","), strings.Join(paths, ","))
	d, err := FromOpenAPI(strings.NewReader(document), OpenAPIOptions{Target: "t", BaseURL: "http://127.0.0.1:1"})
	if loaded(t, d, err).Operations["post_p0"].CheckBody(map[string]any{}) == nil {
		t.Error("the schema has lost what is required")
	}
	if len(d.YAML) > 5*len(document) {
		t.Errorf("a document of %d bytes gives a draft of %d", len(document), len(d.YAML))
	}
}
