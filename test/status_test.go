package test

import (
	"strings"
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

// The reasons that are not here come of a decision (people_test.go), a repeat (repeat_test.go), a
// lock (lock_test.go) or a response's class (response_test.go).
func TestVerdictTellsWhatTheTargetHolds(t *testing.T) {
	lookup := sandbox.Profile{Lookup: true}
	flagsContent := sandbox.Behavior{DedupContent: true, Flag: sandbox.FlagInField}
	rig.RunCases(t,
		rig.Case{Name: "written", Run: func(f *rig.Fixture) {
			seq := f.Publish(create("k", `"metadata": {"run":7}`))
			v := f.Expect(f.VerdictOn(seq), "confirmed/written created=true content=match sends=1 id=1 version=v1 compared=markdown,title skipped= diff= repeat=false")
			rig.Equal(f.T, "what the verdict is about", v.Key+" "+v.Operation+" "+string(v.Metadata), `k create_post {"run":7}`)
			rig.Contains(f.T, "the fingerprint", v.Fingerprint, "sha256:")
			rig.Contains(f.T, "the digest", v.Digest.Sent, "sha256:")
			rig.Contains(f.T, "the evidence", rig.JSON(v.Evidence), `"http_status":201`)
			f.ExpectLedger(1, 1)
			expectMarkdown(f, "Hello.")
			f.Drain()
		}},
		rig.Case{Name: "written update", Run: func(f *rig.Fixture) {
			seed(f, "Draft.")
			v := f.ExpectSubmit(update("k", "Final."), "confirmed/written created=false content=match id=1 version=v2")
			rig.Equal(f.T, "params", strings.ReplaceAll(string(v.Params), " ", ""), `{"id":1}`)
			expectMarkdown(f, "Final.")
		}},
		rig.Case{Name: "written delete", Run: func(f *rig.Fixture) {
			seed(f, "Draft.")
			f.ExpectSubmit(remove(), "confirmed/written created=false content=match sends=1")
			rig.Equal(f.T, "live posts", len(f.API.BySlug(sandbox.Posts, "launch")), 0)
		}},
		rig.Case{Name: "already_present", Profile: lookup, Run: func(f *rig.Fixture) {
			seed(f, "Hello.")
			f.ExpectSubmit(create("k"), "confirmed/already_present created=false content=match sends=0 id=1")
			f.ExpectLedger(0, 1)
		}},
		rig.Case{Name: "recovered", Profile: lookup, Run: func(f *rig.Fixture) {
			f.API.Script(sandbox.Create, sandbox.LoseAnswer())
			f.ExpectSubmit(create("k"), "confirmed/recovered created=true content=match sends=1 id=1")
			f.ExpectLedger(1, 1)
		}},
		rig.Case{Name: "not_found", Run: func(f *rig.Fixture) {
			f.ExpectSubmit(remove(), "rejected/not_found sends=0")
			f.ExpectLedger(0, 0)
		}},
		rig.Case{Name: "expired", Run: func(f *rig.Fixture) {
			f.ExpectSubmit(create("k", expiresAt(time.Now().Add(-time.Minute))), "rejected/expired sends=0")
			f.ExpectLedger(0, 0)
		}},
		rig.Case{Name: "exists_with_other_content", Profile: lookup, Run: func(f *rig.Fixture) {
			seed(f, "Draft.")
			v := f.ExpectSubmit(create("k"), "conflict/exists_with_other_content content=mismatch sends=0 id=1 diff=markdown")
			rig.Equal(f.T, "the diff", string(v.Diff[0].Sent)+string(v.Diff[0].Found), `"Hello.""Draft."`)
			f.ExpectLedger(0, 1)
		}},
		rig.Case{Name: "version_changed, found by reading first", Run: func(f *rig.Fixture) {
			seed(f, "Draft.")
			edit(f, "Theirs.")
			f.ExpectSubmit(update("k", "Ours.", firstVersion), "conflict/version_changed sends=0 version=v2")
			f.ExpectLedger(0, 1)
		}},
		rig.Case{Name: "content_mismatch, for a body that the target dropped", API: honorsKeys, Custom: `
			write:
			  path: /posts
			  id: .id
			  headers: {Idempotency-Key: shared}
			idempotency: {header: X-Token}` + verified,
			Run: func(f *rig.Fixture) {
				f.ExpectSubmit(intent("draft", "custom", `{"title": "We launched", "markdown": "Draft."}`), "confirmed/written")
				v := f.ExpectSubmit(custom("final"), "needs_review/content_mismatch content=mismatch sends=1 id=1 diff=markdown")
				rig.Equal(f.T, "whether the digests agree", v.Digest.Sent == v.Digest.Found, false)
				f.ExpectLedger(2, 1)
			}},
		rig.Case{Name: "content_mismatch, with long values cut", API: sandbox.Behavior{Rewrite: sandbox.Rewrite{CutAt: 20_000}}, Profile: unhurried, Run: func(f *rig.Fixture) {
			v := f.ExpectSubmit(intent("k", "create_post", `{"markdown": "`+strings.Repeat("長", 30_000)+`"}`), "needs_review/content_mismatch diff=markdown")
			rig.Equal(f.T, "whether the diff is cut", len(v.Diff[0].Sent)+len(v.Diff[0].Found) < 20_000, true)
		}},
		rig.Case{Name: "several_matches", Profile: lookup, Run: func(f *rig.Fixture) {
			for range 12 {
				seed(f, "Hello.")
			}
			v := f.ExpectSubmit(create("k"), "needs_review/several_matches sends=0")
			rig.Contains(f.T, "the summary", v.Summary, "holds at least 10 resources")
			f.ExpectLedger(0, 12)
		}},
		rig.Case{Name: "unverifiable, with no field to compare", Run: func(f *rig.Fixture) {
			f.ExpectSubmit(intent("k", "create_post", `{"slug": "bare"}`), "needs_review/unverifiable content=unverified")
		}},
		rig.Case{Name: "unverifiable, with a dedup flag alone", API: flagsContent, Custom: `
			risk: low
			write: {path: /posts, id: .id, deduplicated: .deduplicated}`,
			Run: func(f *rig.Fixture) {
				seed(f, "Hello.")
				f.ExpectSubmit(custom("k"), "needs_review/unverifiable created=false content=unverified")
			}},
		rig.Case{Name: "outcome_unknown, not before the deadline and the margin", Run: func(f *rig.Fixture) {
			f.API.Script(sandbox.Create, sandbox.LoseAnswer())
			start := time.Now()
			v := f.ExpectSubmit(create("k"), "needs_review/outcome_unknown created=null content=unverified sends=1")
			rig.NotBefore(f.T, "the verdict", v.At, start, rig.Timeout+rig.Margin)
			f.Drain()
			f.ExpectLedger(1, 1)
		}},
		rig.Case{Name: "unknown_operation", Run: func(f *rig.Fixture) {
			f.ExpectSubmit(intent("k", "create_pots", hello), "dead_letter/unknown_operation sends=0")
			rig.Contains(f.T, "the dead letter", f.AwaitDeadLetters(1)[0].Header.Get(wire.DetailHeader), "create_pots")
		}},
		rig.Case{Name: "unknown_target", Run: func(f *rig.Fixture) {
			f.Target = "nowhere"
			f.ExpectSubmit(create("k"), "dead_letter/unknown_target sends=0")
			rig.Contains(f.T, "the dead letter", f.AwaitDeadLetters(1)[0].Header.Get(wire.DetailHeader), "nowhere")
		}},
		rig.Case{Name: "pending and submitted", Profile: sandbox.Profile{Lookup: true, Timeout: time.Minute}, Run: func(f *rig.Fixture) {
			looking, writing := f.NewGate(), f.NewGate()
			f.API.Script(sandbox.Lookup, looking.Hold)
			f.API.Script(sandbox.Create, writing.Hold)
			seq := f.Publish(create("k"))
			looking.Await(1)
			pending := f.Expect(f.Status("k"), "pending sends=0")
			looking.Open()
			writing.Await(1)
			submitted := f.ExpectSubmit(create("k"), "submitted sends=1 repeat=true")
			writing.Open()
			done := f.Expect(f.VerdictOn(seq), "confirmed/written")
			rig.Equal(f.T, "whether revisions grow", pending.Revision < submitted.Revision && submitted.Revision < done.Revision, true)
			f.ExpectLedger(1, 1)
		}},
	)
}
