package draft

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// externalMark is the extension that takes the place of a $ref to another file or a URL.
const externalMark = "x-writeproof-external"

var (
	// namedMembers are the keys whose value maps names of the author's choosing to objects.
	namedMembers = []string{
		"paths", "schemas", "definitions", "$defs", "properties", "patternProperties", "parameters", "responses",
		"requestBodies", "headers", "content", "securitySchemes", "securityDefinitions", "variables", "pathItems",
	}
	// unusedMembers play no part in a draft. They are dropped, so that a mistake in them does not stop the parser.
	unusedMembers = []string{"example", "examples", "externalDocs", "tags", "callbacks", "links", "webhooks", "xml", "discriminator"}
	// textMembers must be strings, but YAML makes a number of "version: 1.0".
	textMembers = []string{"swagger", "openapi", "version", "title", "summary", "description", "operationId", "name", "pattern"}
)

// prepare edits a document so that the parser accepts it without loading anything else. It fails on a
// reference to a part that the document lacks, which is how YAML that was cut short shows.
func prepare(root map[string]any) error {
	p := preparer{budget: maxDocumentValues}
	if p.object(root, "", maxDocumentDepth); p.budget < 0 {
		return errTooComplex
	}
	slices.Sort(p.references)
	for _, reference := range slices.Compact(p.references) {
		if !has(root, reference) {
			return fmt.Errorf("it refers to %.200q, which it does not contain. It may be cut short", reference)
		}
	}
	repairSchemas(root)
	if root["swagger"] != nil && root["consumes"] == nil {
		root["consumes"] = []any{"application/json"}
	}
	return nil
}

type preparer struct {
	references []string
	budget     int
}

// value prepares the value of the key parent.
func (p *preparer) value(value any, parent string, depth int) {
	if p.budget--; depth == 0 || p.budget < 0 {
		p.budget = -1
		return
	}
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			p.value(item, "", depth-1)
		}
	case map[string]any:
		if !slices.Contains(namedMembers, parent) {
			p.object(v, parent, depth)
			return
		}
		for name, member := range v {
			if member == nil {
				v[name] = map[string]any{}
			}
			if object, ok := member.(map[string]any); ok {
				repair(object, parent)
			}
			p.value(member, "", depth-1)
		}
	}
}

// repair corrects a mistake that published documents often have, and that the parser refuses.
func repair(member map[string]any, parent string) {
	if reference, _ := member["$ref"].(string); parent == "responses" { // a response that refers to its schema
		schema := map[string]any{"$ref": reference}
		if strings.HasPrefix(reference, "#/definitions/") {
			clear(member)
			member["schema"] = schema
		} else if strings.HasPrefix(reference, "#/components/schemas/") {
			clear(member)
			member["content"] = map[string]any{"application/json": map[string]any{"schema": schema}}
		}
	}
}

func (p *preparer) object(object map[string]any, parent string, depth int) {
	if reference, ok := object["$ref"].(string); ok && strings.HasPrefix(reference, "#/") {
		p.references = append(p.references, reference)
	} else if ok {
		clear(object)
		object[externalMark] = reference
		return
	}
	for _, key := range slices.Collect(maps.Keys(object)) {
		switch number, isNumber := object[key].(json.Number); {
		case slices.Contains(unusedMembers, key):
			delete(object, key)
		case isNumber && (slices.Contains(textMembers, key) || key == "default" && object["type"] == nil && parent == ""):
			object[key] = number.String() // the second is a server variable, such as a port
		case !strings.HasPrefix(key, "x-") && key != "enum" && key != "const" && key != "default":
			p.value(object[key], key, depth-1)
		}
	}
}

// has reports whether a reference such as #/components/schemas/Post names a part of the document.
func has(value any, reference string) bool {
	if unescaped, err := url.PathUnescape(reference); err == nil {
		reference = unescaped
	}
	for step := range strings.SplitSeq(strings.TrimPrefix(reference, "#/"), "/") {
		switch v := value.(type) {
		case map[string]any:
			value = v[strings.NewReplacer("~1", "/", "~0", "~").Replace(step)]
		case []any:
			i, err := strconv.Atoi(step)
			if err != nil || i < 0 || i >= len(v) {
				return false
			}
			value = v[i]
		default:
			return false
		}
	}
	return value != nil
}

// external gives the file or URL that a part of the document was to be loaded from, if any.
func external(extensions map[string]any) error {
	if reference, ok := extensions[externalMark].(string); ok {
		return fmt.Errorf("a part of it is in %.200q, and other files and URLs are not loaded", reference)
	}
	return nil
}
