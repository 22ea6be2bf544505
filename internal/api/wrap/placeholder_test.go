package wrap

import (
	"encoding/json"
	"testing"
)

func TestPlaceholderFitsTheSchemaOrIsLeftOut(t *testing.T) {
	resource := json.RawMessage(`{"id": 7, "content": "the file's text"}`)
	for property, want := range map[string]string{
		`"id": {"type": "integer"}`:                                       `{"id":7}`,
		`"id": {"type": "string"}`:                                        `{"id":"lost"}`,
		`"content": {"type": "string"}`:                                   `{"content":"lost"}`,
		`"at": {"type": "string", "format": "date-time"}`:                 `{"at":"1970-01-01T00:00:00Z"}`,
		`"by": {"anyOf": [{"type": "string"}, {"type": "null"}]}`:         `{"by":null}`,
		`"all": {"type": "array", "minItems": 2, "items": {"enum": [3]}}`: `{"all":[3,3]}`,
		`"note": {"$ref": "#/$defs/note"}`:                                `{"note":{"id":7}}`,
		`"code": {"type": "string", "pattern": "^[0-9]+$"}`:               ``,
		`"host": {"type": "string", "format": "ipv4"}`:                    ``,
		`"self": {"$ref": "#"}`:                                           ``,
	} {
		var properties map[string]any
		if err := json.Unmarshal([]byte("{"+property+"}"), &properties); err != nil {
			t.Fatal(err)
		}
		for name := range properties {
			schema := `{"type": "object", "required": ["` + name + `"], "properties": {` + property + `}, "$defs": {"note": {"required": ["id"]}}}`
			if got := string(placeholder(json.RawMessage(schema), "lost", resource)); got != want {
				t.Errorf("for %s it is %s, want %s", property, got, want)
			}
		}
	}
}
