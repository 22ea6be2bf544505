package proxy

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

const (
	post     = `{"slug": "a", "title": "A"}`
	formType = "application/x-www-form-urlencoded"
	// findable has a create whose lost response a lookup makes up for.
	findable = posts + `find: {<<: *create, write: {path: /comments, id: .id}, read: {path: "/comments/{id}"},
		lookup: {path: /comments, query: {slug: $body.slug}, matches: ".items[]", id: .id}}`
)

func fields(object string) (f sandbox.Fields) {
	if err := json.Unmarshal([]byte(object), &f); err != nil {
		panic(err)
	}
	return f
}

func TestWhatIsSent(t *testing.T) {
	runCases(t, proxyCase{
		name:   "bytes, query and headers go out as they came, and the answer is the target's",
		target: "idempotency: {header: Idempotency-Key}",
		run: func(f *fixture) {
			const sent = "{\"title\":\"caf\\u00e9\",\n \"n\" : 1.50}"
			f.api.Script(sandbox.Create, func(x *sandbox.Exchange) {
				x.Commit()
				x.Reply(sandbox.JSON(200, `{ "id":1, "url": "`+f.server.URL+`/v1/posts/1", "key": "`+workersKey+`"}`).With("X-Cost", "3").With("Set-Cookie", "a=b"))
			})
			a := f.call("POST /v1/posts?z=1&a=b+c", sent, "X-Flavor", "caf\xe9", "Accept", "text/x-mine", "Content-Language", "fr", "If-None-Match", "*", key, `"order-17"`).
				is(200, "X-Cost", "3", "Set-Cookie", "", replayed, "", "Writeproof-Status", "confirmed", "Writeproof-Reason", "written", "Writeproof-Content", "match")
			rig.Equal(f.T, "the body", a.body, `{ "id":1, "url": "`+f.url+`/v1/posts/1", "key": "[redacted]"}`)
			rig.Equal(f.T, "the task", f.Status("order-17").Task, a.task())

			write := f.api.Writes()[0]
			rig.Equal(f.T, "what was sent", write.URL.RawQuery+" "+string(write.Body)+" "+write.Header.Get("Accept"), "z=1&a=b+c "+sent+" text/x-mine")
			if write.Key == "" || strings.Contains(write.Key, "order-17") {
				f.T.Errorf("the target got the key %q, want the task's token", write.Key)
			}
			f.MustRun("verify", a.task())
			rig.Equal(f.T, "requests: the write, its read-back and the verification", len(f.requests()), 3)
			for _, r := range f.requests()[1:] {
				others := r.Header.Get("Content-Language") + r.Header.Get("Content-Type") + r.Header.Get("If-None-Match") + r.Header.Get(key)
				if r.Header.Get("X-Flavor") != "caf\xe9" || others != "" || r.Header.Get("Accept") == "text/x-mine" {
					f.T.Errorf("a read has the headers %v", r.Header)
				}
			}
		},
	}, proxyCase{
		name:       "a form gets its marker, and is compared with typed values",
		operations: `pay: {proxy: true, write: {path: /pay, encoding: form, body: '$body | .meta.token = $token'}, read: {path: /pay, wait: 200ms}, compare: {amount: .amount}}`,
		serve: func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprintf(w, `{"amount": 500, "saw": "%s %s %d"}`, r.PostFormValue("amount"), r.PostFormValue("meta[a]"), len(r.PostFormValue("meta[token]")))
		},
		run: func(f *fixture) {
			f.call("POST /v1/pay", "amount=500&meta[a]=b", "Content-Type", formType).is(200, "Writeproof-Content", "match").says("500 b 36")
			f.call("POST /v1/pay", "meta%5Ba%5D=b&amount=500", "Content-Type", formType).problem(422, "possible_duplicate")
			f.call("POST /v1/pay", "amount=501", "Content-Type", formType).problem(502, "content_mismatch")
			f.expectWrites(2)
		},
	}, proxyCase{
		name:       "a marker never replaces a member that is spelled in another case",
		operations: `note: {proxy: true, risk: low, write: {path: /notes, body: '$body | .text += $token'}}`,
		serve:      reply(200, "{}"),
		run: func(f *fixture) {
			f.call("POST /v1/notes", `{"Text": "a"}`).problem(400, "bad_request").says("Text")
			f.call("POST /v1/notes", `{"Title": "a"}`).is(200)
			f.expectWrites(1)
		},
	}, proxyCase{
		name: "a marker never changes the caller's bytes",
		operations: `note: {proxy: true, risk: low, write: {path: /notes, body: '$body | .mark = $token'}},
			form: {proxy: true, risk: low, write: {path: /forms, encoding: form, body: '$body | .mark = $token'}},
			text: {proxy: true, risk: low, write: {path: /texts, encoding: text, body: '$body + $token'}},
			same: {proxy: true, risk: low, write: {path: /same, body: '$body + {}'}}`,
		serve: func(w http.ResponseWriter, r *http.Request) { fmt.Fprintf(w, "%+q", rig.Must(io.ReadAll(r.Body))) },
		run: func(f *fixture) {
			const multipart = "--b\r\nContent-Disposition: form-data; name=\"text\"\r\n\r\ncaf\xe9\r\n--b--\r\n"
			for _, c := range []struct{ path, contentType, body string }{
				{"notes", "application/json", "{\"text\": \"caf\xe9\"}"},
				{"notes", "application/json", `{"text": "half a pair \ud83d"}`},
				{"notes", "application/json", `{"text": "a", "text": "b"}`},
				{"forms", formType + "; charset=iso-8859-1", "text=caf%E9"},
				{"forms", formType, "caf%E9=a"},
				{"forms", formType, "a=1&a[b]=2"},
				{"forms", "multipart/form-data; boundary=b", multipart},
				{"texts", "text/plain", "caf\xe9"},
				{"texts", "text/plain; charset=utf-16le", "a\x00"},
			} {
				f.call("POST /v1/"+c.path, c.body, "Content-Type", c.contentType).problem(400, "bad_request").says("adds to the body", "Nothing was sent")
			}
			f.call("POST /v1/texts", "packed", "Content-Type", "text/plain", "Content-Encoding", "br").problem(400, "bad_request").says("compressed")
			f.expectWrites(0)
			f.call("POST /v1/same", "{\"text\": \"caf\xe9\"}").is(200).says(`caf\xe9`)
			f.call("POST /v1/forms", "text=caf%C3%A9;", "Content-Type", formType).is(200).says("caf%C3%A9", "mark=")
		},
	}, proxyCase{
		name:       "unlisted writes are refused by default",
		operations: `wrapped: {risk: low, write: {path: /wrapped, body: "{note: $body}"}}`,
		run: func(f *fixture) {
			f.call("POST /v1/tags", "{}").problem(403, "unlisted_write").says("Add one to the profile", "unlisted: send")
			f.call("POST /v1/wrapped", "{}").problem(403, "no_operation").says("proxy: true")
			f.expectWrites(0)
		},
	}, proxyCase{
		name:  "an unlisted write is a create or an update, of up to 512 KiB",
		proxy: "unlisted: send",
		serve: func(w http.ResponseWriter, r *http.Request) { _, _ = w.Write(rig.Must(io.ReadAll(r.Body))) },
		run: func(f *fixture) {
			largest := strings.Repeat("\x00\xff", 256<<10)
			a := f.call("POST /v1/files", largest, "Content-Type", "image/png").is(200, "Writeproof-Status", "confirmed", "Writeproof-Content", "unverified")
			rig.Equal(f.T, "the bytes came back", a.body == largest, true)
			rig.Equal(f.T, "the params", string(f.awaitStatus(wire.Confirmed).Params), `{"method":"POST","path":"/files"}`)
			f.call("POST /v1/files", largest, "Content-Type", "image/png").problem(422, "possible_duplicate")
			f.call("POST /v1/files", largest+"x").problem(413, "too_large")
			for _, line := range []string{"PUT /v1/tags/1", "PUT /v1/tags/1", "DELETE /v1/tags/1", "DELETE /v1/tags/1"} {
				f.call(line, "").is(200, replayed, "")
			}
			f.expectWrites(5)
		},
	}, proxyCase{
		name:       "If-Match is if_match",
		behavior:   sandbox.Behavior{EnforceIfMatch: true},
		operations: posts + `replace: {kind: update, write: {path: "/posts/{id}", conditional: true}, read: *read, compare: *fields}`,
		run: func(f *fixture) {
			version := f.api.Seed(sandbox.Posts, fields(`{"title": "old"}`)).ETag()
			f.call("PUT /v1/posts/1", post).problem(428, "needs_if_match")
			f.call("PATCH /v1/posts/1", post, "If-Match", `"other"`).problem(422, "version_changed", "Writeproof-Status", "conflict")
			f.expectWrites(0)
			f.call("PUT /v1/posts/1", post, "If-Match", version).is(200, "Writeproof-Content", "match")
			f.call("PUT /v1/posts/1", `{"title": "B"}`, "If-Match", version).is(412)
		},
	}, proxyCase{
		name:       "a create is sent without looking first",
		operations: findable,
		run: func(f *fixture) {
			f.api.Seed(sandbox.Comments, fields(post))
			f.api.Script(sandbox.Create, sandbox.Respond(sandbox.JSON(422, `{"message": "already exists"}`)))
			f.call("POST /v1/comments", post).is(422).says("already exists")
			f.expectWrites(1)
		},
	})
}

func TestOutcomes(t *testing.T) {
	runCases(t, proxyCase{
		name:       "a lost response is made up of the resource",
		operations: findable,
		run: func(f *fixture) {
			for _, kind := range []sandbox.Kind{sandbox.Create, sandbox.Update, sandbox.Delete} {
				f.api.Script(kind, sandbox.LoseAnswer())
			}
			f.api.Seed(sandbox.Posts, fields(`{"slug": "kept", "title": "old"}`))
			f.call("POST /v1/comments", post).is(201, "Writeproof-Reason", "recovered", "Content-Type", "application/json").says(`"id"`, `"A"`)
			f.call("PATCH /v1/posts/1", `{"title": "B"}`).is(200, "Writeproof-Reason", "recovered").says(`"kept"`, `"B"`)
			f.call("DELETE /v1/posts/1", "").is(204, "Writeproof-Status", "confirmed")
			f.expectWrites(3)
		},
	}, proxyCase{
		name: "a refusal or a throttle is the target's own, and may be tried again",
		run: func(f *fixture) {
			for i, status := range []int{400, 401, 403, 404, 409, 429} {
				f.api.Script(sandbox.Create, sandbox.Respond(sandbox.JSON(status, `{"message": "no"}`).With("X-Why", "so")))
				body := fmt.Sprintf(`{"title": "%d"}`, status)
				task := f.call("POST /v1/posts", body).is(status, "X-Why", "so").says(`{"message": "no"}`).task()
				f.Await("its end", func(v wire.Verdict) bool { return v.Task == task && v.Final })
				f.expectWrites(2*i + 1)
				f.call("POST /v1/posts", body).is(201, replayed, "")
			}
		},
	}, proxyCase{
		name:       "an accepted write that no read shows in time is unverified",
		behavior:   sandbox.Behavior{ReadLag: time.Hour},
		proxy:      "wait: " + rig.Timeout.String(),
		operations: `create: {write: {path: /posts, id: .id}, read: {path: "/posts/{id}", wait: 1m}, compare: {title: .title}}`,
		run: func(f *fixture) {
			f.call("POST /v1/posts", post).is(201, "Writeproof-Content", "unverified").says(`"id"`).task()
		},
	}, proxyCase{
		name:       "a job is not waited for",
		proxy:      "wait: 5m",
		operations: `create: {risk: low, write: {path: /posts}, job: {state: '"running"'}}`,
		serve:      reply(202, "{}", "Location", "ORIGIN/v1/jobs/1"),
		run: func(f *fixture) {
			f.call("POST /v1/posts", post).is(202, "Writeproof-Content", "unverified", "Location", f.url+"/v1/jobs/1")
		},
	}, proxyCase{
		name:     "other content is no success, for a retry either",
		behavior: sandbox.Behavior{Rewrite: sandbox.Rewrite{CutAt: 1}},
		run: func(f *fixture) {
			f.call("POST /v1/posts", `{"title": "Long"}`).problem(502, "content_mismatch", "Writeproof-Content", "mismatch").says("resource 1 ", "in: title")
			f.call("POST /v1/posts", `{"title": "Long"}`).problem(422, "possible_duplicate")
			f.expectWrites(1)
		},
	}, proxyCase{
		name: "an accepted write that reads back as undone is no success",
		run: func(f *fixture) {
			f.api.Script(sandbox.Create, sandbox.Respond(sandbox.JSON(201, `{"id": 9}`)))
			f.call("POST /v1/posts", post).problem(502, "content_mismatch", "Writeproof-Status", "needs_review").says("does not show resource 9")
			f.call("POST /v1/posts", post).problem(422, "possible_duplicate")

			f.api.Seed(sandbox.Posts, fields(post))
			f.api.Script(sandbox.Delete, sandbox.Respond(sandbox.JSON(200, `{}`)))
			f.call("DELETE /v1/posts/1", "").problem(502, "content_mismatch").says("resource 1 is still there")
			f.expectWrites(2)
		},
	}, proxyCase{
		name:       "an accepted write with nothing to compare is unverified, and holds up no other",
		operations: `update: {kind: update, resource_key: $params.id, write: {method: PATCH, path: "/posts/{id}"}, read: {path: "/posts/{id}"}, compare: {title: .title}}`,
		run: func(f *fixture) {
			f.api.Seed(sandbox.Posts, fields(post))
			f.call("PATCH /v1/posts/1", `{"due": "Monday"}`).is(200, "Writeproof-Status", "confirmed", "Writeproof-Content", "unverified")
			rig.Contains(f.T, "the summary", f.awaitStatus(wire.Confirmed).Summary, "It was not checked: not one field could be compared")
			f.call("PATCH /v1/posts/1", `{"title": "B"}`).is(200, "Writeproof-Content", "match")
		},
	}, proxyCase{
		name: "an unclear send gives the target's error, or 504, and is not repeated by accident",
		run: func(f *fixture) {
			f.api.Script(sandbox.Create, sandbox.StatusAfterCommit(500), sandbox.LoseAnswer())
			f.call("POST /v1/posts", `{"title": "B"}`).is(500).says("a scripted fault")
			task := f.call("POST /v1/posts", post).problem(504, "outcome_unknown").task()
			f.Await("its review", func(v wire.Verdict) bool { return v.Task == task && v.Status == wire.NeedsReview })
			f.call("POST /v1/posts", post).problem(422, "possible_duplicate").says(task, again)
			f.call("POST /v1/posts", post, again, "true").problem(422, "possible_duplicate")
			f.expectWrites(2)
			f.call("POST /v1/posts", post, again, "true", key, "on-purpose").is(201, replayed, "")
			f.call("POST /v1/posts", post, again, "true", key, "on-purpose").is(201, replayed, "true")
			f.expectWrites(3)
		},
	}, proxyCase{
		name:       "approval is answered at once, and the same call gets the result",
		proxy:      "wait: 5m",
		operations: `create: {risk: low, approval: '$body.slug == "a"', write: {path: /posts}}`,
		run: func(f *fixture) {
			task := f.call("POST /v1/posts", post, "X-Flavor", "mint").problem(503, "awaiting_approval", "Retry-After", "10").task()
			shown := f.MustRun("review", "show", task)
			rig.Contains(f.T, "what the approver sees", shown, "mint")
			rig.Contains(f.T, "what the approver sees", shown, `"slug"`)
			f.MustRun("review", "approve", task)
			f.awaitStatus(wire.Confirmed)
			f.call("POST /v1/posts", post, "X-Flavor", "mint").is(201, replayed, "true", "Writeproof-Task", task)

			f.MustRun("review", "decline", f.call("POST /v1/posts", `{"slug": "a"}`, key, "no").is(503).says("If it is declined, the same request gets 422").task())
			f.awaitStatus(wire.Rejected)
			f.call("POST /v1/posts", `{"slug": "a"}`, key, "no").problem(422, "declined")

			const keyless = `{"slug": "a", "title": "B"}`
			task = f.call("POST /v1/posts", keyless).is(503).says("If it is declined, the same request asks for approval anew").task()
			f.MustRun("review", "decline", task)
			rig.Equal(f.T, "it is the declined task", f.call("POST /v1/posts", keyless).problem(503, "awaiting_approval").task() == task, false)
			f.expectWrites(1)
		},
	}, proxyCase{
		name: "a target that cannot be reached",
		run: func(f *fixture) {
			f.server.Close()
			f.call("POST /v1/posts", post).problem(503, "not_sent", "Writeproof-Status", "rejected", "Retry-After", "1").task()
		},
	}, proxyCase{
		name:   "a write that gets no turn in time",
		target: "rate: 1/h",
		proxy:  "wait: " + rig.Timeout.String(),
		run: func(f *fixture) {
			f.ExpectSubmit(`{"key": "first", "operation": "create", "body": `+post+`}`, "confirmed/written")
			f.call("POST /v1/posts", `{"title": "B"}`).problem(503, "not_sent", "Writeproof-Status", "rejected")
			f.expectWrites(1)
		},
	}, proxyCase{
		name:  "a response that is too large says that the write was made",
		proxy: "unlisted: send",
		serve: reply(201, `{"a": "`+strings.Repeat("x", 600<<10)+`"}`),
		run: func(f *fixture) {
			for range 2 {
				f.call("POST /v1/reports", "{}").problem(502, "response_omitted", "Writeproof-Status", "confirmed").says("the write was made")
			}
			f.expectWrites(1)
		},
	}, proxyCase{
		name:  "a failure inside a 200 is the target's own",
		proxy: "unlisted: send",
		serve: reply(200, `{"ok": false}`),
		run: func(f *fixture) {
			a := f.call("POST /v1/say", "{}").is(200, "Writeproof-Content", "unverified").says(`{"ok": false}`)
			rig.Equal(f.T, "it is called confirmed", a.Header.Get("Writeproof-Status") == "confirmed", false)
		},
	})
}

func TestRepeats(t *testing.T) {
	runCases(t, proxyCase{
		name:   "a caller that has left gets its result with the same request, in any spelling",
		target: "timeout: 1m",
		run: func(f *fixture) {
			gate := f.NewGate()
			f.api.Script(sandbox.Create, gate.Hold)
			leave := f.begin("POST /v1/posts", post)
			gate.Await(1)
			f.call("POST /v1/posts", post).problem(422, "possible_duplicate")
			leave()
			f.awaitCount("write", 499)
			gate.Open()
			f.call("POST /v1/%70osts", `{"title":"\u0041","slug":"a"}`).is(201, replayed, "true")
			f.expectWrites(1)
		},
	}, proxyCase{
		name: "a create is refused once its result was got, and an update is not",
		run: func(f *fixture) {
			task := f.call("POST /v1/posts", post).is(201).task()
			f.call("POST /v1/posts", post).problem(422, "possible_duplicate", "Writeproof-Task", task).says(task, again)
			f.call("POST /v1/posts", post, again, "yes").problem(400, "bad_request")
			f.call("POST /v1/posts", post, again, "true").is(201, replayed, "")
			f.call("PATCH /v1/posts/1", post).is(200, replayed, "")
			f.call("PATCH /v1/posts/1", post).is(200, replayed, "")
			f.expectWrites(4)
		},
	}, proxyCase{
		name:       "headers make another write, make no difference, or are refused",
		proxy:      "headers: [X-Account]",
		operations: `create: {risk: low, approval: "true", write: {path: /posts}}`,
		run: func(f *fixture) {
			task := f.call("POST /v1/posts", post).is(503).task()
			f.call("POST /v1/posts", post, "User-Agent", "other", "X-Retry-Count", "1", "X-Amz-Date", "1", "X-Request-Id", "1").is(503, "Writeproof-Task", task)
			f.call("POST /v1/posts", post, "X-Api-Version", "2").problem(422, "possible_duplicate")
			rig.Equal(f.T, "another account has the same task", f.call("POST /v1/posts", post, "X-Account", "b").is(503).task() == task, false)
		},
	}, proxyCase{
		name: "a key replays, refuses other content, and is a new try after a refusal",
		run: func(f *fixture) {
			f.api.Script(sandbox.Create, sandbox.Status(400))
			f.call("POST /v1/posts", post, key, "k").is(400)
			f.awaitStatus(wire.Rejected)
			first := f.call("POST /v1/posts", post, key, "k").is(201, replayed, "")
			f.call("POST /v1/posts", post, key, "k").is(201, replayed, "true", "Writeproof-Task", first.task()).says(first.body)
			f.call("POST /v1/posts", `{"title": "B"}`, key, "k").problem(422, "key_reused")
			f.call("POST /v1/posts", post, key, strings.Repeat("k", 256)).problem(400, "bad_request")
			f.call("POST /v1/posts", post, key, "new").is(201, replayed, "")
			f.expectWrites(3)
			rig.Equal(f.T, "the key that a profile without idempotency sends", f.api.Writes()[0].Key, "")
		},
	})
}
