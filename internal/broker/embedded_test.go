package broker

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
)

func fileWith(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// embedWith starts a server on a free port, with this configuration unless it is empty.
func embedWith(t *testing.T, config string) *Embedded {
	t.Helper()
	o := EmbedOptions{Data: t.TempDir(), Port: RandomPort}
	if config != "" {
		o.ConfigFile = fileWith(t, config)
	}
	e, err := Embed(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(e.Close)
	return e
}

func wantMessage(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}

func TestEmbeddedServerSyncsAndStaysOnLoopback(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]string{"nats.conf": "", "a file that is silent on both": "max_connections: 50"} {
		e := embedWith(t, config)
		if !e.server.JetStreamConfig().SyncAlways {
			t.Errorf("with %s the server does not sync every write", name)
		}
		if addr := e.server.Addr().(*net.TCPAddr); !addr.IP.IsLoopback() {
			t.Errorf("with %s the server listens on %s", name, addr)
		}
	}
}

func TestNATSConfSuitsAStockServer(t *testing.T) {
	t.Parallel()
	opts, err := server.ProcessConfigFile("../../nats.conf")
	if err != nil {
		t.Fatal(err)
	}
	if !opts.JetStream || !opts.SyncAlways || opts.Host != "127.0.0.1" || opts.StoreDir != DefaultData {
		t.Errorf("jetstream %v, sync always %v, host %q, store %q", opts.JetStream, opts.SyncAlways, opts.Host, opts.StoreDir)
	}
}

func TestDataFolderHasOneServerAtATimeAndOutlivesIt(t *testing.T) {
	t.Parallel()
	o := EmbedOptions{Data: filepath.Join(t.TempDir(), "new", "data"), Port: RandomPort}
	open := func() (*Embedded, jetstream.JetStream) {
		e, err := Embed(t.Context(), o)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(e.Close)
		nc, err := e.Connect(t.Context(), ConnectOptions{})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(nc.Close)
		js, _ := jetstream.New(nc)
		return e, js
	}
	first, js := open()
	if _, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "KEPT"}); err != nil {
		t.Fatal(err)
	}
	_, err := Embed(t.Context(), o)
	wantMessage(t, err, o.Data, "in use", "--data")

	first.Close()
	_, js = open()
	if _, err := js.Stream(t.Context(), "KEPT"); err != nil {
		t.Errorf("after a restart: %v", err)
	}
}

func TestTokenIsAskedForAndOutlastsARestart(t *testing.T) {
	t.Parallel()
	o := EmbedOptions{Data: t.TempDir(), Port: RandomPort, ConfigFile: fileWith(t, "max_connections: 50")}
	first := sure(Embed(t.Context(), o))
	_, err := Connect(t.Context(), ConnectOptions{URL: first.Address()})
	wantMessage(t, err, "refused the login", "nats-url")
	o.Port = first.server.Addr().(*net.TCPAddr).Port
	url := first.URL()
	first.Close()

	// The files of a stopped server lead nowhere, whoever has its port.
	_, err = Connect(t.Context(), ConnectOptions{Data: o.Data})
	wantMessage(t, err, "no worker is running")

	t.Cleanup(sure(Embed(t.Context(), o)).Close)
	sure(Connect(t.Context(), ConnectOptions{URL: url})).Close()
	sure(Connect(t.Context(), ConnectOptions{Data: o.Data, Login: Login{Token: "for-another-server"}})).Close()
}

func TestDataFolderDoesNotDependOnTheWorkingFolder(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	for storeDir, want := range map[string]string{"": "github-data", "./" + DefaultData: "github-data", "own": "own", filepath.Join(home, "far"): "far"} {
		got := sure(EmbedOptions{Beside: []string{filepath.Join(home, "github.yaml")}}.dataFolder(storeDir))
		if got != filepath.Join(home, want) {
			t.Errorf("with the store_dir %q the folder is %s, want %s", storeDir, got, want)
		}
	}
}

func TestSameConfigurationUnderOtherNamesGetsNoSecondStore(t *testing.T) {
	t.Parallel()
	config, link := fileWith(t, ""), filepath.Join(t.TempDir(), "link.yaml")
	if err := errors.Join(os.Mkdir(config+"-data", 0o700), os.Symlink(config, link)); err != nil {
		t.Fatal(err)
	}
	for _, configs := range [][]string{{link}, {fileWith(t, ""), config}} {
		_, err := DataBeside(configs)
		wantMessage(t, err, "--data", "file-data")
	}
}

func TestBusyPortIsReportedAndFreesTheFolder(t *testing.T) {
	t.Parallel()
	busy := embedWith(t, "").server.Addr().(*net.TCPAddr)
	o := EmbedOptions{Data: t.TempDir(), Port: busy.Port}
	_, err := Embed(t.Context(), o)
	wantMessage(t, err, "cannot listen", busy.String(), "--nats-port")

	o.Port = RandomPort
	e, err := Embed(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	e.Close()
}

func TestBadNATSConfigurationIsNamed(t *testing.T) {
	t.Parallel()
	path := fileWith(t, "\nlisen: 4222\n")
	_, err := Embed(t.Context(), EmbedOptions{Data: t.TempDir(), ConfigFile: path, Port: RandomPort})
	wantMessage(t, err, path+":2", "lisen")
}
