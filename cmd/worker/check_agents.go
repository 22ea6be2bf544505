package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/api/catalog"
	"github.com/writeproof/writeproof/internal/api/report"
	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/config/profile"
)

// usable lists all that "agents" can allow: the operations and queries, and the unlisted requests to a proxy.
func usable(cfg *config.Config) []wire.Operation {
	all := catalog.Describe(cfg)
	for _, name := range sortedNames(cfg.Targets) {
		proxy := cfg.Targets[name].Proxy
		if proxy != nil {
			all = append(all, wire.Operation{Target: name, Name: profile.UnlistedRead})
		}
		if proxy != nil && proxy.Unlisted == profile.SendUnlisted {
			all = append(all, wire.Operation{Target: name, Name: profile.UnlistedWrite})
		}
	}
	return all
}

// describeAgents says what each agent may do. It is empty for a configuration without "agents".
func describeAgents(cfg *config.Config) string {
	if cfg.Agents == nil {
		return ""
	}
	var out strings.Builder
	all := usable(cfg)
	describe := func(who, agent string) {
		if quota := cfg.Agents.For(agent).Quota; quota.Count > 0 {
			who += " (quota " + quota.Text + ")"
		}
		allowed := catalog.AllowedTo(agent, cfg.Agents, all)
		if len(allowed) == 0 {
			fmt.Fprintf(&out, "%s may use nothing.\n\n", who)
			return
		}
		fmt.Fprintf(&out, "%s may use:\n", who)
		for _, o := range allowed {
			fmt.Fprintf(&out, "  %s.%s\n", o.Target, report.Line(o.Name))
		}
		out.WriteString("\n")
	}
	for _, agent := range sortedNames(cfg.Agents) {
		if agent != config.OtherAgents {
			describe("Agent "+agent, agent)
		}
	}
	describe("Each other agent", config.OtherAgents)
	return out.String()
}

// idlePatterns warns of each pattern that matches no operation or query. That is not an error, since
// the target may be in another worker's configuration.
func idlePatterns(cfg *config.Config) string {
	var out strings.Builder
	all := usable(cfg)
	for _, agent := range sortedNames(cfg.Agents) {
		for _, p := range cfg.Agents[agent].Allow {
			if p.Place != "" && !slices.ContainsFunc(all, func(o wire.Operation) bool { return p.Matches(o.Target, o.Name) }) {
				fmt.Fprintf(&out, "Warning: %s: the pattern %q of %q matches nothing. A pattern is target.operation, where * stands for any text.\n", p.Place, p.Text, agent)
			}
		}
	}
	return out.String()
}
