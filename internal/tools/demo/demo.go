// Package demo runs the same writes once with a plain retrying client and once through a real
// worker, and judges both by what the sandbox API holds afterwards.
package demo

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/writeproof/writeproof/client"
	"github.com/writeproof/writeproof/internal/broker"
	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/internal/worker"
	"github.com/writeproof/writeproof/internal/worker/web"
)

const (
	// timeout is both clients' limit for one request. An unclear send can cost this long.
	timeout = 4 * time.Second
	// patience ends a run that would otherwise never end.
	patience = time.Minute
)

// Demo is an embedded NATS server, a worker and their sandboxes, all on free loopback ports.
type Demo struct {
	dir     string
	server  *broker.Embedded
	conn    *nats.Conn
	worker  *worker.Worker
	proxies *web.Proxies
	log     zerolog.Logger
	setups  []setup
	// blog is the API of the tour, and chainAPI that of the chain.
	blog, chainAPI *sandbox.Server
	undo           []func()
}

// A setup is a scenario with one API for each client. The APIs behave alike.
type setup struct {
	scenario
	plain, writeproof *sandbox.Server
	// proxied is nil unless the plain client plays the scenario through the proxy too.
	proxied *sandbox.Server
	// token is that client's key there.
	token string
}

// Start sets everything up in a temporary folder. The context bounds only the start.
func Start(ctx context.Context, log zerolog.Logger) (*Demo, error) {
	d := &Demo{log: log}
	if err := d.start(ctx, log); err != nil {
		d.Close()
		return nil, fmt.Errorf("cannot start the demo: %w", err)
	}
	return d, nil
}

func (d *Demo) start(ctx context.Context, log zerolog.Logger) (err error) {
	if d.dir, err = os.MkdirTemp("", "writeproof-demo-"); err != nil {
		return fmt.Errorf("%w. Name a folder that can be written to in TMPDIR", err)
	}
	d.undo = append(d.undo, func() { _ = os.RemoveAll(d.dir) }) // what is left is the system's to clear
	config, err := d.startAPIs()
	if err != nil {
		return err
	}
	if d.server, err = broker.Embed(ctx, broker.EmbedOptions{Data: filepath.Join(d.dir, "data"), Port: broker.RandomPort, Log: log}); err != nil {
		return err
	}
	d.undo = append(d.undo, d.server.Close)
	if d.conn, err = d.server.Connect(ctx, broker.ConnectOptions{Name: "writeproof demo", Log: log}); err != nil {
		return err
	}
	d.undo = append(d.undo, d.conn.Close)
	if d.worker, err = worker.Start(ctx, d.conn, config, worker.Options{Version: "demo", Log: log}); err != nil {
		return err
	}
	d.undo = append(d.undo, d.worker.Stop)
	return d.startProxies()
}

// startAPIs starts the sandboxes and gives their configuration. Every target has the same profile,
// which claims nothing about keys or If-Match: the worker is not told what each case will do to it.
func (d *Demo) startAPIs() (*config.Config, error) {
	var failed error
	start := func(behavior sandbox.Behavior) *sandbox.Server {
		api, err := sandbox.Start(behavior)
		if err != nil {
			failed = err
			return new(sandbox.Server)
		}
		d.undo = append(d.undo, api.Close)
		return api
	}
	declared := sandbox.Profile{Timeout: timeout, Lookup: true, ResourceKey: true, SettlesIn: lag}
	d.blog = start(sandbox.Behavior{})
	blog := declared
	blog.ReadWait = 200 * time.Millisecond // its reads do not lag
	const read = "read:\n          path: /posts/{id}\n"
	linked := fmt.Sprintf("%s          url: '%q + $id'\n", read, d.blog.URL+"/posts/")
	text := []string{"margin: 100ms", strings.ReplaceAll(blog.YAML(blogTarget, d.blog.URL), read, linked)}
	d.chainAPI = start(sandbox.Behavior{})
	text = append(text, strings.TrimPrefix(declared.YAML(chainTarget, d.chainAPI.URL), "targets:\n"))
	access := []string{"access:"}
	for _, s := range scenarios() {
		st := setup{scenario: s, plain: start(s.behavior), writeproof: start(s.behavior)}
		if s.viaProxy {
			st.proxied, st.token = start(s.behavior), rand.Text()
			// Keys belong to an agent, and the cases use the same ones.
			access = append(access, fmt.Sprintf("  - {name: %s, role: agent, token: %q}", s.name+proxySuffix, st.token))
			proxied := declared
			proxied.Proxy, proxied.ReadWait = true, blog.ReadWait
			text = append(text, strings.TrimPrefix(proxied.YAML(s.name+proxySuffix, st.proxied.URL), "targets:\n"))
		}
		d.setups = append(d.setups, st)
		text = append(text, strings.TrimPrefix(declared.YAML(s.name, st.writeproof.URL), "targets:\n"))
	}
	if failed != nil {
		return nil, failed
	}
	return config.Parse("demo.yaml", []byte(strings.Join(append(text, access...), "\n")))
}

// Close stops everything and removes the folder.
func (d *Demo) Close() {
	for _, undo := range slices.Backward(d.undo) {
		undo()
	}
	d.undo = nil
}

// Run plays every case with both clients, and the chain, all at once. It can be called only once.
func (d *Demo) Run(ctx context.Context) (Result, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	cases := make([]Case, len(d.setups))
	failures := make([]error, len(d.setups))
	var playing sync.WaitGroup
	for i, st := range d.setups {
		c := &cases[i]
		c.Name, c.Title, c.Story = st.name, st.title, st.story
		direct := plainClient{baseURL: st.plain.URL, token: "the-key-of-the-api", looksFirst: st.looksFirst}
		playing.Go(func() { c.Plain = st.play(ctx, st.plain.API, direct.write) })
		if st.proxied != nil {
			client := d.proxiedClient(st)
			playing.Go(func() { c.Proxy = st.playProxied(ctx, client) })
		}
		playing.Go(func() {
			c.Writeproof = st.play(ctx, st.writeproof.API, d.through(st.name, st.name))
			failures[i] = c.Writeproof.failure()
		})
	}
	chain, err := d.playChain(ctx)
	playing.Wait()
	if err := errors.Join(append(failures, err)...); err != nil {
		return Result{}, err
	}
	return Result{Cases: cases, Chain: chain}, ctx.Err()
}

// through makes writes as an agent does: it submits the intent and waits for the verdict.
func (d *Demo) through(agent, target string) writer {
	return func(ctx context.Context, w write) Report {
		c, err := client.New(d.conn, agent)
		if err != nil {
			return Report{failure: err}
		}
		v, err := c.SubmitAndWait(ctx, target, w.intent())
		if err != nil {
			return Report{failure: fmt.Errorf("the case %s: %w", target, err)}
		}
		return reportOf(v)
	}
}
