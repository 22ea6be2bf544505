package api_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

func TestConsoleShowsEveryKindOfTask(t *testing.T) {
	runConsoleCases(t, "", map[string]consoleCase{
		"users":   {run: tasksShowTheirUsers},
		"backlog": {profile: oneAtATime, run: queuedIntentIsFoundAndCancelled},
	})
}

func postFor(user, operation, key string) wire.Intent {
	in := postIntent(operation, key, "Private words.")
	in.User = user
	return in
}

func tasksShowTheirUsers(f *rig.Fixture) {
	submitIntent(f, postFor("lee", "create_post", "stays"), wire.Confirmed)
	v := submitIntent(f, postFor("kim <k@example.com>", "announce", "goes"), wire.AwaitingApproval)
	page := openTask(f, reviewer, v).shows("users for kim <k@example.com>").press("Approve").await("The write is confirmed.")
	page.follow("kim <k@example.com>").lists("goes")

	f.MustRun("erase", "--user-id", v.User, "--by", "Bob")
	page = page.reload().shows("erased", "Bob erased its user").lacks("kim", "goes", "no key", "Check now", "not applied")
	_, afterEnd, _ := strings.Cut(page.text(), "It ended as confirmed")
	rig.Contains(f.T, "the end of the timeline", afterEnd, "Bob erased its user")
	for _, list := range []string{"", "&status=confirmed", "&status=confirmed&only_tasks=on"} {
		rig.Equal(f.T, "the rows of the list "+list, strings.Count(openAs(f, viewer, "/tasks?agent=users"+list).body, "data-row>"), 2)
	}
	openAs(f, viewer, "/overview").card().shows("2 confirmed")
}

func oneAtATime(p *sandbox.Profile) { p.Concurrency, p.Timeout = 1, 10*rig.Patience }

// blockTarget keeps later intents for a target with oneAtATime in their queue, until the gate is opened.
func blockTarget(f *rig.Fixture) *rig.Gate {
	gate := holdWrite(f)
	f.PublishMany(blockers, func(i int) string { return rig.JSON(postIntent("create_post", fmt.Sprint("ahead-", i), "Hello.")) })
	gate.Await(1)
	return gate
}

// blockers is more than a worker takes from the queue for one slot.
const blockers = 8

func queuedIntentIsFoundAndCancelled(f *rig.Fixture) {
	gate := blockTarget(f)
	f.Publish(rig.JSON(postIntent("create_post", "first", "Hello.")))
	f.Publish(rig.JSON(postIntent("create_post", "other", "Hello.")))
	elsewhere := *f
	elsewhere.Agent = f.NewAgent("backlog", "users")
	dependent := submitWaitingForQueued(&elsewhere, postAfter("second", "first"))

	openAs(f, viewer, "/overview").card().follow("backlog 10").follow("other").shows("queued")
	openAs(f, viewer, "/backlog?target=backlog&q=IRS").lists("first")
	searchFor(f, "first").shows("Queued, with exactly this key").follow("first").shows("Only a reviewer can decide.")
	page := openTask(f, reviewer, dependent).follow("first").shows("queued", "Hello.")
	page.press("Cancel it", "note", "Wrong date.").shows("Ann cancelled the key")
	page.press("Cancel it", "note", "Wrong place.").shows("It had ended already", "Wrong place.")
	openTask(f, viewer, dependent).await("dependency failed").await("Ann cancelled the key")
	openAs(f, viewer, "/backlog?target=backlog&q=first").lists()

	gate.Open()
	f.Drain()
	f.ExpectPosts("first", 0)
	f.ExpectPosts("other", 1)
}

func submitWaitingForQueued(f *rig.Fixture, in wire.Intent) (v wire.Verdict) {
	f.Publish(rig.JSON(in))
	f.Until("the task to wait for its dependency", func() bool {
		v = f.Status(in.Key)
		return v.WaitingForKey != ""
	})
	return v
}

// startWithProxy returns a function that makes a POST through the proxy of the target "shop".
func startWithProxy(f *rig.Fixture, config ...string) func(path, body string) int {
	address := rig.FreeAddress(f.T)
	shop := `targets:
  shop:
    base_url: ` + f.API.URL + `
    proxy: {listen: "` + address + `", unlisted: send}
    operations:
      publish: {risk: high, write: {path: /posts, id: .id}, read: {path: "/posts/{id}"}, compare: {title: .title}}
`
	f.Worker = startWithSecret(f, append(config, shop)...)
	return func(path, body string) int {
		r := rig.Must(http.NewRequestWithContext(f.T.Context(), http.MethodPost, "http://"+address+path, strings.NewReader(body)))
		r.Header.Set("Authorization", "Bearer "+agentToken)
		r.Header.Set("Content-Type", "application/json")
		response, err := http.DefaultClient.Do(r)
		rig.Check(f.T, err)
		defer response.Body.Close()
		return response.StatusCode
	}
}

func TestConsoleNamesACallByWhatItAskedFor(t *testing.T) {
	t.Parallel()
	f := rig.NewFixture(t, rig.Case{})
	post := startWithProxy(f, consoleAccess)
	rig.Equal(t, "the answer to a write that needs approval", post("/posts?notify=all", `{"title": "Spring sale"}`), http.StatusServiceUnavailable)
	page := openAs(f, reviewer, "/").await("POST /posts").shows("writer by proxy → shop").lacks("call-").follow("POST /posts")
	page = page.shows("Spring sale", "may make the same call again").press("Approve").await("The write is confirmed.")
	page.shows("as it came to the proxy", "POST /posts?notify=all").lacks("identity")

	f.API.Script(sandbox.Create, sandbox.Status(http.StatusUnauthorized))
	rig.Equal(t, "the answer to a refused write", post("/comments", `{"markdown": "Hello."}`), http.StatusUnauthorized)
	openAs(f, viewer, "/tasks?reason=unauthorized").await("POST /comments").lists("POST /comments")
	openAs(f, viewer, "/tasks?status=confirmed&q=post+/posts").lists("POST /posts")
}
