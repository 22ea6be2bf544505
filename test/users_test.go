package test

import (
	"compress/gzip"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

const annsToken, bobsToken = "tok/ann+5d41402abc4b", "tok/bob+7d793037a076"

// startWithUsers runs a worker whose target takes only the tokens that a vault has for Ann and Bob.
func startWithUsers(t *testing.T, c rig.Case) (*rig.Fixture, *rig.Vault) {
	t.Helper()
	vault := rig.NewVault(t, map[string]string{"ann": annsToken, "bob": bobsToken})
	c.API.Accounts = map[string]string{annsToken: "ann", bobsToken: "bob"}
	c.TargetKeys += "\n" + vault.TargetKeys() + `queries: {get_post: {path: "/posts/{id}"}}`
	f := rig.NewFixture(t, c)
	setup := f.Setup(rig.Settings)
	setup.Args = []string{"--log-level", "debug"}
	f.StartWorker(setup)
	return f, vault
}

func queryFor(f *rig.Fixture, user, id string) wire.QueryReply {
	f.T.Helper()
	request := rig.JSON(wire.QueryRequest{Query: "get_post", User: user, Params: map[string]any{"id": id}, Response: true})
	reply, err := f.Conn.Request(wire.QuerySubject(f.Name, f.Target), []byte(request), rig.Patience)
	f.Check(err)
	return rig.Decode[wire.QueryReply](f.T, reply.Data)
}

func expectProblem(t *testing.T, reply wire.QueryReply, status int) {
	t.Helper()
	if reply.Problem == nil || reply.Problem.Status != status {
		t.Fatalf("got %s, want the problem %d", rig.JSON(reply), status)
	}
}

func TestEachRequestHasItsUsersTokenWhichIsFetchedAgainOnceAfterA401(t *testing.T) {
	t.Parallel()
	f, vault := startWithUsers(t, rig.Case{})
	first := f.ExpectSubmit(rig.ForUser("ann", post("first")), "confirmed/written content=match")
	rig.Equal(t, "the write's token", f.LastWrite().Header.Get("Authorization"), "Bearer "+annsToken)
	rig.Equal(t, "the fetches for a write and its read", vault.Asked("ann"), 1)
	f.ExpectSubmit(post("nobodys"), "rejected/invalid_intent")
	expectProblem(t, queryFor(f, "", first.Resource.ID), http.StatusBadRequest)

	rotate := func(token string) {
		vault.Set("ann", token)
		f.API.Set(sandbox.Behavior{Accounts: map[string]string{token: "ann"}})
	}
	rotate("the-second-token")
	f.ExpectSubmit(rig.ForUser("ann", post("second")), "confirmed/written sends=2")
	f.ExpectPosts("second", 1)
	rotate("the-third-token")
	rig.Contains(t, "the query's result", string(queryFor(f, "ann", first.Resource.ID).Result), "A post")

	f.ExpectSubmit(rig.ForUser("bob", post("revoked")), "dead_letter/unauthorized sends=2")
	rig.Equal(t, "the fetches for a token that stays refused", vault.Asked("bob"), 2)
	expectProblem(t, queryFor(f, "bob", first.Resource.ID), http.StatusForbidden)
}

func TestTaskWithoutATokenSendsNothing(t *testing.T) {
	t.Parallel()
	f, vault := startWithUsers(t, rig.Case{TargetKeys: "breaker: {after: 1}"})
	vault.SetDown(true)
	down := f.ExpectSubmit(rig.ForUser("ann", post("down")), "dead_letter/attempts_exhausted sends=0")
	vault.SetDown(false)
	for _, user := range []string{"stranger", "x/../ann", "..", "ann?", "ann#", "ann/", "%61nn"} {
		v := f.ExpectSubmit(rig.ForUser(user, post("stranger")), "dead_letter/unauthorized sends=0")
		rig.Contains(t, "the summary", v.Summary, "knows no such user")
	}
	f.ExpectWrites(0)
	f.Expect(f.Decide("dlq replay", down), "confirmed/written sends=1")
}

func TestTokensComeFromFilesThatNoUserCanLeave(t *testing.T) {
	t.Parallel()
	f := rig.NewFixture(t, rig.Case{API: sandbox.Behavior{Accounts: map[string]string{annsToken: "ann"}}})
	f.WriteFile("tokens/ann@example.com", "\uFEFF"+annsToken+"\r\n")
	f.WriteFile("tokens/folder/ann", annsToken)
	f.WriteFile("outside", annsToken)
	f.Case.TargetKeys = fmt.Sprintf("user_token: {file: '%s/tokens/{user}'}\nheaders: {Authorization: 'Bearer ${user_token}'}", f.Dir)
	f.StartWorker(f.Setup(rig.Settings))
	for _, user := range []string{"bob", "../outside", "folder/ann", "folder", ".", "..", "a\x00", f.Dir + "/outside"} {
		f.ExpectSubmit(rig.ForUser(user, post("k")), "dead_letter/unauthorized sends=0")
	}
	f.ExpectSubmit(rig.ForUser("ann@example.com", post("k")), "confirmed/written")
	f.ExpectWrites(1)

	config, intents := f.WriteFile("check.yaml", f.YAML("blog")), f.WriteFile("post.json", post("probe"))
	f.ExpectExit(0, "blog has a token", "check", "--config", config, "--user-id", "ann@example.com")
	f.ExpectExit(1, "knows no such user", "check", "--config", config, "--user-id", "bob")
	f.ExpectExit(1, `"user" is missing`, "check", "--config", config, "--target", "blog", "--intent", intents)
	shown := f.ExpectExit(0, "Authorization: [redacted]", "check", "--config", config, "--target", "blog", "--intent", intents, "--user-id", "ann@example.com")
	probed := f.MustRun("probe", "--config", config, "--target", "blog", "--intent", intents, "--user-id", "ann@example.com", "--wait", "200ms", "--yes")
	rig.Lacks(t, "the commands' output", shown+probed, annsToken)
	rig.Equal(t, "the probe's token", f.LastWrite().Header.Get("Authorization"), "Bearer "+annsToken)
	if len(f.API.Resources(sandbox.Posts)) < 2 {
		t.Errorf("the probe has written nothing: %s", probed)
	}
}

func TestOneUsersRefusalsAndWaitsHoldBackNoOther(t *testing.T) {
	t.Parallel()
	f, _ := startWithUsers(t, rig.Case{TargetKeys: "breaker: {after: 1}", Profile: sandbox.Profile{Concurrency: 1}})
	answerBob := func(answer sandbox.Answer) {
		f.API.Hook(func(r sandbox.Request) sandbox.Fault {
			if r.Header.Get("Authorization") == "Bearer "+bobsToken {
				return sandbox.Respond(answer)
			}
			return nil
		})
	}
	for _, status := range []int{http.StatusUnauthorized, http.StatusForbidden} {
		answerBob(sandbox.JSON(status, "{}"))
		f.ExpectSubmit(rig.ForUser("bob", post(fmt.Sprint(status))), "dead_letter/unauthorized")
	}
	answerBob(sandbox.Answer{Status: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"3600"}}})
	f.Publish(rig.ForUser("bob", post("throttled")))
	f.Until("Bob's 429", func() bool {
		problem := f.Ask(`{"key": "throttled", "user": "bob"}`).Problem
		return problem != nil && problem.Status == http.StatusTooManyRequests
	})
	before := len(f.API.Writes())
	f.PublishMany(20, func(i int) string { return rig.ForUser("bob", post(fmt.Sprint("held-", i))) })

	ann := f.ExpectSubmit(rig.ForUser("ann", post("free")), "confirmed/written")
	rig.Contains(t, "Ann's query", string(queryFor(f, "ann", ann.Resource.ID).Result), "A post")
	reads := f.API.Count(sandbox.Read)
	expectProblem(t, queryFor(f, "bob", ann.Resource.ID), http.StatusTooManyRequests)
	rig.Equal(t, "the reads that the target has seen", f.API.Count(sandbox.Read), reads)
	f.ExpectWrites(before + 1)
}

func TestResourceIsEachUsersOnlyUnderUserToken(t *testing.T) {
	t.Parallel()
	holdAnn := func(f *rig.Fixture) *rig.Gate {
		gate := f.NewGate()
		f.API.Script(sandbox.Create, gate.Hold)
		f.Publish(rig.ForUser("ann", post("same")))
		gate.Await(1)
		return gate
	}
	locked := rig.Case{Profile: sandbox.Profile{ResourceKey: true, Timeout: rig.Patience}}
	own, _ := startWithUsers(t, locked)
	defer holdAnn(own).Open()
	own.ExpectSubmit(rig.ForUser("bob", post("same")), "confirmed/written")

	shared := rig.NewFixture(t, locked)
	shared.StartWorker(shared.Setup(rig.Settings))
	defer holdAnn(shared).Open()
	shared.Publish(rig.ForUser("bob", post("same")))
	shared.Until("Bob to wait for Ann", func() bool { return shared.Ask(`{"key": "same", "user": "bob"}`).WaitingFor != "" })
	shared.ExpectWrites(1)
}

func TestNoUsersTokenIsStoredOrLogged(t *testing.T) {
	t.Parallel()
	f, _ := startWithUsers(t, rig.Case{Custom: "risk: low\nwrite: {path: /posts}\nresult: ."})
	f.ExpectSubmit(rig.ForUser("bob", post("bobs")), "confirmed/written")
	// The target quotes the request's own token in three spellings, and another user's.
	echo := rig.JSON(map[string]string{
		"plain": annsToken, "in_url": url.QueryEscape(annsToken), "in_base64": base64.StdEncoding.EncodeToString([]byte(annsToken)),
		"others": bobsToken, "others_in_url": url.QueryEscape(bobsToken),
	})
	f.API.Script(sandbox.Create, sandbox.Respond(sandbox.JSON(http.StatusCreated, echo)), sandbox.Respond(sandbox.JSON(http.StatusBadRequest, echo)))
	f.API.Script(sandbox.Read, sandbox.Respond(sandbox.JSON(http.StatusOK, echo)))
	accepted := f.ExpectSubmit(rig.ForUser("ann", intent("accepted", "custom", "{}", `"keep_response": true`)), "confirmed/written")
	refused := f.ExpectSubmit(rig.ForUser("ann", post("refused")), "rejected/target_refused")
	rig.Contains(t, "the result", string(accepted.Result), "[redacted]")
	rig.Contains(t, "the problem", refused.Problem.Detail, "[redacted]")
	read := queryFor(f, "ann", "1")
	rig.Contains(t, "the query's result", string(read.Result), "[redacted]")
	kept := rig.Must(f.Conn.Request(wire.StatusSubject(f.Name), []byte(`{"key": "accepted", "user": "ann", "response": true}`), rig.Patience))

	f.MustRun("backup", "taken.backup")
	backup := rig.Must(io.ReadAll(rig.Must(gzip.NewReader(strings.NewReader(f.ReadFile("taken.backup"))))))
	var backedUp strings.Builder
	for line := range strings.Lines(string(backup)) {
		backedUp.Write(rig.Decode[struct{ Data []byte }](t, []byte(line)).Data)
	}
	rig.Contains(t, "the backup", backedUp.String(), "[redacted]")
	for where, text := range map[string]string{
		"the store": f.AllStored(), "the backup": backedUp.String(), "the export": f.MustRun("export"), "the log": f.Worker.Log(),
		"the query's reply": string(read.Result),
		"the kept response": string(rig.Decode[wire.ResponseReply](t, kept.Data).Response.Body),
	} {
		for _, telling := range []string{"5d41402abc4b", "7d793037a076", base64.StdEncoding.EncodeToString([]byte(annsToken))[:24]} {
			rig.Lacks(t, where, text, telling)
		}
	}
}

func TestEachUserHasASessionOfTheirOwnWithAnMCPServer(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	valid := map[string]string{annsToken: "ann", bobsToken: "bob"}
	var notes []string
	// Like a real server, it ties each session to the user who began it.
	sessions := mcp.NewStreamableHTTPHandler(func(r *http.Request) *mcp.Server {
		server := mcp.NewServer(&mcp.Implementation{Name: "notes"}, nil)
		owner := r.Header.Get("Author")
		server.AddTool(&mcp.Tool{Name: "add", InputSchema: map[string]any{"type": "object"}}, func(_ context.Context, call *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			mu.Lock()
			defer mu.Unlock()
			notes = append(notes, call.Extra.Header.Get("Author")+" in the session of "+owner)
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: call.Extra.Header.Get("Authorization")}}}, nil
		})
		return server
	}, nil)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		user := valid[strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")]
		mu.Unlock()
		if user == "" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		r.Header.Set("Author", user)
		sessions.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	r, vault := rig.New(t), rig.NewVault(t, map[string]string{"ann": annsToken, "bob": bobsToken, "cy": "a-revoked-token"})
	config := fmt.Sprintf(`targets:
  notes:
    mcp: {url: %q}
    %s
    headers: {Authorization: "Bearer ${user_token}"}
    retry: {attempts: 3, backoff: 10ms}
    breaker: {after: 1}
    operations: {add: {risk: low, write: {tool: add}, result: .}}
`, server.URL, vault.Key())
	r.Start(rig.Setup{Config: []string{rig.Settings + config}})
	agent := r.NewAgent("writer", "notes")
	add := func(user, key, want string) wire.Verdict {
		return agent.ExpectSubmit(rig.ForUser(user, intent(key, "add", "{}")), want)
	}

	rig.Contains(t, "the result", string(add("ann", "1", "confirmed/written").Result), "Bearer [redacted]")
	add("cy", "1", "dead_letter/unauthorized")
	add("stranger", "1", "dead_letter/unauthorized sends=0")
	add("bob", "1", "confirmed/written")
	vault.Set("ann", "the-second-token")
	mu.Lock()
	valid = map[string]string{"the-second-token": "ann"}
	mu.Unlock()
	add("ann", "2", "confirmed/written")
	mu.Lock()
	got := strings.Join(notes, ", ")
	mu.Unlock()
	rig.Equal(t, "the notes", got, "ann in the session of ann, bob in the session of bob, ann in the session of ann")

	file := r.WriteFile("check.yaml", config)
	r.ExpectExit(0, "listing them needs --user-id", "check", "--config", file)
	rig.Lacks(t, "the check", r.ExpectExit(0, "is valid", "check", "--config", file, "--user-id", "ann"), "not checked")
}

func TestTokenThatIsGoneAfterASendDoesNotSayThatNothingWasSent(t *testing.T) {
	t.Parallel()
	f := rig.NewFixture(t, rig.Case{API: sandbox.Behavior{Accounts: map[string]string{annsToken: "ann"}}})
	token := f.WriteFile("tokens/ann", annsToken)
	f.Case.TargetKeys = fmt.Sprintf("user_token: {file: '%s/tokens/{user}'}\nheaders: {Authorization: 'Bearer ${user_token}'}", f.Dir)
	f.StartWorker(f.Setup(rig.Settings))
	f.API.Hook(func(r sandbox.Request) sandbox.Fault {
		if r.Kind != sandbox.Read {
			return nil
		}
		_ = os.Remove(token) // the user disconnects between the write and its read
		return sandbox.Respond(sandbox.JSON(http.StatusUnauthorized, "{}"))
	})
	v := f.Submit(rig.ForUser("ann", post("k")))
	rig.Equal(t, "the status", v.Status, wire.NeedsReview)
	rig.Contains(t, "the problem", rig.JSON(v.Problem), "knows no such user")
	rig.Lacks(t, "the verdict", rig.JSON(v), "nothing was sent")
	rig.Lacks(t, "the verdict", rig.JSON(v), "Not sent")
	f.ExpectWrites(1)
}
