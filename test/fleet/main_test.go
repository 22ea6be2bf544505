// Package fleet tests what an operator relies on: the first run, roles, storage limits, backups and
// the stored format. With the tag "release" it also runs the released binaries.
package fleet

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/writeproof/writeproof/internal/broker"
	"github.com/writeproof/writeproof/test/rig"
)

func TestMain(m *testing.M) {
	for _, user := range []string{"worker", "operator", "admin", "writer", "editor", "audit"} {
		_ = os.Setenv(strings.ToUpper(user)+"_PASSWORD", password(user)) // if it failed, no server would start
	}
	rig.Main(m)
}

func password(user string) string { return "secret-of-" + user }

// serve starts a server on loopback with that configuration, and returns its URL.
func serve(t *testing.T, configFile string) string {
	t.Helper()
	server, err := broker.Embed(t.Context(), broker.EmbedOptions{Data: t.TempDir(), Port: broker.RandomPort, ConfigFile: configFile})
	rig.Check(t, err)
	t.Cleanup(server.Close)
	return server.URL()
}

func post(key string) string { return write("create_post", key, "Text.") }

func write(operation, key, markdown string) string {
	return fmt.Sprintf(`{"key": %q, "operation": %q, "body": {"slug": %[1]q, "title": "Title", "markdown": %[3]q}}`, key, operation, markdown)
}

func expectFailure(t *testing.T, result rig.Result, cause string) {
	t.Helper()
	if result.Code != 1 || !strings.Contains(result.Stderr, cause) {
		t.Fatalf("want exit code 1 and %q, got %+v", cause, result)
	}
}

// expectRefusal runs a worker that must not start.
func expectRefusal(t *testing.T, r *rig.Rig, cause string, config ...string) {
	t.Helper()
	w := r.Launch(rig.Setup{Config: config})
	expectFailure(t, rig.Result{Code: w.Wait(), Stderr: w.Log()}, cause)
}
