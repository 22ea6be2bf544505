package console_test

import (
	"flag"
	"fmt"
	"os/exec"
	"testing"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/broker"
	"github.com/writeproof/writeproof/internal/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

var letters = flag.Int("letters", 1000, "how many dead letters the killed replay has")

func TestReplayKilledHalfwayAndRunAgainWritesEachOnce(t *testing.T) {
	t.Parallel()
	s, n := newScene(t), *letters
	deadLetters := func() int { return s.stored(wire.DeadLetterStream) }
	s.flood("shop", n, func(i int) wire.Intent { return post("create_comment", fmt.Sprint("c", i), fmt.Sprint("Comment ", i)) })
	s.reach("the dead letters", n, deadLetters)
	s.worker.Stop()

	// Comments have no lookup and this API ignores keys, so any second send would show.
	s.worker = s.start(sandbox.Profile{}.YAML("shop", s.api.URL))
	first := exec.CommandContext(t.Context(), rig.Binary(t), "dlq", "replay", "--all", "--nats", s.URL)
	must(t, first.Start())
	s.reach("half to be replayed", n/2, func() int { return max(deadLetters(), n/2) })
	must(t, first.Process.Kill())
	_ = first.Wait() // it was killed
	t.Logf("killed with %d of %d dead letters left", deadLetters(), n)

	second := exec.CommandContext(t.Context(), rig.Binary(t), "dlq", "replay", "--all", "--nats", s.URL)
	if output, err := second.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	s.reach("every decision to be carried out", 0, func() int { return s.stored(broker.DecisionStream) })
	texts := map[string]bool{}
	for _, comment := range s.api.Resources(sandbox.Comments) {
		texts[comment.Fields.Text("markdown")] = true
	}
	if writes := len(s.api.Writes()); writes != n || len(texts) != n || deadLetters() != 0 {
		t.Errorf("%d writes made %d different comments, and %d dead letters are left; want %d, %[4]d and 0", writes, len(texts), deadLetters(), n)
	}
}
