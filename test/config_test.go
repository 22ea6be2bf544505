package test

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

var uuid = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

func TestRequestIsBuiltAsConfigured(t *testing.T) {
	accepted := sandbox.Respond(sandbox.JSON(http.StatusCreated, "{}"))
	rig.RunCases(t,
		rig.Case{Name: "method, path, query, headers and body", Custom: `
			kind: update
			write:
			  method: PATCH
			  path: /{kind}/{id}?notify=no
			  query: {by: $agent, note: $body.note}
			  headers: {X-Origin: "$literal"}
			  body: '{markdown: $body.text, title: $key}'` + verified,
			Run: func(f *rig.Fixture) {
				seed(f, "Draft.")
				f.ExpectSubmit(intent("k", "custom", `{"text": "Final.", "note": "a&b=c #d"}`, `"params": {"kind": "posts", "id": 1}`), "confirmed/written compared=markdown,title")
				w := f.LastWrite()
				rig.Equal(f.T, "the request", w.Method+" "+w.URL.Path+" "+w.Header.Get("X-Origin"), "PATCH /posts/1 $literal")
				rig.Equal(f.T, "the query", w.URL.Query().Encode(), url.Values{"notify": {"no"}, "by": {f.Name}, "note": {"a&b=c #d"}}.Encode())
				expectMarkdown(f, "Final.")
			}},
		rig.Case{Name: "every digit reaches the target", Run: func(f *rig.Fixture) {
			f.ExpectSubmit(intent("k", "create_post", `{"title": 9007199254740993, "markdown": 0.12345678901234567890123}`), "confirmed/written content=match")
			rig.Contains(f.T, "the body", string(f.LastWrite().Body), "9007199254740993")
			rig.Contains(f.T, "the body", string(f.LastWrite().Body), "0.12345678901234567890123")
		}},
		rig.Case{Name: "form encoding", Custom: "risk: low\nwrite: {path: /posts, encoding: form}", Run: func(f *rig.Fixture) {
			f.API.Script(sandbox.Create, accepted)
			f.ExpectSubmit(intent("k", "custom", `{"a": {"b": "c&d"}, "n": 7}`), "confirmed/written")
			w := f.LastWrite()
			form, err := url.ParseQuery(string(w.Body))
			rig.Equal(f.T, "the form", fmt.Sprint(form, err), "map[a[b]:[c&d] n:[7]] <nil>")
			rig.Contains(f.T, "the content type", w.Header.Get("Content-Type"), "application/x-www-form-urlencoded")
		}},
		rig.Case{Name: "text encoding", Custom: "risk: low\nwrite: {path: /posts, encoding: text, body: $body.markdown}", Run: func(f *rig.Fixture) {
			f.API.Script(sandbox.Create, accepted)
			f.ExpectSubmit(custom("k"), "confirmed/written")
			rig.Equal(f.T, "the body", string(f.LastWrite().Body), "Hello.")
		}},
		rig.Case{Name: "a value never changes a path's shape", Custom: `
			risk: low
			write: {method: PUT, path: "/posts/{+name}", headers: {If-None-Match: "*"}}`,
			Run: func(f *rig.Fixture) {
				for i, params := range []string{`{}`, `{"name": ""}`, `{"name": "."}`, `{"name": ".."}`, `{"name": "../comments/1"}`} {
					f.ExpectSubmit(custom(fmt.Sprint(i), `"params": `+params), "rejected/invalid_intent")
				}
				f.ExpectSubmit(custom("k", `"params": {"name": "a?b#c%2Fd"}`), "confirmed/written")
				rig.Equal(f.T, "the id in the path", f.LastWrite().ID, "a?b#c%2Fd")
				f.ExpectLedger(1, 1)
			}},
		rig.Case{Name: "the token, in a header of the operation's own and in the body", Custom: `
			idempotency: {header: X-Once, quoted: true}
			write: {path: /posts, id: .id, body: '$body + {marker: $token}'}` + verified,
			Run: func(f *rig.Fixture) {
				f.ExpectSubmit(custom("k"), "confirmed/written")
				token := f.API.Resources(sandbox.Posts)[0].Fields.Text("marker")
				rig.Equal(f.T, "whether the token is a UUID", uuid.MatchString(token), true)
				rig.Equal(f.T, "X-Once", f.LastWrite().Header.Get("X-Once"), `"`+token+`"`)
				f.ExpectSubmit(create("other"), "confirmed/written")
				key := f.LastWrite().Key
				rig.Equal(f.T, "whether another key gives another UUID", uuid.MatchString(key) && key != token, true)
			}},
		rig.Case{Name: "basic_auth", TargetKeys: "basic_auth: {user: ann, password: open-sesame}", Run: func(f *rig.Fixture) {
			f.ExpectSubmit(create("k"), "confirmed/written")
			user, password, _ := (&http.Request{Header: f.LastWrite().Header}).BasicAuth()
			rig.Equal(f.T, "the login", user+":"+password, "ann:open-sesame")
		}},
		rig.Case{Name: "a chosen id is known before the send", Custom: `
			write: {method: PUT, path: "/posts/{id}", id: $token, headers: {If-None-Match: "*"}}` + verified,
			Run: func(f *rig.Fixture) {
				f.API.Script(sandbox.Create, sandbox.LoseAnswer())
				v := f.ExpectSubmit(custom("k"), "confirmed/recovered sends=1")
				rig.Equal(f.T, "the id", v.Resource.ID, f.LastWrite().Key)
				f.ExpectLedger(1, 1)
			}},
		rig.Case{Name: "conditional needs if_match and sends it", API: sandbox.Behavior{EnforceIfMatch: true}, Profile: sandbox.Profile{Conditional: true}, Run: func(f *rig.Fixture) {
			seed(f, "Draft.")
			f.ExpectSubmit(update("bare", "Final."), "rejected/invalid_intent")
			f.ExpectSubmit(update("k", "Final.", firstVersion), "confirmed/written version=v2")
			rig.Equal(f.T, "If-Match", f.LastWrite().Header.Get("If-Match"), `"v1"`)
			f.ExpectLedger(1, 1)
		}},
		rig.Case{Name: "$if_match takes the header's place", Custom: `
			kind: update
			write: {path: "/posts/{id}", conditional: true, query: {rev: $if_match}}` + verified,
			Run: func(f *rig.Fixture) {
				seed(f, "Draft.")
				f.ExpectSubmit(custom("k", firstPost, firstVersion), "confirmed/written")
				rig.Equal(f.T, "rev", f.LastWrite().URL.Query().Get("rev"), `"v1"`)
				rig.Equal(f.T, "If-Match", f.LastWrite().Header.Get("If-Match"), "")
			}},
	)
}

func TestPolicyFallsOnTheSafeSide(t *testing.T) {
	rig.RunCases(t,
		rig.Case{Name: "low risk goes unverified", Custom: "risk: low" + plainWrite, Run: func(f *rig.Fixture) {
			v := f.ExpectSubmit(custom("k"), "confirmed/written created=true content=unverified id=1")
			f.ExpectExit(0, "(accepted, not checked)\nThe target accepted the write with HTTP 201. It was not checked", "status", v.Task)
			f.ExpectLedger(1, 1)
		}},
		rig.Case{Name: "high risk waits, whatever the intent says", Run: func(f *rig.Fixture) {
			f.ExpectSubmit(intent("k", "announce", hello, `"approval": false`), "awaiting_approval/approval_required sends=0")
			f.Drain()
			f.ExpectLedger(0, 0)
		}},
		rig.Case{Name: "require must be exactly true", Custom: "require: $body.checks[]" + plainWrite + verified, Run: func(f *rig.Fixture) {
			for i, checks := range []string{`[false]`, `["yes"]`, `[]`, `[true, true]`, `7`} {
				f.ExpectSubmit(intent(fmt.Sprint(i), "custom", `{"title": "T", "checks": `+checks+`}`), "rejected/invalid_intent")
			}
			f.ExpectSubmit(intent("k", "custom", `{"title": "T", "checks": [true]}`), "confirmed/written")
			f.ExpectLedger(1, 1)
		}},
		rig.Case{Name: "approval must be exactly false", Custom: "approval: $body.checks[]" + plainWrite + verified, Run: func(f *rig.Fixture) {
			for i, checks := range []string{`[true]`, `[null]`, `[]`, `[false, false]`, `7`} {
				f.ExpectSubmit(intent(fmt.Sprint(i), "custom", `{"title": "T", "checks": `+checks+`}`), "awaiting_approval/approval_required")
			}
			f.ExpectSubmit(intent("k", "custom", `{"title": "T", "checks": [false]}`), "confirmed/written")
			f.ExpectLedger(1, 1)
		}},
		rig.Case{Name: "classify and retry_after on a target", TargetKeys: `
			classify: 'if .error == "slow" then "throttled" elif .ok == false then "refused" else null end'
			retry_after: .wait`,
			Run: func(f *rig.Fixture) {
				f.API.Script(sandbox.Create,
					sandbox.Respond(sandbox.JSON(http.StatusOK, `{"error": "slow", "wait": 0.5}`)),
					sandbox.Respond(sandbox.JSON(http.StatusOK, `{"ok": false}`)))
				f.ExpectSubmit(create("k"), "rejected/target_refused")
				f.ExpectLedger(2, 0)
				rig.NotBefore(f.T, "the second send", f.LastWrite().At, f.API.Writes()[0].At, 500*time.Millisecond)
				f.ExpectSubmit(create("plain"), "confirmed/written")
			}},
		rig.Case{Name: "classify and retry_after on a request", Custom: `
			write:
			  path: /posts
			  id: .id
			  classify: 'if $status == 403 and $headers["x-reset"] then "throttled" else null end'
			  retry_after: '$headers["x-reset"] | tonumber'` + verified,
			Run: func(f *rig.Fixture) {
				limited := sandbox.Respond(sandbox.JSON(http.StatusForbidden, "").With("X-Reset", "1"))
				f.API.Script(sandbox.Create, limited, nil, limited)
				f.ExpectSubmit(custom("k"), "confirmed/written")
				rig.NotBefore(f.T, "the second send", f.LastWrite().At, f.API.Writes()[0].At, time.Second)
				f.ExpectSubmit(create("plain"), "dead_letter/unauthorized")
			}},
		rig.Case{Name: "a classify that fails gives unknown", Custom: `
			write: {path: /posts, id: .id, classify: '.title | tonumber'}` + verified,
			Run: func(f *rig.Fixture) {
				f.ExpectSubmit(custom("k"), "needs_review/outcome_unknown sends=1")
			}},
		rig.Case{Name: "concurrency", Profile: sandbox.Profile{Concurrency: 2, Timeout: time.Minute}, Run: func(f *rig.Fixture) {
			g := f.NewGate()
			f.API.Always(sandbox.Create, g.Hold)
			for i := range 5 {
				f.Publish(post(fmt.Sprint(i)))
			}
			g.Await(2)
			f.Ask(`{"key": "4", "wait": "500ms"}`) // Time for a third write, if one were allowed.
			f.ExpectLedger(2, 0)
			g.Open()
			f.Drain()
			f.ExpectLedger(5, 5)
		}},
	)
}

func TestBadConfigurationStopsTheWorkerWithItsLine(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		target      rig.Case
		line, cause string
	}{
		"unknown key":      {rig.Case{TargetKeys: "timeuot: 1s"}, "timeuot", "timeuot"},
		"bad expression":   {rig.Case{Custom: "require: $body.slug ==" + plainWrite + verified}, "$body.slug ==", "require"},
		"unset variable":   {rig.Case{Profile: sandbox.Profile{Token: "${WRITEPROOF_UNSET}"}}, "WRITEPROOF_UNSET", "WRITEPROOF_UNSET"},
		"no way to verify": {rig.Case{Custom: plainWrite}, "custom:", "risk: low"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := rig.NewFixture(t, c.target)
			setup := f.Setup(rig.Settings)
			before, _, _ := strings.Cut(setup.Config[0], c.line)
			w := f.Launch(setup)
			rig.Equal(f.T, "the exit code", w.Wait(), 1)
			rig.Contains(f.T, "the error", w.Log(), fmt.Sprintf(".yaml:%d", strings.Count(before, "\n")+1))
			rig.Contains(f.T, "the error", w.Log(), c.cause)
		})
	}
}
