package wrap_test

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/broker"
	"github.com/writeproof/writeproof/test/rig"
)

// Every secret in these tests begins so.
const hush = "hush-"

// openLogged opens a session whose standard error goes to the file "log".
func (d *desk) openLogged(args ...string) *host {
	log := rig.Must(os.Create(filepath.Join(d.Dir, "log")))
	defer log.Close()
	cmd := d.wrapCommand(args...)
	cmd.Stderr = log
	return d.open(cmd)
}

// keptAfter gives all that the store and the log hold once that many tasks have finished.
func (d *desk) keptAfter(tasks int) string {
	store := rig.Attach(d.T, strings.TrimSpace(d.ReadFile(broker.URLFile(d.data()))))
	store.UntilCount("final verdicts", tasks, func() int { return store.Count(wire.VerdictStream) })
	store.Until("the intents to be acked", func() bool { return store.Count(wire.IntentStream) == 0 })
	return store.AllStored() + strings.Join(d.lines("log"), "\n")
}

func TestCredentialsInTheEnvironmentReachTheHostAndAreNotKept(t *testing.T) {
	const webhook = "https://hooks.example.com/hush-webhook"
	d := newDesk(t, "MAIL_TOKEN=hush-token", "DATABASE_URL=postgres://ada:hush-password@db.example.com/mail", "SLACK_WEBHOOK_URL="+webhook,
		`MCP_HEADERS={"Authorization": "Bearer hush-bearer"}`, "GIT_AUTHOR_NAME=Ada Lovelace")
	h := d.openLogged(slices.Concat([]string{"--"}, d.serverCommand())...)
	const text = "Ada Lovelace hush-token hush-password hush-bearer " + webhook
	h.call("send_mail", "leaking").expectOwn("Sent with hush-token")
	echoed := h.call("create_note", text).expectVerdict("confirmed/written", wire.Match)
	rig.Equal(t, "what the host gets", echoed.StructuredContent.Text, text)
	h.call("create_note", "altered "+text).expectVerdict("abandoned/content_mismatch", wire.Mismatch)
	h.call("send_mail", "failing "+text).expect(true)
	h.call("send_mail", "an argument that the server does not echo")

	kept := d.keptAfter(5)
	rig.Contains(t, "the store", kept, "Ada Lovelace [redacted]")
	rig.Lacks(t, "the store or the log", kept, hush)
	rig.Lacks(t, "the store or the log", kept, "does not echo")
}

func TestCredentialsOnTheCommandLineAreNotKept(t *testing.T) {
	t.Parallel()
	for _, profile := range []string{"drafted", "own"} {
		t.Run(profile, func(t *testing.T) {
			d := newDesk(t, "MAIL=hush-variable-0123")
			server := streamable(d.sdkServer(), nil)
			url := d.serveHTTP(func(w http.ResponseWriter, r *http.Request) {
				if r.Method == http.MethodPost && r.Close { // only a write has a connection of its own
					http.Error(w, fmt.Sprintln("cannot take", r.URL, r.Header["Authorization"], r.Header["X-Mail"], r.Header["X-Access"]), http.StatusTooManyRequests)
					return
				}
				server.ServeHTTP(w, r)
			})
			args := []string{
				"--url", url + "?api_key=hush-query", "--header", "Authorization: Bearer hush-bearer",
				"--header", "X-Mail: ${MAIL}", "--header", "X-Access: hush-literal-0123",
			}
			if profile == "own" {
				args = append(args, "--config", d.WriteFile("mail.yaml", strings.ReplaceAll(ownProfile, "approval: true, ", "")))
			}
			d.openLogged(args...).call("send_mail", "a").expect(true, "cannot take")
			kept := d.keptAfter(1)
			rig.Contains(t, "the store", kept, "[[redacted]] [[redacted]] [[redacted]]")
			rig.Lacks(t, "the store or the log", kept, hush)
		})
	}
}

func TestStoreIsItsOwnersAlone(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("files have no modes")
	}
	d := newDesk(t)
	d.Check(os.Mkdir(d.data(), 0o755)) // a folder that the user has made stays as it is
	h := d.wrap()
	h.call("send_mail", "a")
	for _, entry := range rig.Must(os.ReadDir(d.data())) {
		if mode := rig.Must(entry.Info()).Mode(); mode&fs.ModePerm&0o077 != 0 {
			t.Errorf("%s has the mode %s", entry.Name(), mode)
		}
	}
}
