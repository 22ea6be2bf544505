package broker

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/writeproof/writeproof"
)

// RandomPort is the EmbedOptions.Port that takes any free port.
const RandomPort = server.RANDOM_PORT

// EmbedOptions says how to run the embedded server. The zero value runs nats.conf as it is.
type EmbedOptions struct {
	// Data is the folder of the store. It takes the place of the configuration's store_dir.
	Data string
	// Beside lists the worker's configuration files. Without Data or an absolute store_dir, the store is beside the first.
	Beside []string
	// ConfigFile replaces the compiled-in nats.conf. Where it is silent, the server still listens
	// on loopback only, asks for a token, runs JetStream and syncs every write.
	ConfigFile string
	// Port, unless zero, takes the place of the configuration's.
	Port int
	// Private keeps the server off the network, for work on its store that no client may disturb.
	Private bool
	// Log gets the server's warnings and errors, and its notices at debug level.
	Log zerolog.Logger
}

// Embedded is a NATS server inside this process, which holds the lock on its folder.
type Embedded struct {
	server *server.Server
	lock   *flock.Flock
	data   string
	// token is empty if the configuration has logins of its own.
	token  string
	failed chan error
	syncs  bool
}

// Embed starts a server and returns once it takes connections. It leaves signals to the caller.
func Embed(ctx context.Context, o EmbedOptions) (*Embedded, error) {
	opts, err := serverOptions(o)
	if err != nil {
		return nil, err
	}
	e := &Embedded{data: opts.StoreDir, failed: make(chan error, 1)}
	e.lock, err = lockData(ctx, e.data)
	if err != nil {
		return nil, err
	}
	if err := e.start(ctx, opts, o.Log); err != nil {
		e.Close()
		return nil, err
	}
	return e, nil
}

func (e *Embedded) start(ctx context.Context, opts *server.Options, log zerolog.Logger) (err error) {
	if err := takeOver(e.data); err != nil {
		return err
	}
	if !encrypts(opts) {
		if err := expandRiskyBlocks(ctx, e.data, log); err != nil {
			return err
		}
	}
	if !hasLogins(opts) {
		// Loopback keeps out other machines, but not the other accounts of this one.
		e.token, err = folderToken(e.data)
		if err != nil {
			return err
		}
		opts.Authorization = e.token
	}
	e.syncs = opts.SyncAlways
	if e.syncs {
		addThreadsForSyncs()
	}
	if !HasStore(e.data) {
		log.Info().Str("data", e.data).Msg("making a new store, which knows no earlier key")
	}
	e.server, err = server.NewServer(opts)
	if err != nil {
		return fmt.Errorf("the embedded NATS server refuses its configuration: %w", err)
	}
	serverLog := serverLog{log: log.With().Str("component", "nats").Logger(), fatal: make(chan string, 1), failed: e.failed}
	e.server.SetLoggerV2(serverLog, opts.Debug, false, false) // a trace would log bodies
	done := e.SpareMemory()                                   // after a crash, the server reads every block
	defer done()
	e.server.Start()
	if err := e.awaitReady(ctx, serverLog.fatal); err != nil || opts.DontListen {
		return err
	}
	if err := writeNote(e.data, natsURLFile, e.URL()); err != nil {
		return err
	}
	return writeNote(e.data, serverIDFile, e.server.ID()) // last, since it says that the URL is this server's
}

// hasLogins reports whether a configuration says who may connect.
func hasLogins(opts *server.Options) bool {
	return opts.Authorization != "" || opts.Username != "" || len(opts.Users) > 0 || len(opts.Nkeys) > 0 ||
		len(opts.TrustedOperators) > 0 || len(opts.TrustedKeys) > 0 ||
		opts.TLSConfig != nil && opts.TLSConfig.ClientAuth == tls.RequireAndVerifyClientCert && !opts.AllowNonTLS
}

// syncingGoroutines is how many of the server's goroutines wait for the disk under load: one each for
// intents, acks, records and verdicts.
const syncingGoroutines = 4

// addThreadsForSyncs raises GOMAXPROCS, unless the user has set it. Otherwise a goroutine that comes back
// from an fsync finds every processor taken, and queues behind all tasks while its stream stands still.
var addThreadsForSyncs = sync.OnceFunc(func() {
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + syncingGoroutines)
	}
})

func serverOptions(o EmbedOptions) (*server.Options, error) {
	opts := new(server.Options)
	var err error
	if o.ConfigFile == "" {
		err = opts.ProcessConfigString(writeproof.NATSConfig)
	} else {
		err = opts.ProcessConfigFile(o.ConfigFile)
	}
	if report, ok := errors.AsType[configReport](err); ok && len(report.Errors()) == 0 {
		o.Log.Warn().Str("component", "nats").Msg(strings.TrimSpace(report.Error()))
	} else if err != nil {
		return nil, fmt.Errorf("cannot use the NATS configuration %s: %s", cmp.Or(o.ConfigFile, "nats.conf"), strings.TrimSpace(err.Error()))
	}

	opts.NoSigs = true
	opts.JetStream = true
	opts.Host = cmp.Or(opts.Host, "127.0.0.1")
	opts.Port = cmp.Or(o.Port, opts.Port)
	if opts.SyncInterval == 0 {
		opts.SyncAlways = true
	} else if !opts.SyncAlways {
		o.Log.Warn().Msgf(`the embedded NATS server syncs only every %s, so a power cut can make it forget a send, `+
			`which would then be made again: set "sync_interval: always" in %s`, opts.SyncInterval, o.ConfigFile)
	}
	opts.DontListen = o.Private
	offerCompression(opts)
	// Every target has a consumer, and the server's default would stop them at 1,000. The setting
	// is not in nats.conf because older servers refuse it.
	opts.JetStreamLimits.DefaultMaxConsumers = cmp.Or(opts.JetStreamLimits.DefaultMaxConsumers, -1)
	opts.StoreDir, err = o.dataFolder(opts.StoreDir)
	return opts, err
}

// configReport is the server's error for a configuration, which may hold nothing but warnings.
type configReport interface {
	error
	Errors() []error
}

// awaitReady also watches the log, the only place where the server says why it could not start.
func (e *Embedded) awaitReady(ctx context.Context, fatal <-chan string) error {
	for {
		select {
		case cause := <-fatal:
			if strings.HasPrefix(cause, "Error listening on port") {
				return fmt.Errorf("the embedded NATS server cannot listen (%s).\n"+
					"If your own NATS server runs there, use it with --nats %s. Otherwise choose another port with --nats-port", cause, e.Address())
			}
			return fmt.Errorf("the embedded NATS server cannot start: %s", cause)
		case <-ctx.Done():
			return fmt.Errorf("starting the embedded NATS server: %w", ctx.Err())
		default:
			if e.server.ReadyForConnections(100 * time.Millisecond) {
				return nil
			}
		}
	}
}

// URL is how other processes reach the server. It holds the token, so it must not be logged.
func (e *Embedded) URL() string {
	address, _ := url.Parse(e.server.ClientURL()) // the server has built it from its parts
	if net.ParseIP(address.Hostname()).IsUnspecified() {
		address.Host = net.JoinHostPort("127.0.0.1", address.Port())
	}
	if e.token != "" {
		address.User = url.User(e.token)
	}
	return address.String()
}

// Address is where the server listens, without the token.
func (e *Embedded) Address() string { return e.server.ClientURL() }

// Failed gets an error if the server has stopped storing messages after a disk error. Only a restart fixes that.
func (e *Embedded) Failed() <-chan error { return e.failed }

// Data is the absolute path of the server's folder.
func (e *Embedded) Data() string { return e.data }

// Syncs reports whether the server syncs every message.
func (e *Embedded) Syncs() bool { return e.syncs }

// Connect opens a connection that does not leave the process. It ignores o.URL.
func (e *Embedded) Connect(ctx context.Context, o ConnectOptions) (*nats.Conn, error) {
	_, o.URL, _ = strings.Cut(e.Address(), "://") // without a scheme, which could ask for TLS on a pipe
	o.Login.Token = cmp.Or(e.token, o.Login.Token)
	return connect(ctx, o, nats.InProcessServer(e.server))
}

// Close stops the server, waits until its store is closed, and only then frees the folder.
func (e *Embedded) Close() {
	if e.server != nil {
		drain(e.server)
		e.server.Shutdown()
		e.server.WaitForShutdown()
	}
	_ = e.lock.Unlock() // the lock ends with the process in any case
}

// serverLog hands the server's log to zerolog.
type serverLog struct {
	log    zerolog.Logger
	fatal  chan string
	failed chan<- error
}

func (l serverLog) Tracef(format string, v ...any)  { l.log.Trace().Msgf(format, v...) }
func (l serverLog) Debugf(format string, v ...any)  { l.log.Debug().Msgf(format, v...) }
func (l serverLog) Noticef(format string, v ...any) { l.log.Debug().Msgf(format, v...) }
func (l serverLog) Warnf(format string, v ...any)   { l.log.Warn().Msgf(format, v...) }

// diskFailure matches what the server logs when a stream, or all of JetStream, stops taking writes until
// the next start. It has no callback for that.
var diskFailure = regexp.MustCompile(`(?i)critical write error|will be disabled|filesystem permission denied`)

func (l serverLog) Errorf(format string, v ...any) {
	message := fmt.Sprintf(format, v...)
	if l.log.Error().Msg(message); diskFailure.MatchString(message) {
		select {
		case l.failed <- fmt.Errorf("the embedded NATS server cannot write to its disk (%s).\nFree some space or fix the disk, and start the worker again", message):
		default:
		}
	}
}

func (l serverLog) Fatalf(format string, v ...any) {
	l.log.Error().Msgf(format, v...)
	select {
	case l.fatal <- fmt.Sprintf(format, v...):
	default:
	}
}
