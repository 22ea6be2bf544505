package wrap

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writeproof/writeproof/internal/api/wrap/rpc"
	"github.com/writeproof/writeproof/internal/api/wrap/upstream"
)

const (
	// listTime bounds the listing of all pages of tools.
	listTime = 30 * time.Second
	maxTools = 10_000
	// maxIdlePages is how many pages in a row may bring no new tool before the list is taken to have ended.
	maxIdlePages = 10
	// maxUnlisted bounds the tools that the host has called although the server does not list them.
	maxUnlisted = 100
)

// tool is one tool of the server.
type tool struct {
	*mcp.Tool
	// raw is the tool as the server listed it. It is nil for one that the server does not list.
	raw    json.RawMessage
	isRead bool
}

// catalog is the server's tools at one time. It is never changed.
type catalog struct {
	tools map[string]*tool
	// changes is how many changes the list had had when it was asked for.
	changes int64
}

// tools knows what the server's tools are, and has the worker serve a profile for them.
type tools struct {
	session *Session
	latest  atomic.Pointer[catalog]
	// changes counts the signs that the list has changed.
	changes atomic.Int64
	// listing is held while wrap lists the tools itself.
	listing sync.Mutex

	// serving guards served, which is what the profile was made for.
	serving sync.Mutex
	served  map[string]*tool
	profile Profile
}

// known gives a tool of the current list, or nil if finding out takes a request.
func (t *tools) known(name string) *tool {
	if c := t.latest.Load(); c != nil && c.changes == t.changes.Load() {
		return c.tools[name]
	}
	return nil
}

// inputSchema gives a tool's schema as it was last listed, or nil.
func (t *tools) inputSchema(name string) json.RawMessage {
	if c := t.latest.Load(); c != nil && c.tools[name] != nil {
		return rpc.Get(c.tools[name].raw, "inputSchema")
	}
	return nil
}

// find lists the tools if it has to. A tool that is not listed may still run, so it is judged by its name alone.
func (t *tools) find(ctx context.Context, name string) (*tool, error) {
	t.listing.Lock()
	defer t.listing.Unlock()
	if found := t.known(name); found != nil {
		return found, nil
	}
	next := &catalog{changes: t.changes.Load()}
	var err error
	next.tools, err = t.list(ctx)
	if err != nil {
		return nil, err
	}
	t.keepUnlisted(next)
	if next.tools[name] == nil {
		next.tools[name] = t.newTool(&mcp.Tool{Name: name}, nil)
	}
	t.latest.Store(next)
	return next.tools[name], nil
}

// keepUnlisted carries over the tools that have gone from the list or were never in it. Their writes may be under way.
func (t *tools) keepUnlisted(next *catalog) {
	last, kept := t.latest.Load(), 0
	if last == nil {
		return
	}
	for name, old := range last.tools {
		if next.tools[name] == nil && !old.isRead && kept < maxUnlisted {
			next.tools[name] = &tool{Tool: old.Tool}
			kept++
		}
	}
}

// list asks for every page. Some servers name a next page for ever: with the same cursor, or with a new one and the same tools.
func (t *tools) list(ctx context.Context) (map[string]*tool, error) {
	server := t.session.server
	c, err := server.connect(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, listTime)
	defer cancel()
	found, params := map[string]*tool{}, json.RawMessage("{}")
	for idle := 0; idle < maxIdlePages && len(found) < maxTools; idle++ {
		a := c.ask(ctx, upstream.Outgoing{Message: server.newRequest(rpc.ListTools, params)})
		if a.failure != nil {
			return nil, a.failure
		}
		// An error ends the list. The server has not said that any other tool only reads.
		server.noteAccepted(rpc.NewRequest(nil, rpc.ListTools, nil), a.reply.Result)
		before := len(found)
		t.addPage(found, a.reply.Result)
		if len(found) > before {
			idle = 0
		}
		if !hasNextPage(a.reply.Result) {
			break
		}
		params = rpc.Set(nil, rpc.Get(a.reply.Result, "nextCursor"), "cursor")
	}
	return found, nil
}

func hasNextPage(page json.RawMessage) bool {
	cursor := rpc.Get(page, "nextCursor")
	return !rpc.IsNull(cursor) && string(cursor) != `""`
}

func (t *tools) addPage(into map[string]*tool, page json.RawMessage) {
	for _, raw := range rpc.Items(rpc.Get(page, "tools")) {
		listed := new(mcp.Tool)
		if rpc.Unmarshal(raw, listed) != nil {
			// It has annotations, as far as anyone can tell, and none that says that it only reads.
			listed = &mcp.Tool{Name: rpc.Text(rpc.Get(raw, "name")), Annotations: new(mcp.ToolAnnotations)}
		}
		if listed.Name != "" && into[listed.Name] == nil {
			into[listed.Name] = t.newTool(listed, raw)
		}
	}
}

func (t *tools) newTool(described *mcp.Tool, raw json.RawMessage) *tool {
	return &tool{Tool: described, raw: raw, isRead: t.session.Worker.IsRead(t.session.server.ownName(), described)}
}

// noteListed learns from a page that the host has asked for. Not every server says when its tools change.
// The number of changes is that from before the request.
func (t *tools) noteListed(page json.RawMessage, isFirst bool, changes int64) {
	next := &catalog{tools: map[string]*tool{}, changes: changes}
	t.addPage(next.tools, page)
	if isFirst && !hasNextPage(page) {
		t.keepUnlisted(next)
		t.latest.Store(next)
		// The worker starts meanwhile, so that the first write does not wait for it. That write meets any failure again.
		t.session.background(func(ctx context.Context) { _, _ = t.currentProfile(ctx) })
		return
	}
	for name, listed := range next.tools {
		if !sameTool(t.known(name), listed) {
			t.changes.Add(1)
		}
	}
}

func sameTool(a, b *tool) bool { return a != nil && b != nil && bytes.Equal(a.raw, b.raw) }

// currentProfile has the worker serve the latest list of tools, unless it does already.
func (t *tools) currentProfile(ctx context.Context) (Profile, error) {
	t.serving.Lock()
	defer t.serving.Unlock()
	latest := t.latest.Load().tools
	if t.profile != nil && maps.EqualFunc(t.served, latest, sameTool) {
		return t.profile, nil
	}
	server := Server{Name: t.session.server.ownName()}
	for _, listed := range latest {
		server.Tools = append(server.Tools, listed.Tool)
	}
	slices.SortFunc(server.Tools, func(a, b *mcp.Tool) int { return cmp.Compare(a.Name, b.Name) })
	profile, err := t.session.Worker.Serve(ctx, server, t.session.sender)
	if err != nil {
		return nil, err
	}
	t.served, t.profile = latest, profile
	return profile, nil
}
