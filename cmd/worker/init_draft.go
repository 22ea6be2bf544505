package main

import (
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/writeproof/writeproof/internal/api/report"
	"github.com/writeproof/writeproof/internal/config/secret"
	"github.com/writeproof/writeproof/internal/config/source"
	"github.com/writeproof/writeproof/internal/tools/draft"
)

// draftFlags are the flags with which "init" drafts a profile.
type draftFlags struct {
	name, openAPI, baseURL, mcpURL string
	headers, env                   []string
	only                           *regexp.Regexp
	mcp                            bool
	// command is what follows "--".
	command []string
}

func (f *draftFlags) register(cmd *cobra.Command) {
	parsedFlag(cmd, &f.name, "name", "for a draft: the `NAME` by which agents will know the target", parseName)
	parsedFlag(cmd, &f.openAPI, "openapi", "draft from the Swagger or OpenAPI document in `FILE`; - is standard input", parseText)
	parsedFlag(cmd, &f.baseURL, "base-url", "with --openapi: the API's whole `URL`, base path included", parseAddress)
	cmd.Flags().BoolVar(&f.mcp, "mcp", false, "draft from the MCP server whose command follows --")
	cmd.Flags().StringArrayVar(&f.env, "env", nil, "with --mcp: give the server the variable `NAME[=VALUE]`; without a value, the worker's own")
	parsedFlag(cmd, &f.mcpURL, "mcp-url", "draft from the MCP server at `URL`", parseAddress)
	cmd.Flags().StringArrayVar(&f.headers, "header", nil, "send this `'Name: value'` with every request; ${NAME} in it is read by the worker")
	parsedFlag(cmd, &f.only, "only", "draft only the operations whose names match `REGEX`", regexp.Compile)
	cmd.MarkFlagsMutuallyExclusive("openapi", "mcp", "mcp-url", "profile")
}

func (f *draftFlags) wanted() bool { return f.openAPI != "" || f.fromMCP() }

func (f *draftFlags) fromMCP() bool { return f.mcp || f.mcpURL != "" }

// check refuses flags that would have no effect. It takes the server's command from the arguments, and returns the rest.
func (f *draftFlags) check(cmd *cobra.Command, args []string) ([]string, error) {
	const anySource = "--openapi, --mcp or --mcp-url"
	for _, flag := range []struct {
		name, needs string
		usable      bool
	}{
		{"name", anySource, f.wanted()},
		{"only", anySource, f.wanted()},
		{"header", "--openapi or --mcp-url", f.wanted() && !f.mcp},
		{"base-url", "--openapi", f.openAPI != ""},
		{"env", "--mcp", f.mcp},
	} {
		if cmd.Flags().Changed(flag.name) && !flag.usable {
			return nil, usageError("--%s needs %s.", flag.name, flag.needs)
		}
	}
	if dash := cmd.ArgsLenAtDash(); f.mcp && dash >= 0 {
		args, f.command = args[:dash], args[dash:]
	}
	switch {
	case f.mcp && (len(f.command) == 0 || f.command[0] == ""):
		return nil, usageError("--mcp needs the server's command after --, as in: worker init --name memory --mcp -- mcp-server-memory")
	case f.wanted() && f.name == "":
		return nil, usageError("A draft needs --name: the name by which agents will know the target.")
	}
	if len(args) > 1 {
		return nil, usageError("%q takes one argument at most: the file to write.", cmd.CommandPath())
	}
	return args, nil
}

func parseAddress(text string) (string, error) {
	if u, err := url.Parse(text); !strings.Contains(text, "${") && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https") {
		return "", errors.New("use an address that starts with http:// or https://")
	}
	return text, nil
}

var headerName = regexp.MustCompile("^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")

// parseHeaders never repeats a header in an error, since it may hold a credential.
func parseHeaders(lines []string) ([]draft.Variable, error) {
	var headers []draft.Variable
	for _, line := range lines {
		name, value, _ := strings.Cut(line, ":")
		h := draft.Variable{Name: strings.TrimSpace(name), Value: strings.TrimSpace(value)}
		if !headerName.MatchString(h.Name) || h.Value == "" || !source.ValidHeaderValue(h.Value) {
			return nil, usageError("Write each --header on one line, as 'Name: value'. Single quotes keep the shell from expanding a ${NAME} in it.")
		}
		if slices.ContainsFunc(headers, func(other draft.Variable) bool { return strings.EqualFold(other.Name, h.Name) }) {
			return nil, usageError("--header gives %s twice.", h.Name)
		}
		headers = append(headers, h)
	}
	return headers, nil
}

// draft makes the draft that the flags ask for. It also names the values in it that look like credentials.
func (f *draftFlags) draft(cmd *cobra.Command, file string) (d *draft.Draft, credentials []string, err error) {
	headers, err := parseHeaders(f.headers)
	if err != nil {
		return nil, nil, err
	}
	env, err := parseEnv(f.env)
	if err != nil {
		return nil, nil, err
	}
	for _, v := range slices.Concat(headers, env) {
		if secret.IsCredential(v.Name) && !strings.Contains(v.Value, "${") {
			credentials = append(credentials, v.Name)
		}
	}
	credentials = append(credentials, credentialArguments(f.command)...)
	if f.fromMCP() {
		d, err = draftFromServer(cmd.Context(), file, draft.MCPOptions{
			Target: f.name, Command: withAbsolutePaths(f.command), Env: env, URL: f.mcpURL, Headers: headers, Only: f.only,
		})
	} else {
		d, err = f.fromOpenAPI(cmd.InOrStdin(), headers)
	}
	return d, credentials, err
}

const draftMemoryLimit = 380 << 20

func (f *draftFlags) fromOpenAPI(document io.Reader, headers []draft.Variable) (*draft.Draft, error) {
	if strings.HasPrefix(f.openAPI, "http://") || strings.HasPrefix(f.openAPI, "https://") {
		return nil, usageError("--openapi takes a file, and loads nothing from the network. Download the document first.")
	}
	if f.openAPI != "-" {
		file, err := os.Open(f.openAPI)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		document = file
	}
	// Drafting makes much garbage. It is collected seldom, to save time, until a large document nears the limit.
	limit, percent := debug.SetMemoryLimit(draftMemoryLimit), debug.SetGCPercent(300)
	defer debug.SetMemoryLimit(limit)
	defer debug.SetGCPercent(percent)
	d, err := draft.FromOpenAPI(document, draft.OpenAPIOptions{Target: f.name, BaseURL: f.baseURL, Headers: headers, Only: f.only})
	if err != nil {
		return nil, fmt.Errorf("cannot draft from %s: %w", f.openAPI, err)
	}
	return d, nil
}

// draftSummary says how much was drafted, and what was not.
func draftSummary(d *draft.Draft, credentials []string) string {
	var out strings.Builder
	fmt.Fprintf(&out, "Drafted %s.", report.Count(len(d.Operations), "operation"))
	if len(d.Queries) > 0 {
		fmt.Fprintf(&out, " Queries: %d.", len(d.Queries))
	}
	out.WriteString("\n")
	if len(d.Skipped) > 0 {
		out.WriteString("Not drafted:\n")
	}
	for _, s := range d.Skipped {
		out.WriteString("  " + report.Line(s.Name+": "+s.Reason) + "\n")
	}
	if len(d.Variables) > 0 {
		fmt.Fprintf(&out, "The API requires headers. Before a worker starts, set %s.\n", strings.Join(d.Variables, ", "))
	}
	for _, name := range credentials {
		fmt.Fprintf(&out, "The draft holds the value of %s. To keep a credential out of the file, replace it there with ${NAME} or ${file:PATH}.\n", report.Line(name))
	}
	return out.String()
}
