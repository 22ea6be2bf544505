package test

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/writeproof/writeproof/test/rig"
)

// guessedDocument has one path or two for each guess that a draft makes. Its schemas are named after their paths.
const guessedDocument = `
openapi: 3.0.3
x-anchors:
  text: &text {type: string}
  done: &done {204: {description: Done.}}
  note: &note {content: {application/json: {schema: {$ref: "#/components/schemas/Note"}}}}
  notes: &notes {content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Note"}}}}}
  app: &app {content: {application/json: {schema: {$ref: "#/components/schemas/App"}}}}
paths:
  /notes:
    get:
      operationId: listNotes
      parameters: [{name: page, in: query, schema: {type: integer, default: 1}}, {name: limit, in: query, schema: {type: integer, maximum: 2}}]
      responses: {200: *notes}
    post: {operationId: addNote, requestBody: *note, responses: {201: *note}}
  /notes/{id}:
    get: {responses: {200: *note}}
    patch: {operationId: editNote, requestBody: *note, responses: {200: *note}}
    delete: {operationId: dropNote, responses: *done}
  /apps:
    post: {operationId: addApp, requestBody: *app, responses: {201: *app}}
  /apps/{name}:
    get: {responses: {200: *app}}
  /tags:
    get:
      parameters: [{name: limit, in: query, schema: {type: integer, maximum: 2}}]
      responses: {200: {content: {application/json: {schema: {type: array, items: {properties: {name: *text}}}}}}}
  /tags/{name}:
    put: {operationId: addTag, summary: Add a tag, responses: *done}
    delete: {operationId: dropTag, responses: *done}
  /imports:
    post:
      operationId: import
      requestBody: {content: {application/json: {schema: {properties: {job: *text}}}}}
      responses: {202: {headers: {Operation-Location: {schema: *text}}}}
  /mail:
    post:
      operationId: mail
      parameters:
        - {name: X-Tenant, in: header, required: true, schema: *text}
        - {name: ids, in: query, explode: false, schema: {type: array, items: {type: integer}}}
        - {name: filter, in: query, style: deepObject, schema: {properties: {state: *text}}}
      requestBody:
        content:
          application/x-www-form-urlencoded:
            schema: {properties: {to: &list {type: array, items: *text}, cc: *list, extra: {type: object}}}
            encoding: {cc: {style: pipeDelimited}, extra: {contentType: application/json}}
      responses: *done
components:
  schemas:
    Note: {properties: {id: {type: integer, readOnly: true}, text: *text, password: *text, deleted: {type: boolean, readOnly: true}}}
    App: {properties: {metadata: {properties: {name: *text, uid: *text}}, image: *text}}
`

// guessedAPI keeps JSON objects by their paths. Its lists have pages of two.
type guessedAPI struct {
	mu     sync.Mutex
	items  map[string]map[string]any
	writes []string
	// loseRequest and loseResponse hit the next write. hidden makes every read of one item answer 404.
	loseRequest, loseResponse, hidden bool
}

func (a *guessedAPI) with(change func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change()
}

func (a *guessedAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if r.Method == http.MethodGet {
		a.read(w, r)
		return
	}
	body, _ := io.ReadAll(r.Body) // a cut body shows in the list of writes
	a.writes = append(a.writes, fmt.Sprint(r.Method, " ", r.URL, " ", r.Header.Get("X-Tenant"), " ", string(body)))
	loseRequest, loseResponse := a.loseRequest, a.loseResponse
	a.loseRequest, a.loseResponse = false, false
	if !loseRequest {
		a.write(w, r, body)
	}
	if loseRequest || loseResponse {
		panic(http.ErrAbortHandler)
	}
}

func (a *guessedAPI) write(w http.ResponseWriter, r *http.Request, body []byte) {
	path, item := r.URL.Path, map[string]any{}
	_ = json.Unmarshal(body, &item) // not every body is JSON
	switch {
	case path == "/imports":
		w.Header().Set("Operation-Location", item["job"].(string))
		w.WriteHeader(http.StatusAccepted)
		return
	case path == "/notes":
		item["id"] = len(a.items) + 1
		path = fmt.Sprint("/notes/", item["id"])
	case path == "/apps":
		metadata := item["metadata"].(map[string]any)
		if metadata["name"] == nil {
			metadata["name"] = "generated"
		}
		path = fmt.Sprint("/apps/", metadata["name"])
	case r.Method == http.MethodPut:
		item["name"] = strings.TrimPrefix(path, "/tags/")
	case r.Method == http.MethodPatch:
		maps.Copy(a.items[path], item)
		item = a.items[path]
	case r.Method == http.MethodDelete && strings.HasPrefix(path, "/notes/"):
		item = a.items[path]
		item["deleted"] = true
	case r.Method == http.MethodDelete:
		delete(a.items, path)
		return
	}
	a.items[path] = item
	_ = json.NewEncoder(w).Encode(item)
}

func (a *guessedAPI) read(w http.ResponseWriter, r *http.Request) {
	var response any = a.items[r.URL.Path]
	if r.URL.Path == "/notes" || r.URL.Path == "/tags" {
		list := []any{}
		for _, path := range slices.Sorted(maps.Keys(a.items)) {
			if strings.HasPrefix(path, r.URL.Path) {
				list = append(list, a.items[path])
			}
		}
		page, _ := strconv.Atoi(r.URL.Query().Get("page")) // without one, it is the first
		start := min(2*max(page-1, 0), len(list))
		response = list[start:min(start+2, len(list))]
	} else if a.items[r.URL.Path] == nil || a.hidden {
		w.WriteHeader(http.StatusNotFound)
	}
	_ = json.NewEncoder(w).Encode(response)
}

// guessed is an agent of one drafted target.
type guessed struct {
	*rig.Agent
	*rig.Rig
	api *guessedAPI
}

func (g guessed) write(operation, rest, want string) {
	g.T.Helper()
	v := g.Submit(fmt.Sprintf(`{"key": %q, "operation": %q, %s}`, operation+rest, operation, rest))
	if strings.HasPrefix(operation, "drop") {
		g.Expect(v, "awaiting_approval/approval_required sends=0")
		g.MustRun("review", "approve", v.Task)
		v = g.After(v)
	}
	g.Expect(v, want)
}

func (g guessed) seed(path string, item map[string]any) {
	g.api.with(func() { g.api.items[path] = item })
}
func (g guessed) loseRequest()  { g.api.with(func() { g.api.loseRequest = true }) }
func (g guessed) loseResponse() { g.api.with(func() { g.api.loseResponse = true }) }

var guessCases = map[string]func(guessed){
	"a lost create is found on a later page": func(g guessed) {
		for id := 1; id <= 3; id++ {
			g.seed(fmt.Sprint("/notes/", id), map[string]any{"id": id, "text": "Thanks!"})
		}
		g.loseResponse()
		g.write("addNote", `"body": {"text": "Thanks!"}`, "confirmed/recovered id=4")
		rig.Contains(g.T, "the query's result", string(g.Query("listNotes", map[string]any{"page": 2}).Result), `"id":4`)
	},
	"a name deep in the body finds a lost create": func(g guessed) {
		g.loseResponse()
		g.write("addApp", `"body": {"metadata": {"name": "a b"}, "image": "x"}`, "confirmed/recovered content=match")
		g.write("addApp", `"body": {"metadata": {}, "image": "x"}`, "confirmed/written content=match id=generated")
	},
	"an older resource of that name is not the lost create": func(g guessed) {
		g.seed("/apps/a", map[string]any{"metadata": map[string]any{"name": "a"}, "image": "x"})
		g.loseRequest()
		g.write("addApp", `"body": {"metadata": {"name": "a"}, "image": "x"}`, "needs_review/outcome_unknown")
	},
	"a record that is marked as deleted is gone": func(g guessed) {
		g.seed("/notes/1", map[string]any{"id": 1})
		g.loseResponse()
		g.write("dropNote", `"params": {"id": 1}`, "confirmed/recovered")
	},
	"a read that finds nothing skips no delete": func(g guessed) {
		g.seed("/notes/1", map[string]any{"id": 1})
		g.api.with(func() { g.api.hidden = true })
		g.write("dropNote", `"params": {"id": 1}`, "confirmed/written content=unverified sends=1")
	},
	"nor does it confirm a lost one": func(g guessed) {
		g.seed("/notes/1", map[string]any{"id": 1})
		g.api.with(func() { g.api.hidden = true })
		g.loseRequest()
		g.write("dropNote", `"params": {"id": 1}`, "needs_review/outcome_unknown")
	},
	"a read that worked for the approver must work again": func(g guessed) {
		g.seed("/notes/1", map[string]any{"id": 1})
		v := g.Submit(`{"key": "k", "operation": "dropNote", "params": {"id": 1}}`)
		g.seed("/notes/1", map[string]any{"id": 1, "text": "Keep this"})
		g.MustRun("review", "approve", v.Task)
		g.Expect(g.After(v), "awaiting_approval/approval_required sends=0")
	},
	"an update of nothing that can be read needs no person": func(g guessed) {
		g.seed("/notes/1", map[string]any{"id": 1})
		g.write("editNote", `"params": {"id": 1}, "body": {"password": "p"}`, "confirmed/written content=unverified")
		g.loseRequest()
		g.write("editNote", `"params": {"id": 1}, "body": {"password": "q"}`, "needs_review/outcome_unknown")
	},
	"a short list shows its members": func(g guessed) {
		g.loseResponse()
		g.write("addTag", `"params": {"name": "a"}`, "confirmed/recovered")
		g.loseResponse()
		g.write("dropTag", `"params": {"name": "a"}`, "confirmed/recovered")
		g.loseRequest()
		g.write("addTag", `"params": {"name": "b"}`, "needs_review/outcome_unknown")
	},
	"the first page of a list shows nothing": func(g guessed) {
		for _, name := range []string{"a", "b", "c", "d"} {
			g.seed("/tags/"+name, map[string]any{"name": name})
		}
		g.write("addTag", `"params": {"name": "e"}`, "confirmed/written content=unverified")
		g.write("dropTag", `"params": {"name": "d"}`, "confirmed/written content=unverified sends=1")
		g.loseRequest()
		g.write("dropTag", `"params": {"name": "c"}`, "needs_review/outcome_unknown")
	},
	"a job that a header names decides": func(g guessed) {
		g.seed("/runs/1", map[string]any{"status": "Failed"})
		g.seed("/runs/2", map[string]any{"status": "Succeeded"})
		g.write("import", `"body": {"job": "/runs/1"}`, "rejected/target_refused")
		g.write("import", `"body": {"job": "/runs/2"}`, "confirmed/written")
		g.write("import", `"body": {"job": "http://127.0.0.1:1/runs/2"}`, "needs_review/unverifiable")
	},
	"a request is spelled as the document says": func(g guessed) {
		g.write("mail", `"params": {"ids": [1, 2], "filter_state": "new"}, "body": {"to": ["a", "b"], "cc": ["c", "d"], "extra": {"a": 1}}`, "confirmed/written")
		g.api.with(func() {
			rig.Equal(g.T, "the request", g.api.writes[0], "POST /mail?filter%5Bstate%5D=new&ids=1,2 acme cc=c%7Cd&extra=%7B%22a%22%3A1%7D&to=a&to=b")
		})
	},
}

// The drafts are as "init" wrote them, apart from the waits for a lost request and for a job that cannot be read.
func TestWrongGuessCostsAReviewAtMost(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	document := r.WriteFile("api.yaml", guessedDocument)
	draft := r.MustRun("init", "-", "--name", "api", "--openapi", document, "--base-url", "http://address")
	setup := rig.Setup{Config: []string{"margin: 100ms"}, Env: []string{"API_HEADER_X_TENANT=acme"}}
	names, apis := slices.Sorted(maps.Keys(guessCases)), []*guessedAPI{}
	for i := range names {
		apis = append(apis, &guessedAPI{items: map[string]map[string]any{}})
		server := httptest.NewServer(apis[i])
		t.Cleanup(server.Close)
		target := fmt.Sprintf("  api%d:\n    timeout: 5s\n    retry: {attempts: 3, backoff: 10ms}\n", i)
		setup.Config = append(setup.Config, strings.NewReplacer("  api:\n", target, "http://address", server.URL).Replace(draft))
	}
	r.Start(setup)
	for i, name := range names {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			own := r.For(t)
			guessCases[name](guessed{own.NewAgent(fmt.Sprint("writer", i), fmt.Sprint("api", i)), own, apis[i]})
		})
	}
}
