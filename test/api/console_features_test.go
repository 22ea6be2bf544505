package api_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

// moreOperations goes after the sandbox's own.
const moreOperations = `      refund:
        risk: high
        approvals: 2
        write: {path: /posts, id: .id}
        read: {path: "/posts/{id}"}
        compare: {title: .title}
        result: "{address: .slug}"
      in_order:
        risk: high
        ordered: true
        resource_key: '"line"'
        write: {path: /posts, id: .id}
        read: {path: "/posts/{id}"}
        compare: {title: .title}
`

func TestConsoleOffersEveryFeature(t *testing.T) {
	runConsoleCases(t, "keep_bodies: true\n", map[string]consoleCase{
		"cancel":       {profile: patient, run: cancelEndsOnlyWhatHasNotWritten},
		"dependencies": {run: dependenciesLinkBothWays},
		"ordered":      {keys: moreOperations, run: orderedTasksLinkBothWays},
		"approvals":    {keys: moreOperations, run: twoPeopleApprove},
		"check":        {run: checkNowReadsAgain},
	})
}

// submitWaiting stores an intent that has to wait for another task, and returns its status.
func submitWaiting(f *rig.Fixture, in wire.Intent) wire.Verdict {
	f.T.Helper()
	f.Publish(rig.JSON(in))
	f.AwaitWaitingFor(in.Key)
	return f.Status(in.Key)
}

// noteOn is an intent that takes a value from another key's verdict.
func noteOn(key string) wire.Intent {
	in := postIntent("create_post", "note-on-"+key, "Hello.")
	in.From = map[string]wire.Source{"/body/about": {Key: key, Path: "/resource/id"}}
	return in
}

func cancelEndsOnlyWhatHasNotWritten(f *rig.Fixture) {
	first := submitApproval(f, "first")
	for _, answer := range pressTwice(openTask(f, reviewer, submitWaiting(f, noteOn("first"))), "Cancel it") {
		answer.await("You asked to cancel it. Nothing was written.")
	}
	f.Expect(f.Status("note-on-first"), "rejected/cancelled")

	second, gate := submitWaiting(f, postAfter("second", "first")), f.NewGate()
	page := openTask(f, reviewer, second)
	f.API.Script(sandbox.Create, func(x *sandbox.Exchange) { x.Reply(x.Commit()) }, gate.Hold)
	f.Decide("review approve", first)
	gate.Await(1)
	page.press("Cancel it").banner("bad", "It is too late to cancel.").lacks("Cancel it")
	gate.Open()
	f.Expect(f.After(second), "confirmed/written")
	f.ExpectLedger(2, 2)
}

func postAfter(key, earlier string) wire.Intent {
	in := postIntent("create_post", key, "Hello.")
	in.After = []string{earlier}
	return in
}

func dependenciesLinkBothWays(f *rig.Fixture) {
	first := submitApproval(f, "first")
	page := openTask(f, reviewer, submitWaiting(f, noteOn("first")))
	page.shows("It depends on", "awaiting approval first", "takes values from tasks that are not confirmed yet")
	holder := page.follow("See the task that it waits for").await("Waiting behind it")
	holder.follow("note-on-first").shows("It depends on")
	holder.press("Approve")
	page.await("confirmed first").await("Check now").shows(`"about": "` + f.After(first).Resource.ID + `"`)
}

func orderedTasksLinkBothWays(f *rig.Fixture) {
	submitIntent(f, postIntent("in_order", "first", "Hello."), wire.AwaitingApproval)
	page := openTask(f, viewer, submitWaiting(f, postIntent("in_order", "second", "Hello."))).shows("ahead of it")
	page.follow("See the task that it waits for").shows("first").await("Waiting behind it").follow("second").shows("ahead of it")
}

func twoPeopleApprove(f *rig.Fixture) {
	v := submitIntent(f, postIntent("refund", "order-17", "The kept text."), wire.AwaitingApproval)
	bob := openTask(f, colleague, v).shows("2 different people must approve it, and nobody has yet.")
	ann := openTask(f, reviewer, v).press("Approve").await("You approved it. Nothing is sent until")
	ann.shows("Approved by Ann. 1 more approval needed.", "Decline").lacks("Once 2 people have approved")
	openAs(f, viewer, "/?target="+f.Target).shows("Approved by Ann. 1 more approval needed.")
	f.ExpectWrites(0)

	bob.press("Approve").await("The write is confirmed.").
		shows("Approved byAnn, Bob", "Not checkedmarkdown, slug", `The result{ "address": "order-17" }`, "The kept text.")
	f.ExpectWrites(1)
}

func checkNowReadsAgain(f *rig.Fixture) {
	v := submitIntent(f, postIntent("create_post", "a", "Hello."), wire.Confirmed)
	page := openTask(f, viewer, v)
	page.press("Check now").banner("good", "Checked at").shows(": unchanged.")
	f.API.Edit(sandbox.Posts, v.Resource.ID, sandbox.Texts(map[string]string{"markdown": "Edited."}))
	page.press("Check now").banner("bad", "Checked at").shows(": changed.")
	f.API.Always(sandbox.Read, sandbox.Status(http.StatusBadGateway))
	page.press("Check now").banner("unsure", "Checked at").shows(": unknown.")
	rig.Equal(f.T, "the revision", f.Status("a").Revision, v.Revision)
	f.ExpectWrites(1)
}

// startNotesServer runs an MCP server, and returns its profile as the target "notes" and its count of calls.
func startNotesServer(t testing.TB) (profile string, calls *atomic.Int64) {
	type arguments struct {
		Text string `json:"text"`
	}
	calls = new(atomic.Int64)
	server := mcp.NewServer(&mcp.Implementation{Name: "notes", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "add_note"}, func(_ context.Context, _ *mcp.CallToolRequest, in arguments) (*mcp.CallToolResult, arguments, error) {
		calls.Add(1)
		return nil, in, nil
	})
	web := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	t.Cleanup(web.Close)
	return `targets:
  notes:
    mcp: {url: "` + web.URL + `"}
    headers: {Authorization: "Bearer ${BLOG_TOKEN}"}
    operations:
      add: {risk: low, write: {tool: add_note, arguments: "{text: $body.markdown}"}}
`, calls
}

func submitToolCall(f *rig.Fixture) wire.Verdict {
	f.T.Helper()
	in := postIntent("add", "shopping", "Buy tea.")
	in.Approval = true
	return f.NewAgent("writer", "notes").ExpectSubmit(rig.JSON(in), "awaiting_approval/approval_required")
}

func TestApproverSeesTheToolCallOfAnMCPTarget(t *testing.T) {
	t.Parallel()
	f := rig.NewFixture(t, rig.Case{})
	profile, calls := startNotesServer(t)
	f.Worker = startWithSecret(f, profile, consoleAccess)
	page := openTask(f, reviewer, submitToolCall(f))
	page.shows("The tool call that will go out", "CALL add_note on http://", `{ "text": "Buy tea." }`, "[redacted]").lacks(targetSecret)
	rig.Equal(t, "the calls before the approval", calls.Load(), 0)
	page.press("Approve").await("The target accepted the write. It was not checked.")
	rig.Equal(t, "the calls", calls.Load(), 1)
}
