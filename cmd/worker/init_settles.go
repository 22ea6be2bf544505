package main

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/writeproof/writeproof/internal/config/duration"
)

// parseSettlesIn gives the duration as a profile spells it.
func parseSettlesIn(text string) (string, error) {
	d, err := duration.Parse(text)
	return duration.Format(d), err
}

// withSettlesIn adds settles_in to the one target of a configuration that "init" writes. It inserts a
// line, because encoding the YAML again would lose the file's layout.
func withSettlesIn(text []byte, settlesIn string) ([]byte, error) {
	var file struct{ Targets yaml.Node }
	head, _, _ := bytes.Cut(text, []byte("\n    operations:\n")) // those of a draft can be many megabytes
	if err := yaml.Unmarshal(head, &file); err != nil {
		return nil, err
	}
	if len(file.Targets.Content) != 2 || len(file.Targets.Content[1].Content) == 0 {
		return nil, errors.New("--settles-in needs a configuration with one target")
	}
	name, firstKey := file.Targets.Content[0], file.Targets.Content[1].Content[0]
	line := strings.Repeat(" ", firstKey.Column-1) + "settles_in: " + settlesIn +
		"  # GUARANTEE: this long after a request's timeout, its write shows or never will\n"
	lines := bytes.SplitAfter(text, []byte("\n"))
	return bytes.Join(slices.Insert(lines, name.Line, []byte(line)), nil), nil
}
