package web

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/writeproof/writeproof/internal/api/proxy"
	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/worker"
	"github.com/writeproof/writeproof/internal/worker/telemetry"
)

var errStopping = errors.New("the worker is stopping")

// Proxies has a listener for each target with a proxy. Listen comes before a configuration is put in force, since
// it can fail, and Follow comes after. The methods are for one goroutine.
type Proxies struct {
	// Failed gets the error with which a listener has ended.
	Failed chan error

	log   zerolog.Logger
	ports map[portName]*port

	// worker, proxy and tls are set by Start.
	worker *worker.Worker
	proxy  *proxy.Proxy
	tls    *tls.Config

	serving   context.Context
	interrupt context.CancelCauseFunc
	// draining counts the ports that a reload has closed, and that still have requests open.
	draining sync.WaitGroup
}

// portName is a "listen". With port 0 it has the target too, since each then gets a port of its own.
type portName struct{ listen, target string }

type port struct {
	listener net.Listener
	// server is nil until a configuration with this port is in force.
	server *http.Server
}

// NewProxies returns proxies that listen nowhere yet. They must be closed.
func NewProxies(log zerolog.Logger) *Proxies {
	p := &Proxies{Failed: make(chan error, 1), log: log, ports: map[portName]*port{}}
	p.serving, p.interrupt = context.WithCancelCause(context.Background())
	return p
}

// portsOf gives the target at each of a configuration's ports.
func portsOf(cfg *config.Config) map[portName]string {
	ports := map[portName]string{}
	for name, t := range cfg.Targets {
		switch {
		case t.Proxy == nil:
		case t.Proxy.TakesFreePort():
			ports[portName{t.Proxy.Listen, name}] = name
		default:
			ports[portName{listen: t.Proxy.Listen}] = name
		}
	}
	return ports
}

// Listen opens the ports that a configuration needs and that are not open yet. It is the last step of loading:
// for a port that other machines can reach, it holds the tokens to a length that cannot be guessed.
func (p *Proxies) Listen(cfg *config.Config) error {
	for name, target := range portsOf(cfg) {
		// An address that does not resolve is reported when it is listened on.
		if address, err := net.ResolveTCPAddr("tcp", name.listen); err == nil && !address.IP.IsLoopback() {
			if err := cfg.Access.RequireLongTokens("the proxy of " + target + " is not on loopback"); err != nil {
				return err
			}
		}
		if p.ports[name] != nil {
			continue
		}
		listener, err := net.Listen("tcp", name.listen)
		if err != nil {
			return fmt.Errorf("cannot serve the proxy of %s: %w.\nChoose another address for its listen; each worker on a machine needs its own", target, err)
		}
		p.ports[name] = &port{listener: listener}
	}
	return nil
}

// Start begins to serve a worker's proxies.
func (p *Proxies) Start(w *worker.Worker) error {
	var err error
	if p.tls, err = tlsConfig(w, p.log); err != nil {
		return err
	}
	metrics := telemetry.NewProxy(w.Metrics())
	p.worker = w
	p.proxy = proxy.New(proxy.Options{
		Config: w.Config, Target: w.Target, Agents: w.Agents, Calls: w.Calls, Log: p.log,
		Observe: func(target string, kind proxy.Kind, status int, took time.Duration) {
			metrics.Observe(target, string(kind), status, took)
		},
	})
	p.Follow()
	return nil
}

// Follow serves the ports of the configuration in force, and closes the others. Their open requests go on.
func (p *Proxies) Follow() {
	cfg := p.worker.Config()
	inForce := portsOf(cfg)
	for name, port := range p.ports {
		switch target, needed := inForce[name]; {
		case !needed:
			delete(p.ports, name)
			p.drain(port)
		case port.server == nil:
			p.serve(name, port)
			p.log.Info().Str("target", target).Stringer("listen", port.listener.Addr()).Msg("proxy listens")
		}
	}
	hasAgent := slices.ContainsFunc(cfg.Access, func(m config.Member) bool { return m.Role == config.RoleAgent })
	if len(inForce) > 0 && !hasAgent {
		p.log.Warn().Msg("access lists no agent, so the proxy answers every request with 401")
	}
}

// Address is where a target's proxy listens. It is nil if it has none.
func (p *Proxies) Address(target string) net.Addr {
	for name, served := range portsOf(p.worker.Config()) {
		if served == target && p.ports[name] != nil {
			return p.ports[name].listener.Addr()
		}
	}
	return nil
}

func (p *Proxies) serve(name portName, port *port) {
	port.server = &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			p.proxy.Serve(portsOf(p.worker.Config())[name], w, r) // a reload may give the port to another target
		}),
		TLSConfig: p.tls.Clone(), BaseContext: func(net.Listener) context.Context { return p.serving },
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: proxy.MaxHeaderBytes,
		DisableGeneralOptionsHandler: true, ErrorLog: errorLog(p.log),
	}
	go func() {
		err := serve(port.server, port.listener)
		if errors.Is(err, http.ErrServerClosed) {
			return
		}
		select {
		case p.Failed <- err:
		default: // the worker is stopping already
		}
	}()
}

// drain closes a port, and lets its open requests go on until they end or the worker stops.
func (p *Proxies) drain(port *port) {
	if port.server == nil {
		port.listener.Close()
		return
	}
	p.draining.Go(func() {
		if port.server.Shutdown(p.serving) != nil {
			closeServer(port.server)
		}
	})
}

// Close stops serving.
func (p *Proxies) Close() {
	p.interrupt(errStopping)
	for port := range maps.Values(p.ports) {
		p.drain(port)
	}
	p.draining.Wait()
}
