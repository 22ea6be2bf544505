package httpapi

import (
	"context"
	"net/http"
	"sync"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/api/mcptools"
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
		agent, p := a.acting(c)
		if p != nil {
			return p
		}
		server, ok := servers.Load(c.member.Name)
		if !ok {
			server, _ = servers.LoadOrStore(c.member.Name, a.mcpServer(c.member.Name))
		}
		server.(*mcptools.HTTPServer).Serve(w, c.Request, agent, c.body)
		return nil
	}
}

func (a *API) mcpServer(name string) *mcptools.HTTPServer {
	return mcptools.NewHTTP(name, a.Service, mcptools.Options{
		Wait: mcptools.DefaultWait, Version: a.Version, Log: a.Log,
		ConsoleURL: func() string { return a.Config().PublicURL },
		Operations: func(context.Context) ([]wire.Operation, error) { return a.Catalog.For(name), nil },
	})
}
