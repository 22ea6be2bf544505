package draft

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

// entry is one key of a YAML mapping, with the comment above it. An entry without a value is left out.
type entry struct {
	key     string
	value   *yaml.Node
	comment string
}

func pair(key string, value *yaml.Node) entry { return entry{key: key, value: value} }

func (e entry) commented(text string) entry {
	e.comment = text
	return e
}

// mapping gives nil if no entry has a value. The comment of an entry that is left out moves to the next one.
func mapping(entries ...entry) *yaml.Node {
	m := &yaml.Node{Kind: yaml.MappingNode}
	var comments []string
	for _, e := range entries {
		if e.comment != "" {
			comments = append(comments, e.comment)
		}
		if e.value != nil {
			key := scalar(e.key)
			key.HeadComment, comments = comment(comments...), nil
			m.Content = append(m.Content, key, e.value)
		}
	}
	if len(m.Content) == 0 {
		return nil
	}
	return m
}

// inline puts a mapping or a list on one line.
func inline(n *yaml.Node) *yaml.Node {
	if n != nil {
		n.Style = yaml.FlowStyle
	}
	return n
}

// scalar is a string that reads back as the same string, whatever it holds.
func scalar(value string) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: strings.ToValidUTF8(value, "\uFFFD")}
	if value == "<<" || strings.ContainsFunc(value, func(r rune) bool { return !unicode.IsPrint(r) }) {
		n.Style = yaml.DoubleQuotedStyle
	}
	return n
}

// text is scalar, or nil for the empty string.
func text(value string) *yaml.Node {
	if value == "" {
		return nil
	}
	return scalar(value)
}

// jsonNode converts decoded JSON. A collection that holds no object goes on one line.
func jsonNode(value any) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode}
	switch v := value.(type) {
	case string:
		return scalar(v)
	case bool:
		n.Value = strconv.FormatBool(v)
	case json.Number:
		n.Value = v.String()
	case float64:
		n.Value = strconv.FormatFloat(v, 'f', -1, 64)
	case []any:
		n.Kind = yaml.SequenceNode
		for _, item := range v {
			n.Content = append(n.Content, jsonNode(item))
		}
	case map[string]any:
		n.Kind = yaml.MappingNode
		for _, key := range slices.SortedFunc(maps.Keys(v), byKeyword) {
			n.Content = append(n.Content, scalar(key), jsonNode(v[key]))
		}
	default:
		n.Value = "null"
	}
	nested := func(child *yaml.Node) bool {
		return child.Kind == yaml.MappingNode || child.Style == 0 && child.Kind == yaml.SequenceNode
	}
	if n.Kind != yaml.ScalarNode && !slices.ContainsFunc(n.Content, nested) {
		n.Style = yaml.FlowStyle
	}
	return n
}

// byKeyword sorts "type" and "required" first, which is where a reader of a schema looks for them.
func byKeyword(a, b string) int {
	first := []string{"required", "type"}
	if order := slices.Index(first, b) - slices.Index(first, a); order != 0 {
		return order
	}
	return strings.Compare(a, b)
}

// comment makes one comment line of each text. No text can end its line early and go on as YAML.
func comment(lines ...string) string {
	out := make([]string, len(lines))
	for i, line := range lines {
		out[i] = strings.TrimSpace("# " + oneLine(line, 400))
	}
	return strings.Join(out, "\n")
}

// oneLine turns line breaks and invisible characters into single spaces, and cuts the text to about limit bytes.
func oneLine(text string, limit int) string {
	text = strings.Trim(text, " ")
	if strings.Contains(text, "  ") || strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		text = strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
	}
	if len(text) > limit {
		return strings.ToValidUTF8(text[:limit], "") + "…"
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

func encode(root *yaml.Node) ([]byte, error) {
	var out bytes.Buffer
	enc := yaml.NewEncoder(&out)
	enc.SetIndent(2)
	if err := enc.Encode(root); err != nil {
		return nil, err
	}
	err := enc.Close()
	return out.Bytes(), err
}
