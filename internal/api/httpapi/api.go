// Package httpapi serves agents over HTTP: the API under /v1/, its description at
// /openapi.json, and MCP at /mcp. Nothing here approves, resolves or replays.
package httpapi

import (
	_ "embed"
	"math"
	"net/http"
	"strings"

	"github.com/rs/zerolog"

	"github.com/writeproof/writeproof/internal/api/catalog"
	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/limit"
	"github.com/writeproof/writeproof/internal/service/agents"
)

//go:embed openapi.json
var openAPI []byte

// Options says what the API works with.
type Options struct {
	Service *agents.Service
	// Config gives the configuration in force.
	Config  func() *config.Config
	Catalog *catalog.Catalog
	Version string
	Log     zerolog.Logger
}

// API is safe for concurrent use.
type API struct {
	Options
	openRequests, openStreams *limit.Pool
	memory                    *limit.Memory
}

// New returns an API that has no request open.
func New(options Options) *API {
	return &API{
		Options: options, memory: limit.NewMemory(memoryPatience),
		openRequests: limit.NewPool(math.MaxInt64, maxOpenRequests), openStreams: limit.NewPool(math.MaxInt64, maxOpenStreams),
	}
}

// call is a request whose token is known and whose body has been read.
type call struct {
	*http.Request
	member config.Member
	// user is the end user that the header names, or "".
	user string
	body []byte
}

// handler answers a call, or returns the problem to answer it with.
type handler func(http.ResponseWriter, call) *problem

// Mount adds the routes to a mux.
func (a *API) Mount(mux *http.ServeMux) {
	for path, h := range map[string]handler{
		"/v1/targets/{target}/intents":         only(http.MethodPost, forAgents(a.submit)),
		"/v1/targets/{target}/queries/{query}": only(http.MethodPost, forAgents(a.runQuery)),
		"/v1/cancel":                           only(http.MethodPost, forAgents(a.cancel)),
		"/v1/tasks/{task}":                     only(http.MethodGet, a.showTask),
		"/v1/tasks":                            only(http.MethodGet, a.findTask),
		"/v1/operations":                       only(http.MethodGet, a.listOperations),
		"/v1/verdicts":                         only(http.MethodGet, a.streamVerdicts),
		"/v1/":                                 noRoute,
		"/openapi.json":                        only(http.MethodGet, describe),
		"/mcp":                                 only(http.MethodPost, forAgents(a.mcpHandler())),
	} {
		mux.Handle(path, a.authenticate(h))
	}
}

// only checks the method here and not in the mux, so that the token is checked first.
func only(method string, next handler) handler {
	return func(w http.ResponseWriter, c call) *problem {
		if c.Method != method {
			w.Header().Set("Allow", method)
			return fail(methodNotAllowed, "this path takes only %s", method)
		}
		return next(w, c)
	}
}

func noRoute(_ http.ResponseWriter, c call) *problem {
	if strings.HasPrefix(c.URL.Path, "/v1/targets/") {
		return fail(notFound, "there is no such path: intents go to /v1/targets/{target}/intents, and queries to /v1/targets/{target}/queries/{query}")
	}
	return fail(notFound, "there is no such path: /openapi.json lists them")
}

func describe(w http.ResponseWriter, _ call) *problem {
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(openAPI) // the caller has gone
	return nil
}

func (a *API) listOperations(w http.ResponseWriter, c call) *problem {
	if _, p := c.query(); p != nil {
		return p
	}
	operations := a.Catalog.Operations()
	if c.member.Role == config.RoleAgent {
		operations = a.Catalog.For(c.member.Name)
	}
	writeJSON(w, http.StatusOK, "application/json", catalog.Reply(operations))
	return nil
}
