package operators

import (
	"encoding/json"
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/test/rig"
)

var finished = flag.Int("finished", 100_000, "how many finished tasks BenchmarkWithHistory stores")

// BenchmarkWithHistory times what the lists and the console's pages ask of the service.
func BenchmarkWithHistory(b *testing.B) {
	f, ctx := newFixture(b), b.Context()
	for i := range 200 {
		f.add("writer", "blog", fmt.Sprint("waits-", i), wire.AwaitingApproval, wire.ApprovalRequired)
		f.add("writer", "blog", fmt.Sprint("dead-", i), wire.DeadLetter, wire.Unauthorized)
	}
	for i := range *finished {
		t := f.newTask("writer", "blog", fmt.Sprint("done-", i))
		must(b, t.Finish(wire.Confirmed, wire.Written, "So it is."))
		t.DropBody()
		t.BumpRevision(time.Now())
		record, err := t.Encode()
		must(b, err)
		verdict, err := json.Marshal(t.Verdict())
		must(b, err)
		for subject, data := range map[string][]byte{"$KV.writeproof_tasks.t." + t.RecordKey(): record, t.Verdict().Subject(): verdict} {
			_, err = f.JS.PublishAsync(subject, data, jetstream.WithStallWait(rig.Patience))
			must(b, err)
		}
	}
	<-f.JS.PublishAsyncComplete()

	search := func(filter Filter) func() error {
		return func() error { _, err := f.Page(ctx, Search, filter, Position{}); return err }
	}
	for _, c := range []struct {
		name string
		run  func() error
	}{
		{"list of 200 reviews", func() error { f.all(f.Verdicts(ctx, Reviews, Filter{})); return nil }},
		{"list of 200 dead letters", func() error { f.all(f.Verdicts(ctx, DeadLetters, Filter{})); return nil }},
		{"newest tasks", search(Filter{})},
		{"newest confirmed", search(Filter{Status: wire.Confirmed})},
		{"status that none has", search(Filter{Status: wire.Conflict})},
		{"part of a key that none has", search(Filter{Key: "nowhere"})},
		{"oldest key", func() error { _, err := f.ByKey(ctx, Filter{Key: "done-0"}, nil); return err }},
		{"census", func() error { _, err := f.Census(ctx); return err }},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				must(b, c.run())
			}
		})
	}
}
