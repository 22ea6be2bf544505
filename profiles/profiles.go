// Package profiles holds the ready configurations for real services that "worker init" writes out.
package profiles

import (
	"embed"
	"io/fs"
	"strings"
)

//go:embed *.yaml
var files embed.FS

// Profile is a complete, commented configuration for one service.
type Profile struct {
	// Name is the file's name less ".yaml", and the name of the target in it.
	Name string
	// Summary is the comment on the file's first line.
	Summary string
	Text    []byte
}

// List returns every profile, by name.
func List() []Profile {
	// Reading what is compiled in cannot fail.
	entries, _ := fs.ReadDir(files, ".")
	var all []Profile
	for _, entry := range entries {
		text, _ := files.ReadFile(entry.Name())
		first, _, _ := strings.Cut(string(text), "\n")
		all = append(all, Profile{
			Name:    strings.TrimSuffix(entry.Name(), ".yaml"),
			Summary: strings.TrimSpace(strings.TrimPrefix(first, "#")),
			Text:    text,
		})
	}
	return all
}
