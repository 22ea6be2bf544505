package profile

import (
	"cmp"

	"go.yaml.in/yaml/v3"

	"github.com/writeproof/writeproof/internal/config/source"
)

// ArrayStyle is how an array is written in a query or a form.
type ArrayStyle string

// The styles.
const (
	Repeat   ArrayStyle = "repeat"   // a=1&a=2
	Brackets ArrayStyle = "brackets" // a[]=1&a[]=2
	Indexes  ArrayStyle = "indexes"  // a[0]=1&a[1]=2
	Comma    ArrayStyle = "comma"    // a=1,2
	Space    ArrayStyle = "space"
	Pipe     ArrayStyle = "pipe"
	Tab      ArrayStyle = "tab"
)

var delimiters = map[ArrayStyle]string{Comma: ",", Space: " ", Pipe: "|", Tab: "\t"}

// Delimiter is empty unless the style joins all items into one value.
func (s ArrayStyle) Delimiter() string { return delimiters[s] }

// Arrays is a request's "arrays": one style for all of them, or a style by name.
type Arrays struct {
	all    ArrayStyle
	byName map[string]ArrayStyle
}

// InQuery is the style of the query value with that name.
func (a Arrays) InQuery(name string) ArrayStyle { return cmp.Or(a.byName[name], a.all, Repeat) }

// InForm is the style of the arrays in, and below, the form's member with that name.
func (a Arrays) InForm(name string) ArrayStyle { return cmp.Or(a.byName[name], a.all, Indexes) }

func readArrays(n source.Node) Arrays {
	if !n.Given() || n.Kind != yaml.MappingNode {
		return Arrays{all: readArrayStyle(n)}
	}
	byName := map[string]ArrayStyle{}
	for _, entry := range n.Entries() {
		byName[entry.Key] = readArrayStyle(entry)
	}
	return Arrays{byName: byName}
}

func readArrayStyle(n source.Node) ArrayStyle {
	return source.Choice(n, "", Repeat, Brackets, Indexes, Comma, Space, Pipe, Tab)
}

// describe is for the digest. It is nil if the request has no "arrays".
func (a Arrays) describe() any {
	if a.all != "" {
		return string(a.all)
	}
	if len(a.byName) == 0 {
		return nil
	}
	styles := map[string]any{}
	for name, style := range a.byName {
		styles[name] = string(style)
	}
	return styles
}
