// Package source reads the YAML of a configuration strictly, and reports every fault with its file and line.
package source

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const maxFaults = 200

// Fault is one thing that is wrong with a configuration.
type Fault struct {
	File    string
	Line    int
	Message string
}

// Faults is the error for a configuration that was read and is wrong.
type Faults []Fault

// Error gives one line per fault, as file:line: message.
func (faults Faults) Error() string {
	lines := make([]string, len(faults))
	for i, f := range faults {
		lines[i] = fmt.Sprintf("%s:%d: %s", f.File, f.Line, f.Message)
	}
	return strings.Join(lines, "\n")
}

type file struct {
	faults  *Faults
	name    string
	size    int
	entries int
}

// Read calls visit with each YAML document in the text, and adds the faults that are found to the list.
func (faults *Faults) Read(name string, text []byte, visit func(Node)) {
	f, before := &file{faults: faults, name: name, size: len(text)}, len(*faults)
	for dec := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := dec.Decode(&document); err != nil {
			if !errors.Is(err, io.EOF) {
				f.syntax(err, text)
			}
			break
		}
		for _, top := range document.Content {
			visit(Node{file: f}.child("the configuration", top.Line, top))
		}
	}
	slices.SortStableFunc((*faults)[before:], func(a, b Fault) int { return cmp.Compare(a.Line, b.Line) })
}

var (
	yamlLine   = regexp.MustCompile(`^line (\d+): (.*)`)
	yamlAnchor = regexp.MustCompile(`unknown anchor '(.*)' referenced`)
)

func (f *file) syntax(err error, text []byte) {
	at, cause := Node{file: f, line: 1}, strings.TrimPrefix(err.Error(), "yaml: ")
	if m := yamlLine.FindStringSubmatch(cause); m != nil {
		at.line, _ = strconv.Atoi(m[1])
		cause = m[2]
	}
	if m := yamlAnchor.FindStringSubmatch(cause); m != nil { // the name may be a password that starts with *
		before, _, _ := bytes.Cut(text, []byte("*"+m[1]))
		at.line, cause = bytes.Count(before, []byte("\n"))+1, "an alias has no anchor"
	}
	at.Fail("not valid YAML: %s. Check the indentation, and put quotes around a value with any of { } [ ] , : # *.", cause)
}

// ReadFile reads a file of at most limit bytes.
func ReadFile(name string, limit int) ([]byte, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, int64(limit)+1))
	if len(text) > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %d KiB", name, limit>>10)
	}
	return text, err
}
