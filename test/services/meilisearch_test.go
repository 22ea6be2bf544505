//go:build services

package services

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/test/rig"
)

type meilisearch struct{ service }

// startMeilisearch starts a server with no index. The worker's key has the actions that the profile asks for.
func startMeilisearch(t testing.TB) meilisearch {
	t.Helper()
	h, address := newHome(t), rig.FreeAddress(t)
	s := service{profile: "meilisearch", url: "http://" + address, urlVariable: "MEILISEARCH_URL", password: rand.Text()}
	h.serve(answers(s.url+"/health"), installed(t, "meilisearch/bin/meilisearch"),
		"--no-analytics", "--http-addr", address, "--master-key", s.password, "--max-indexing-threads", "1")
	var created struct{ Key string }
	s.must(t, http.MethodPost, "/keys", object{
		"actions": []string{"documents.*", "tasks.get", "search", "indexes.create"}, "indexes": []string{"*"}, "expiresAt": nil,
	}, &created)
	s.settings = []string{"MEILISEARCH_KEY=" + created.Key}
	return meilisearch{s}
}

func TestMeilisearch(t *testing.T) {
	t.Parallel()
	m := startMeilisearch(t)
	underEachFault(t, "a document is written once", m.service, m.testDocument)
	withoutFaults(t, "a failed task is a refusal with its cause", m.service, m.testFailedTask)
	withoutFaults(t, "an id keeps its type, and no field is taken for what it is not", m.service, m.testSpecialFields)
	throughProxy(t, m.service, m.testOwnFormat)
	withoutFaults(t, "queries", m.service, m.testQueries)
}

// wantDocument checks a document, which is null if there is none, and how many writes its index has had.
func (m meilisearch) wantDocument(t *testing.T, index, id string, want object, writes int) {
	t.Helper()
	var held object
	m.call(t, http.MethodGet, "/indexes/"+index+"/documents/"+id, nil, &held)
	rig.Equal(t, "the document", rig.JSON(held), rig.JSON(want))
	var tasks struct{ Results []json.RawMessage }
	m.must(t, http.MethodGet, "/tasks?indexUids="+index, nil, &tasks)
	rig.Equal(t, "the number of writes", len(tasks.Results), writes)
}

func (m meilisearch) testDocument(t *testing.T, f *fixture) {
	index := rand.Text()
	document, params := object{"id": 7, "title": awkwardTitle, "text": awkwardText, "tags": []string{"b", "a"}}, object{"index": index, "id": 7}
	v := f.confirms(wire.Intent{Operation: "put_document", Params: object{"index": index}, Body: document})
	rig.Equal(t, "the result", string(v.Result), fmt.Sprintf(`{"id":"7","index":%q}`, index))
	m.wantDocument(t, index, "7", document, 1)

	document["title"] = "改"
	f.confirms(wire.Intent{Operation: "update_document", Params: params, Body: object{"title": "改"}})
	m.wantDocument(t, index, "7", document, 2)
	f.confirms(wire.Intent{Operation: "delete_document", Params: params})
	m.wantDocument(t, index, "7", nil, 3)
}

func (m meilisearch) testFailedTask(t *testing.T, f *fixture) {
	index := rand.Text()
	put := func(body object) wire.Intent {
		return wire.Intent{Operation: "put_document", Params: object{"index": index}, Body: body}
	}
	f.confirms(put(object{"id": "first"}))
	v := f.ends(wire.Rejected, wire.TargetRefused, put(object{"id": "not valid!"}))
	rig.Contains(t, "the problem", rig.JSON(v.Problem), "invalid_document_id")
	f.ends(wire.Rejected, wire.InvalidIntent, put(object{"title": "No id"}))
	f.ends(wire.Rejected, wire.NotFound, wire.Intent{Operation: "delete_document", Params: object{"index": index, "id": "none"}})
	m.wantDocument(t, index, "first", object{"id": "first"}, 2)
}

func (m meilisearch) testSpecialFields(t *testing.T, f *fixture) {
	for _, id := range []any{17, "17"} {
		index := rand.Text()
		document, params := object{"id": id, "success": false, "text": "one", "_vectors": []float64{0.5}}, object{"index": index, "id": "17"}
		v := f.confirms(wire.Intent{Operation: "put_document", Params: object{"index": index}, Body: document})
		rig.Equal(t, "what is unchecked", rig.JSON(v.Unchecked), `["0._vectors"]`)

		f.ends(wire.Rejected, wire.InvalidIntent, wire.Intent{Operation: "update_document", Params: params, Body: object{"text": "two"}})
		f.ends(wire.Rejected, wire.InvalidIntent, wire.Intent{Operation: "update_document", Params: params, Body: object{"id": 18}})
		f.confirms(wire.Intent{Operation: "update_document", Params: params, Body: object{"id": id, "text": "two"}})
		document["text"] = "two"
		m.wantDocument(t, index, "17", document, 2)
		f.confirms(wire.Intent{Operation: "delete_document", Params: params})
	}
}
