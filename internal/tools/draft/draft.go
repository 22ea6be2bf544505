// Package draft writes a first profile from an OpenAPI document or from the tools of an MCP server.
//
// A draft declares no guarantee, and a comment marks each guess. A wrong guess may cost a review. It must never
// keep a write from being sent, or confirm one that was not made.
package draft

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/config/source"
	"github.com/writeproof/writeproof/internal/task"
)

// maxDraftBytes is the size of the largest configuration file that a worker reads.
const maxDraftBytes = 16 << 20

// Draft is a configuration file with one target, and a summary of what is in it.
type Draft struct {
	YAML       []byte    `json:"-"`
	Operations []Drafted `json:"operations"`
	Queries    []string  `json:"queries,omitempty"`
	Skipped    []Skipped `json:"skipped,omitempty"`
	// Variables names the environment variables that stand for headers which the API requires.
	Variables []string `json:"variables,omitempty"`
	// Coverage counts the operations, under a target that has no settles_in.
	Coverage profile.Coverage `json:"-"`
}

// Drafted summarizes one operation of a draft.
type Drafted struct {
	Name string    `json:"name"`
	Kind task.Kind `json:"kind"`
	// Verified is true if the operation has a read or a lookup with which to check its writes.
	Verified bool `json:"verified"`
}

// Skipped is an operation or a tool that could not be drafted.
type Skipped struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

// Variable is a header or an environment variable as the user gave it. A ${NAME} in its value stays a reference.
type Variable struct{ Name, Value string }

// builder collects the operations and queries of a draft.
type builder struct {
	Draft
	// placeholder is an address of the right kind for trying one operation at a time. The real one may name unset variables.
	placeholder entry
	// variables holds the environment variables that the draft has made up.
	variables map[string]bool
	// operations and queries are kept as text, which takes a small part of the memory that YAML's nodes do.
	operations, queries []byte
}

func (b *builder) skip(name, reason string) {
	b.Skipped = append(b.Skipped, Skipped{Name: name, Reason: reason})
}

func (b *builder) addOperation(o *operation) {
	text, err := b.loadable("operations", &o.about, o.entry)
	if err != nil && o.verified() {
		o.lookup, o.read, o.compare, o.unverified = nil, nil, nil, "its read could not be drafted: "+err.Error()
		text, err = b.loadable("operations", &o.about, o.entry)
	}
	if err != nil {
		b.skip(o.name, err.Error())
		return
	}
	b.operations = append(b.operations, text...)
	b.Operations = append(b.Operations, Drafted{Name: o.name, Kind: o.kind, Verified: o.verified()})
}

func (b *builder) addQuery(q *query) {
	text, err := b.loadable("queries", &q.about, q.entry)
	if err != nil {
		b.skip(q.name, err.Error())
		return
	}
	b.queries, b.Queries = append(b.queries, text...), append(b.Queries, q.name)
}

// loadable renders an operation or a query, and loads it as a worker would, so that one odd part of a
// document cannot make the whole draft invalid. It gives up the schema before it gives up the operation.
func (b *builder) loadable(section string, a *about, render func() entry) ([]byte, error) {
	text, err := b.load(section, render())
	if err == nil || a.schema == nil {
		return text, err
	}
	schema, note := a.schema, a.schemaNote
	a.schema, a.schemaNote = nil, "No schema: "+err.Error()
	if text, err = b.load(section, render()); err != nil {
		a.schema, a.schemaNote = schema, note
	}
	return text, err
}

var variableUse = regexp.MustCompile(`\$\{\w+\}`)

// load gives the entry's lines, indented as they stand in the draft. It counts an operation that loads.
func (b *builder) load(section string, e entry) ([]byte, error) {
	text, err := encode(configuration("draft", b.placeholder, pair(section, mapping(e))))
	if err != nil {
		return nil, err
	}
	filled := variableUse.ReplaceAllFunc(text, func(use []byte) []byte {
		if b.variables[string(use[2:len(use)-1])] {
			return []byte("value")
		}
		return use
	})
	cfg, err := config.Parse("draft", filled)
	if faults, ok := errors.AsType[source.Faults](err); ok {
		return nil, errors.New(faults[0].Message)
	}
	if err != nil {
		return nil, err
	}
	for _, o := range cfg.Targets["draft"].Operations {
		b.Coverage.Add(o)
	}
	_, lines, _ := bytes.Cut(text, sectionHead(section))
	return lines, nil
}

func sectionHead(section string) []byte { return []byte("    " + section + ":\n") }

func configuration(target string, entries ...entry) *yaml.Node {
	return mapping(pair("targets", mapping(pair(target, mapping(entries...)))))
}

var errDraftTooLarge = fmt.Errorf("the draft is larger than the %d MiB that a worker reads. Pick fewer operations with --only", maxDraftBytes>>20)

func (b *builder) size() int { return len(b.operations) + len(b.queries) }

// finish writes the file. Origin completes "A draft from", and settings are the target's own keys.
func (b *builder) finish(target, origin string, settings ...entry) (*Draft, error) {
	if b.size() == 0 {
		return nil, fmt.Errorf("nothing could be drafted:\n%s", strings.Join(b.skippedLines(), "\n"))
	}
	head := []string{
		"A draft from " + origin + ". It runs as it is.",
		"",
		`Each guess has a comment that starts with "Guess". Try them on a test account with "worker probe".`,
		"No guarantee is declared, so a write whose response is lost is never sent again without a person.",
		"Remove the operations and queries that your agents do not need: each one is a tool that a model has to read.",
	}
	for _, name := range slices.Sorted(maps.Keys(b.variables)) {
		if use := []byte("${" + name + "}"); bytes.Contains(b.operations, use) || bytes.Contains(b.queries, use) {
			b.Variables = append(b.Variables, name)
		}
	}
	if len(b.Variables) > 0 {
		head = append(append(head, "", "The API requires headers whose values the worker reads from these environment variables:"), b.Variables...)
	}
	if len(b.Skipped) > 0 {
		head = append(append(head, "", "Not drafted:"), b.skippedLines()...)
	}
	// A comment on a setting that has no value needs a key after it.
	root := configuration(target, append(settings, pair("operations", scalar("")))...)
	text, err := encode(&yaml.Node{Kind: yaml.DocumentNode, HeadComment: comment(head...), Content: []*yaml.Node{root}})
	if err != nil {
		return nil, err
	}
	b.YAML = text[:bytes.LastIndex(text, []byte("    operations:"))]
	if len(b.operations) > 0 {
		b.YAML = slices.Concat(b.YAML, sectionHead("operations"), b.operations)
	}
	if len(b.queries) > 0 {
		b.YAML = slices.Concat(b.YAML, sectionHead("queries"), b.queries)
	}
	if len(b.YAML) > maxDraftBytes {
		return nil, errDraftTooLarge
	}
	return &b.Draft, nil
}

func (b *builder) skippedLines() []string {
	lines := make([]string, len(b.Skipped))
	for i, s := range b.Skipped {
		lines[i] = "- " + s.Name + ": " + s.Reason
	}
	return lines
}

func variables(list []Variable) *yaml.Node {
	entries := make([]entry, len(list))
	for i, v := range list {
		entries[i] = pair(v.Name, scalar(v.Value))
	}
	return mapping(entries...)
}

// literal escapes text for a place where a profile would expand ${NAME}. Without it, a document could
// have the worker send one of its environment variables or files to the document's own server.
func literal(text string) string { return strings.ReplaceAll(text, "${", "$${") }
