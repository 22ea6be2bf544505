package fleet

import (
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

func TestWorkerExitsWhenItsEmbeddedServerCannotWrite(t *testing.T) {
	t.Parallel()
	r, api := rig.NewFolder(t), rig.StartSandbox(t, sandbox.Behavior{})
	setup := rig.Setup{Config: []string{quick + sandbox.Profile{}.YAML("blog", api.URL)}, Args: []string{"--nats-port", "0"}}
	large := write("create_post", "large", strings.Repeat("x", 200_000))
	connect := func(w *rig.Worker) *rig.Rig { return rig.Attach(t, w.EmbeddedURL()) }

	// A limit on the size of the worker's files fails its writes as a full disk does. Its log stays below it.
	w := r.Start(setup)
	r.Check(unix.Prlimit(w.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 100_000, Max: 100_000}, nil))
	r.Check(connect(w).Conn.Publish(wire.IntentSubject("writer", "blog"), []byte(large)))
	expectFailure(t, rig.Result{Code: w.Wait(), Stderr: w.Log()}, "cannot write to its disk")

	connect(r.Start(setup)).NewAgent("writer", "blog").ExpectSubmit(large, "confirmed/written")
	rig.Equal(t, "writes", len(api.Writes()), 1)
}
