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
	// schemaBlock finds an operation's or a query's schema in a draft. Schemas are most of its size, and count for nothing here.
	schemaBlock = regexp.MustCompile(`(?m)^ {8}schema:.*\n(?:(?: {10}.*)?\n)*`)
)

// countCoverage loads the new file and counts its operations, as "check" will. Its variables are not set yet, so they get stand-ins.
func (c newConfig) countCoverage() (coverage profile.Coverage, err error) {
	text := c.text
	if c.Draft != nil {
		text = schemaBlock.ReplaceAll(text, nil)
	}
	text = address.ReplaceAll(text, []byte("$1: https://service.invalid"))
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
