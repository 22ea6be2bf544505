package httpapi

import (
	"context"
	"net/http"
	"sync"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/api/mcptools"
	"github.com/writeproof/writeproof/internal/service/agents"
)

// mcpHandler serves MCP with no sessions: each request is judged by its own token, and any worker
// behind a load balancer can take it.
func (a *API) mcpHandler() handler {
	var servers sync.Map // from an agent's name to its *mcptools.HTTPServer
	origins := http.NewCrossOriginProtection()
	return func(w http.ResponseWriter, c call) *problem {
		if err := origins.Check(c.Request); err != nil {
			return fail(forbidden, "%v", err)
		}
		server, ok := servers.Load(c.member.Name)
		if !ok {
			agent, err := a.Service.Agent(c.member.Name)
			if err != nil {
				return fail(forbidden, "%v", err)
			}
			server, _ = servers.LoadOrStore(c.member.Name, a.mcpServer(c.member.Name, agent))
		}
		server.(*mcptools.HTTPServer).Serve(w, c.Request, c.body)
		return nil
	}
}

func (a *API) mcpServer(name string, agent *agents.Agent) *mcptools.HTTPServer {
	return mcptools.NewHTTP(name, a.Service, mcptools.Options{
		Agent: agent, Wait: mcptools.DefaultWait, Version: a.Version, Log: a.Log,
		ConsoleURL: func() string { return a.Config().PublicURL },
		Operations: func(context.Context) ([]wire.Operation, error) { return a.Catalog.For(name), nil },
	})
}
