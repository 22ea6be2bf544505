// Package broker runs the embedded NATS server, and connects to any other.
package broker

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/writeproof/writeproof/internal/clock"
)

// DefaultURL is where the embedded server listens unless told otherwise.
const DefaultURL = "nats://127.0.0.1:4222"

// The oldest server that has everything the worker uses.
const minMajor, minMinor = 2, 12

// Login holds the ways to log in to NATS. Empty fields are not used.
type Login struct {
	// Creds and NKey are files: a user's JWT with its seed, and a bare seed.
	Creds, NKey           string
	User, Password, Token string
	// Cert and Key are the files of a client certificate; CA is the file of authorities to trust.
	Cert, Key, CA string
}

// ConnectOptions says how to reach a server. The zero value connects to DefaultURL.
type ConnectOptions struct {
	// URL is one address, or several with commas between them.
	URL string
	// Data is the data folder whose embedded server is meant, if there is no URL.
	Data  string
	Login Login
	// Name shows in the server's list of connections.
	Name string
	// AgentOnly skips the check for JetStream, whose API an agent's account need not reach.
	AgentOnly bool
	// Patient waits for as long as a cluster has no leader. Others give up after leaderPatience.
	Patient bool
	// Log is told of lost and regained connections.
	Log zerolog.Logger
}

// Connect logs in and checks that the server can run Writeproof. The first attempt fails at once,
// with the cause; a connection that was made is made again for as long as it takes.
func Connect(ctx context.Context, o ConnectOptions) (*nats.Conn, error) {
	if o.URL == "" && o.Data != "" {
		return connectToFolder(ctx, o.Data, o)
	}
	return connect(ctx, o)
}

func connect(ctx context.Context, o ConnectOptions, extra ...nats.Option) (*nats.Conn, error) {
	o.URL = cmp.Or(o.URL, DefaultURL)
	if err := checkURL(o.URL); err != nil {
		return nil, err
	}
	login, err := o.Login.options()
	if err != nil {
		return nil, err
	}
	nc, err := nats.Connect(o.URL, append(append(o.options(), login...), extra...)...)
	if err != nil {
		return nil, explainConnect(Redact(o.URL), err)
	}
	if err = checkVersion(nc.ConnectedServerVersion()); err == nil && !o.AgentOnly {
		err = o.checkJetStream(ctx, nc)
	}
	if err != nil {
		nc.Close()
		return nil, fmt.Errorf("the NATS server at %s %w", Redact(o.URL), err)
	}
	return nc, nil
}

func (o ConnectOptions) options() []nats.Option {
	return []nats.Option{
		nats.Name(cmp.Or(o.Name, "writeproof")),
		nats.Timeout(5 * time.Second),
		nats.MaxReconnects(-1),
		nats.ReconnectWait(250 * time.Millisecond),
		nats.IgnoreAuthErrorAbort(),        // credentials may be renewed while we wait
		nats.PingInterval(3 * time.Second), // a server that hangs is left after about ten seconds
		nats.MaxPingsOutstanding(3),
		nats.NoCallbacksAfterClientClose(),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			o.Log.Warn().Err(err).Msg("lost the connection to NATS; trying again")
		}),
		nats.ReconnectHandler(func(nc *nats.Conn) {
			o.Log.Info().Str("nats", Redact(nc.ConnectedUrl())).Msg("connected to NATS again")
		}),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			o.Log.Error().Err(err).Msg("NATS reports an error")
		}),
	}
}

func (l Login) options() ([]nats.Option, error) {
	var options []nats.Option
	if l.Creds != "" {
		options = append(options, nats.UserCredentials(l.Creds))
	}
	if l.NKey != "" {
		option, err := nats.NkeyOptionFromSeed(l.NKey)
		if err != nil {
			return nil, fmt.Errorf("cannot use the file given as --nkey, which must hold a user's seed: %w", err)
		}
		options = append(options, option)
	}
	if l.User != "" {
		options = append(options, nats.UserInfo(l.User, l.Password))
	} else if l.Password != "" {
		return nil, errors.New("a password for NATS needs a user: add --user or set NATS_USER")
	}
	if l.Token != "" {
		options = append(options, nats.Token(l.Token))
	}
	if (l.Cert == "") != (l.Key == "") {
		return nil, errors.New("a client certificate needs both --tlscert and --tlskey")
	} else if l.Cert != "" {
		options = append(options, nats.ClientCert(l.Cert, l.Key))
	}
	if l.CA != "" {
		options = append(options, nats.RootCAs(l.CA))
	}
	return options, nil
}

// Redact takes users, passwords and tokens out of a list of NATS URLs. It does not parse them,
// since a password is most likely to be printed when it is what breaks the URL.
func Redact(urls string) string {
	at := strings.LastIndex(urls, "@")
	if at < 0 {
		return urls
	}
	if scheme, _, found := strings.Cut(urls[:at], "://"); found && !strings.ContainsAny(scheme, ":@") {
		return scheme + "://" + urls[at+1:]
	}
	return urls[at+1:]
}

// checkURL comes before the client's own parsing, whose errors quote the URL or parts of it.
func checkURL(urls string) error {
	for text := range strings.SplitSeq(urls, ",") {
		if text = strings.TrimSpace(text); !strings.Contains(text, "://") {
			text = "nats://" + text
		}
		u, err := url.Parse(text)
		if err != nil || strings.Contains(text, "@") && u.User == nil {
			return fmt.Errorf("%q is not a NATS URL: write it like %s, and percent-encode a password or give it in NATS_PASSWORD", Redact(urls), DefaultURL)
		}
	}
	return nil
}

func explainConnect(address string, err error) error {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case NoServer(err):
		return fmt.Errorf("no NATS server answers at %s (%w).\n"+
			`Start one with "worker run", or name yours with --nats or NATS_URL`, address, err)
	case errors.Is(err, nats.ErrAuthorization), errors.Is(err, nats.ErrAuthExpired):
		return fmt.Errorf("the NATS server at %s refused the login (%w).\n"+
			"For a worker's embedded server, give that worker's --config or --data, or set NATS_URL to the text of nats-url in its data folder.\n"+
			"For another server, log in with --creds, --nkey, --user and --password, or --token", address, err)
	case untrusted:
		return fmt.Errorf("the certificate of the NATS server at %s is not trusted (%w).\n"+
			"Name its authority with --tlsca", address, err)
	default:
		return fmt.Errorf("cannot connect to NATS at %s: %w", address, err)
	}
}

func checkVersion(version string) error {
	var major, minor int
	_, _ = fmt.Sscanf(strings.TrimPrefix(version, "v"), "%d.%d", &major, &minor) // unreadable counts as old
	if major > minMajor || major == minMajor && minor >= minMinor {
		return nil
	}
	return fmt.Errorf("is too old: it has version %q, and Writeproof needs %d.%d or newer.\n"+
		`Upgrade it, or let "worker run" embed a server by leaving out --nats`, version, minMajor, minMinor)
}

// leaderPatience is how long a command waits for a cluster to elect a leader.
const leaderPatience = 15 * time.Second

func (o ConnectOptions) checkJetStream(ctx context.Context, nc *nats.Conn) error {
	js, err := jetstream.New(nc)
	if err != nil {
		return err
	}
	err = askTwice(ctx, nc, js)
	for since := time.Now(); leaderless(nc, err) && (o.Patient || time.Since(since) < leaderPatience) && clock.Sleep(ctx, time.Second) == nil; {
		o.Log.Warn().Err(err).Msg("the NATS cluster has no leader; waiting for one")
		_, err = js.AccountInfo(ctx)
	}
	switch {
	case leaderless(nc, err):
		return fmt.Errorf("is in a cluster that has no leader (%w).\nMore than half of its servers must be up, and reach each other", err)
	case errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount):
		return errors.New("has no JetStream for this account.\n" + `Log in as a worker or an operator, not as an agent; or add "jetstream: enabled" to the workers' account`)
	case errors.Is(err, jetstream.ErrJetStreamNotEnabled):
		return errors.New("has no JetStream.\n" + `Start it with Writeproof's nats.conf, or add "jetstream { sync_interval: always }" to its configuration`)
	case err != nil:
		return fmt.Errorf("does not answer for JetStream (%w).\nCheck that it is up, and that this user may publish to $JS.API.>", cmp.Or(nc.LastError(), err))
	}
	return nil
}

// firstAnswerWait is how long the first request for JetStream is given before it is made again.
const firstAnswerWait = time.Second

// askTwice repeats a request for the account's details if it gets no answer. A new server (nats-server 2.15.3)
// subscribes to its own replies only while it serves its first request, and loses the reply to another that
// comes at that moment. Clients that reconnect to a restarted worker ask just when the worker does.
func askTwice(ctx context.Context, nc *nats.Conn, js jetstream.JetStream) error {
	first, cancel := context.WithTimeout(ctx, firstAnswerWait)
	defer cancel()
	_, err := js.AccountInfo(first)
	if errors.Is(err, context.DeadlineExceeded) && !Denied(nc) {
		_, err = js.AccountInfo(ctx)
	}
	return err
}

func leaderless(nc *nats.Conn, err error) bool {
	enabled, _ := nc.ConnectedServerJetStream()
	silent := Unavailable(err) || enabled && errors.Is(err, jetstream.ErrJetStreamNotEnabled)
	return silent && !Denied(nc) && (nc.IsReconnecting() || nc.ConnectedClusterName() != "")
}
