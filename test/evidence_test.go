package test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

var findsAndSettles = sandbox.Profile{Lookup: true, SettlesIn: settles}

// cacheLookups puts a cache in front of lookups. It keeps each URL's first response for good, and
// serves it to every request that bypass does not let through.
func cacheLookups(f *rig.Fixture, bypass func(sandbox.Request) bool, age string) {
	var stored sync.Map
	f.API.Always(sandbox.Lookup, func(x *sandbox.Exchange) {
		fresh := x.Commit()
		cached, hit := stored.LoadOrStore(x.URL.String(), fresh)
		switch {
		case !hit || bypass(x.Request):
			x.Reply(fresh)
		case age != "":
			x.Reply(cached.(sandbox.Answer).With("Age", age))
		default:
			x.Reply(cached.(sandbox.Answer))
		}
	})
}

func TestCachedResponseIsNoEvidence(t *testing.T) {
	never := func(sandbox.Request) bool { return false }
	rig.RunCases(t,
		rig.Case{Name: "a cache that obeys no-cache", Profile: findsAndSettles, Run: func(f *rig.Fixture) {
			cacheLookups(f, func(r sandbox.Request) bool { return r.Header.Get("Cache-Control") == "no-cache" }, "")
			f.API.Script(sandbox.Create, sandbox.LoseAnswer())
			f.ExpectSubmit(create("k"), "confirmed/recovered sends=1")
			f.ExpectLedger(1, 1)
		}},
		rig.Case{Name: "a cache that only gives its age", Profile: findsAndSettles, Run: func(f *rig.Fixture) {
			cacheLookups(f, never, "3600")
			f.API.Script(sandbox.Create, sandbox.LoseAnswer())
			f.ExpectSubmit(create("k"), "needs_review/outcome_unknown sends=1")
			f.ExpectLedger(1, 1)
		}},
		rig.Case{Name: "a silent cache, with cache_bust", Profile: findsAndSettles, TargetKeys: "cache_bust: cb", Run: func(f *rig.Fixture) {
			cacheLookups(f, never, "")
			f.API.Script(sandbox.Create, sandbox.LoseAnswer())
			f.ExpectSubmit(create("k"), "confirmed/recovered sends=1")
			f.ExpectLedger(1, 1)
			rig.Equal(f.T, "the write's query", f.LastWrite().URL.RawQuery, "")
		}},
		rig.Case{Name: "an old lookup before the write", Profile: findsAndSettles, Run: func(f *rig.Fixture) {
			seed(f, "Hello.")
			f.API.Always(sandbox.Lookup, sandbox.Respond(sandbox.JSON(http.StatusOK, `{"items": []}`).With("Age", "3600")))
			f.ExpectSubmit(create("k"), "dead_letter/attempts_exhausted")
			f.ExpectLedger(0, 1)
		}},
		rig.Case{Name: "an old copy that matches a lost update", Run: func(f *rig.Fixture) {
			seed(f, "Second.")
			f.API.Script(sandbox.Update, sandbox.Status(http.StatusBadGateway))
			f.API.Always(sandbox.Read, sandbox.Respond(sandbox.JSON(http.StatusOK, `{"markdown": "First."}`).With("Age", "3600")))
			rig.Equal(f.T, "the status", f.Submit(update("k", "First.")).Status, wire.NeedsReview)
			f.ExpectWrites(1)
		}},
		rig.Case{Name: "an old 404 after a lost delete", Run: func(f *rig.Fixture) {
			seed(f, "Hello.")
			f.API.Script(sandbox.Delete, func(x *sandbox.Exchange) {
				f.API.Always(sandbox.Read, sandbox.Respond(sandbox.JSON(http.StatusNotFound, "").With("Age", "3600")))
				x.HangUp()
			})
			rig.Equal(f.T, "the status", f.Submit(remove()).Status, wire.NeedsReview)
			f.ExpectPosts("launch", 1)
		}},
	)
}

func TestAbsenceNeedsEveryPage(t *testing.T) {
	// shifting lists posts one to a page, and deletes the first of them once its page has been read.
	shifting := func(f *rig.Fixture) {
		seed(f, "Hello.")
		var mu sync.Mutex
		pages := []string{`{"id": 7, "slug": "a"}`, `{"id": 1, "slug": "launch"}`, `{"id": 8, "slug": "b"}`}
		f.API.Always(sandbox.Lookup, func(x *sandbox.Exchange) {
			mu.Lock()
			defer mu.Unlock()
			page := len(x.URL.Query().Get("after"))
			x.Reply(sandbox.JSON(http.StatusOK, fmt.Sprintf(`{"items": [%s], "more": %t, "after": %q}`, pages[page], page+1 < len(pages), strings.Repeat("x", page+1))))
			pages = pages[len(pages)-2:]
		})
	}
	const paged = plainWrite + verified + `
		lookup:
		  path: /posts
		  matches: .items[] | select(.slug == $body.slug)
		  next: if .more then {after} else null end
		  id: .id`
	rig.RunCases(t,
		rig.Case{Name: "ids that were ruled out do not stop paging", API: sandbox.Behavior{PageSize: 2}, Profile: findsAndSettles, Run: func(f *rig.Fixture) {
			seed(f, "One.")
			seed(f, "Two.")
			v := f.ExpectSubmit(create("k"), "needs_review/several_matches sends=0")
			f.API.Script(sandbox.Create, sandbox.LoseAnswer())
			f.Expect(f.Resolve(v, "--not-written"), "confirmed/recovered id=3 sends=1")
			f.ExpectLedger(1, 3)
		}},
		rig.Case{Name: "a deletion between pages", Custom: paged, Run: func(f *rig.Fixture) {
			shifting(f)
			f.ExpectSubmit(custom("k"), "confirmed/already_present id=1")
			f.ExpectLedger(0, 1)
		}},
		rig.Case{Name: "stable pages are read once", API: sandbox.Behavior{PageSize: 1}, Custom: plainWrite + verified + `
			lookup: {path: /posts, matches: '.items[] | select(.slug == "new")', id: .id, stable_pages: true}`, Run: func(f *rig.Fixture) {
			seed(f, "One.")
			seed(f, "Two.")
			f.ExpectSubmit(custom("k"), "confirmed/written")
			rig.Equal(f.T, "the pages read", f.API.Count(sandbox.Lookup), 2)
		}},
	)
}

func TestErrorOrAcceptanceIsNotAbsence(t *testing.T) {
	var cases []rig.Case
	for _, status := range []int{http.StatusUnauthorized, http.StatusForbidden, http.StatusLocked, http.StatusTooManyRequests} {
		cases = append(cases, rig.Case{Name: fmt.Sprint(status, " after the commit"), Custom: plainWrite + verified + bySlug + "\n  before_write: false", Run: func(f *rig.Fixture) {
			f.API.Always(sandbox.Create, sandbox.StatusAfterCommit(status))
			f.ExpectSubmit(custom("k"), "confirmed/recovered content=match")
			f.ExpectLedger(1, 1)
		}})
	}
	for _, status := range []int{http.StatusProxyAuthRequired, http.StatusMisdirectedRequest, http.StatusLocked, http.StatusTooEarly} {
		cases = append(cases, rig.Case{Name: fmt.Sprint(status, " passes"), Run: func(f *rig.Fixture) {
			f.API.Script(sandbox.Create, sandbox.Status(status))
			f.ExpectSubmit(create("k"), "confirmed/written")
			f.ExpectLedger(2, 1)
		}})
	}
	rig.RunCases(t, append(cases, rig.Case{Name: "a queued write keeps its resource", Profile: sandbox.Profile{Lookup: true, ResourceKey: true}, Run: func(f *rig.Fixture) {
		f.API.Script(sandbox.Create, sandbox.Respond(sandbox.JSON(http.StatusAccepted, "{}")))
		first := f.ExpectSubmit(create("first"), "needs_review/unverifiable")
		second := f.Publish(create("second"))
		rig.Equal(f.T, "the task that the second waits for", f.AwaitWaitingFor("second"), first.Task)
		seed(f, "Hello.")
		f.Expect(f.Resolve(first, "--recheck"), "content=match")
		f.Expect(f.VerdictOn(second), "confirmed/already_present")
		f.ExpectLedger(1, 1)
	}})...)
}

func TestLagAfterAnErrorIsAllowedFor(t *testing.T) {
	patient := sandbox.Profile{Lookup: true, ReadWait: time.Second}
	var cases []rig.Case
	for _, status := range []int{http.StatusUnauthorized, http.StatusUnprocessableEntity, http.StatusTooManyRequests} {
		cases = append(cases, rig.Case{Name: fmt.Sprint("a create and ", status), Profile: patient, Run: func(f *rig.Fixture) {
			// The lookup shows the post only from read.wait after the error.
			var answered atomic.Int64
			f.API.Script(sandbox.Create, func(x *sandbox.Exchange) {
				answered.Store(time.Now().UnixNano())
				sandbox.StatusAfterCommit(status)(x)
			})
			f.API.Always(sandbox.Lookup, func(x *sandbox.Exchange) {
				if time.Since(time.Unix(0, answered.Load())) < patient.ReadWait {
					x.Reply(sandbox.JSON(http.StatusOK, `{"items": []}`))
					return
				}
				x.Reply(x.Commit())
			})
			f.ExpectSubmit(create("k"), "confirmed/recovered content=match")
			f.ExpectLedger(1, 1)
		}}, rig.Case{Name: fmt.Sprint("an update and ", status), Run: func(f *rig.Fixture) {
			seed(f, "Hello.")
			f.API.Script(sandbox.Update, sandbox.StatusAfterCommit(status))
			f.ExpectSubmit(update("k", "Changed."), "confirmed/recovered content=match")
			f.ExpectLedger(1, 1)
		}})
	}
	rig.RunCases(t, cases...)
}

func TestMatchConfirmsAnUpdateWithUncheckedMembersOnlyIfItIsNew(t *testing.T) {
	move := func(markdown string, more ...string) string {
		return intent("k", "update_post", fmt.Sprintf(`{"markdown": %q, "slug": "moved"}`, markdown), append(more, firstPost)...)
	}
	rig.RunCases(t,
		rig.Case{Name: "only the slug would change", Run: func(f *rig.Fixture) {
			seed(f, "Hello.")
			f.API.Script(sandbox.Update, sandbox.Status(http.StatusServiceUnavailable))
			rig.Contains(f.T, "the summary", f.ExpectSubmit(move("Hello."), unclear).Summary, "nothing about slug")
			f.ExpectPosts("moved", 0)
		}},
		rig.Case{Name: "a compared field has changed", Run: func(f *rig.Fixture) {
			seed(f, "Hello.")
			f.API.Script(sandbox.Update, sandbox.LoseAnswer())
			f.ExpectSubmit(move("Changed."), "confirmed/recovered unchecked=slug")
			f.ExpectPosts("moved", 1)
		}},
		rig.Case{Name: "the read before the send fails at first", Run: func(f *rig.Fixture) {
			seed(f, "Hello.")
			f.API.Script(sandbox.Read, sandbox.LoseRequest(), sandbox.Status(http.StatusBadGateway))
			f.API.Script(sandbox.Update, sandbox.LoseAnswer())
			f.ExpectSubmit(move("Changed."), "confirmed/recovered sends=1")
			f.ExpectPosts("moved", 1)
		}},
		rig.Case{Name: "somebody else has written the compared field", Run: func(f *rig.Fixture) {
			seed(f, "Hello.")
			f.API.Edit(sandbox.Posts, "1", sandbox.Texts(map[string]string{"markdown": "Changed."}))
			f.ExpectSubmit(move("Changed.", firstVersion), "conflict/version_changed")
			f.ExpectPosts("moved", 0)
		}},
	)
}

func TestReviewIsNotResolvedWithAWrongID(t *testing.T) {
	refuse := func(f *rig.Fixture, v wire.Verdict, ids ...string) {
		f.T.Helper()
		for _, id := range ids {
			if result := f.Run("review", "resolve", v.Task, "--written", "--id", id); result.Code == 0 {
				f.T.Errorf("the id %q was taken", id)
			}
			f.Expect(f.Status(v.Key), rig.State(v)+" id="+v.Resource.ID)
		}
	}
	rig.RunCases(t,
		rig.Case{Name: "a create", Run: func(f *rig.Fixture) {
			seed(f, "Somebody else's.")
			f.API.Script(sandbox.Create, sandbox.LoseAnswer())
			v := f.ExpectSubmit(create("k"), "needs_review/outcome_unknown")
			refuse(f, v, "1", "#2", "..", "2/", "2?x=1", "9")
			f.MustRun("review", "resolve", v.Task, "--written", "--id", "2")
			f.Expect(f.Status("k"), "confirmed/reviewed content=match id=2")
		}},
		rig.Case{Name: "a delete", Run: func(f *rig.Fixture) {
			seed(f, "Hello.")
			f.API.Script(sandbox.Delete, sandbox.LoseRequest())
			refuse(f, f.ExpectSubmit(remove(), "needs_review/outcome_unknown"), "9", "..")
			f.ExpectPosts("launch", 1)
		}},
	)
}

func TestAbsenceAtAnotherAddressConfirmsNoDelete(t *testing.T) {
	t.Parallel()
	f := rig.NewFixture(t, rig.Case{})
	seed(f, "Hello.")
	arrived, killed := make(chan struct{}), make(chan struct{})
	f.API.Script(sandbox.Delete, func(x *sandbox.Exchange) {
		close(arrived)
		x.Await(killed)
		sandbox.Status(http.StatusServiceUnavailable)(x)
	})
	f.StartWorker(f.Setup(rig.ShortLease))
	seq := f.Publish(remove())
	<-arrived
	f.Worker.Kill()
	close(killed)

	f.Case.BaseURL = func(url string) string { return url + "/wrong" }
	f.StartWorker(f.Setup(rig.ShortLease))
	rig.Equal(t, "the status", f.VerdictOn(seq).Status, wire.NeedsReview)
	f.ExpectPosts("launch", 1)
}

func TestApprovalDoesNotCoverAChangedRequest(t *testing.T) {
	t.Parallel()
	const operation = `
		risk: high
		write: {path: %s, id: .id, body: '$body + {at: $sent_at}'}` + verified
	f := rig.NewFixture(t, rig.Case{Custom: fmt.Sprintf(operation, "/comments")})
	f.StartWorker(f.Setup(rig.Settings))
	shown := f.ExpectSubmit(custom("k"), "awaiting_approval/approval_required")
	f.Worker.Stop()

	f.Case.Custom = fmt.Sprintf(operation, "/posts")
	f.StartWorker(f.Setup(rig.Settings))
	f.Run("review", "approve", shown.Task)
	again := f.Expect(f.After(shown), "awaiting_approval/approval_required")
	f.ExpectWrites(0)
	f.Expect(f.Decide("review approve", again), "confirmed/written")
	f.ExpectLedger(1, 1)
}

func TestVerdictSaysOnlyWhatIsKnown(t *testing.T) {
	rig.RunCases(t,
		rig.Case{Name: "members that nothing compares are listed", Run: func(f *rig.Fixture) {
			some := f.ExpectSubmit(create("some"), "confirmed/written content=match unchecked=slug")
			all := f.ExpectSubmit(intent("all", "create_post", `{"title": "A", "markdown": "B"}`), "confirmed/written unchecked=")
			if some.Summary == all.Summary {
				f.T.Errorf("both have the summary %q", all.Summary)
			}
		}},
		rig.Case{Name: "and are not said to be sent if nothing was", Profile: sandbox.Profile{Lookup: true}, Run: func(f *rig.Fixture) {
			seed(f, "Hello.")
			rig.Contains(f.T, "the summary", f.ExpectSubmit(create("k"), "confirmed/already_present").Summary, "Neither written nor checked: slug")
		}},
		rig.Case{Name: "created follows from the profile", Custom: "write: {path: /posts, id: .id, created: .new}" + verified, Run: func(f *rig.Fixture) {
			f.API.Script(sandbox.Create, sandbox.RespondAfterCommit(sandbox.JSON(http.StatusOK, `{"id": 1, "new": true}`)))
			f.ExpectSubmit(custom("new"), "confirmed/written created=true")
			f.ExpectSubmit(custom("a 201 that does not say so"), "confirmed/written created=null")
		}},
		rig.Case{Name: "a version is read without compression", API: sandbox.Behavior{EnforceIfMatch: true}, Profile: sandbox.Profile{Conditional: true}, Run: func(f *rig.Fixture) {
			f.API.Always(sandbox.Read, func(x *sandbox.Exchange) {
				response := x.Commit()
				if strings.Contains(x.Header.Get("Accept-Encoding"), "gzip") {
					response = response.With("ETag", "W/"+response.Header.Get("ETag"))
				}
				x.Reply(response)
			})
			version := f.ExpectSubmit(create("k"), "confirmed/written").Resource.Version
			f.ExpectSubmit(update("edit", "Changed.", `"if_match": `+rig.JSON(version)), "confirmed/written")
		}},
	)
}
