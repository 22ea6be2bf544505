package draft

import (
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/getkin/kin-openapi/openapi3"
)

// shape is a schema with its allOf, anyOf and oneOf folded in: what a value of it may hold.
type shape struct {
	// schema is the one that was folded. Two references to one component give the same pointer.
	schema   *openapi3.Schema
	types    []string
	fields   map[string]*openapi3.SchemaRef
	required []string
	items    *openapi3.SchemaRef
	enum     []any
	// sorted has the names of the fields in order, and snakes has the same in snake case.
	sorted, snakes []string
}

// shapeMark is the extension under which a schema keeps its shape, since a large document asks for the same ones many times.
const shapeMark = "x-writeproof-shape"

var noShape = shape{schema: &openapi3.Schema{}}

// shapeOf gives a shape without types for a schema that is missing or says nothing.
func shapeOf(ref *openapi3.SchemaRef) shape {
	if ref == nil || ref.Value == nil {
		return noShape
	}
	if known, ok := ref.Value.Extensions[shapeMark].(*shape); ok {
		return *known
	}
	s := &shape{schema: ref.Value, fields: map[string]*openapi3.SchemaRef{}}
	s.fold(ref, true, map[*openapi3.Schema]bool{})
	s.types = slices.Compact(slices.Sorted(slices.Values(s.types)))
	s.sorted = slices.Sorted(maps.Keys(s.fields))
	for _, name := range s.sorted {
		s.snakes = append(s.snakes, snake(name))
	}
	extensions := map[string]any{}
	maps.Copy(extensions, ref.Value.Extensions) // the parser shares these maps between schemas
	extensions[shapeMark] = s
	ref.Value.Extensions = extensions
	return *s
}

// fold adds one schema. Always is false within an alternative, whose required fields may not apply.
func (s *shape) fold(ref *openapi3.SchemaRef, always bool, seen map[*openapi3.Schema]bool) {
	if ref == nil || ref.Value == nil || seen[ref.Value] {
		return
	}
	v := ref.Value
	seen[v] = true
	s.types, s.enum = append(s.types, typesOf(v)...), append(s.enum, v.Enum...)
	for name, field := range v.Properties {
		if s.fields[name] == nil {
			s.fields[name] = field
		}
	}
	if always {
		s.required = append(s.required, v.Required...)
	}
	if s.items == nil {
		s.items = v.Items
	}
	for _, part := range v.AllOf {
		s.fold(part, always, seen)
	}
	for _, alternative := range slices.Concat(v.AnyOf, v.OneOf) {
		s.fold(alternative, false, seen)
	}
}

// typesOf gives the declared types, or else the one that the schema's other keywords imply.
func typesOf(v *openapi3.Schema) []string {
	switch {
	case !v.Type.IsEmpty():
		return v.Type.Slice()
	case len(v.Properties) > 0:
		return []string{"object"}
	case v.Items != nil:
		return []string{"array"}
	}
	return nil
}

func (s shape) is(types ...string) bool {
	return slices.ContainsFunc(types, func(t string) bool { return slices.Contains(s.types, t) })
}

func (s shape) isScalar() bool { return s.is("string", "integer", "number", "boolean") }

// sharesScalar reports whether both shapes allow the same type of string, number or boolean.
func (s shape) sharesScalar(other shape) bool {
	return s.is("string") && other.is("string") || s.is("boolean") && other.is("boolean") ||
		s.is("integer", "number") && other.is("integer", "number")
}

func (s shape) field(name string) shape { return shapeOf(s.fields[name]) }

func (s shape) names() []string { return slices.Clone(s.sorted) }

func (s shape) requires(name string) bool { return slices.Contains(s.required, name) }

// spelled gives the first field that has one of the names, however that is spelled. The names are in snake case.
func (s shape) spelled(names ...string) string {
	return s.first(names, func(shape) bool { return true })
}

// find is spelled, for a field that can hold an id.
func (s shape) find(names ...string) string {
	return s.first(names, func(field shape) bool { return field.is("string", "integer", "number") })
}

func (s shape) first(names []string, fits func(shape) bool) string {
	for _, name := range names {
		for i, spelling := range s.snakes {
			if spelling == name && fits(s.field(s.sorted[i])) {
				return s.sorted[i]
			}
		}
	}
	return ""
}

// enumValue gives the first value of the enum that is one of these, in any letter case.
func (s shape) enumValue(wanted ...string) string {
	for _, want := range wanted {
		for _, value := range s.enum {
			if text, _ := value.(string); strings.EqualFold(text, want) {
				return text
			}
		}
	}
	return ""
}

// envelope names the member that holds the resource, in a response such as {"data": {…}} or {"note": {…}}.
func (s shape) envelope() (name string, ok bool) {
	objects := slices.DeleteFunc(s.names(), func(name string) bool { return len(s.field(name).fields) == 0 })
	for _, name := range objects {
		if name == "data" || name == "result" || len(objects) == 1 && len(s.fields) <= 3 {
			return name, s.find("id") == ""
		}
	}
	return "", false
}

// words splits postId, post_id and post-id alike, into lower case.
func words(name string) []string {
	var out strings.Builder
	previous := ' '
	for _, r := range name {
		if unicode.IsUpper(r) && unicode.IsLower(previous) {
			out.WriteByte(' ')
		}
		out.WriteRune(unicode.ToLower(r))
		previous = r
	}
	return strings.FieldsFunc(out.String(), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

func snake(name string) string {
	if !strings.ContainsFunc(name, func(r rune) bool { return r < 'a' || r > 'z' }) {
		return name
	}
	return strings.Join(words(name), "_")
}

func hasWord(name string, wanted ...string) bool {
	return slices.ContainsFunc(words(name), func(word string) bool { return slices.Contains(wanted, word) })
}

func lastWord(name string) string {
	all := words(name)
	if len(all) == 0 {
		return ""
	}
	return all[len(all)-1]
}

// singular gives one spelling for an English noun and its plural. That need not be a word: status and statuses give "statu".
func singular(noun string) string {
	if stem, ok := strings.CutSuffix(noun, "ies"); ok {
		return stem + "y"
	}
	return strings.TrimRight(noun, "es")
}

// sameNoun reports whether two names end in the same noun, as domain_record and records do.
func sameNoun(a, b string) bool {
	return lastWord(a) != "" && singular(lastWord(a)) == singular(lastWord(b))
}
