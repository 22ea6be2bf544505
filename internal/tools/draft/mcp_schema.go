package draft

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"

	schemas "github.com/writeproof/writeproof/internal/config/schema"
	"github.com/writeproof/writeproof/internal/task/canon"
)

// maxToolSchemaBytes is a little less than a profile allows.
const maxToolSchemaBytes = 60 << 10

// decodeSchema gives a copy of a tool's schema that can be edited, or nil if it is no object.
func decodeSchema(schema any) map[string]any {
	encoded, _ := json.Marshal(schema) // it was decoded from JSON
	value, _ := canon.ParseLenient(encoded, maxDocumentDepth)
	object, _ := value.(map[string]any)
	return object
}

// argumentsSchema gives a tool's input schema as the server wrote it, less the parts that a worker cannot use.
// The server still checks those.
func argumentsSchema(input any) (schema map[string]any, note string) {
	schema = decodeSchema(input)
	if schema == nil {
		return nil, ""
	}
	if !honorNullable(schema) {
		return bodySchema(parseToolSchema(input), false)
	}
	if fitsProfile(schema) {
		return schema, ""
	}
	repairSchema(schema)
	loosen(schema, schema)
	if fitsProfile(schema) {
		return schema, "Left out: the parts of the server's schema that a worker cannot check, such as a lookahead in a pattern."
	}
	return bodySchema(parseToolSchema(input), false)
}

func fitsProfile(schema map[string]any) bool {
	if len(canon.Append(nil, schema)) > maxToolSchemaBytes {
		return false
	}
	_, err := schemas.Compile(schema)
	return err == nil
}

// subschemas lists the schemas directly within one.
func subschemas(schema map[string]any) (all []map[string]any) {
	for keyword, value := range schema {
		var within []any
		switch {
		case slices.Contains(schemaKeywords, keyword):
			within = []any{value}
		case slices.Contains(schemaListKeywords, keyword):
			within, _ = value.([]any)
		case slices.Contains(schemaMapKeywords, keyword):
			named, _ := value.(map[string]any)
			within = slices.Collect(maps.Values(named))
		}
		for _, item := range within {
			if object, ok := item.(map[string]any); ok {
				all = append(all, object)
			}
		}
	}
	return all
}

// honorNullable lets a value be null where OpenAPI's "nullable" says so. Many servers make their tools from an
// OpenAPI document and keep its keywords, which JSON Schema ignores. It reports false if that is not enough, because
// a keyword's meaning reaches into other schemas: "readOnly", or "nullable" for a type that is given elsewhere.
func honorNullable(schema map[string]any) bool {
	if schema["readOnly"] == true {
		return false
	}
	if schema["nullable"] == true {
		if schema["type"] == nil && schema["anyOf"] == nil || schema["allOf"] != nil || schema["oneOf"] != nil || schema["$ref"] != nil {
			return false
		}
		allowNull(schema)
	}
	return !slices.ContainsFunc(subschemas(schema), func(inner map[string]any) bool { return !honorNullable(inner) })
}

// loosen removes each keyword that cannot be compiled. The result must accept all that the server does. A looser part
// would make "not", "if" or "oneOf" around it stricter, so those go too, or become anyOf.
func loosen(schema, root map[string]any) {
	for _, keyword := range []string{"$schema", "$id", "not", "if", "then", "else", "maxContains", "unevaluatedItems", "unevaluatedProperties"} {
		delete(schema, keyword)
	}
	if alternatives, ok := schema["oneOf"]; ok {
		schema["anyOf"] = alternatives
		delete(schema, "oneOf")
	}
	patterns, _ := schema["patternProperties"].(map[string]any)
	for pattern := range patterns {
		if !isUsablePattern(pattern) {
			delete(patterns, pattern)
			delete(schema, "additionalProperties") // what the pattern matches would count as additional
		}
	}
	for keyword, value := range schema {
		holdsSchemas := slices.Contains(schemaKeywords, keyword) || slices.Contains(schemaListKeywords, keyword) || slices.Contains(schemaMapKeywords, keyword)
		switch {
		case holdsSchemas || slices.Contains([]string{"description", "title", "default"}, keyword):
		case keyword == "$ref":
			reference, _ := value.(string)
			if reference != "#" && (!strings.HasPrefix(reference, "#/") || !has(root, reference)) {
				delete(schema, keyword)
			}
		case !fitsProfile(map[string]any{keyword: value}):
			delete(schema, keyword)
		}
	}
	for _, inner := range subschemas(schema) {
		loosen(inner, root)
	}
}

// parseToolSchema reads a tool's JSON Schema, with its references to $defs. It gives nil if there is none.
func parseToolSchema(schema any) *openapi3.SchemaRef {
	object := decodeSchema(schema)
	if object == nil {
		return nil
	}
	repairSchema(object)
	if object["$defs"] == nil && object["definitions"] != nil {
		object["$defs"] = object["definitions"] // the name in older drafts of JSON Schema
	}
	root := new(openapi3.SchemaRef)
	if json.Unmarshal(canon.Append(nil, object), root) != nil || root.Value == nil {
		return nil
	}
	var resolve func(ref *openapi3.SchemaRef)
	resolve = func(ref *openapi3.SchemaRef) {
		if ref == nil {
			return
		}
		if ref.Ref != "" {
			name := strings.TrimPrefix(strings.TrimPrefix(ref.Ref, "#/$defs/"), "#/definitions/")
			if defined := root.Value.Defs[name]; defined != nil {
				ref.Value = defined.Value
			}
		} else if v := ref.Value; v != nil {
			for _, child := range slices.Concat(v.AllOf, v.AnyOf, v.OneOf, openapi3.SchemaRefs{v.Items}) {
				resolve(child)
			}
			for _, children := range []openapi3.Schemas{v.Properties, v.Defs} {
				for _, child := range children {
					resolve(child)
				}
			}
		}
	}
	resolve(root)
	return root
}
