package test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

const customPost = `{"key": "k", "operation": "custom", "body": {"title": "Hello", "slug": "k", "markdown": "Hi."}}`

func TestStatusOfSuccessIsNotTakenOnTrust(t *testing.T) {
	lookup := sandbox.Profile{Lookup: true, SettlesIn: settles}
	quota := sandbox.JSON(http.StatusOK, `{"errors": [{"message": "no quota"}]}`)
	failing := func(name string, answer sandbox.Answer) rig.Case {
		return rig.Case{Name: name, Custom: "risk: low\nwrite: {path: /posts}", Run: func(f *rig.Fixture) {
			f.API.Script(sandbox.Create, sandbox.Respond(answer))
			v := f.ExpectSubmit(customPost, "needs_review/outcome_unknown sends=1")
			rig.Contains(f.T, "the problem", rig.JSON(v.Problem), "no quota")
		}}
	}
	hiding := func(name string, answer sandbox.Answer) rig.Case {
		return rig.Case{Name: name, Profile: lookup, Run: func(f *rig.Fixture) {
			f.API.Script(sandbox.Create, func(x *sandbox.Exchange) {
				x.Commit()
				f.API.Always(sandbox.Lookup, sandbox.Respond(answer))
				x.HangUp()
			})
			f.ExpectSubmit(create("k"), "needs_review/outcome_unknown sends=1")
			f.ExpectLedger(1, 1)
		}}
	}
	rig.RunCases(t,
		failing("errors beside a 200", quota),
		failing("a 207 with a failed part", sandbox.JSON(http.StatusMultiStatus, `[{"status": 201}, {"status": 429, "why": "no quota"}]`)),
		hiding("a lookup that gets errors", sandbox.JSON(http.StatusOK, `{"items": [], "errors": ["a shard is down"]}`)),
		hiding("a lookup from a cache without an age", sandbox.JSON(http.StatusOK, `{"items": []}`).With("X-Cache", "HIT")),
		rig.Case{Name: "verify gets an error page", Run: func(f *rig.Fixture) {
			v := f.ExpectSubmit(create("k"), "confirmed/written")
			f.API.Always(sandbox.Read, sandbox.Respond(quota))
			rig.Contains(f.T, "the outcome", f.MustRun("verify", v.Task, "--json"), `"unknown"`)
		}},
	)
}

func TestResultHasTheWritesResponseAfterTheReadBack(t *testing.T) {
	receipt := func(name, result, want string) rig.Case {
		operation := "write: {path: /posts, id: .id}\nread: {path: '/posts/{id}'}\ncompare: {title: .title}\nresult: " + result
		return rig.Case{Name: name, Custom: operation, Run: func(f *rig.Fixture) {
			f.API.Script(sandbox.Create, sandbox.RespondAfterCommit(sandbox.JSON(http.StatusCreated, `{"id": 1, "receipt": 41}`)))
			f.API.Script(sandbox.Read, throttle("1")) // so the response has to be kept in the task's record
			rig.Equal(f.T, "the result", string(f.ExpectSubmit(customPost, "confirmed/written content=match").Result), want)
		}}
	}
	rig.RunCases(t, receipt("alone", "$response.receipt", "41"), receipt("with the resource", "'[$response.receipt, .title]'", `[41,"Hello"]`))
}

func TestEarlierTokenIsStillRedactedAfterAReload(t *testing.T) {
	t.Parallel()
	f := rig.NewFixture(t, rig.Case{})
	w := startReloadable(f, flowConfig(f, sandbox.Profile{Token: "old-token"}))
	reload(f, w, flowConfig(f, sandbox.Profile{Token: "new-token"}), "configuration reloaded")
	f.API.Script(sandbox.Create, sandbox.Respond(sandbox.JSON(http.StatusBadRequest, `{"detail": "seen: old-token new-token"}`)))
	if v := f.ExpectSubmit(create("k"), "rejected/target_refused"); strings.Contains(v.Problem.Detail, "token") {
		t.Errorf("the problem is %q", v.Problem.Detail)
	}
}
