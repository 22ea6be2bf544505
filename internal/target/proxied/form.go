package proxied

import (
	"encoding/base64"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/task/canon"
)

// This file turns the fields of a form or a query into JSON: a[b]=1&c[]=2 is {"a": {"b": "1"}, "c": ["2"]}.

// formNode has either the values of one name, or the nodes below it.
type formNode struct {
	values []Field
	below  map[string]*formNode
}

var bracketedName = regexp.MustCompile(`^([^\[\]]+)\[((?:[^\[\]]*\]\[)*[^\[\]]*)\]$`)

// stepsOf gives a, b and "" for a[b][].
func stepsOf(name string) []string {
	parts := bracketedName.FindStringSubmatch(name)
	if parts == nil || strings.Count(name, "[") >= wire.MaxIntentDepth {
		return []string{name}
	}
	return append([]string{parts[1]}, strings.Split(parts[2], "][")...)
}

// formValue also reports whether all fields fit into one value, which those of a=1&a[b]=2 do not.
func formValue(fields []Field, schema []byte, styleOf func(name string) profile.ArrayStyle) (map[string]any, bool) {
	root, fits := &formNode{}, true
	for _, f := range fields {
		fits = root.add(stepsOf(f.Name), f) && fits
	}
	described := parseSchema(schema)
	members := map[string]any{}
	for name, node := range root.below {
		members[name] = node.value(memberSchema(described, name), styleOf(name).Delimiter())
	}
	return members, fits
}

func (n *formNode) add(steps []string, f Field) bool {
	if len(steps) == 0 {
		n.values = append(n.values, f)
		return n.below == nil
	}
	if n.below == nil {
		n.below = map[string]*formNode{}
	}
	step := steps[0]
	if step == "" {
		step = strconv.Itoa(len(n.below))
	}
	if n.below[step] == nil {
		n.below[step] = &formNode{}
	}
	return n.below[step].add(steps[1:], f) && n.values == nil
}

func (n *formNode) value(schema any, delimiter string) any {
	itemSchema := keyword(schema, "items")
	switch {
	case n.isList() && !allows(schema, "object"):
		items := make([]any, len(n.below))
		for i := range items {
			items[i] = n.below[strconv.Itoa(i)].value(itemSchema, "")
		}
		return items
	case n.below != nil:
		members := map[string]any{}
		for name, node := range n.below {
			members[name] = node.value(memberSchema(schema, name), delimiter)
		}
		return members
	case len(n.values) == 1 && (!allows(schema, "array") || allows(schema, "string") || n.values[0].Value == ""):
		return n.values[0].typed(schema)
	}
	var items []any
	for _, f := range n.values {
		if delimiter == "" || f.Filename != "" {
			items = append(items, f.typed(itemSchema))
			continue
		}
		for text := range strings.SplitSeq(f.Value, delimiter) {
			items = append(items, Field{Value: text}.typed(itemSchema))
		}
	}
	return items
}

// isList reports whether the names below are the numbers from 0 up.
func (n *formNode) isList() bool {
	for i := range len(n.below) {
		if n.below[strconv.Itoa(i)] == nil {
			return false
		}
	}
	return n.below != nil
}

// typed gives a file as an intent would have it, and a text as the type that the schema asks for.
func (f Field) typed(schema any) any {
	switch {
	case f.Filename != "":
		return map[string]any{"filename": f.Filename, "content_type": f.ContentType, "base64": base64.StdEncoding.EncodeToString([]byte(f.Value))}
	case !allows(schema, "string") && (allows(schema, "integer") || allows(schema, "number") || allows(schema, "boolean")):
		return Guess(f.Value)
	}
	return strings.ToValidUTF8(f.Value, "\uFFFD")
}

var jsonNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d{1,3})?$`)

// Guess gives the number or the boolean that a form's text spells, or else the text.
func Guess(text string) any {
	switch {
	case strings.EqualFold(text, "true"), strings.EqualFold(text, "false"):
		return strings.EqualFold(text, "true")
	case jsonNumber.MatchString(text):
		return json.Number(text)
	}
	return text
}

// GuessAll copies a form's value, with Guess applied to each text in it.
func GuessAll(value any) any {
	sameName := func(name string) string { return name }
	return canon.MapScalars(value, sameName, func(scalar any) any {
		if text, isText := scalar.(string); isText {
			return Guess(text)
		}
		return scalar
	})
}

func parseSchema(schema []byte) any {
	if schema == nil {
		return nil
	}
	parsed, _ := canon.ParseLenient(schema, wire.MaxIntentDepth) // it was checked at loading
	return parsed
}

func keyword(schema any, name string) any {
	keywords, _ := schema.(map[string]any)
	return keywords[name]
}

func memberSchema(schema any, name string) any {
	if own := keyword(keyword(schema, "properties"), name); own != nil {
		return own
	}
	return keyword(schema, "additionalProperties")
}

// allows reports whether a schema names a type.
func allows(schema any, name string) bool {
	types, isList := keyword(schema, "type").([]any)
	if !isList {
		types = []any{keyword(schema, "type")}
	}
	return slices.ContainsFunc(types, func(t any) bool { text, _ := t.(string); return text == name })
}

// QueryValues gives the request's query as JSON, with a string for each value.
func (r *Request) QueryValues() map[string]any {
	values, _ := formValue(SplitQuery(r.Query), nil, func(string) profile.ArrayStyle { return profile.Repeat })
	return values
}

// SameText reports whether a value that a form sent is the one that was found, as "500" is 500.
func SameText(sent, found any) bool {
	switch found := found.(type) {
	case map[string]any:
		members, isObject := sent.(map[string]any)
		for name, member := range members {
			if other, has := found[name]; !has || !SameText(member, other) {
				return false
			}
		}
		return isObject && len(members) == len(found) || sent == "" && len(found) == 0
	case []any:
		if items, isList := sent.([]any); isList {
			return slices.EqualFunc(items, found, SameText)
		}
		// A form cannot tell a list of one from its item, nor an empty list from an empty text.
		return len(found) == 1 && SameText(sent, found[0]) || sent == "" && len(found) == 0
	case nil:
		return sent == nil || sent == ""
	case string:
		// Two texts must be equal as they are: "1.0" and "1" may be different versions.
		_, isText := sent.(string)
		return sent == found || !isText && canon.Equal(sent, Guess(found))
	}
	if text, isText := sent.(string); isText {
		sent = Guess(text)
	}
	return canon.Equal(sent, found)
}
