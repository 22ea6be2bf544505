package web

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/writeproof/writeproof/internal/api/console"
	"github.com/writeproof/writeproof/internal/kv"
)

const linkTimeout = 15 * time.Second

// ErrNoConsole means that no worker on this machine serves a console.
var ErrNoConsole = errors.New(`no worker is running on this machine. Start one with "worker run"`)

// Link leads to a worker's console.
type Link struct {
	URL string `json:"url"`
	// SignsIn is false where people sign in with their own tokens.
	SignsIn bool `json:"signs_in"`
}

// linkSubject is answered by the workers on this machine, since a link that signs in leads to loopback.
// Only the workers' account can ask, and it can make any decision without the console.
func linkSubject(store *kv.Store) string {
	host, _ := os.Hostname() // machines without a name share a subject
	return store.CallSubject(fmt.Sprintf("console.%x", sha256.Sum256([]byte(host))))
}

// AskForLink gets a new link from a worker on this machine.
func AskForLink(ctx context.Context, nc *nats.Conn) (link Link, err error) {
	ctx, cancel := context.WithTimeout(ctx, linkTimeout)
	defer cancel()
	store, err := kv.Open(ctx, nc)
	if err != nil {
		return link, err
	}
	reply, err := nc.RequestWithContext(ctx, linkSubject(store), nil)
	if errors.Is(err, nats.ErrNoResponders) {
		return link, ErrNoConsole
	} else if err != nil {
		return link, fmt.Errorf("asking a worker for a link: %w", err)
	}
	return link, json.Unmarshal(reply.Data, &link)
}

func (s *Server) newLink(c *console.Console) Link {
	path := c.NewSignInPath()
	if path == "" {
		return Link{URL: cmp.Or(s.Worker.Config().PublicURL, s.URL())}
	}
	return Link{URL: s.URL() + path, SignsIn: true}
}

// serveLinks answers AskForLink until the server closes.
func (s *Server) serveLinks(c *console.Console) error {
	subscription, err := s.Conn.QueueSubscribe(linkSubject(s.Worker.Store), "writeproof", func(m *nats.Msg) {
		reply, _ := json.Marshal(s.newLink(c)) // text and a flag
		_ = m.Respond(reply)                   // the person asks again
	})
	if err != nil {
		return err
	}
	s.closers = append(s.closers, func() { _ = subscription.Unsubscribe() }) // the connection may be closed
	_ = s.Conn.Flush()                                                       // if it has dropped, the subscription is sent again
	return nil
}
