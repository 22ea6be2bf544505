// Package wrap_test runs "worker wrap" between a host and a server. Most tests speak bare JSON-RPC on both
// sides, so that no SDK hides a difference, and judge by the server's ledger.
package wrap_test

import (
	"os"
	"testing"

	"github.com/writeproof/writeproof/test/rig"
)

// parallel is low because each test has a NATS server and a worker of its own.
const parallel = 8

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == serverArgument {
		serve(os.Args[2])
		return
	}
	rig.MainAtMost(m, parallel)
}
