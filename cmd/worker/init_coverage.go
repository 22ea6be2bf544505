package main

import (
	"bytes"
	"regexp"

	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/config/profile"
)

var (
	variableUse = regexp.MustCompile(`\$\{[\w:./~ -]+\}`)
	// address finds the line of a target's base_url, or of its MCP server's url.
	address = regexp.MustCompile(`(?m)^(    base_url|      url): .*$`)
)

// countCoverage loads the new file and counts its operations, as "check" will. Its variables are not set yet, so they get stand-ins.
// A draft has been loaded part by part, and may be too large to load again in passing.
func (c newConfig) countCoverage(settles bool) (coverage profile.Coverage, err error) {
	if c.Draft != nil && settles {
		return c.Draft.Coverage.WithSettlesIn(), nil
	} else if c.Draft != nil {
		return c.Draft.Coverage, nil
	}
	text := address.ReplaceAll(c.text, []byte("$1: https://service.invalid"))
	text = variableUse.ReplaceAllFunc(text, func(use []byte) []byte {
		if bytes.HasSuffix(use, []byte("_URL}")) {
			return []byte("https://service.invalid")
		}
		return []byte("stand-in")
	})
	cfg, err := config.Parse("init", text)
	if err != nil {
		return coverage, err
	}
	for _, t := range cfg.Targets {
		for _, o := range t.Operations {
			coverage.Add(o)
		}
	}
	return coverage, nil
}
