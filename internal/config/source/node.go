package source

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"go.yaml.in/yaml/v3"

	"github.com/writeproof/writeproof/internal/config/duration"
	"github.com/writeproof/writeproof/internal/config/expr"
)

// maxEntries bounds the work that aliases and merge keys can multiply. A file may also have as many entries as it has room for.
const maxEntries = 1_000_000

type expression struct {
	text  string
	scope expr.Scope
}

// compiled holds the latest expressions. A profile of a large API repeats a few of them thousands of times.
var compiled, _ = lru.New[expression, *expr.Expr](4096) // it fails only for a size below 1

// Node is a YAML value with its key and place. Reading it notes any fault and gives a default, so
// that one pass finds every fault.
type Node struct {
	*yaml.Node // nil if the key is not there
	file       *file
	Key        string
	line       int
}

// Place is the file and line, as file:line.
func (n Node) Place() string { return n.file.name + ":" + strconv.Itoa(n.line) }

// Fail records a fault at the node's line.
func (n Node) Fail(format string, args ...any) {
	fault := Fault{File: n.file.name, Line: n.line, Message: fmt.Sprintf(format, args...)}
	if all := n.file.faults; len(*all) < maxFaults && !slices.Contains(*all, fault) {
		*all = append(*all, fault)
	}
}

// Checkpoint returns a function that reports whether no fault has been found since this call.
func (n Node) Checkpoint() (clean func() bool) {
	before := len(*n.file.faults)
	return func() bool { return len(*n.file.faults) == before && before < maxFaults }
}

// Raw is the scalar as it was written. It tells an explicit null from a key with no value.
func (n Node) Raw() string {
	if n.Node == nil {
		return ""
	}
	return n.Value
}

// Items lists the values of a sequence. Faults in them are reported under the given name.
func (n Node) Items(name string) []Node {
	items := make([]Node, len(n.Content))
	for i, item := range n.Content {
		items[i] = n.child(name, item.Line, item)
	}
	return items
}

// Given is false for a key that is missing or null.
func (n Node) Given() bool { return n.Node != nil && n.ShortTag() != "!!null" }

func (n Node) child(key string, line int, value *yaml.Node) Node {
	if value != nil && value.Kind == yaml.AliasNode {
		value = value.Alias
	}
	return Node{Node: value, file: n.file, Key: key, line: line}
}

// Entries lists a mapping's values, with merge keys resolved.
func (n Node) Entries() []Node { return n.merged(nil) }

func (n Node) merged(within []*yaml.Node) []Node {
	switch {
	case !n.Given():
		return nil
	case n.Kind != yaml.MappingNode:
		n.Fail("%s must be a mapping. Write it as lines of \"name: value\".", n.Key)
		return nil
	case slices.Contains(within, n.Node):
		n.Fail("this merge key refers to its own mapping. Remove it.")
		return nil
	}
	if n.file.entries += len(n.Content); n.file.entries > maxEntries+n.file.size/2 {
		Node{file: n.file, line: 1}.Fail("aliases expand to more than %d entries. Use fewer of them.", maxEntries)
		return nil
	}
	var own, inherited []Node
	lines := map[string]int{}
	for i := 0; i+1 < len(n.Content); i += 2 {
		key := n.child("", 0, n.Content[i])
		entry := n.child(key.Value, n.Content[i].Line, n.Content[i+1])
		first, repeated := lines[entry.Key]
		switch {
		case key.Kind != yaml.ScalarNode:
			entry.Fail("a key must be plain text. Put quotes around a value that starts with a brace.")
		case key.ShortTag() == "!!merge" && entry.Kind == yaml.SequenceNode:
			for _, item := range entry.Content {
				inherited = append(inherited, n.child(entry.Key, entry.line, item).merged(append(within, n.Node))...)
			}
		case key.ShortTag() == "!!merge":
			inherited = append(inherited, entry.merged(append(within, n.Node))...)
		case repeated:
			entry.Fail("%q is already given on line %d. Keep one of the two.", SafeKey(entry.Key), first)
		default:
			lines[entry.Key] = entry.line
			own = append(own, entry)
		}
	}
	for _, entry := range inherited {
		if _, overridden := lines[entry.Key]; !overridden {
			lines[entry.Key] = entry.line
			own = append(own, entry)
		}
	}
	return own
}

// SafeKey cuts a key where a missing space or colon has joined it to its value, which may be a secret.
func SafeKey(key string) string {
	if i := strings.IndexAny(key, ":= "); i >= 0 {
		return key[:i+1] + "…"
	}
	return key
}

// Fields reads a mapping with fixed keys. The result has a node for each, given or not.
// Keys that start with "x-" are left alone: they are a place for anchors.
func (n Node) Fields(keys ...string) map[string]Node {
	fields := make(map[string]Node, len(keys))
	for _, key := range keys {
		fields[key] = n.child(key, n.line, nil)
	}
	for _, entry := range n.Entries() {
		if _, known := fields[entry.Key]; known {
			fields[entry.Key] = entry
		} else if !strings.HasPrefix(entry.Key, "x-") {
			entry.unknown(n.Key, keys)
		}
	}
	return fields
}

func (n Node) unknown(parent string, keys []string) {
	switch near := nearest(n.Key, keys); {
	case near != "":
		n.Fail("unknown key %q in %s. Did you mean %q?", SafeKey(n.Key), parent, near)
	case parent == "basic_auth": // the key may be the tail of a password
		n.Fail("unknown key in basic_auth. It takes user and password; put quotes around a value with a comma.")
	default:
		n.Fail("unknown key %q in %s. It takes %s.", SafeKey(n.Key), parent, strings.Join(keys, ", "))
	}
}

// nearest gives the key that word is most likely a misspelling of, if any.
func nearest(word string, keys []string) string {
	best, least := "", min(3, len(word)/2+1)
	for _, key := range keys {
		if d := distance(strings.ToLower(word), key); d < least {
			best, least = key, d
		}
	}
	return best
}

// distance is the Levenshtein distance, in bytes.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}

// Text reads a scalar, and reports whether there is one.
func (n Node) Text() (string, bool) {
	switch {
	case !n.Given():
		return "", false
	case n.Kind != yaml.ScalarNode:
		n.Fail("%s must be a single value. If it starts with { or [, put it in single quotes.", SafeKey(n.Key))
		return "", false
	case !strings.HasPrefix(n.ShortTag(), "!!"):
		n.Fail("%s starts with a YAML tag. Put a value that starts with ! in quotes.", SafeKey(n.Key))
		return "", false
	}
	return n.Value, true
}

// Bool reads true or false.
func (n Node) Bool(fallback bool) bool {
	text, ok := n.Text()
	if !ok {
		return fallback
	}
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true
	case "false", "no", "off":
		return false
	}
	n.Fail("%s is %.64q. Write true or false.", n.Key, text)
	return fallback
}

// Count reads a whole number from 1 to most.
func (n Node) Count(fallback, most int) int {
	text, ok := n.Text()
	if !ok {
		return fallback
	}
	count, err := strconv.Atoi(text)
	if err != nil || count < 1 || count > most {
		n.Fail("%s is %.64q. Write a whole number from 1 to %d.", n.Key, text, most)
		return fallback
	}
	return count
}

// Duration reads a duration of least or more.
func (n Node) Duration(fallback, least time.Duration) time.Duration {
	text, ok := n.Text()
	if !ok {
		return fallback
	}
	d, err := duration.Parse(text)
	switch {
	case err != nil:
		n.Fail("%s: %v.", n.Key, err)
	case d < least:
		n.Fail("%s is %s. Make it %s or more.", n.Key, text, duration.Format(least))
	default:
		return d
	}
	return fallback
}

// Choice reads one of the choices, in any letter case.
func Choice[T ~string](n Node, fallback T, choices ...T) T {
	text, ok := n.Text()
	if !ok {
		return fallback
	}
	names := make([]string, len(choices))
	for i, c := range choices {
		if names[i] = string(c); strings.EqualFold(text, names[i]) {
			return c
		}
	}
	n.Fail("%s is %.64q. Write one of %s.", n.Key, text, strings.Join(names, ", "))
	return fallback
}

// Expr compiles the node's text as a jq expression. It returns nil if there is none.
func (n Node) Expr(scope expr.Scope) *expr.Expr {
	text, ok := n.Text()
	if !ok {
		return nil
	}
	return n.Compile(text, scope)
}

// Compile compiles another text, and reports its faults at this node.
func (n Node) Compile(text string, scope expr.Scope) *expr.Expr {
	key := expression{text, scope}
	if e, ok := compiled.Get(key); ok {
		return e
	}
	e, err := expr.Compile(text, scope)
	if err == nil {
		compiled.Add(key, e)
	} else {
		n.Fail("%s is not a valid jq expression: %v. Correct it; a literal string needs both quotes, as in '\"text\"'.", n.Key, err)
	}
	return e
}
