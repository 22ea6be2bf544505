package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/writeproof/writeproof/internal/api/report"
	"github.com/writeproof/writeproof/internal/config/secret"
	"github.com/writeproof/writeproof/internal/target"
	"github.com/writeproof/writeproof/internal/tools/draft"
)

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// parseEnv reads each --env. A name alone becomes a reference, so that the value stays out of the file.
func parseEnv(settings []string) ([]draft.Variable, error) {
	var env []draft.Variable
	for _, setting := range settings {
		name, value, hasValue := strings.Cut(setting, "=")
		if !variableName.MatchString(name) {
			return nil, usageError("Write each --env as NAME=VALUE, or as NAME to pass on the worker's own variable.")
		}
		if !hasValue {
			value = "${" + name + "}"
		}
		env = append(env, draft.Variable{Name: name, Value: value})
	}
	return env, nil
}

// withAbsolutePaths rewrites the words of a command that name files here, since a host starts the worker in any folder.
func withAbsolutePaths(command []string) []string {
	command = slices.Clone(command)
	for i, word := range command {
		// A program without a separator is looked up in PATH. An argument such as "stdio" may be a file's name by chance.
		looksLikePath := filepath.Base(word) != word || i > 0 && strings.Contains(word, ".")
		if _, err := os.Stat(word); err != nil || !looksLikePath || filepath.IsAbs(word) {
			continue
		}
		if path, err := filepath.Abs(word); err == nil {
			command[i] = path
		}
	}
	return command
}

// credentialArguments names the parts of a command that seem to carry a credential: a flag such as --api-key,
// an assignment such as TOKEN=…, a header, or a URL with a password.
func credentialArguments(command []string) (names []string) {
	for i, word := range command {
		name, hasValue := word, strings.HasPrefix(word, "-") && i+1 < len(command)
		if end := strings.IndexAny(word, "=:"); end >= 0 {
			name, hasValue = word[:end], true
		}
		if u, err := url.Parse(word); err == nil && u.User != nil {
			names = append(names, "the user in a "+u.Scheme+" URL")
		} else if hasValue && secret.IsCredential(name) {
			names = append(names, name)
		}
	}
	return names
}

// draftFromServer lists the server's tools, and calls none of them.
func draftFromServer(ctx context.Context, file string, options draft.MCPOptions) (*draft.Draft, error) {
	server, err := options.Profile(file)
	if err != nil {
		return nil, fmt.Errorf("cannot draft from the MCP server: %w", err)
	}
	name, tools, err := target.DescribeServer(ctx, server)
	if err != nil {
		return nil, fmt.Errorf("cannot draft from the MCP server: %w", err)
	}
	return draft.FromServer(draft.Server{Name: name, Tools: tools}, options)
}

// printHostEntry shows what takes the place of the server in a host's configuration.
func printHostEntry(w io.Writer, c newConfig) error {
	program, programErr := os.Executable()
	config, configErr := filepath.Abs(c.File)
	entry, err := json.Marshal(struct {
		Command string   `json:"command"`
		Args    []string `json:"args"`
	}{program, []string{"mcp", "--agent", "assistant", "--config", config}})
	if err := errors.Join(programErr, configErr, err); err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "%s%s is ready. In your MCP host's configuration, replace the server's entry with:\n\n  %s\n\n%s",
		c.summary, report.Line(c.File), report.Line(string(entry)), c.Coverage)
	return err
}
