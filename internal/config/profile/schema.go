package profile

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/config/source"
	"github.com/writeproof/writeproof/internal/task/canon"
)

const (
	maxDescriptionBytes = 4 << 10
	maxSchemaBytes      = 64 << 10
	maxSchemaDepth      = 64
	// maxNumberSize bounds the characters and the exponent of a number that is validated against a schema.
	// The validator computes with exact fractions, and 1e999999999 has a billion digits.
	maxNumberSize = 1000
	// maxViolations is how many of a body's faults are named.
	maxViolations = 5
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

	compiled *Schema
}

// Hint is an MCP server's word that a tool is harmless. Without one, MCP takes a tool to be destructive.
type Hint string

const (
	// ReadOnly is for a query whose tool has readOnlyHint.
	ReadOnly Hint = "read_only"
	// Additive is for an operation whose tool has "destructiveHint: false".
	Additive Hint = "additive"
)

// Schema is a compiled JSON Schema. A nil Schema allows any value.
type Schema struct{ compiled *jsonschema.Schema }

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
		if a.compiled, err = CompileSchema(document); err != nil {
			n.Fail("schema is not a valid JSON Schema: %v.", err)
		}
	}
	return a
}

// CompileSchema compiles a JSON value as a schema. It loads nothing from outside that value.
func CompileSchema(document any) (*Schema, error) {
	if err := checkNumbers(document); err != nil {
		return nil, err
	}
	const location = "writeproof:///schema"
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft2020)
	compiler.UseLoader(jsonschema.SchemeURLLoader{}) // the default one reads files
	if err := compiler.AddResource(location, document); err != nil {
		return nil, err
	}
	schema, err := compiler.Compile(location)
	if outside, ok := errors.AsType[*jsonschema.LoadURLError](err); ok {
		return nil, fmt.Errorf("it refers to %.200q, and nothing is loaded from outside it; put that part under $defs", outside.URL)
	}
	if invalid, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		return nil, violations("schema", invalid.Err)
	}
	if err != nil {
		return nil, err
	}
	return &Schema{schema}, nil
}

// CheckBody validates a body against the schema, if there is one. A missing body is null.
func (a About) CheckBody(body any) error { return a.compiled.Check("body", body) }

// Check validates a value. The error calls the value by the given name.
func (s *Schema) Check(name string, value any) error {
	if s == nil {
		return nil
	}
	if err := checkNumbers(value); err != nil {
		return err
	}
	return violations(name, s.compiled.Validate(value))
}

// violations describes a failed validation in one line, the same each time.
func violations(root string, err error) error {
	invalid, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return err
	}
	var found []string
	for open := []*jsonschema.ValidationError{invalid}; len(open) > 0; open = open[1:] {
		if open = append(open, open[0].Causes...); len(open[0].Causes) == 0 {
			unit := open[0].DetailedOutput()
			found = append(found, fmt.Sprintf("%s%.100s: %.200s", root, unit.InstanceLocation, unit.Error))
		}
	}
	slices.Sort(found)
	if found = slices.Compact(found); len(found) > maxViolations {
		found = append(found[:maxViolations], fmt.Sprintf("and %d more", len(found)-maxViolations))
	}
	return errors.New(strings.Join(found, "; "))
}

func checkNumbers(value any) error {
	switch v := value.(type) {
	case map[string]any:
		return checkNumbers(slices.Collect(maps.Values(v)))
	case []any:
		for _, item := range v {
			if err := checkNumbers(item); err != nil {
				return err
			}
		}
	case json.Number:
		_, text, _ := strings.Cut(strings.ToLower(string(v)), "e")
		exponent, _ := strconv.Atoi(text) // zero without one, and the largest int if it is larger
		if len(v) > maxNumberSize || exponent > maxNumberSize || exponent < -maxNumberSize {
			return fmt.Errorf("the number %.40s is too long to check: the limit is %d characters, and an exponent of ±%[2]d", v, maxNumberSize)
		}
	}
	return nil
}
