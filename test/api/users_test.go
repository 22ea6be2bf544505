package api_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writeproof/writeproof/client"
	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/test/rig"
)

const asAnn, asBob = wire.UserHeader + ": ann", wire.UserHeader + ": bob"

// actingFor sends the writer's token, and names a user.
type actingFor string

func (user actingFor) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer writer-token")
	r.Header.Set(wire.UserHeader, string(user))
	return http.DefaultTransport.RoundTrip(r)
}

func TestNoInterfaceGivesOneUsersTaskToAnother(t *testing.T) {
	t.Parallel()
	f := startAPI(t)
	const annsIntent = `{"key": "k", "operation": "create_post", "keep_response": true, "body": {"title": "Ann's secret"}}`
	ann := submit(f, annsIntent, asAnn, waitLong).verdict(http.StatusOK)
	rig.Equal(t, "the user", ann.User, "ann")
	waiting := submit(f, `{"key": "held", "operation": "announce", "user": "ann"}`, waitLong).verdict(http.StatusOK)
	defer func() { f.Expect(f.Ask(`{"key": "held", "user": "ann"}`), "awaiting_approval/approval_required") }()

	t.Run("NATS and the Go client", func(t *testing.T) {
		agent := rig.Must(client.New(f.Conn, "writer"))
		anns := rig.Must(agent.ForUser("ann"))
		rig.Equal(t, "Ann's task", rig.Must(anns.Status(t.Context(), "k")).Task, ann.Task)
		rig.Contains(t, "Ann's response", string(rig.Must(anns.Response(t.Context(), "k")).Response.Body), "secret")
		rig.Equal(t, "Ann's repeat", rig.Must(anns.SubmitAndWaitRaw(t.Context(), "blog", []byte(annsIntent))).Task, ann.Task)
		for _, user := range []string{"", "Ann", "ann "} {
			other := rig.Must(agent.ForUser(user))
			_, byKey := other.Status(t.Context(), "k")
			_, byIntent := other.StatusRaw(t.Context(), "blog", []byte(annsIntent))
			if !errors.Is(byKey, client.ErrNoTask) || !errors.Is(byIntent, client.ErrNoTask) || rig.Must(other.Response(t.Context(), "k")).Response != nil {
				t.Errorf("%q finds Ann's task: %v, %v", user, byKey, byIntent)
			}
			rig.Equal(t, "the verdict of another's cancel", rig.Must(other.Cancel(t.Context(), "held")).Verdict, nil)
		}
		if _, err := anns.Submit(t.Context(), "blog", wire.Intent{Key: "x", Operation: "create_post", User: "bob"}); !errors.Is(err, client.ErrUnsendable) {
			t.Errorf("Ann's client takes Bob's intent: %v", err)
		}
		rig.Equal(t, "the problem with an empty user", f.For(t).Ask(`{"key": "k", "user": ""}`).Problem.Status, http.StatusBadRequest)
	})

	t.Run("HTTP", func(t *testing.T) {
		f := f.For(t)
		bobs := follow(f, "writer", "?after=0", asBob)
		get(f, "writer", "/v1/tasks/"+ann.Task, asAnn).verdict(http.StatusOK)
		get(f, "vera", "/v1/tasks?key=k&agent=writer&user=ann").verdict(http.StatusOK)
		get(f, "writer", "/v1/tasks/"+ann.Task, asBob).problem(http.StatusNotFound, "not_found", "")
		get(f, "writer", "/v1/tasks?key=k", asBob).problem(http.StatusNotFound, "not_found", "")
		get(f, "writer", "/v1/tasks?key=k").problem(http.StatusNotFound, "not_found", "")
		for name, refused := range map[string]reply{
			"a search":     get(f, "writer", "/v1/tasks?key=k&user=ann", asBob),
			"a stream":     get(f, "writer", "/v1/verdicts?user=ann", asBob),
			"an intent":    submit(f, rig.ForUser("ann", annsIntent), asBob),
			"a cancel":     call(f, "writer", http.MethodPost, "/v1/cancel", `{"key": "held", "user": "ann"}`, asBob),
			"a query":      call(f, "writer", http.MethodPost, "/v1/targets/blog/queries/any", `{"user": "ann"}`, asBob),
			"two headers":  submit(f, annsIntent, asAnn, asBob),
			"an empty one": submit(f, annsIntent, wire.UserHeader+": "),
			"a long one":   submit(f, annsIntent, wire.UserHeader+": "+strings.Repeat("a", wire.MaxUserBytes+1)),
		} {
			if refused.status != http.StatusBadRequest || strings.Contains(string(refused.body), ann.Task) {
				t.Errorf("%s gets %d %s", name, refused.status, refused.body)
			}
		}
		submit(f, post("bobs", "Hello"), asBob, waitLong).verdict(http.StatusOK)
		bobs.want("bobs")
	})

	for name, connect := range map[string]func(f *rig.Fixture, user string) *mcpClient{
		"stdio": func(f *rig.Fixture, user string) *mcpClient { return mcpOverStdio(f, "--user-id", user) },
		"http": func(f *rig.Fixture, user string) *mcpClient {
			return connectMCP(f, &mcp.StreamableClientTransport{Endpoint: f.Worker.URL + "/mcp", HTTPClient: &http.Client{Transport: actingFor(user)}})
		},
	} {
		t.Run("MCP over "+name, func(t *testing.T) {
			rig.Contains(t, "Ann's status", rig.JSON(connect(f.For(t), "ann").call("write_status", `{"key": "k"}`).Content), "secret")
			host := connect(f.For(t), name)
			for _, c := range [][2]string{
				{"write_status", `{"key": "k"}`}, {"write_status", `{"key": "k", "user": "ann"}`}, {"write_cancel", `{"key": "held", "user": "ann"}`},
				{"blog_create_post", `{"key": "k", "user": "ann", "body": {"title": "Ann's secret"}}`},
			} {
				if result := host.call(c[0], c[1]); !result.IsError || strings.Contains(rig.JSON(result.CallToolResult), ann.Task) {
					t.Errorf("%s gives %s", c, rig.JSON(result.CallToolResult))
				}
			}
			own := host.call("blog_create_post", `{"key": "k", "body": {"title": "Mine"}}`)
			rig.Equal(t, "the user", f.For(t).Expect(own.verdict(), "confirmed/written repeat=false").User, name)
			rig.Lacks(t, "the result", rig.JSON(own.Content), "secret")
		})
	}

	t.Run("commands", func(t *testing.T) {
		f := f.For(t)
		f.MustRun("submit", f.WriteFile("cy.json", post("k", "Cy's")), "--agent", "writer", "--target", "blog", "--user-id", "cy", "--wait")
		f.ExpectExit(1, "Nothing was published", "submit", f.WriteFile("ann.json", rig.ForUser("ann", annsIntent)), "--agent", "writer", "--target", "blog", "--user-id", "cy")
		f.ExpectExit(0, ann.Task, "status", "k", "--agent", "writer", "--user-id", "ann")
		f.ExpectExit(0, waiting.Task, "review", "list", "--user-id", "ann")
		f.ExpectExit(1, "no task", "status", ann.Task, "--user-id", "cy")
		f.ExpectExit(1, "no task", "review", "approve", waiting.Task, "--user-id", "cy")
		f.ExpectExit(0, `"cy","false"`, "export", "--format", "csv", "--user-id", "cy")
		for _, list := range []string{"tasks", "export", "review list", "verify --json"} {
			listed := f.MustRun(append(strings.Fields(list), "--user-id", "cy")...)
			rig.Lacks(t, list, listed, ann.Task)
			rig.Lacks(t, list, listed, waiting.Task)
		}
	})
}
