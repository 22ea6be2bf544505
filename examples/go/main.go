// Command receipts is a downstream service that acts once for each confirmed write: it files a receipt.
//
//	export NATS_URL="$(cat writeproof-data/nats-url)"
//	go run ./examples/go receipts/
//
// A verdict can come again after a crash, so the act and the memory of it must be one step. Here
// that is linking a file named after the task. In a database it is a row keyed on the task, in the
// same transaction as the act.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/nats-io/nats.go"

	"github.com/writeproof/writeproof/client"
	"github.com/writeproof/writeproof/client/wire"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: receipts FOLDER")
	}
	if err := run(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(folder string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := os.MkdirAll(folder, 0o750); err != nil {
		return err
	}
	nc, err := nats.Connect(cmp.Or(os.Getenv("NATS_URL"), nats.DefaultURL), nats.MaxReconnects(-1))
	if err != nil {
		return err
	}
	defer nc.Close()

	confirmed := client.Subscription{Name: "receipts", Statuses: []wire.Status{wire.Confirmed}, OnError: func(err error) { log.Print(err) }}
	return client.Subscribe(ctx, nc, confirmed, func(_ context.Context, v client.Verdict) error {
		err := fileReceipt(folder, v)
		switch {
		case errors.Is(err, fs.ErrExist):
			fmt.Println("already filed", v.Task)
			return nil
		case err == nil:
			fmt.Println("filed", v.Task)
		}
		return err
	})
}

// fileReceipt makes the whole receipt appear at once. It fails with fs.ErrExist if it is there.
func fileReceipt(folder string, v client.Verdict) error {
	draft, err := os.CreateTemp(folder, ".draft-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = fmt.Fprintf(draft, "%s wrote %q on %s\n", v.Agent, v.Resource.ID, v.Target)
	if err = errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Link(draft.Name(), filepath.Join(folder, v.Task+".txt"))
}
