package wrap

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/writeproof/writeproof/internal/api/wrap/rpc"
	"github.com/writeproof/writeproof/internal/config/schema"
	"github.com/writeproof/writeproof/internal/task/canon"
)

// maxPlaceholderParts bounds the work on a schema that refers to itself, or asks for long lists.
const maxPlaceholderParts = 1000

// placeholder gives structured content that fits a tool's output schema, or nil if it finds none. It takes what it can
// from the known values, such as the resource as it was read, and has the text wherever the schema requires an unknown one.
func placeholder(outputSchema json.RawMessage, text string, known ...json.RawMessage) json.RawMessage {
	document, _ := canon.ParseLenient(outputSchema, maxArgumentDepth)
	compiled, err := schema.Compile(document)
	if err != nil {
		return nil
	}
	// A known member may have the right name and another type, so the second try is without any.
	for _, sources := range [][]json.RawMessage{known, nil} {
		f := &filler{root: outputSchema, text: cmp.Or(text, "unknown"), partsLeft: maxPlaceholderParts}
		filled := f.fill(outputSchema, sources)
		value, err := canon.ParseLenient(filled, maxArgumentDepth)
		if err == nil && !f.isUnsure && compiled.Check("result", value) == nil {
			return filled
		}
	}
	return nil
}

// shape is what a filler reads of a schema.
type shape struct {
	Ref        string                     `json:"$ref"`
	Type       json.RawMessage            `json:"type"`
	Const      json.RawMessage            `json:"const"`
	Enum       []json.RawMessage          `json:"enum"`
	AnyOf      []json.RawMessage          `json:"anyOf"`
	OneOf      []json.RawMessage          `json:"oneOf"`
	AllOf      []json.RawMessage          `json:"allOf"`
	Required   []string                   `json:"required"`
	Properties map[string]json.RawMessage `json:"properties"`
	Items      json.RawMessage            `json:"items"`
	MinItems   int                        `json:"minItems"`
	Minimum    json.RawMessage            `json:"minimum"`
	Format     string                     `json:"format"`
}

// formatted has a value for the common formats, which the TypeScript SDK checks.
var formatted = map[string]string{
	"date-time": "1970-01-01T00:00:00Z", "date": "1970-01-01", "time": "00:00:00Z", "email": "unknown@example.invalid",
	"uri": "about:blank", "uuid": "00000000-0000-0000-0000-000000000000",
}

type filler struct {
	root      json.RawMessage
	text      string
	partsLeft int
	// isUnsure is true if a value may not have its format, which our own check would not notice.
	isUnsure bool
}

// fill makes the least value that a schema allows.
func (f *filler) fill(part json.RawMessage, known []json.RawMessage) json.RawMessage {
	var s shape
	_ = rpc.Unmarshal(part, &s) // the check of the whole finds what comes of a part that cannot be read
	f.partsLeft--
	choices := slices.Concat(s.AnyOf, s.OneOf, s.AllOf)
	isNullType := func(choice json.RawMessage) bool { return rpc.Text(rpc.Get(choice, "type")) == "null" }
	switch {
	case f.partsLeft < 0, strings.Contains(string(s.Type), `"null"`), slices.ContainsFunc(choices, isNullType):
		return json.RawMessage("null")
	case s.Ref != "":
		return f.fill(rpc.Get(f.root, strings.Split(s.Ref, "/")[1:]...), known)
	case s.Const != nil:
		return s.Const
	case len(s.Enum) > 0:
		return s.Enum[0]
	case len(choices) > 0 && s.Properties == nil:
		return f.fill(choices[0], known)
	}
	return f.fillType(s, known)
}

func (f *filler) fillType(s shape, known []json.RawMessage) json.RawMessage {
	if types := rpc.Items(s.Type); len(types) > 0 {
		s.Type = types[0]
	}
	switch rpc.Text(s.Type) {
	case "string":
		f.isUnsure = f.isUnsure || s.Format != "" && formatted[s.Format] == ""
		return rpc.Marshal(cmp.Or(formatted[s.Format], f.text))
	case "number", "integer":
		if s.Minimum != nil && s.Minimum[0] != '-' {
			return s.Minimum
		}
		return json.RawMessage("0")
	case "boolean":
		return json.RawMessage("true") // most say whether the write has worked
	case "array":
		items := json.RawMessage("[]")
		for i := 0; i < s.MinItems && f.partsLeft > 0; i++ {
			items = rpc.Append(items, f.fill(s.Items, nil))
		}
		return items
	}
	object := json.RawMessage("{}")
	for _, name := range s.Required {
		object = rpc.Set(object, f.member(name, s.Properties[name], known), name)
	}
	return object
}

// member takes a known member of the same name, unless that is where a tool has its answer as a text.
func (f *filler) member(name string, part json.RawMessage, known []json.RawMessage) json.RawMessage {
	isAnswer := slices.Contains([]string{"content", "result", "message"}, name)
	for _, source := range known {
		if value := rpc.Get(source, name); value != nil && !isAnswer {
			return value
		}
	}
	return f.fill(part, known)
}
