package draft

import (
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"
)

// Published schemas have mistakes, and a parser refuses a whole document over one. This file removes each keyword
// whose value is not of the kind that it must be, so that the rest of the schema can be used.

var (
	// These keywords hold a schema, a list of schemas, and schemas by name.
	schemaKeywords = []string{
		"items", "additionalProperties", "additionalItems", "propertyNames", "contains", "not", "if", "then", "else",
		"unevaluatedItems", "unevaluatedProperties", "contentSchema",
	}
	schemaListKeywords = []string{"allOf", "anyOf", "oneOf", "prefixItems"}
	schemaMapKeywords  = []string{"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}

	countKeywords  = []string{"minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties", "minContains", "maxContains"}
	numberKeywords = []string{"minimum", "maximum", "multipleOf"}
	flagKeywords   = []string{"nullable", "x-nullable", "readOnly", "writeOnly", "uniqueItems", "deprecated"}
	textKeywords   = []string{"title", "description", "format", "pattern"}
)

// repairSchemas repairs every schema in a part of an OpenAPI document.
func repairSchemas(value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			repairSchemas(item)
		}
	case map[string]any:
		for key, member := range value {
			object, _ := member.(map[string]any)
			switch key {
			case "schema", "items":
				repairSchema(object)
			case "schemas", "definitions":
				repairKeyword(value, key, repairedSchemaMap)
			default:
				repairSchemas(member)
			}
		}
		if _, isParameter := value["type"].(string); isParameter {
			repairLimits(value) // Swagger 2.0 has these on a parameter or a header itself
		}
	}
}

// repairSchema repairs a schema and those within it, in place.
func repairSchema(schema map[string]any) {
	repairLimits(schema)
	for _, keyword := range slices.Collect(maps.Keys(schema)) {
		switch {
		case keyword == "additionalProperties" && is[bool](schema[keyword]):
		case slices.Contains(schemaKeywords, keyword):
			repairKeyword(schema, keyword, repairedSubschema)
		case slices.Contains(schemaListKeywords, keyword):
			repairKeyword(schema, keyword, repairedSchemaList)
		case slices.Contains(schemaMapKeywords, keyword):
			repairKeyword(schema, keyword, repairedSchemaMap)
		case slices.Contains(flagKeywords, keyword):
			repairKeyword(schema, keyword, repairedFlag)
		case slices.Contains(textKeywords, keyword) && !is[string](schema[keyword]),
			keyword == "type" && !is[string](schema[keyword]) && !isTextList(schema[keyword]),
			keyword == "required" && !isTextList(schema[keyword]):
			delete(schema, keyword)
		}
	}
	if schema["nullable"] == true || schema["x-nullable"] == true {
		// Authors mix up the spellings of Swagger 2.0 and OpenAPI 3, and the parser reads only the version's own.
		schema["nullable"], schema["x-nullable"] = true, true
	}
	// The parser ignores what stands beside a reference. Authors mean it, and so do their servers.
	reference, isReference := schema["$ref"]
	if isReference && (schema["nullable"] == true || schema["readOnly"] == true || schema["writeOnly"] == true) {
		delete(schema, "$ref")
		others, _ := schema["allOf"].([]any)
		schema["allOf"] = append(others, map[string]any{"$ref": reference})
	}
}

// repairLimits repairs the keywords that bound a value.
func repairLimits(schema map[string]any) {
	for keyword, value := range schema {
		switch {
		case slices.Contains(countKeywords, keyword):
			repairKeyword(schema, keyword, repairedCount)
		case slices.Contains(numberKeywords, keyword) && !isNumber(value),
			(keyword == "exclusiveMinimum" || keyword == "exclusiveMaximum") && !isNumber(value) && !is[bool](value),
			keyword == "enum" && !is[[]any](value):
			delete(schema, keyword)
		}
	}
}

// repairKeyword replaces a keyword's value, or removes the keyword if repaired gives nil.
func repairKeyword(schema map[string]any, keyword string, repaired func(any) any) {
	schema[keyword] = repaired(schema[keyword])
	if schema[keyword] == nil {
		delete(schema, keyword)
	}
}

func repairedSubschema(value any) any {
	schema, ok := value.(map[string]any)
	if !ok {
		return nil
	}
	repairSchema(schema)
	return schema
}

// schemaOrAnything is for a place that cannot be left empty. What is no schema there allows any value.
func schemaOrAnything(value any) any {
	if schema := repairedSubschema(value); schema != nil {
		return schema
	}
	return map[string]any{}
}

func repairedSchemaList(value any) any {
	list, _ := value.([]any)
	if len(list) == 0 {
		return nil
	}
	for i, item := range list {
		list[i] = schemaOrAnything(item)
	}
	return list
}

func repairedSchemaMap(value any) any {
	named, ok := value.(map[string]any)
	if !ok {
		return nil
	}
	for name, member := range named {
		named[name] = schemaOrAnything(member)
	}
	return named
}

func repairedFlag(value any) any {
	switch value {
	case true, "true":
		return true
	case false, "false":
		return false
	}
	return nil
}

// repairedCount spells 2000.0 and 2e3 as 2000.
func repairedCount(value any) any {
	number, _ := value.(json.Number)
	count, err := number.Float64()
	if err != nil || count < 0 || count != math.Trunc(count) || !isExact(count) {
		return nil
	}
	return json.Number(strconv.FormatInt(int64(count), 10))
}

func is[T any](value any) bool {
	_, ok := value.(T)
	return ok
}

// isNumber is false for a number that is too large for the parser, too.
func isNumber(value any) bool {
	number, _ := value.(json.Number)
	_, err := number.Float64()
	return err == nil
}

func isTextList(value any) bool {
	list, ok := value.([]any)
	return ok && !slices.ContainsFunc(list, func(item any) bool { return !is[string](item) })
}
