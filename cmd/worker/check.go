package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/writeproof/writeproof/internal/api/report"
	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/service/operators"
	"github.com/writeproof/writeproof/internal/target"
	"github.com/writeproof/writeproof/internal/task/intent"
)

func checkCommand(g *globals) *cobra.Command {
	var configs []string
	var agent, user, name, file string
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Check a configuration, and say what it guarantees",
		Long: `Check a configuration, and say for each operation what is guaranteed and what would go to review.
If it has "agents", say what each agent may use. For a proxy, say which requests reach which operation.
With --intent, print the request that each intent of the file would make, with secrets masked.
With --user-id, ask the source of each user_token for that user's token.
Nothing is written, and NATS is not needed. An MCP server is started or contacted, to list its tools.`,
		Example: `  worker check --config targets/
  worker check --target blog --intent post.json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if file != "" && name == "" {
				return usageError("--intent needs --target: an intent does not name its target.")
			}
			cfg, err := loadConfig(configs)
			if err != nil {
				return err
			}
			targets := cfg.Targets
			if len(targets) == 0 {
				return errors.New(noTargets + `. "worker init -" prints an example`)
			}
			if name != "" {
				t, err := namedTarget(cfg, name)
				if err != nil {
					return err
				}
				targets = map[string]*profile.Target{name: t}
			}
			if err := checkProfiles(cmd.Context(), cmd.ErrOrStderr(), targets, user); err != nil {
				return err
			}
			err = checkUser(cmd.Context(), cmd.ErrOrStderr(), targets, user)
			if err != nil && file == "" {
				return err
			}
			if err != nil { // the requests can be shown without a token
				fmt.Fprintln(cmd.ErrOrStderr(), "Warning:", report.Lines(err.Error()))
			}
			if file == "" {
				fmt.Fprint(cmd.ErrOrStderr(), idlePatterns(cfg))
				return g.printExplanations(cmd.OutOrStdout(), targets, describeAgents(cfg))
			}
			entries, err := readIntentsFor(cmd, file, user)
			if err != nil {
				return err
			}
			previews, err := previewAll(cmd, targets[name], cmp.Or(agent, "agent"), entries)
			if err != nil {
				return err
			}
			return g.printPreviews(cmd.OutOrStdout(), previews)
		},
	}
	configFlag(cmd, &configs)
	parsedFlag(cmd, &name, "target", "look at this `TARGET` only", parseName)
	parsedFlag(cmd, &file, "intent", "print the requests for the intents in `FILE`; - is standard input", parseText)
	parsedFlag(cmd, &agent, "agent", "with --intent: the `AGENT`, on which the token depends (default: agent)", parseName)
	userFlag(cmd, &user, "check as this end `USER`, whose token is fetched")
	return cmd
}

func namedTarget(cfg *config.Config, name string) (*profile.Target, error) {
	if cfg.Targets[name] == nil {
		return nil, fmt.Errorf("the configuration has no target %q. It has: %s", name, cmp.Or(strings.Join(sortedNames(cfg.Targets), ", "), "none"))
	}
	return cfg.Targets[name], nil
}

func sortedNames[T any](m map[string]T) []string { return slices.Sorted(maps.Keys(m)) }

type explained struct {
	Target    string `json:"target"`
	Operation string `json:"operation"`
	// Proxy is the request that reaches the operation through its target's proxy, if any does.
	Proxy string `json:"proxy,omitempty"`
	profile.Explanation
}

func (g *globals) printExplanations(w io.Writer, targets map[string]*profile.Target, agents string) error {
	var all []explained
	var coverage profile.Coverage
	for _, name := range sortedNames(targets) {
		operations, requests := targets[name].Operations, proxiedRequests(targets[name])
		for _, operation := range sortedNames(operations) {
			all = append(all, explained{name, operation, requests[operation], targets[name].Explain(operation)})
			coverage.Add(operations[operation])
		}
	}
	if g.json {
		return report.JSONArray(w, operators.Each(all))
	}
	var out strings.Builder
	list := func(title string, sentences []string) {
		if len(sentences) > 0 {
			out.WriteString("  " + title + "\n")
		}
		for _, sentence := range sentences {
			out.WriteString("    - " + report.Line(sentence) + "\n")
		}
	}
	for _, e := range all {
		fmt.Fprintf(&out, "%s / %s (%s, %s risk)\n", e.Target, report.Line(e.Operation), e.Kind, e.Risk)
		list("Guaranteed", e.Guaranteed)
		list("Goes to a person", e.Review)
		list("Mind", e.Notes)
		out.WriteString("\n")
	}
	for _, name := range sortedNames(targets) {
		out.WriteString(describeProxy(targets[name]))
	}
	out.WriteString(agents)
	_, err := fmt.Fprintf(w, "%sThe configuration is valid: %s, %s.\n%s", &out, report.Count(len(targets), "target"), report.Count(len(all), "operation"), coverage)
	return err
}

// preview is what a worker would do with an intent.
type preview struct {
	Key           string `json:"key"`
	Operation     string `json:"operation"`
	Fingerprint   string `json:"fingerprint"`
	NeedsApproval bool   `json:"needs_approval"`
	Expired       bool   `json:"expired"`
	ResourceKey   string `json:"resource_key,omitempty"`
	// WaitsFor holds the keys of the dependencies. If Unfilled, the request needs their values and is left out.
	WaitsFor []string       `json:"waits_for,omitempty"`
	Unfilled bool           `json:"-"`
	Request  target.Request `json:"request,omitzero"`
}

func previewAll(cmd *cobra.Command, t *profile.Target, agent string, entries []entry) ([]preview, error) {
	c := target.New(t)
	defer c.Close()
	var previews []preview
	var faults []string
	for _, e := range entries {
		p, err := previewOne(cmd, c, t.Name, agent, e.raw)
		if errors.Is(err, target.ErrUnknownOperation) {
			err = fmt.Errorf("%s has no operation %q. It has: %s", t.Name, p.Operation, strings.Join(sortedNames(t.Operations), ", "))
		}
		if err != nil {
			faults = append(faults, fmt.Sprintf("the intent on line %d: %v", e.line, err))
		}
		previews = append(previews, p)
	}
	if len(faults) > 0 {
		return nil, errors.New(someOf(faults))
	}
	return previews, nil
}

func previewOne(cmd *cobra.Command, c *target.Client, name, agent string, raw []byte) (preview, error) {
	in, err := intent.Parse(raw)
	if err != nil {
		return preview{}, err
	}
	p := preview{Key: in.Key, Operation: in.Operation, Fingerprint: in.Fingerprint(name), Expired: in.ExpiredAt(time.Now())}
	write, err := c.Bind(agent, in, p.Fingerprint)
	p.WaitsFor = in.Dependencies()
	_, p.Unfilled = errors.AsType[*target.UnfilledError](err)
	if p.Unfilled {
		return p, nil
	} else if err != nil {
		return p, err
	}
	if write.CallsTool() {
		if err := write.Prepare(cmd.Context()); err != nil {
			return p, err
		}
	}
	if err := write.CheckCompares(); err != nil {
		fmt.Fprintf(cmd.ErrOrStderr(), "Warning: for %q, %s.\n", in.Key, report.Line(err.Error()))
	}
	p.NeedsApproval, p.ResourceKey = write.Plan().NeedsApproval, write.Plan().ResourceKey
	p.Request, err = write.Preview()
	return p, err
}

func (g *globals) printPreviews(w io.Writer, previews []preview) error {
	for _, p := range previews {
		var err error
		if g.json {
			err = report.JSON(w, p)
		} else {
			_, err = io.WriteString(w, p.text())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p preview) text() string {
	if p.Unfilled {
		return fmt.Sprintf("%q would wait for %q. Its request depends on values from their verdicts, and cannot be checked yet.\n\n", p.Key, p.WaitsFor)
	}
	fate := "would send"
	switch {
	case p.Expired:
		fate = "has expired. In time it would have sent"
	case p.NeedsApproval:
		fate = "would wait for approval, and then send"
	case len(p.WaitsFor) > 0:
		fate = fmt.Sprintf("would wait for %q, and then send", p.WaitsFor)
	}
	lines := []string{report.Line(p.Request.Method + " " + p.Request.URL)}
	for _, name := range sortedNames(p.Request.Header) {
		lines = append(lines, report.Line(name+": "+p.Request.Header[name]))
	}
	request := strings.Join(append(lines, "", report.Lines(p.Request.Body)), "\n")
	return fmt.Sprintf("%q %s:\n\n%s\n", p.Key, fate, report.Indent("  ", request))
}
