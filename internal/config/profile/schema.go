package profile

import (
	"encoding/json"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/config/schema"
	"github.com/writeproof/writeproof/internal/config/source"
	"github.com/writeproof/writeproof/internal/task/canon"
)

const (
	maxDescriptionBytes = 4 << 10
	maxSchemaBytes      = 64 << 10
	maxSchemaDepth      = 64
)

// About is what an operation or a query tells its callers. None of it enters the profile's digest.
type About struct {
	Description string
	// ParamDocs describes params, by name.
	ParamDocs map[string]wire.ParamDoc
	// Schema is the JSON Schema of an intent's body. It is nil if any body will do.
	Schema json.RawMessage
	// Hint is empty unless the profile repeats what an MCP server says of the tool.
	Hint Hint

	compiled *schema.Schema
}

// Hint is an MCP server's word that a tool is harmless. Without one, MCP takes a tool to be destructive.
type Hint string

const (
	// ReadOnly is for a query whose tool has readOnlyHint.
	ReadOnly Hint = "read_only"
	// Additive is for an operation whose tool has "destructiveHint: false".
	Additive Hint = "additive"
)

func readDescription(n source.Node) string {
	text, _ := n.Text()
	if text = strings.TrimSpace(text); len(text) > maxDescriptionBytes {
		n.Fail("%s has %d bytes, and the limit is %d. Shorten it.", n.Key, len(text), maxDescriptionBytes)
	}
	return text
}

// readAbout takes the one hint that fits what it describes.
func readAbout(f map[string]source.Node, hint Hint) About {
	a := About{Description: readDescription(f["description"]), ParamDocs: readParamDocs(f["params"]), Hint: source.Choice(f["hint"], "", hint)}
	n := f["schema"]
	if !n.Given() {
		return a
	}
	if n.Kind != yaml.MappingNode {
		n.Fail("schema must be a JSON Schema object, such as \"schema: {type: object, required: [title]}\".")
		return a
	}
	clean, budget := n.Checkpoint(), maxSchemaBytes
	document := n.JSON(maxSchemaDepth, &budget)
	if a.Schema = canon.Append(nil, document); budget < 0 || len(a.Schema) > maxSchemaBytes {
		n.Fail("schema is larger than %d KiB, or nests deeper than %d levels. Shorten it.", maxSchemaBytes>>10, maxSchemaDepth)
	}
	if clean() {
		var err error
		if a.compiled, err = schema.Compile(document); err != nil {
			n.Fail("schema is not a valid JSON Schema: %v.", err)
		}
	}
	return a
}

// CheckBody validates a body against the schema, if there is one. A missing body is null.
func (a About) CheckBody(body any) error { return a.compiled.Check("body", body) }
