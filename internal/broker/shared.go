package broker

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

const (
	// A server that is handed on waits until no client has used it for quietFor, but no longer than handOverPatience.
	quietFor         = 15 * time.Millisecond
	handOverPatience = time.Second
)

// EmbedWhenFree is Embed for processes that share the folder o.Data. It waits for as long as another holds it.
// Each of them reaches the server by Join, whose connection follows the folder from one holder to the next.
func EmbedWhenFree(ctx context.Context, o EmbedOptions) (*Embedded, error) {
	for {
		if err := AwaitFree(ctx, o.Data); err != nil {
			return nil, err
		}
		embedded, err := Embed(ctx, o)
		if !errors.Is(err, ErrDataInUse) {
			return embedded, err
		}
	}
}

// HandOver is Close for a server that other processes go on using, once one of them has taken the folder.
//
// A request that the server takes and never answers is safe, but costs its sender a timeout. So the clients are
// let go at a quiet moment, and before JetStream stops. What they send from then on waits for the next server.
func (e *Embedded) HandOver() {
	giveUpAt := time.Now().Add(handOverPatience)
	for slices.ContainsFunc(e.clients(), isBusy) && time.Now().Before(giveUpAt) {
		time.Sleep(quietFor / 3)
	}
	_ = os.Remove(filepath.Join(e.data, serverIDFile)) // so that nobody dials again; the next holder removes it too
	for _, client := range e.clients() {
		_ = e.server.DisconnectClientByID(client.Cid) // it may have left
	}
	e.Close()
}

func (e *Embedded) clients() []*server.ConnInfo {
	list, err := e.server.Connz(nil)
	if err != nil {
		return nil
	}
	return list.Conns
}

func isBusy(client *server.ConnInfo) bool { return time.Since(client.LastActivity) < quietFor }
