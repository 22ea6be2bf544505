package main

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/writeproof/writeproof/internal/api/report"
	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/service/operators"
	"github.com/writeproof/writeproof/internal/tools/draft"
	"github.com/writeproof/writeproof/profiles"
)

//go:embed starter.yaml
var starter []byte

func initCommand(g *globals) *cobra.Command {
	var name, settlesIn, proxy string
	var list, force bool
	var drafting draftFlags
	cmd := &cobra.Command{
		Use:   "init [FILE] [-- COMMAND...]",
		Short: "Write a configuration: an example, a ready profile, or a draft for your API or MCP server",
		Long: "Write a commented configuration to FILE: by default " + defaultConfig + `, and standard output for -.
With --openapi, --mcp or --mcp-url it is a draft, with an operation for each write or tool.

With --proxy it also has a proxy and an agent's token. An SDK then changes only its address and its key.`,
		Example: `  worker init
  worker init --list
  worker init --profile gitea
  worker init --profile gitea --proxy 127.0.0.1:8431
  worker init --name memory --mcp -- npx -y @modelcontextprotocol/server-memory
  worker init --name shop --openapi shop.yaml --header 'Authorization: Bearer ${SHOP_TOKEN}'`,
		RunE: func(cmd *cobra.Command, args []string) error {
			args, err := drafting.check(cmd, args)
			if err != nil {
				return err
			}
			if list {
				return g.printProfiles(cmd.OutOrStdout())
			}
			file := newConfig{File: defaultConfig, text: starter, forHost: drafting.fromMCP()}
			if len(args) == 1 {
				file.File = args[0]
			}
			for _, p := range profiles.List() {
				if p.Name == name {
					file.text = p.Text
				}
			}
			if drafting.wanted() {
				d, credentials, err := drafting.draft(cmd, file.File)
				if err != nil {
					return err
				}
				file.Draft, file.text, file.summary = d, d.YAML, draftSummary(d, credentials)
			}
			if settlesIn != "" {
				if file.text, err = withSettlesIn(file.text, settlesIn); err != nil {
					return err
				}
			}
			if proxy != "" {
				if err := file.addProxy(proxy); err != nil {
					return err
				}
			}
			if file.Coverage, err = file.countCoverage(settlesIn != ""); err != nil {
				return err
			}
			if file.File == "-" {
				fmt.Fprint(cmd.ErrOrStderr(), file.summary, file.Proxy, file.Coverage)
				_, err := cmd.OutOrStdout().Write(file.text)
				return err
			}
			if err := file.write(force); err != nil {
				return err
			}
			return g.printWritten(cmd.OutOrStdout(), file)
		},
	}
	var names []string
	for _, p := range profiles.List() {
		names = append(names, p.Name)
	}
	choiceFlag(cmd, &name, "profile", "start from the ready profile of this `NAME`: "+strings.Join(names, ", "), names)
	parsedFlag(cmd, &settlesIn, "settles-in", "state that this `DURATION` after a request's timeout its write shows or never will, so that a lost one is sent again", parseSettlesIn)
	parsedFlag(cmd, &proxy, "proxy", "take requests in the API's own protocol at `ADDR`, such as 127.0.0.1:8431", parseListen)
	cmd.Flags().BoolVar(&list, "list", false, "list the ready profiles")
	cmd.Flags().BoolVar(&force, "force", false, "replace the file if it exists")
	drafting.register(cmd)
	cmd.MarkFlagsMutuallyExclusive("proxy", "mcp", "mcp-url")
	return cmd
}

// newConfig is the file that "init" writes. Its exported fields are the command's JSON output.
type newConfig struct {
	File string `json:"file"`
	*draft.Draft
	Coverage profile.Coverage `json:"coverage"`
	Proxy    *proxySettings   `json:"proxy,omitempty"`

	text    []byte
	summary string
	// forHost is true if the next step is to put the file into an MCP host's configuration.
	forHost bool
}

// write replaces an existing file only if forced. Otherwise it fails, unless that file already holds the same text.
// Only the owner can read the file: no rule can tell every credential in a command line, and more are typed in later.
func (c newConfig) write(force bool) error {
	if err := os.MkdirAll(filepath.Dir(c.File), 0o700); err != nil {
		return err
	}
	flags := os.O_WRONLY | os.O_CREATE | os.O_EXCL
	if force {
		flags = os.O_WRONLY | os.O_CREATE | os.O_TRUNC
	}
	file, err := os.OpenFile(c.File, flags, 0o600)
	if errors.Is(err, fs.ErrExist) {
		if there, _ := os.ReadFile(c.File); bytes.Equal(there, c.text) {
			return os.Chmod(c.File, 0o600)
		}
		return fmt.Errorf("%s exists, and was left as it is.\nName another file, or replace it with --force", c.File)
	} else if err != nil {
		return err
	}
	info, err := file.Stat()
	if err == nil && info.Mode().IsRegular() {
		err = file.Chmod(0o600) // a file that is replaced would keep its mode
	}
	if err == nil {
		_, err = file.Write(c.text)
	}
	return errors.Join(err, file.Close())
}

func (g *globals) printWritten(w io.Writer, c newConfig) error {
	if g.json {
		return report.JSON(w, c)
	}
	if c.forHost {
		return printHostEntry(w, c)
	}
	path, config := report.Line(c.File), ""
	if path != defaultConfig {
		config = " --config " + path
	}
	_, err := fmt.Fprintf(w, "%s%s is ready to edit. Then:\n\n  worker check%s\n  worker run%[3]s\n\n%s%s", c.summary, path, config, c.Proxy, c.Coverage)
	return err
}

func (g *globals) printProfiles(w io.Writer) error {
	type listed struct {
		Name    string `json:"name"`
		Summary string `json:"summary"`
	}
	var all []listed
	var t report.Table
	t.Row("PROFILE", "SUMMARY")
	for _, p := range profiles.List() {
		all = append(all, listed{p.Name, p.Summary})
		t.Row(p.Name, p.Summary)
	}
	if g.json {
		return report.JSONArray(w, operators.Each(all))
	}
	_, err := io.WriteString(w, t.String())
	return err
}
