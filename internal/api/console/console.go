// Package console is the web console for reviewers and operators. It renders its pages on the
// server, and lists and decides through the service, as the command line does. Apart from the links that
// it has printed, it keeps no state of its own, so any worker can answer any request.
package console

import (
	"context"
	"crypto/rand"
	"html/template"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/consumer/flow"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/service/operators"
)

// Options says what the console works on.
type Options struct {
	Store   *kv.Store
	Service *operators.Service
	// Config returns the configuration in force.
	Config func() *config.Config
	Log    zerolog.Logger
	// Owner is the user who started the worker. If it is set, a link signs them in while access lists no person.
	Owner string
}

// Console is an http.Handler for every path that nothing else serves.
type Console struct {
	Options
	board     *flow.Board
	decider   *operators.Decider
	templates *template.Template
	// ownerToken signs the owner's sessions, and is shown to nobody. It is made at each start, and is empty if there is no owner.
	ownerToken string
	links      *links
	mux        *http.ServeMux
	// sameOrigin is the mux behind the check that a request comes from the console's own pages.
	sameOrigin http.Handler
}

// New returns a console. Its replays and discards need Run.
func New(options Options) (c *Console, err error) {
	c = &Console{Options: options, board: flow.NewBoard(options.Store), decider: operators.NewDecider(options.Service), links: newLinks(), mux: http.NewServeMux()}
	if c.templates, err = c.parseTemplates(); err != nil {
		return nil, err
	}
	if c.Owner != "" {
		c.ownerToken = rand.Text()
	}

	for pattern, page := range map[string]func(*visit) error{
		"GET /{$}":                     c.inbox,
		"GET /next":                    c.next,
		"GET /tasks":                   c.search,
		"GET /tasks/{task}":            c.task,
		"GET /tasks/{task}/alerts":     c.alerts,
		"POST /tasks/{task}/check":     c.check,
		"GET /dead-letters":            c.groups,
		"GET /dead-letters/list":       c.letters,
		"GET /dead-letters/confirm":    c.confirm,
		"GET /dead-letters/jobs/{job}": c.progress,
		"GET /overview":                c.overview,
		"GET /backlog":                 c.backlog,
		"GET /queued":                  c.queued,
		"GET /pulse":                   c.pulse,
		"/":                            func(*visit) error { return refusal{http.StatusNotFound, "There is no such page."} },
	} {
		c.mux.Handle(pattern, c.serve(c.signedIn(config.RoleViewer, c.connected(page))))
	}
	for path, change := range map[string]func(*visit) error{
		"/tasks/{task}/decision":        c.decide,
		"/queued/cancel":                c.cancelQueued,
		"/dead-letters/jobs":            c.startBatch,
		"/dead-letters/jobs/{job}/stop": c.stopBatch,
		"/targets/{target}/pause":       c.pause,
		"/targets/{target}/resume":      c.resume,
	} {
		c.mux.Handle("POST "+path, c.serve(c.signedIn(config.RoleReviewer, c.connected(change))))
		c.mux.Handle("GET "+path, c.serve(backToForm))
	}
	c.mux.Handle("GET /tasks/{task}/check", c.serve(backToForm))
	c.mux.Handle("GET /sign-in", c.serve(c.followLink))
	c.mux.Handle("POST /sign-in", c.serve(c.signIn))
	c.mux.Handle("POST /sign-out", c.serve(c.signOut))

	protection := http.NewCrossOriginProtection()
	protection.SetDenyHandler(c.serve(func(*visit) error {
		return refusal{http.StatusForbidden, "This request came from another site, so it was refused. Nothing was applied."}
	}))
	c.sameOrigin = protection.Handler(c.mux)
	return c, nil
}

// Run carries on replays and discards, also those that other workers started, until the context ends.
func (c *Console) Run(ctx context.Context) {
	log := c.Log.Sample(&zerolog.BurstSampler{Burst: 1, Period: time.Minute})
	c.decider.RunBatches(ctx, func(err error) {
		log.Warn().Err(err).Msg("cannot carry on the console's replays and discards; trying again")
	})
}

func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("Content-Security-Policy", policy)
	h.Set("Cache-Control", "no-store")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cross-Origin-Opener-Policy", "same-origin")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	// With no-referrer a browser sends its own forms with a null Origin, which would be refused.
	h.Set("Referrer-Policy", "same-origin")

	// A proxy may also rewrite Host, which then no longer matches the Origin of the console's own forms.
	handler, public := c.sameOrigin, c.publicURL()
	if public.Host != "" && r.Header.Get("Origin") == public.Scheme+"://"+public.Host {
		handler = c.mux
	}
	// A proxy removes the path of public_url. A request that comes to the worker directly still has it.
	if _, pattern := c.mux.Handler(r); pattern == "/" && public.Path != "" && strings.HasPrefix(r.URL.Path, public.Path+"/") {
		handler = http.StripPrefix(public.Path, handler)
	}
	handler.ServeHTTP(w, r)
}

func (c *Console) publicURL() *url.URL {
	public, _ := url.Parse(c.Config().PublicURL) // it was checked when the configuration was loaded
	return public
}

// root is the path of public_url, which goes before every address that the console gives out.
func (c *Console) root() string { return c.publicURL().EscapedPath() }

// connected fails at once while NATS is away. Otherwise each read would wait for its timeout.
func (c *Console) connected(page func(*visit) error) func(*visit) error {
	return func(v *visit) error {
		if c.Store.Conn.IsConnected() {
			return page(v)
		} else if v.Method == http.MethodPost {
			return refusal{http.StatusServiceUnavailable, "The worker cannot reach NATS. Nothing was applied."}
		}
		return refusal{http.StatusServiceUnavailable, "The worker cannot reach NATS, so there is nothing to show."}
	}
}
