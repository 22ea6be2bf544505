package main

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// "init" changes a configuration by inserting lines, because encoding the YAML again would lose the file's layout.

// onlyTarget is the one target of a configuration that "init" writes. Lines count from 1.
type onlyTarget struct {
	// BaseURL is as it is written, and empty for an MCP server.
	BaseURL string `yaml:"base_url"`

	// sectionLine has "targets:", and nameLine the target's name.
	sectionLine, nameLine int
	// indent is that of the target's settings.
	indent int
}

func findOnlyTarget(text []byte) (onlyTarget, error) {
	var file yaml.Node
	head, _, _ := bytes.Cut(text, []byte("\n    operations:\n")) // those of a draft can be many megabytes
	if err := yaml.Unmarshal(head, &file); err != nil {
		return onlyTarget{}, err
	}
	for section := range slices.Chunk(file.Content[0].Content, 2) {
		key, targets := section[0], section[1].Content
		if key.Value != "targets" || len(targets) != 2 || len(targets[1].Content) == 0 {
			continue
		}
		name, settings := targets[0], targets[1]
		target := onlyTarget{sectionLine: key.Line, nameLine: name.Line, indent: settings.Content[0].Column - 1}
		err := settings.Decode(&target)
		return target, err
	}
	return onlyTarget{}, errors.New("the configuration must have one target")
}

// withSetting puts a line before the target's other settings.
func (t onlyTarget) withSetting(text []byte, line string) []byte {
	return insertLines(text, t.nameLine, strings.Repeat(" ", t.indent)+line+"\n")
}

func insertLines(text []byte, afterLine int, more string) []byte {
	lines := bytes.SplitAfterN(text, []byte("\n"), afterLine+1)
	return bytes.Join(slices.Insert(lines, afterLine, []byte(more)), nil)
}
