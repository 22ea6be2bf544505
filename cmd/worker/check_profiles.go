package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writeproof/writeproof/internal/api/report"
	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/target"
)

// checkProfiles looks for mistakes that do not keep a worker from starting. It prints warnings, and
// fails if an operation could never work.
func checkProfiles(ctx context.Context, stderr io.Writer, targets map[string]*profile.Target, user string) error {
	var faults []string
	for _, name := range sortedNames(targets) {
		t := targets[name]
		warnings := slices.Clone(t.Warnings)
		for _, operation := range sortedNames(t.Operations) {
			if err := t.Operations[operation].CheckCompare(); err != nil {
				faults = append(faults, fmt.Sprintf("%s: %v.", t.Source, err))
			}
		}
		if t.MCP != nil && t.UserToken != nil && user == "" {
			warnings = append(warnings, fmt.Sprintf("%s: the tools of %s were not checked, since listing them needs --user-id.", t.Source, name))
		} else if t.MCP != nil {
			// The server may only be reachable from where the worker runs.
			if tools, err := target.ListToolsFor(ctx, t, user); err != nil {
				warnings = append(warnings, fmt.Sprintf("%s: the tools of %s were not checked: %v.", t.Source, name, err))
			} else {
				faults = append(faults, missingTools(t, tools)...)
			}
		}
		for _, warning := range warnings {
			fmt.Fprintln(stderr, "Warning:", report.Line(warning))
		}
	}
	if len(faults) > 0 {
		return errors.New(strings.Join(faults, "\n"))
	}
	return nil
}

// checkUser fails if a target with user_token has no token for the user. Without a user it does nothing.
func checkUser(ctx context.Context, stderr io.Writer, targets map[string]*profile.Target, user string) (faults error) {
	for _, name := range sortedNames(targets) {
		t := targets[name]
		if user == "" || t.UserToken == nil {
			continue
		}
		if err := target.CheckUser(ctx, t, user); err != nil {
			faults = errors.Join(faults, fmt.Errorf("%s: %s has no token for the user %q: %w", t.Source, name, user, err))
			continue
		}
		fmt.Fprintf(stderr, "%s has a token for the user %q.\n", name, user)
	}
	return faults
}

func missingTools(t *profile.Target, tools []*mcp.Tool) (faults []string) {
	listed := map[string]bool{}
	for _, tool := range tools {
		listed[tool.Name] = true
	}
	check := func(user string, r *profile.Request) {
		if !listed[r.Tool] {
			faults = append(faults, fmt.Sprintf("%s: %s calls the tool %q, which the MCP server does not list. It has: %.500s",
				t.Source, user, r.Tool, strings.Join(sortedNames(listed), ", ")))
		}
	}
	for _, name := range sortedNames(t.Operations) {
		for _, r := range t.Operations[name].Requests() {
			check(name, r)
		}
	}
	for _, name := range sortedNames(t.Queries) {
		check(name, &t.Queries[name].Request)
	}
	return faults
}
