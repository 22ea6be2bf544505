package test

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

func TestInvalidIntentIsNamedKeptAndCostsNoKey(t *testing.T) {
	var cases []rig.Case
	for _, c := range []struct{ name, text, cause string }{
		{"empty", "", ""},
		{"not JSON", "\xff\x00 key=k", ""},
		{"cut short", strings.TrimSuffix(create("k"), "}"), ""},
		{"not an object", "[" + create("k") + "]", "object"},
		{"no key", `{"operation": "create_post"}`, "key"},
		{"no operation", `{"key": "k"}`, "operation"},
		{"long key", create(strings.Repeat("k", 256)), "255"},
		{"unknown field", create("k", `"if_macth": "1"`), "if_macth"},
		{"unknown field with a line break", create("k", `"x\r\nNats-Rollup: all": 1`), "Nats-Rollup"},
		{"repeated field", create("k", `"body": {}`), "body"},
		{"if_match that nothing could check", create("k", firstVersion), "if_match"},
		{"bad expiry", create("k", `"expires_at": "tomorrow"`), "expires_at"},
		{"bad params", create("k", `"params": {"id": [1]}`), "params"},
		{"large metadata", create("k", `"metadata": {"a": "`+strings.Repeat("x", 4<<10)+`"}`), "metadata"},
		{"too deep", intent("k", "create_post", strings.Repeat("[", 101)+strings.Repeat("]", 101)), "100"},
		{"too large", intent("k", "create_post", `"`+strings.Repeat("x", 512<<10)+`"`), "512"},
	} {
		cases = append(cases, rig.Case{Name: c.name, Run: func(f *rig.Fixture) {
			v := f.ExpectSubmit(c.text, "rejected/invalid_intent sends=0")
			rig.Equal(f.T, "whether there is a problem with a detail", v.Problem != nil && v.Problem.Detail != "", true)
			rig.Contains(f.T, "the problem", v.Problem.Detail, c.cause)
			letter := f.AwaitDeadLetters(1)[0]
			rig.Equal(f.T, "whether the dead letter has the intent's first 16 KiB", string(letter.Data) == c.text[:min(len(c.text), 16<<10)], true)
			rig.Equal(f.T, "the reason", letter.Header.Get(wire.ReasonHeader), "invalid_intent")
			f.ExpectSubmit(create("k"), "confirmed/written repeat=false")
			f.ExpectLedger(1, 1)
		}})
	}
	rig.RunCases(t, append(cases,
		rig.Case{Name: "as large as NATS allows", Run: func(f *rig.Fixture) {
			text := strings.Repeat("x", int(f.Conn.MaxPayload()))
			seq := publishIfAccepted(f, wire.IntentSubject(f.Name, f.Target), text)
			if seq != 0 {
				f.Expect(f.VerdictOn(seq), "rejected/invalid_intent")
			}
			f.ExpectSubmit(create("k"), "confirmed/written")
			f.Drain()
		}},
		rig.Case{Name: "the largest valid intent goes through approval", Profile: unhurried, Run: func(f *rig.Fixture) {
			text := intent("k", "announce", `{"markdown": "?"}`)
			text = strings.Replace(text, "?", strings.Repeat("<", wire.MaxIntentBytes-len(text)+1), 1)
			f.Expect(f.Decide("review approve", f.ExpectSubmit(text, awaiting)), "confirmed/written content=match")
		}},
	)...)
}

// publishIfAccepted returns the sequence of a message, or 0 if the stream refused it to its face.
func publishIfAccepted(f *rig.Fixture, subject, text string) uint64 {
	f.T.Helper()
	ack, err := f.JS.Publish(f.T.Context(), subject, []byte(text))
	if _, refused := errors.AsType[*jetstream.APIError](err); refused || errors.Is(err, jetstream.ErrNoStreamResponse) {
		return 0
	}
	f.Check(err)
	return ack.Sequence
}

func TestIntentUnderAnInvalidSubjectIsNeverSent(t *testing.T) {
	t.Parallel()
	f := rig.NewFixture(t, rig.Case{})
	f.Start(f.Setup(rig.Settings))
	for _, tail := range []string{"no-target", "a.blog.extra", "wrïter.blog", "*.blog", strings.Repeat("a", 65) + ".blog", "a.bl@g"} {
		publishIfAccepted(f, "writeproof.intents."+tail, post(tail))
	}
	f.ExpectSubmit(create("k"), "confirmed/written")
	f.Until("the stream to hold none of them", func() bool { return len(f.Stored(wire.IntentStream, ">")) == 0 })
	f.ExpectLedger(1, 1)
}

func TestNonsenseFromATargetProvesNothing(t *testing.T) {
	html := sandbox.Answer{Status: http.StatusOK, Body: []byte("<html>\xff\x00Please log in</html>")}
	const huge = 256 << 20
	lookup := sandbox.Profile{Lookup: true}
	failedLookup := func(name string, fault sandbox.Fault) rig.Case {
		return rig.Case{Name: name, Profile: sandbox.Profile{Lookup: true, Attempts: 1}, Run: func(f *rig.Fixture) {
			f.API.Always(sandbox.Lookup, fault)
			f.ExpectSubmit(create("k"), "dead_letter/attempts_exhausted sends=0")
			f.ExpectLedger(0, 0)
		}}
	}
	rig.RunCases(t,
		answered("no HTTP for a write", sandbox.Garbage(), unclear, 0),
		answered("HTML for a write", sandbox.Respond(html), "needs_review/unverifiable content=unverified", 0),
		rig.Case{Name: "an answer that stops halfway", Profile: lookup, Run: func(f *rig.Fixture) {
			f.API.Script(sandbox.Create, func(x *sandbox.Exchange) {
				x.Commit()
				x.HangUp([]byte("HTTP/1.1 201 Created\r\nContent-Length: 99\r\n\r\n{\"id\": 7")...)
			})
			f.ExpectSubmit(create("k"), "content=match id=1")
			f.ExpectLedger(1, 1)
		}},
		rig.Case{Name: "an oversized answer to a write", Run: func(f *rig.Fixture) {
			f.API.Script(sandbox.Create, sandbox.Oversized(huge))
			rig.Equal(f.T, "the status", f.ExpectSubmit(create("k"), "content=unverified sends=1").Status, wire.NeedsReview)
			f.ExpectLedger(1, 1)
		}},
		rig.Case{Name: "a long error is cut", Profile: unhurried, Run: func(f *rig.Fixture) {
			f.API.Script(sandbox.Create, sandbox.Respond(sandbox.JSON(http.StatusBadRequest, `{"detail": "`+strings.Repeat("<", 900_000)+`"}`)))
			f.ExpectSubmit(create("k"), "rejected/target_refused")
		}},
		rig.Case{Name: "HTML for a read", Run: func(f *rig.Fixture) {
			f.API.Always(sandbox.Read, sandbox.Respond(html))
			rig.Equal(f.T, "the status", f.Submit(create("k")).Status, wire.NeedsReview)
			f.ExpectLedger(1, 1)
		}},
		failedLookup("HTML for a lookup", sandbox.Respond(html)),
		failedLookup("no objects in a lookup", sandbox.Respond(sandbox.JSON(http.StatusOK, `{"items": [7]}`))),
		failedLookup("an oversized lookup", sandbox.Oversized(huge)),
		failedLookup("a lookup that hangs", sandbox.Hang()),
	)
}

func TestDamagedRecordGoesToAPersonAndNothingIsSent(t *testing.T) {
	t.Parallel()
	f := rig.NewFixture(t, rig.Case{})
	f.Start(f.Setup(rig.Settings))
	f.ExpectSubmit(create("k"), "confirmed/written")
	f.Drain()
	records := f.Stored(rig.TaskStream, "$KV."+rig.TaskBucket+".t.>")
	rig.Equal(f.T, "records", len(records), 1)
	_, err := f.JS.Publish(t.Context(), records[0].Subject, []byte("\x00 not a record"))
	f.Check(err)

	rig.Equal(f.T, "the status", f.Submit(create("k")).Status, wire.NeedsReview)
	if asked := f.Status("k"); asked.Status != wire.NeedsReview && (asked.Problem == nil || asked.Problem.Status < 500) {
		t.Errorf("asking does not show the damage: %s", rig.JSON(asked))
	}
	f.ExpectLedger(1, 1)
	f.ExpectSubmit(post("other"), "confirmed/written")
}

func TestFullStoreLosesNothingAndDuplicatesNothing(t *testing.T) {
	t.Parallel()
	f := rig.NewFixture(t, rig.Case{Profile: sandbox.Profile{Lookup: true, Timeout: 2 * rig.Timeout}})
	w := f.Start(f.Setup(rig.ShortLease))
	limit := func(maxBytes int64) {
		f.Reconfigure(rig.TaskStream, func(c *jetstream.StreamConfig) { c.MaxBytes = maxBytes })
	}
	g := f.NewGate()
	f.API.Script(sandbox.Create, g.Hold)
	inFlight := f.Publish(post("in-flight"))
	g.Await(1)

	// The limit is what the bucket holds: a lower one would make the server drop records.
	bucket, err := f.JS.Stream(t.Context(), rig.TaskStream)
	f.Check(err)
	limit(int64(bucket.CachedInfo().State.Bytes))
	g.Open()
	notAdmitted := f.Publish(post("not-admitted"))
	f.Until("the log to name the cause", func() bool {
		log := strings.ToLower(w.Log())
		return strings.Contains(log, "full") || strings.Contains(log, "maximum bytes")
	})
	f.Expect(f.Ask(`{"key": "not-admitted", "wait": "1s"}`), "pending sends=0")
	f.ExpectLedger(1, 1)

	limit(-1)
	rig.Equal(f.T, "the status", f.Expect(f.VerdictOn(inFlight), "content=match sends=1").Status, wire.Confirmed)
	f.Expect(f.VerdictOn(notAdmitted), "confirmed/written sends=1")
	f.Drain()
	f.ExpectLedger(2, 2)
}
