// Package wrapped is the worker behind "worker wrap". Its profile is drafted from the server's tools, or taken
// from the user's configuration as far as that goes.
package wrapped

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writeproof/writeproof/internal/api/wrap"
	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/config/secret"
	"github.com/writeproof/writeproof/internal/config/source"
	"github.com/writeproof/writeproof/internal/service/calls"
	"github.com/writeproof/writeproof/internal/service/operators"
	"github.com/writeproof/writeproof/internal/target"
	"github.com/writeproof/writeproof/internal/task/canon"
	"github.com/writeproof/writeproof/internal/tools/draft"
	"github.com/writeproof/writeproof/internal/worker/desktop"
)

// margin is short, since all workers of a desktop read one clock, and a model waits for it after an unclear send.
const margin = 250 * time.Millisecond

// Worker implements wrap.Worker.
type Worker struct {
	*desktop.Desktop
	// Address says how the server is reached. Its Target is empty until the server has given its name, unless the user has.
	Address draft.MCPOptions
	// Own is the user's configuration, or nil.
	Own   *config.Config
	Agent string
}

// ownTarget is the user's profile for the server, or nil.
func (w *Worker) ownTarget() *profile.Target {
	if w.Own == nil {
		return nil
	}
	return w.Own.Targets[w.Address.Target]
}

// IsRead lets the user's profile overrule the server's word and the tool's name.
func (w *Worker) IsRead(server string, tool *mcp.Tool) bool {
	own := w.ownTarget()
	if own == nil {
		return draft.IsQuery(server, tool)
	}
	if len(operationsOf(own, tool.Name)) > 0 {
		return false
	}
	for _, q := range own.Queries {
		// A query with arguments of its own says nothing of other calls, such as of a tool that runs any SQL.
		if q.Tool == tool.Name && takesToolsArguments(q.Body) && q.Body != nil {
			return true
		}
	}
	return draft.IsQuery(server, tool)
}

// Serve drafts the profile, and puts it in force.
func (w *Worker) Serve(ctx context.Context, server wrap.Server, transport target.Transport) (wrap.Profile, error) {
	address := w.Address
	address.Target = cmp.Or(address.Target, targetName(server.Name, address))
	text, err := draft.ForWrap(draft.Server(server), address)
	if err != nil {
		return nil, fmt.Errorf("cannot draft a profile for the server: %w", err)
	}
	cfg, err := config.Parse("the drafted profile", text)
	if err != nil {
		return nil, fmt.Errorf("cannot draft a profile for the server: %w", err)
	}
	cfg.Margin = margin
	drafted := cfg.Targets[address.Target]
	drafted.Finish(margin, cfg.Retention)
	for _, o := range drafted.Operations {
		o.Unattended = true
	}

	served := drafted
	if own := w.ownTarget(); own != nil {
		served = merged(own, drafted)
	}
	served.Wrapped = true
	if w.Own != nil {
		cfg = new(*w.Own)
	}
	// The configuration's other targets are not this process's to serve.
	cfg.Targets = map[string]*profile.Target{served.Name: served}
	noteSecrets(served, os.Environ(), address.Headers)
	if err := w.Desktop.Serve(ctx, cfg, target.WithTransport(transport)); err != nil {
		return nil, err
	}
	p := picker{target: served, own: w.ownTarget(), agent: w.Agent, client: target.New(served, target.WithTransport(transport))}
	return p.pick, nil
}

// merged adds the drafted operations of the tools that the user's profile says nothing about.
func merged(own, drafted *profile.Target) *profile.Target {
	both := *own
	both.Secrets.AddAll(drafted.Secrets) // those of the command line
	both.Operations = maps.Clone(own.Operations)
	for name, o := range drafted.Operations {
		if len(operationsOf(own, o.Write.Tool)) > 0 {
			continue
		}
		for both.Operations[name] != nil {
			name += "_"
		}
		o.Name, both.Operations[name] = name, o
	}
	return &both
}

// noteSecrets keeps the credentials that the server gets from the environment and in headers out of the store.
func noteSecrets(t *profile.Target, environment []string, headers []draft.Variable) {
	for _, variable := range environment {
		name, value, _ := strings.Cut(variable, "=")
		t.NoteEmbeddedSecrets(value)
		// Variables such as PWD and SSH_AUTH_SOCK are named like credentials, and hold paths that results are about.
		_, err := os.Stat(value)
		if (secret.IsCredential(name) || secret.IsCapability(name)) && len(value) >= secret.MinGuessed && err != nil {
			t.Secrets.Add(value)
		}
	}
	// A profile hides a long variable in any header. On a command line, the shell may have expanded it already.
	for _, header := range headers {
		if len(header.Value) >= source.LongValue {
			t.Secrets.Add(header.Value)
		}
	}
	t.Secrets.Pin()
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9_]+`)

// targetName is the same for each session with one server, and tells it from a server of the same name that has other data.
func targetName(server string, address draft.MCPOptions) string {
	folder, _ := os.Getwd() // without one, the command alone tells
	where := []any{folder, address.URL}
	for _, word := range address.Command {
		where = append(where, word)
	}
	name := strings.Trim(fmt.Sprintf("%.48s", notInName.ReplaceAllString(server, "-")), "-")
	_, hash, _ := strings.Cut(canon.Sum(where), ":")
	return fmt.Sprintf("%s-%.8s", cmp.Or(name, "mcp"), hash)
}

// Services implements wrap.Worker.
func (w *Worker) Services(ctx context.Context) (*calls.Service, *operators.Service, error) {
	running, err := w.Worker(ctx)
	if err != nil {
		return nil, nil, err
	}
	return running.Calls, running.Operators, nil
}
