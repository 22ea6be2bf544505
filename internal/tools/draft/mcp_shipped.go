package draft

import (
	"cmp"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/profiles"
)

// For a server that has a shipped profile, the draft takes that profile's operations, and guesses only for the other tools.
// The command, the descriptions and the schemas are still those of the server at hand.

// shippedTarget is the part of a shipped profile that a draft takes.
type shippedTarget struct {
	name string
	// settings are the target's keys that are about the server's behavior, such as concurrency.
	settings   []entry
	operations []shippedOperation
}

type shippedOperation struct {
	name string
	keys map[string]yaml.Node
	// needs is read from the same keys.
	needs struct {
		Kind                task.Kind
		Description         string
		Schema              struct{ Required []string }
		Write, Lookup, Read struct{ Tool string }
	}
}

// shippedKeyOrder lists the keys that are taken, in the order of a profile.
var shippedKeyOrder = []string{
	"kind", "risk", "require", "resource_key", "ordered", "duplicate_window", "settles_in", "write", "lookup", "read", "compare", "result",
}

// loadShipped gives an empty target for a server that has no profile.
func loadShipped(server Server) (shippedTarget, error) {
	p, known := profiles.ForMCPServer(server.Name, server.Tools)
	if !known {
		return shippedTarget{}, nil
	}
	var file struct {
		Targets map[string]map[string]yaml.Node
	}
	if err := yaml.Unmarshal(p.Text, &file); err != nil {
		return shippedTarget{}, fmt.Errorf("the profile %s: %w", p.Name, err)
	}
	keys, shipped := file.Targets[p.Name], shippedTarget{name: p.Name}
	for _, key := range []string{"concurrency", "rate"} {
		if value, given := keys[key]; given {
			shipped.settings = append(shipped.settings, pair(key, expanded(&value)))
		}
	}
	for named := range slices.Chunk(keys["operations"].Content, 2) {
		o := shippedOperation{name: named[0].Value}
		for _, into := range []any{&o.keys, &o.needs} {
			if err := named[1].Decode(into); err != nil {
				return shippedTarget{}, fmt.Errorf("the profile %s: %w", p.Name, err)
			}
		}
		shipped.operations = append(shipped.operations, o)
	}
	return shipped, nil
}

// operationsFor gives the operations that write with a tool. There are none if this version of the server has other
// arguments for it, or lacks a reader that one of them needs.
func (s shippedTarget) operationsFor(w *tool, readers []*tool) (found []*operation) {
	lacksArgument := func(name string) bool { return w.input.fields[name] == nil }
	lacksReader := func(name string) bool {
		return name != "" && !slices.ContainsFunc(readers, func(r *tool) bool { return r.Name == name })
	}
	for _, o := range s.operations {
		if o.needs.Write.Tool != w.Name {
			continue
		}
		if slices.ContainsFunc(o.needs.Schema.Required, lacksArgument) || lacksReader(o.needs.Lookup.Tool) || lacksReader(o.needs.Read.Tool) {
			return nil
		}
		found = append(found, o.forTool(w, s.name))
	}
	return found
}

// forTool describes the operation as the server does its tool, unless it is one of several for that tool.
func (s shippedOperation) forTool(w *tool, name string) *operation {
	o := &operation{about: w.about(), kind: cmp.Or(s.needs.Kind, task.Create), approval: w.approval()}
	if s.name != w.Name {
		o.name, o.description = s.name, s.needs.Description
	}
	for _, key := range shippedKeyOrder {
		if value, given := s.keys[key]; given {
			o.shipped = append(o.shipped, pair(key, expanded(&value)))
		}
	}
	// The comments of a shipped profile say what supports its guarantees. A draft points there.
	o.shipped[0].comment = "From the ready profile. \"worker init - --profile " + name + "\" shows its reasons."
	return o
}

// expanded copies YAML with each alias replaced by what it stands for, since the anchor may not be taken.
func expanded(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return expanded(n.Alias)
	}
	copied := *n
	copied.Anchor, copied.FootComment, copied.Content = "", "", nil
	if copied.Style == yaml.FoldedStyle {
		copied.Style = yaml.LiteralStyle // the encoder adds blank lines to folded text
	}
	for _, child := range n.Content {
		copied.Content = append(copied.Content, expanded(child))
	}
	return &copied
}
