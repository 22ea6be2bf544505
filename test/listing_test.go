package test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

const (
	commentByContent = `
		risk: low
		write: {path: /comments, id: .id}
		lookup: {by: content, path: /comments, matches: ".items[]", id: .id}
		compare: {markdown: {normalize: tidy}, pinned: .pinned}`
	readComment = `
		read: {path: "/comments/{id}", wait: 200ms}`
	postByName = `
		write: {path: /posts, id: .id}
		lookup: {by: name, path: /posts, query: {slug: $body.slug}, matches: ".items[] | select(.slug == $body.slug)", id: .id}
		read: {path: "/posts/{id}", wait: 200ms}
		compare: {slug: .slug, title: .title}`
	postWithChosenID = `
		write: {method: PUT, path: "/posts/{id}", id: $body.slug, headers: {If-None-Match: "*"}}
		lookup: {by: name, path: "/posts/{id}", matches: ., absent: $status == 404}
		read: {path: "/posts/{id}", wait: 200ms}
		compare: {title: .title}`

	thanks = `{"markdown": "Thanks!"}`
	mug    = `{"slug": "mug", "title": "One mug"}`
)

func toList(key, body string) string {
	return fmt.Sprintf(`{"key": %q, "operation": "custom", "body": %s}`, key, body)
}

func seedList(f *rig.Fixture, c sandbox.Collection, n int, body string) {
	for range n {
		f.API.Seed(c, rig.Decode[sandbox.Fields](f.T, []byte(body)))
	}
}

func TestLostWriteIsFoundInAList(t *testing.T) {
	rig.RunCases(t,
		rig.Case{Name: "beside an older twin, on a later page, rewritten", Custom: commentByContent,
			API: sandbox.Behavior{PageSize: 2, Rewrite: sandbox.Rewrite{Trim: true}}, Run: func(f *rig.Fixture) {
				seedList(f, sandbox.Comments, 4, thanks)
				f.API.Script(sandbox.Create, sandbox.LoseAnswer())
				f.ExpectSubmit(toList("a", `{"markdown": "Thanks!\n"}`), "confirmed/recovered content=match id=5 sends=1")
			}},
		rig.Case{Name: "an older twin is not it, nor absence", Custom: commentByContent + "\nsettles_in: 0s", Run: func(f *rig.Fixture) {
			seedList(f, sandbox.Comments, 1, thanks)
			f.API.Script(sandbox.Create, sandbox.LoseRequest())
			v := f.ExpectSubmit(toList("a", thanks), "needs_review/outcome_unknown content=unverified sends=1")
			rig.Contains(f.T, "the summary", v.Summary, "older than the send")
			f.Expect(f.Resolve(v, "--not-written"), "confirmed/written id=2")
		}},
		rig.Case{Name: "nor is another agent's, with one field more", Custom: commentByContent, Run: func(f *rig.Fixture) {
			lost := make(chan struct{})
			f.API.Script(sandbox.Create, func(x *sandbox.Exchange) {
				x.Await(lost)
				x.HangUp()
			})
			seq := f.Publish(toList("a", thanks))
			f.UntilCount("the first send", 1, func() int { return len(f.API.Writes()) })
			f.NewAgent("second", f.Target).ExpectSubmit(toList("b", `{"markdown": "Thanks!", "pinned": true}`), "confirmed/written id=1")
			close(lost)
			f.Expect(f.VerdictOn(seq), "needs_review/outcome_unknown")
		}},
		rig.Case{Name: "one item confirms neither of two sends, which block no other", Custom: commentByContent + readComment, Run: func(f *rig.Fixture) {
			f.API.Script(sandbox.Create, sandbox.LoseRequest(), sandbox.LoseAnswer(), sandbox.LoseAnswer())
			first := f.ExpectSubmit(toList("a", thanks), "needs_review/outcome_unknown")
			rig.Contains(f.T, "the summary", f.ExpectSubmit(toList("b", thanks), "needs_review/outcome_unknown").Summary, "another task's")
			f.ExpectSubmit(toList("c", `{"markdown": "Something else"}`), "confirmed/recovered id=2")
			f.Expect(f.Resolve(first, "--recheck"), "needs_review/outcome_unknown")
		}},
		rig.Case{Name: "an ordinary write does not read a long list", Custom: commentByContent, API: sandbox.Behavior{PageSize: 5}, Run: func(f *rig.Fixture) {
			seedList(f, sandbox.Comments, 200, `{"markdown": "Old"}`)
			for i := range 5 {
				f.ExpectSubmit(toList(fmt.Sprint(i), thanks), "confirmed/written content=unverified")
			}
			rig.Equal(f.T, "the pages read for all five", f.API.Count(sandbox.Lookup), 3)
		}},
		rig.Case{Name: "a name that is not unique", Custom: postByName, Run: func(f *rig.Fixture) {
			seedList(f, sandbox.Posts, 1, mug)
			f.API.Script(sandbox.Create, nil, sandbox.Status(http.StatusBadRequest), sandbox.Status(http.StatusConflict),
				sandbox.Status(http.StatusTooManyRequests), nil, sandbox.StatusAfterCommit(http.StatusBadRequest), sandbox.LoseRequest())
			for i, want := range []string{
				"confirmed/written id=2", "rejected/target_refused", "rejected/target_refused", "confirmed/written id=3 sends=2",
				"confirmed/recovered id=4", "needs_review/outcome_unknown",
			} {
				f.ExpectSubmit(toList(fmt.Sprint(i), mug), want)
			}
			f.ExpectLedger(7, 4)
		}},
		rig.Case{Name: "a chosen id that was in use", Custom: postWithChosenID, Run: func(f *rig.Fixture) {
			f.API.Script(sandbox.Create, sandbox.LoseAnswer(), sandbox.LoseRequest())
			f.ExpectSubmit(toList("a", mug), "confirmed/recovered id=mug created=true")
			f.ExpectSubmit(toList("b", mug), "needs_review/outcome_unknown")
		}},
		rig.Case{Name: "the target's settles_in, by name", Custom: postByName, TargetKeys: "settles_in: 0s", Run: func(f *rig.Fixture) {
			f.API.Script(sandbox.Create, sandbox.LoseRequest())
			f.ExpectSubmit(toList("a", mug), "confirmed/written sends=2")
			f.ExpectLedger(2, 1)
		}},
		rig.Case{Name: "and not by content", Custom: commentByContent, TargetKeys: "settles_in: 0s", Run: func(f *rig.Fixture) {
			f.API.Script(sandbox.Create, sandbox.LoseRequest())
			f.ExpectSubmit(toList("a", thanks), "needs_review/outcome_unknown sends=1")
		}},
	)
}

// The look before the send opens the breaker, and only a send can show that the target works.
func TestBrokenListKeepsNoWriteBack(t *testing.T) {
	rig.RunCases(t, rig.Case{Name: "a gateway error", Custom: commentByContent + readComment, TargetKeys: "breaker: {after: 1, search_after: 200ms}",
		Run: func(f *rig.Fixture) {
			f.API.Always(sandbox.Lookup, sandbox.Status(http.StatusBadGateway))
			f.ExpectSubmit(toList("a", thanks), "confirmed/written content=match sends=1")
		}})
}
