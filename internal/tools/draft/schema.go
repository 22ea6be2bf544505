package draft

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"

	"github.com/getkin/kin-openapi/openapi3"
)

const (
	// maxSchemaBytes is a quarter of what a profile allows, since a model reads the schema of every tool.
	maxSchemaBytes = 16 << 10
	// maxSchemaNodes ends a conversion early that could not fit anyway. References can multiply a schema exponentially.
	maxSchemaNodes = 2000
	// A schema with more than maxCycles is tangled: it leads into a web of schemas that all refer to each other, and would
	// fill any limit, as would every other body in the document. Below its own members it gets a sixteenth of the room.
	maxCycles    = 16
	tangledShare = 16
	maxNoteBytes = 200
)

var jsonTypes = []string{"string", "number", "integer", "boolean", "object", "array", "null"}

// bodySchema converts an OpenAPI schema to a JSON Schema without references. Where it has to leave
// something out, the result accepts more than the API does, never less. The note says what was left out.
func bodySchema(ref *openapi3.SchemaRef, multipart bool) (schema map[string]any, note string) {
	return schemaWithin(maxSchemaBytes, ref, multipart)
}

// schemaWithin is bodySchema with room for so many bytes.
func schemaWithin(room int, ref *openapi3.SchemaRef, multipart bool) (schema map[string]any, note string) {
	tangled := isTangled(ref)
	deepest := math.MaxInt
	for _, levels := range []int{8, 4, 3, 2, 1, 0} {
		if levels > deepest && !tangled {
			continue // it would give the same as the last try
		}
		maxBytes, maxNodes := room, maxSchemaNodes*room/maxSchemaBytes
		if tangled && levels > 1 {
			maxBytes, maxNodes = maxBytes/tangledShare, maxNodes/tangledShare
		}
		for _, described := range []int{2, 1, 0} {
			if described > levels {
				continue
			}
			c := converter{levels: levels, described: described, multipart: multipart, budget: maxNodes}
			schema = c.convert(openapi3.SchemaRefs{ref}, position{})
			if c.budget < 0 {
				break
			}
			deepest = c.deepest
			encoded, err := json.Marshal(schema)
			if err != nil || len(encoded) > maxBytes {
				continue
			}
			if c.cut {
				note = fmt.Sprintf("Shortened: what is nested more than %d deep is left for the API to check.", levels)
			}
			return schema, note
		}
	}
	return nil, "No schema: the document's is too large."
}

// isTangled counts the references that lead back to a schema which contains them. It looks at maxSchemaNodes at most.
func isTangled(root *openapi3.SchemaRef) bool {
	cycles := 0
	open := map[*openapi3.Schema]bool{} // false once a schema has been left
	var visit func(ref *openapi3.SchemaRef)
	visit = func(ref *openapi3.SchemaRef) {
		if ref == nil || ref.Value == nil || cycles > maxCycles || len(open) > maxSchemaNodes {
			return
		}
		v := ref.Value
		if isOpen, seen := open[v]; seen {
			if isOpen {
				cycles++
			}
			return
		}
		open[v] = true
		for _, name := range slices.Sorted(maps.Keys(v.Properties)) {
			visit(v.Properties[name])
		}
		for _, inner := range slices.Concat(v.AllOf, v.AnyOf, v.OneOf, openapi3.SchemaRefs{v.Items, v.AdditionalProperties.Schema}) {
			visit(inner)
		}
		open[v] = false
	}
	visit(root)
	return cycles > maxCycles
}

type converter struct {
	// deepest is the most levels, of members or of alternatives, that it has gone down.
	deepest int
	// levels of nesting are converted, and the first described of them keep their descriptions.
	levels, described int
	multipart         bool
	budget            int
	// within holds the schemas that are being converted, to stop at a cycle.
	within []*openapi3.Schema
	cut    bool
}

// position is where in a body a schema applies.
type position struct {
	depth int
	// choices counts the anyOf and oneOf that lead here from the nearest member or item.
	choices int
	// readOnly names the members that the schemas around those alternatives mark so.
	readOnly map[string]bool
}

// convert gives one schema for a value that must fit all of refs. A schema and the parts of its allOf are
// read as one: any of them can make the value nullable, or a member read-only.
func (c *converter) convert(refs openapi3.SchemaRefs, at position) map[string]any {
	out := map[string]any{}
	parts := allParts(refs)
	c.budget -= max(len(parts), 1)
	if c.budget < 0 || len(parts) == 0 {
		return out
	}
	// Where two parts have the same keyword, the first stays.
	for _, part := range slices.Backward(parts) {
		if c.multipart && part.Format == "binary" {
			return fileSchema()
		}
		if at.depth > 0 && at.depth <= c.described && part.Description != "" {
			out["description"] = oneLine(part.Description, maxNoteBytes)
		}
		scalarKeywords(out, part)
	}
	if !slices.Contains(c.within, parts[0]) {
		c.within = append(c.within, parts[0])
		c.contents(out, parts, at)
		c.within = c.within[:len(c.within)-1]
	}
	if slices.ContainsFunc(parts, isNullable) {
		allowNull(out)
	}
	return out
}

// allParts lists the schemas and, at any depth, the parts of their allOf. Each is there once.
func allParts(refs openapi3.SchemaRefs) (parts []*openapi3.Schema) {
	seen := map[*openapi3.Schema]bool{}
	var add func(refs openapi3.SchemaRefs)
	add = func(refs openapi3.SchemaRefs) {
		for _, ref := range refs {
			if ref != nil && ref.Value != nil && !seen[ref.Value] {
				seen[ref.Value] = true
				parts = append(parts, ref.Value)
				add(ref.Value.AllOf)
			}
		}
	}
	add(refs)
	return parts
}

func isNullable(v *openapi3.Schema) bool { return v.Nullable || v.Type.Includes("null") }

// contents converts what a value holds: its members, its items and its alternatives.
func (c *converter) contents(out map[string]any, parts []*openapi3.Schema, at position) {
	c.deepest = max(c.deepest, at.depth, at.choices)
	var alternatives openapi3.SchemaRefs
	for _, part := range parts {
		// One list of alternatives is kept. A subtype's parent often lists the subtypes, and is then skipped.
		if len(alternatives) == 0 && (part == parts[0] || !slices.Contains(c.within, part)) {
			alternatives = slices.Concat(part.OneOf, part.AnyOf)
		}
	}
	if at.depth < c.levels {
		at.readOnly = c.members(out, parts, alternatives, at)
	} else if slices.ContainsFunc(parts, func(v *openapi3.Schema) bool { return len(v.Properties) > 0 || v.Items != nil }) {
		c.cut = true
	}
	if len(alternatives) == 0 {
		return
	}
	if at.choices >= c.levels {
		c.cut = true
		return
	}
	// Alternatives that were shortened could all match, so oneOf becomes anyOf.
	at.choices++
	converted := make([]any, len(alternatives))
	for i := range alternatives {
		converted[i] = c.convert(alternatives[i:i+1], at)
	}
	out["anyOf"] = converted
}

// members converts the members of an object, or the items of an array. It gives the names that are read-only.
func (c *converter) members(out map[string]any, parts []*openapi3.Schema, alternatives openapi3.SchemaRefs, at position) map[string]bool {
	fields := map[string]openapi3.SchemaRefs{}
	var required []string
	var items openapi3.SchemaRefs
	for _, part := range parts {
		for name, field := range part.Properties {
			fields[name] = append(fields[name], field)
		}
		required = append(required, part.Required...)
		if part.Items != nil && len(part.PrefixItems) == 0 {
			items = append(items, part.Items)
		}
	}
	inner := position{depth: at.depth + 1}
	properties, readOnly := map[string]any{}, map[string]bool{}
	maps.Copy(readOnly, at.readOnly)
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		switch {
		case c.budget < 0:
			return readOnly // this conversion is thrown away
		case readOnly[name] || isReadOnly(fields[name]...):
			readOnly[name] = true
		default:
			properties[name] = c.convert(fields[name], inner)
		}
	}
	if len(properties) > 0 {
		out["properties"] = properties
	}
	if names := sentByCaller(required, readOnly, alternatives); len(names) > 0 {
		out["required"] = names
	}
	if len(items) > 0 {
		out["items"] = c.convert(items, inner)
	}
	// A part's additionalProperties would apply to the other parts' members, and to those that were left out.
	for _, part := range parts {
		more := part.AdditionalProperties
		switch {
		case len(part.Properties) != len(fields) || len(part.PatternProperties) > 0 || len(readOnly) > 0:
		case more.Schema != nil:
			out["additionalProperties"] = c.convert(openapi3.SchemaRefs{more.Schema}, inner)
		case more.Has != nil && !*more.Has:
			out["additionalProperties"] = false
		}
	}
	return readOnly
}

// sentByCaller drops the required names that are read-only, here or in one of the alternatives.
func sentByCaller(required []string, readOnly map[string]bool, alternatives openapi3.SchemaRefs) (names []any) {
	choices := allParts(alternatives)
	for _, name := range slices.Compact(slices.Sorted(slices.Values(required))) {
		if !readOnly[name] && !slices.ContainsFunc(choices, func(v *openapi3.Schema) bool { return isReadOnly(v.Properties[name]) }) {
			names = append(names, name)
		}
	}
	return names
}

// isReadOnly reports whether one of a member's schemas, or a part of its allOf, says so.
func isReadOnly(refs ...*openapi3.SchemaRef) bool {
	return slices.ContainsFunc(allParts(refs), func(v *openapi3.Schema) bool { return v.ReadOnly })
}

func scalarKeywords(out map[string]any, v *openapi3.Schema) {
	var types []any
	for _, t := range jsonTypes {
		if slices.Contains(typesOf(v), t) {
			types = append(types, t)
		}
	}
	if len(types) == 1 {
		out["type"] = types[0]
	} else if len(types) > 1 {
		out["type"] = types
	}
	enum := v.Enum
	if v.Const != nil {
		enum = []any{v.Const}
	}
	if len(enum) > 0 && !slices.ContainsFunc(enum, func(value any) bool { return !fitsEnum(v, value) }) {
		out["enum"] = slices.Clone(enum)
	}
	if v.Pattern != "" && isUsablePattern(v.Pattern) {
		out["pattern"] = v.Pattern
	}
	if v.Format != "" && v.Type.Is("string") {
		out["format"] = v.Format
	}
	for keyword, bound := range map[string]*float64{"minimum": v.Min, "maximum": v.Max} {
		if bound != nil && isExact(*bound) {
			out[keyword] = *bound
		}
	}
	for keyword, count := range map[string]*uint64{"minLength": &v.MinLength, "maxLength": v.MaxLength, "minItems": &v.MinItems, "maxItems": v.MaxItems} {
		if count != nil && *count > 0 && isExact(float64(*count)) {
			out[keyword] = float64(*count)
		}
	}
}

// isUsablePattern is false for a pattern that Go cannot run, such as one with a lookahead.
func isUsablePattern(pattern string) bool {
	_, err := regexp.Compile(pattern)
	return err == nil
}

// fitsEnum is false for a value that contradicts the schema's type, or that the parser may have rounded.
func fitsEnum(v *openapi3.Schema, value any) bool {
	switch value := value.(type) {
	case string:
		return v.Type.Permits("string")
	case bool:
		return v.Type.Permits("boolean")
	case float64:
		return isExact(value) && (v.Type.Permits("number") || v.Type.Permits("integer"))
	}
	return value == nil
}

func isExact(number float64) bool { return math.Abs(number) < 1<<53 }

func allowNull(schema map[string]any) {
	switch types := schema["type"].(type) {
	case string:
		if types != "null" {
			schema["type"] = []any{types, "null"}
		}
	case []any:
		if !slices.Contains(types, "null") {
			schema["type"] = append(types, "null")
		}
	}
	if enum, ok := schema["enum"].([]any); ok && !slices.Contains(enum, nil) {
		schema["enum"] = append(enum, nil)
	}
	if alternatives, ok := schema["anyOf"].([]any); ok {
		schema["anyOf"] = append(alternatives, map[string]any{"type": "null"})
	}
}

// fileSchema describes a file in a body with "encoding: multipart".
func fileSchema() map[string]any {
	text := map[string]any{"type": "string"}
	return map[string]any{
		"type": "object", "required": []any{"filename", "base64"},
		"properties": map[string]any{"filename": text, "base64": text, "content_type": text},
	}
}

// noBodySchema lets an agent leave the body out, or send an empty object.
func noBodySchema() map[string]any {
	return map[string]any{"type": []any{"null", "object"}, "maxProperties": float64(0)}
}
