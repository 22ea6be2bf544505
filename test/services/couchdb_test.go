//go:build services

package services

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/test/rig"
)

func TestCouchDB(t *testing.T) {
	t.Parallel()
	c := startCouchDB(t)
	underEachFault(t, "a document is written once", c.service, c.testDocument)
	withoutFaults(t, "a document that has changed is left alone", c.service, c.testStale)
	rivals := c.newDatabase(t)
	withoutFaults(t, "of rivals one wins", rivals.service, rivals.testRival, func(config string) string {
		return regexp.MustCompile(`(?m)^ +(resource_key|ordered):.*\n`).ReplaceAllString(config, "")
	})
	gone := c.newDatabase(t)
	withoutFaults(t, "a missing database is named as the cause", gone.service, gone.testNoDatabase)
	throughProxy(t, c.service, c.testOwnFormat)
	withoutFaults(t, "queries", c.service, c.testQueries)
	t.Run("a wrong id from a person is refused", c.wrongIDs().run)
	t.Run("the probe on documents", c.testProbe)
}

type document struct {
	Rev  string `json:"_rev"`
	Text string
	Big  int64
}

// wantDocument checks a document's text, and how many writes it has had.
func (c couch) wantDocument(t *testing.T, id, text string, writes int) document {
	t.Helper()
	var held document
	c.must(t, http.MethodGet, "/"+c.database+"/"+strings.ReplaceAll(url.PathEscape(id), "+", "%2B"), nil, &held)
	if held.Text != text || !strings.HasPrefix(held.Rev, fmt.Sprint(writes, "-")) {
		t.Fatalf("CouchDB holds %+v; want %q after %d writes", held, text, writes)
	}
	return held
}

func (c couch) testDocument(t *testing.T, f *fixture) {
	const big = 1<<53 + 1
	id := t.Name() + " 文+?&#%"
	params := object{"id": id}
	v := f.confirms(wire.Intent{Operation: "create_document", Params: params, Body: object{
		"text": awkwardText, "big": big, "spelled": json.Number("1e3"), "nested": object{"_list": []any{nil, 0.1}},
	}})
	if held := c.wantDocument(t, id, awkwardText, 1); held.Big != big || held.Rev != v.Resource.Version {
		t.Fatalf("CouchDB holds %+v, and the verdict says %+v", held, v.Resource)
	}
	v = f.confirms(wire.Intent{Operation: "update_document", Params: params, IfMatch: v.Resource.Version, Body: object{"text": awkwardTitle}})
	c.wantDocument(t, id, awkwardTitle, 2)
	f.confirms(wire.Intent{Operation: "delete_document", Params: params, IfMatch: v.Resource.Version})
	var all struct {
		Rows []struct {
			Value struct {
				Rev     string
				Deleted bool
			}
		}
	}
	c.must(t, http.MethodPost, "/"+c.database+"/_all_docs", object{"keys": []string{id}}, &all)
	if held := all.Rows[0].Value; !held.Deleted || !strings.HasPrefix(held.Rev, "3-") {
		t.Fatalf("after the delete CouchDB holds %+v", held)
	}

	v = f.confirms(wire.Intent{Operation: "create_document", Body: object{"text": "under the token"}})
	c.wantDocument(t, v.Resource.ID, "under the token", 1)
}

func (c couch) testStale(t *testing.T, f *fixture) {
	intent := func(operation, id, version, text string) wire.Intent {
		in := wire.Intent{Operation: operation + "_document", Params: object{"id": id}, IfMatch: version}
		if text != "" {
			in.Body = object{"text": text}
		}
		return in
	}
	old := f.confirms(intent("create", "note", "", "one")).Resource.Version
	again := intent("create", "note", "", "one")
	f.ends(wire.Conflict, wire.PossibleDuplicate, again)
	again.AllowDuplicate = true
	f.ends(wire.Confirmed, wire.AlreadyPresent, again)
	f.ends(wire.Conflict, wire.ExistsWithOtherContent, intent("create", "note", "", "other"))
	f.confirms(intent("update", "note", old, "two"))
	f.ends(wire.Conflict, wire.VersionChanged, intent("update", "note", old, "three"))
	f.ends(wire.Conflict, wire.VersionChanged, intent("delete", "note", old, ""))
	f.ends(wire.Rejected, wire.NotFound, intent("delete", "none", old, ""))
	f.ends(wire.Rejected, wire.NotFound, intent("update", "none", old, "x"))
	f.ends(wire.Rejected, wire.InvalidIntent, intent("update", "note", "", "x"))
	f.ends(wire.Rejected, wire.InvalidIntent, intent("create", "_security", "", "x"))
	f.ends(wire.Rejected, wire.InvalidIntent, wire.Intent{Operation: "create_document", Body: object{"_deleted": true}})
	c.wantDocument(t, "note", "two", 2)
	if status := c.call(t, http.MethodGet, "/"+c.database+"/none", nil, nil); status != http.StatusNotFound {
		t.Errorf("a rejected update made a document: status %d", status)
	}
}

// testRival supports the profile's guarantees: nothing but CouchDB keeps these tasks apart.
func (c couch) testRival(t *testing.T, f *fixture) {
	var version string
	for round, operation := range []string{"create_document", "update_document"} {
		var sequences []uint64
		for n := range 8 {
			key := fmt.Sprint(operation, n)
			sequences = append(sequences, f.Publish(rig.JSON(wire.Intent{
				Key: key, Operation: operation, Params: object{"id": "prize"}, IfMatch: version, Body: object{"text": key},
			})))
		}
		var winners []string
		for _, seq := range sequences {
			if v := f.VerdictOn(seq); v.Status != wire.Conflict {
				winners = append(winners, f.confirmed(v).Key)
			}
		}
		if len(winners) != 1 {
			t.Fatalf("the winners are %q", winners)
		}
		version = c.wantDocument(t, "prize", winners[0], round+1).Rev
	}
}

func (c couch) testNoDatabase(t *testing.T, f *fixture) {
	c.must(t, http.MethodDelete, "/"+c.database, nil, nil)
	v := f.ends(wire.Rejected, wire.TargetRefused, wire.Intent{Operation: "create_document", Body: object{"text": "x"}})
	if v.Problem == nil || !strings.Contains(v.Problem.Detail, "Database does not exist") {
		t.Errorf("the verdict does not name the cause: %s", rig.JSON(v))
	}
}
