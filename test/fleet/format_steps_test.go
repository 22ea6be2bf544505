package fleet

import (
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

var writeFixture = flag.Bool("write-fixture", false, "write the newest format's folder in testdata, which must not exist")

const twoApprovalsOperation = `      launch:
        risk: high
        approvals: 2
        resource_key: $body.slug
        settles_in: 100ms
        write: {path: /posts, id: .id}
        lookup: {path: /posts, query: {slug: $body.slug}, matches: ".items[]", id: .id}
        read: {path: "/posts/{id}", wait: 1ms}
        compare: {markdown: .markdown}
`

const listedOperation = `      listed:
        duplicate_window: 1h
        write: {path: /posts, id: .id}
        lookup: {by: name, before_write: false, path: /posts, query: {slug: $body.slug}, matches: ".items[]", id: .id}
        read: {path: "/posts/{id}", wait: 1ms}
        compare: {markdown: .markdown}
`

const listedIntent = `{"key": "listed", "operation": "listed", "body": {"slug": "listed", "markdown": "x"}}`

// The store has a task with one approval of two and a timer, a task that takes its id from that one,
// an ordered task that waits for approval with another behind it, and a key that was cancelled without a task.
// Since format 3 it also has a finished task that was found in a list, under a duplicate_window.
func writeNewestFormat(t *testing.T) {
	r, api := rig.New(t), rig.StartSandbox(t, sandbox.Behavior{})
	api.Seed(sandbox.Posts, sandbox.Texts(map[string]string{"slug": "old"}))
	blog := sandbox.Profile{Timeout: sendTime, ReadWait: time.Millisecond}.YAML("blog", api.URL)
	f, agent := snapshot{Config: quick + blog + orderedOperation + twoApprovalsOperation + listedOperation, URL: api.URL}, r.NewAgent("writer", "blog")
	w := r.Start(rig.Setup{Config: []string{f.Config}})
	api.Script(sandbox.Create, sandbox.LoseAnswer())
	r.Expect(agent.Submit(listedIntent), "confirmed/recovered")
	agent.Submit(`{"key": "launch", "operation": "launch", "body": {"slug": "new", "markdown": "x"}, "expires_at": "2200-01-01T00:00:00Z"}`)
	r.MustRun("review", "approve", "launch", "--agent", "writer", "--by", "first")
	agent.Publish(orderedEdit("dependent", `"from": {"/params/id": {"key": "launch", "path": "/resource/id"}}`))
	agent.Submit(orderedEdit("head", `"params": {"id": 1}, "approval": true`))
	agent.Publish(orderedEdit("behind", `"params": {"id": 1}`))
	r.MustRun("cancel", "cancelled", "--agent", "writer")
	agent.AwaitWaitingFor("dependent")
	agent.AwaitWaitingFor("behind")
	settle(r)
	w.Stop()
	agent.Publish(orderedEdit("behind", `"params": {"id": 1}`)) // a queued repeat, from which the stream gets its sequence back
	f.write(t, r, fmt.Sprint("format-", task.Format))
}

func TestStoredFormat2StillWorks(t *testing.T) {
	t.Parallel()
	resumeSteps(t, "format-2", func(*rig.Rig, *rig.Agent) {})
}

func TestStoredFormat3StillWorks(t *testing.T) {
	t.Parallel()
	if *writeFixture {
		writeNewestFormat(t)
	}
	resumeSteps(t, "format-3", func(r *rig.Rig, agent *rig.Agent) {
		r.Expect(agent.Submit(listedIntent), "confirmed/recovered sends=1")
	})
}

// resumeSteps finishes the work in a fixture, from its store and from its backup. Then it makes that format's own checks.
func resumeSteps(t *testing.T, fixture string, check func(*rig.Rig, *rig.Agent)) {
	f, backup := readFixture(t, fixture)
	for _, restored := range []bool{false, true} {
		t.Run(fmt.Sprint("from the backup: ", restored), func(t *testing.T) {
			t.Parallel()
			r, api := rig.New(t), rig.StartSandbox(t, sandbox.Behavior{})
			api.Seed(sandbox.Posts, sandbox.Texts(map[string]string{"slug": "old"}))
			config, agent := strings.ReplaceAll(f.Config, f.URL, api.URL), r.NewAgent("writer", "blog")
			if restored {
				mustRestore(t, r, backup, config)
			} else {
				f.load(t, r)
			}
			r.Start(rig.Setup{Config: []string{config}})
			r.Expect(agent.Submit(post("cancelled")), "rejected/cancelled")
			rig.Equal(t, "the approvals", fmt.Sprint(agent.Status("launch").Approvals), "{2 [first]}")

			// After a restore any task may have been sent, so a person must first say that it was not.
			r.UntilCount("confirmed tasks", 4, func() (confirmed int) {
				for _, key := range []string{"launch", "dependent", "head", "behind"} {
					switch v := agent.Status(key); {
					case v.Status == wire.Confirmed:
						confirmed++
					case v.Status == wire.AwaitingApproval:
						r.MustRun("review", "approve", v.Task, "--by", fmt.Sprint("reviewer of revision ", v.Revision))
					case v.Status == wire.NeedsReview && restored:
						r.MustRun("review", "resolve", v.Task, "--not-written")
					}
				}
				return confirmed
			})
			check(r, agent)
			rig.Equal(t, "the number of writes", len(api.Writes()), 4)
			for id, last := range map[string]string{"1": "behind", "2": "dependent"} {
				history := api.History(sandbox.Posts, id)
				rig.Equal(t, "the text of post "+id, history[len(history)-1].Text("markdown"), last)
			}
		})
	}
}
