package main

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"net/http/cookiejar"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/broker"
	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/internal/worker/desktop"
	"github.com/writeproof/writeproof/test/rig"
)

// openHost stands for a wrap on a folder. It leaves a task under the key "k" that waits for approval.
func openHost(term terminal, folder string) *desktop.Desktop {
	api, err := sandbox.Start(sandbox.Behavior{})
	term.must(err)
	term.t.Cleanup(api.Close)
	cfg, err := config.Parse("wrap", []byte(sandbox.Profile{}.YAML("blog", api.URL)))
	term.must(err)
	d, err := desktop.Open(desktop.Options{Data: folder, Log: zerolog.Nop()})
	term.must(err)
	term.t.Cleanup(d.Close)
	ctx := term.t.Context()
	term.must(d.Serve(ctx, cfg))
	w, err := d.Worker(ctx)
	term.must(err)
	agent, err := w.Agents.Agent("assistant")
	term.must(err)
	v, err := agent.Submit(ctx, "blog", []byte(`{"key": "k", "operation": "announce", "body": {"slug": "a", "title": "A"}}`), time.Minute)
	term.must(err)
	rig.Equal(term.t, "the status", v.Status, wire.AwaitingApproval)
	return d
}

func TestCommandsWorkOnAWrapsStoreWhileNoHostIsOpen(t *testing.T) {
	t.Parallel()
	term, folder := terminal{t: t}, t.TempDir()
	host := openHost(term, folder)
	term.wantText(term.run(exitDone, "tasks", "--data", folder).stdout, "awaiting_approval")
	term.wantText(term.run(exitDone, "console", "--data", folder).stdout, host.ConsoleURL())
	host.Close()

	term.wantText(term.run(exitDone, "review", "list", "--data", folder).stdout, "announce")
	term.wantText(term.run(exitDone, "review", "show", "k", "--agent", "assistant", "--data", folder).stdout, "announce")
	term.wantText(term.run(exitDone, "review", "decline", "k", "--agent", "assistant", "--data", folder).stdout, "rejected")

	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	printed, stdout := io.Pipe()
	exit := make(chan int, 1)
	go func() {
		defer stdout.Close()
		exit <- execute(ctx, []string{"console", "--data", folder}, nil, stdout, t.Output())
	}()
	link, err := bufio.NewReader(printed).ReadString('\n')
	term.must(err)
	cookies, err := cookiejar.New(nil)
	term.must(err)
	page, err := (&http.Client{Jar: cookies}).Get(strings.TrimSpace(link))
	term.must(err)
	defer page.Body.Close()
	rig.Equal(t, "the console's answer", page.StatusCode, http.StatusOK)
	term.wantText(term.run(exitDone, "tasks", "--data", folder).stdout, "rejected")
	interrupt()
	rig.Equal(t, "the console's exit code", <-exit, exitDone)
}

func TestCommandsTakeTheUsersStoreOnlyIfThereIsNoOther(t *testing.T) {
	term, state := terminal{t: t}, t.TempDir()
	t.Setenv("XDG_STATE_HOME", state)
	cmd := new(cobra.Command)
	cmd.SetContext(t.Context())
	connect := func(url string) (connection, error) {
		return new(globals).connectOrOpenDesktop(cmd, broker.ConnectOptions{URL: url})
	}
	nobody := rig.FreeAddress(t)
	if _, err := connect(nobody); !broker.NoServer(err) {
		t.Errorf("before any wrap has run, it gives %v", err)
	}
	openHost(term, "").Close()

	stock := rig.StartNATS(t, server.Options{}).ClientURL()
	for url, wantsDesktop := range map[string]bool{nobody: true, stock: false} {
		c, err := connect(url)
		term.must(err)
		c.Close()
		rig.Equal(t, "whether it takes the user's store beside "+url, c.desktop != nil, wantsDesktop)
	}
	_, err := connect(rig.StartNATS(t, server.Options{Authorization: "sesame"}).Addr().String())
	if err == nil || !strings.Contains(err.Error(), "--data "+filepath.Join(state, "writeproof")) {
		t.Errorf("beside a server that refuses the login, it gives %v", err)
	}
}
