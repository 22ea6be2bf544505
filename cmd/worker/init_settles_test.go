package main

import (
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/writeproof/writeproof/profiles"
)

func TestInitWritesSettlesInForTheTarget(t *testing.T) {
	term := terminal{t: t}.typing(smallDocument)
	sources := [][]string{nil, {"--name", "api", "--openapi", "-"}}
	for _, p := range profiles.List() {
		sources = append(sources, []string{"--profile", p.Name})
	}
	for _, source := range sources {
		var file struct {
			Targets map[string]struct {
				SettlesIn string `yaml:"settles_in"`
			}
		}
		printed := term.run(exitDone, append([]string{"init", "-", "--settles-in", "120s"}, source...)...)
		term.must(yaml.Unmarshal([]byte(printed.stdout), &file))
		if len(file.Targets) != 1 {
			t.Errorf("%v gives %d targets", source, len(file.Targets))
		}
		for _, target := range file.Targets {
			if target.SettlesIn != "2m" {
				t.Errorf("%v gives settles_in %q", source, target.SettlesIn)
			}
		}
	}
	term.wantText(term.run(exitUsage, "init", "-", "--settles-in", "soon").stderr, "--settles-in")
}
