package demo

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/clock"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
)

const (
	lag     = 2 * time.Second
	keyLife = time.Second
	// theirEdit is what a colleague saves while the agent works on an older version.
	theirEdit = "Corrected by a colleague."
)

// write is one thing that an agent wants written.
type write struct {
	key, operation string
	slug, text     string
	id, ifMatch    string
	approval       bool
}

func (w write) collection() sandbox.Collection {
	if w.operation == "create_comment" {
		return sandbox.Comments
	}
	return sandbox.Posts
}

func (w write) body() map[string]string {
	if w.collection() == sandbox.Comments {
		return map[string]string{"markdown": w.text}
	}
	return map[string]string{"slug": w.slug, "title": "We launched", "markdown": w.text}
}

func (w write) intent() wire.Intent {
	in := wire.Intent{Key: w.key, Operation: w.operation, Body: w.body(), IfMatch: w.ifMatch, Approval: w.approval}
	if w.id != "" {
		in.Params = map[string]any{"id": w.id}
	}
	return in
}

// A writer is one of the two clients.
type writer func(context.Context, write) Report

// A scenario is one case. Its script does not know which client it is given.
type scenario struct {
	name, title, story string
	behavior           sandbox.Behavior
	script             func(*attempt)
	// looksFirst has the plain client search for its post before it tries again.
	looksFirst bool
	// viaProxy has the plain client play the case through the proxy too.
	viaProxy bool
}

// An attempt is one scenario being played by one client.
type attempt struct {
	ctx    context.Context
	api    *sandbox.API
	writer writer

	mu      sync.Mutex
	reports []Report
	// keep is text that somebody else wrote, and that must still be there at the end.
	keep string
}

func (s *attempt) write(w write) {
	r := s.writer(s.ctx, w)
	r.write = w
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reports = append(s.reports, r)
}

func (s scenario) play(ctx context.Context, api *sandbox.API, w writer) Outcome {
	played := &attempt{ctx: ctx, api: api, writer: w}
	s.script(played)
	return judge(api, slices.Clone(played.reports), played.keep)
}

func scenarios() []scenario {
	post := write{key: "launch-1", operation: "create_post", slug: "launch", text: "Hello."}
	comment := write{key: post.key, operation: "create_comment", text: "Congratulations!"}
	honored := sandbox.Behavior{Keys: sandbox.Keys{HonoredFor: 24 * time.Hour}}
	loseAnswer := func(s *attempt) {
		s.api.Script(sandbox.Create, sandbox.LoseAnswer())
		s.write(post)
	}
	return []scenario{{
		name: "lost-answer", title: "A lost answer",
		story:  "The post is made, the connection breaks, and the API ignores keys.",
		script: loseAnswer, viaProxy: true,
	}, {
		name: "changed-body", title: "The same key, a changed body",
		story:    "The API answers 200 and drops the new text.",
		behavior: honored, viaProxy: true,
		script: func(s *attempt) {
			changed := post
			changed.text = "Hello, with the right date."
			s.write(post)
			s.write(changed)
		},
	}, {
		name: "duplicate-content", title: "Duplicate content",
		story:    "The comment is there already, and the API answers with the old one.",
		behavior: sandbox.Behavior{DedupContent: true, Flag: sandbox.FlagInField},
		script: func(s *attempt) {
			s.api.Seed(sandbox.Comments, sandbox.Texts(comment.body()))
			s.write(comment)
		},
	}, {
		name: "new-key", title: "An agent restarts",
		story:    "It has forgotten its key, and sends the same post under a new one.",
		behavior: honored,
		script: func(s *attempt) {
			again := post
			again.key = "launch-2"
			s.write(post)
			s.write(again)
		},
	}, {
		name: "expired-key", title: "An expired key",
		story:    "The agent sends its post again after the API has forgotten the key.",
		behavior: sandbox.Behavior{Keys: sandbox.Keys{HonoredFor: keyLife}},
		script: func(s *attempt) {
			s.write(post)
			if clock.Sleep(s.ctx, keyLife) == nil {
				s.write(post)
			}
		},
	}, {
		name: "concurrent-key", title: "The same key, three times at once",
		story:    "The API stores a key only once its write is done.",
		behavior: sandbox.Behavior{Keys: sandbox.Keys{HonoredFor: 24 * time.Hour, RaceWindow: lag}},
		script: func(s *attempt) {
			var copies sync.WaitGroup
			for range 3 {
				copies.Go(func() { s.write(post) })
			}
			copies.Wait()
		},
	}, {
		name: "two-operations", title: "One key, two operations",
		story:    "The API takes the comment for a repeat of the post.",
		behavior: honored,
		script: func(s *attempt) {
			s.write(post)
			s.write(comment)
		},
	}, {
		name: "lagging-read", title: "A lagging read",
		story:    "As in 1, and the plain client even looks before it retries. Reads lag 2s.",
		behavior: sandbox.Behavior{ReadLag: lag, LookupLag: lag},
		script:   loseAnswer, looksFirst: true,
	}, {
		name: "stale-update", title: "A stale update",
		story:    "A colleague has edited the post meanwhile, and the API ignores If-Match.",
		viaProxy: true,
		script: func(s *attempt) {
			read := s.api.Seed(sandbox.Posts, sandbox.Texts(post.body()))
			s.keep = theirEdit
			s.api.Edit(sandbox.Posts, read.ID, sandbox.Texts(map[string]string{"markdown": s.keep}))
			s.write(write{key: "edit-1", operation: "update_post", slug: post.slug, text: "Hello again.", id: read.ID, ifMatch: read.ETag()})
		},
	}, {
		name: "high-risk", title: "A high-risk write",
		story: "An announcement that a person should see first.",
		script: func(s *attempt) {
			s.write(write{key: "recall-1", operation: "announce", slug: "recall", text: "We are recalling every unit."})
		},
	}}
}
