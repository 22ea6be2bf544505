package demo

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/writeproof/writeproof/client"
	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/broker"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/internal/worker/web"
)

// The target and the agent of the tour.
const (
	blogTarget = "blog"
	blogAgent  = "writer"
)

// Tour says where the running demo is, and what to try on it.
type Tour struct {
	// Console is a link that signs in.
	Console string `json:"console"`
	NATS    string `json:"nats"`
	API     string `json:"api"`
	Steps   []Step `json:"steps"`
}

// Step is a few commands for a POSIX shell. The steps work in their order, in one shell.
type Step struct {
	About    string   `json:"about"`
	Commands []string `json:"commands"`
}

// Tour leaves a task in each of the queues for people, and gives commands that settle them.
// Program is the path of the worker binary, or a name that the shell finds.
func (d *Demo) Tour(ctx context.Context, program string) (Tour, error) {
	if err := d.fillQueues(ctx); err != nil {
		return Tour{}, err
	}
	console, err := d.serveConsole(ctx)
	if err != nil {
		return Tour{}, err
	}
	comments := d.blog.Resources(sandbox.Comments)
	if len(comments) != 1 {
		return Tour{}, fmt.Errorf("the demo's blog has %d comments, and should have 1", len(comments))
	}
	file := filepath.Join(d.dir, "post.json")
	text, err := json.MarshalIndent(write{key: "hello", operation: "create_post", slug: "hello", text: "My first post."}.intent(), "", "  ")
	if err == nil {
		err = os.WriteFile(file, append(text, '\n'), 0o600)
	}
	if err != nil {
		return Tour{}, err
	}

	setUp := []string{`export NATS_URL="$(cat ` + quote(broker.URLFile(d.server.Data())) + `)"`}
	if program != "worker" {
		setUp = append(setUp, "worker() { "+quote(program)+` "$@"; }`)
	}
	const as = " --agent " + blogAgent
	return Tour{Console: console, NATS: d.server.URL(), API: d.blog.URL, Steps: []Step{
		{"Point the shell at this demo.", setUp},
		{"See every task, and the evidence for one.", []string{
			"worker tasks", "worker status launch-1 --agent " + d.setups[0].name,
		}},
		{"Make a write. Run it twice: there is still one post.", []string{
			"worker submit " + quote(file) + as + " --target " + blogTarget + " --wait", "curl " + d.blog.URL + "/posts",
		}},
		{"An announcement waits for approval, and a post waits for the announcement.", []string{
			"worker review list", "worker status pricing-faq" + as, "worker review approve pricing" + as,
		}},
		{"A comment's answer was lost, and comments have no lookup. Find it, and say that it is there.", []string{
			"worker review show thanks" + as, "curl " + d.blog.URL + "/comments",
			"worker review resolve thanks" + as + " --written --id " + comments[0].ID,
		}},
		{"A post met a 401, and is a dead letter. The API would take it now.", []string{
			"worker dlq list", "worker dlq replay roadmap" + as,
		}},
	}}, nil
}

// serveConsole returns the link that signs in.
func (d *Demo) serveConsole(ctx context.Context) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	var printed bytes.Buffer
	server, err := web.Start(ctx, web.Options{Listener: listener, Conn: d.conn, Worker: d.worker, Log: d.log, Terminal: &printed})
	if err != nil {
		return "", errors.Join(err, listener.Close())
	}
	d.undo = append(d.undo, server.Close)
	var link struct{ URL string }
	err = json.Unmarshal(printed.Bytes(), &link)
	return link.URL, err
}

const (
	changelog = `# Version 2.4

Exports now run in the background & resume after a restart.
Search is about twice as fast on large projects.

Upgrade with: app upgrade --to <version>`
	terms = `# Terms of service

You can cancel at any time.
We refund unused months in full, within 30 days.
Your data stays yours, and we delete it when you leave.`
)

func (d *Demo) fillQueues(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	published := d.blog.Seed(sandbox.Posts, sandbox.Texts(write{slug: "terms", text: terms}.body()))
	newTerms := strings.NewReplacer("in full", "as credit", "30 days", "14 days").Replace(terms)
	sanitize := func(x *sandbox.Exchange) {
		answer := x.Commit()
		stored := strings.NewReplacer("&", "&amp;", " <version>", "").Replace(changelog)
		d.blog.Edit(sandbox.Posts, d.blog.BySlug(sandbox.Posts, "changelog")[0].ID, sandbox.Texts(map[string]string{"markdown": stored}))
		x.Reply(answer)
	}
	d.blog.Script(sandbox.Create, sandbox.Status(http.StatusUnauthorized), sandbox.LoseAnswer(), sanitize)
	for _, queued := range []struct {
		write
		want wire.Status
	}{
		{write{key: "pricing", operation: "announce", slug: "pricing", text: "Prices go up on Monday."}, wire.AwaitingApproval},
		{write{key: "roadmap", operation: "create_post", slug: "roadmap", text: "What comes next."}, wire.DeadLetter},
		{write{key: "thanks", operation: "create_comment", text: "Thank you all."}, wire.NeedsReview},
		{write{key: "changelog-2.4", operation: "create_post", slug: "changelog", text: changelog}, wire.NeedsReview},
		{write{key: "new-terms", operation: "update_post", slug: "terms", text: newTerms, id: published.ID, ifMatch: published.ETag(), approval: true}, wire.AwaitingApproval},
	} {
		r := d.through(blogAgent, blogTarget)(ctx, queued.write)
		if r.failure != nil {
			return r.failure
		} else if r.Verdict.Status != queued.want {
			return fmt.Errorf("the demo's task %s is %s, and should be %s", queued.key, r.Says, queued.want)
		}
	}
	agent, err := client.New(d.conn, blogAgent)
	if err != nil {
		return err
	}
	followUp := write{key: "pricing-faq", operation: "create_post", slug: "pricing-faq", text: "What the new prices mean for you."}.intent()
	followUp.After = []string{"pricing"}
	_, err = agent.Submit(ctx, blogTarget, followUp)
	return err
}

var plainWord = regexp.MustCompile(`^[\w./-]+$`)

// quote makes text one word for a shell.
func quote(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
