package draft

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/writeproof/writeproof/internal/config/expr"
	"github.com/writeproof/writeproof/internal/task/canon"
)

var shorthand = regexp.MustCompile(`<([^<>]*)>`)

// draftOfPaths drafts a document with these paths. In them, <S> is JSON with the schema S, and TEXT is the schema of a string.
func draftOfPaths(t *testing.T, paths string) *Draft {
	t.Helper()
	paths = shorthand.ReplaceAllString(strings.ReplaceAll(paths, "TEXT", "{type: string}"), "{content: {application/json: {schema: $1}}}")
	return draftOf(t, "{openapi: 3.0.3, servers: [{url: 'https://a.example'}], paths: {"+paths+"}}", OpenAPIOptions{})
}

func object(properties string) string { return "{properties: {" + properties + "}}" }
func array(items string) string       { return "{type: array, items: " + items + "}" }

func valueOf(t *testing.T, e *expr.Expr, input string, vars *expr.Vars) string {
	t.Helper()
	values, err := e.First(must(canon.ParseLenient([]byte(input), 10)), vars, 10)
	if err != nil {
		t.Fatalf("%s fails for %s: %v", e, input, err)
	}
	return string(expr.Marshal(values))
}

func TestFindsTheResourceInEachStyleOfAPI(t *testing.T) {
	note := object("gid: TEXT, text: TEXT, created_at: TEXT")
	text := object("text: TEXT")
	for _, c := range []struct{ name, body, one, many, list, id, remote string }{
		{"bare", text, note, array(note), `[ITEM]`, ".gid", ""},
		{"in data", object("data: " + text), object("data: " + note), object("data: " + array(note)), `{"data": [ITEM]}`, ".data.gid", ".data.text"},
		{"under its noun", text, object("note: " + note + ", links: " + text), object("notes: " + array(note) + ", errors: " + array(text)), `{"notes": [ITEM]}`, ".note.gid", ".note.text"},
		{"only the body is wrapped", object("note: " + text), note, object("result: " + object("items: "+array(note))), `{"result": {"items": [ITEM]}}`, ".gid", ".text"},
		{"in a list of one", text, object("Notes: " + array(note)), object("Notes: " + array(note)), `{"Notes": [ITEM]}`, ".Notes[0].gid", ".Notes[0].text"},
		{"each item is wrapped", text, note, object("list: " + array(object("note: "+note))), `{"list": [{"note": ITEM}]}`, ".gid", ""},
		{"another spelling", object("Text: TEXT"), note, array(note), `[ITEM]`, ".gid", ".text"},
	} {
		d := draftOfPaths(t, fmt.Sprintf(`/notes.json: {get: {responses: {200: <%s>}}, post: {operationId: add, requestBody: <%s>, responses: {201: <%s>}}},
			"/notes/{note_gid}.json": {get: {responses: {200: <%[3]s>}}}`, c.many, c.body, c.one))
		o := loaded(t, d, nil).Operations["add"]
		if o.Lookup == nil || o.Read == nil || len(o.Compare) != 1 || o.Write.ID.String() != c.id || c.remote != "" && o.Compare[0].Remote.String() != c.remote {
			t.Errorf("%s gives\n%s", c.name, d.YAML)
			continue
		}
		items := valueOf(t, o.Lookup.Matches, strings.Replace(c.list, "ITEM", `{"gid": "7", "text": "a", "created_at": "then"}`, 1), &expr.Vars{})
		item := strings.Trim(items, "[]")
		got := valueOf(t, o.Lookup.ID, item, &expr.Vars{}) + valueOf(t, o.Compare[0].Remote, item, &expr.Vars{}) + valueOf(t, o.Lookup.CreatedAt, item, &expr.Vars{})
		if got != `["7"]["a"]["then"]` {
			t.Errorf("%s: the item %s is read as %s", c.name, item, got)
		}
	}
}

func TestAsksForEachPageOfAList(t *testing.T) {
	const size = `{name: limit, in: query, schema: {type: integer, maximum: 2}}, `
	for _, c := range []struct{ parameters, beside, page, want string }{
		{size + `{name: page, in: query, schema: {type: integer, minimum: 1}}`, "", `{"items": [{}, {}]}`, `{"page":4}`},
		{size + `{name: page, in: query, schema: {type: integer}}`, "", `{"items": [{}]}`, `null`},
		{size + `{name: offset, in: query, schema: {type: integer}}`, "", `{"items": [{}, {}]}`, `{"offset":2}`},
		{`{name: pageToken, in: query}`, "nextPageToken: TEXT", `{"nextPageToken": "b"}`, `{"pageToken":"b"}`},
		{`{name: cursor, in: query}`, "meta: " + object("next_cursor: TEXT"), `{"meta": {"next_cursor": ""}}`, `null`},
		{`{name: starting_after, in: query}`, "has_more: {type: boolean}", `{"has_more": true, "items": [{"id": "a"}, {"id": "b"}]}`, `{"starting_after":"b"}`},
		{``, "links: " + object("next: TEXT"), `{"links": {"next": "https://a.example/notes?from=a%3Db+c&n=2"}}`, `{"from":"a=b c","n":"2"}`},
	} {
		d := draftOfPaths(t, fmt.Sprintf(`/notes: {post: {operationId: add, requestBody: <%s>}, get: {parameters: [%s], responses: {200: <%s>}}}`,
			object("text: TEXT"), c.parameters, object("items: "+array(object("id: TEXT, text: TEXT"))+", "+c.beside)))
		vars := &expr.Vars{Query: map[string]any{"page": "3"}, Headers: map[string]any{}}
		if got := valueOf(t, loaded(t, d, nil).Operations["add"].Lookup.Next, c.page, vars); got != "["+c.want+"]" {
			t.Errorf("with %s, the page after %s is %s, want %s", c.parameters, c.page, got, c.want)
		}
	}
}

func TestListsEveryStateWithTheNewestFirst(t *testing.T) {
	d := draftOfPaths(t, fmt.Sprintf(`/notes: {post: {operationId: add, requestBody: <%s>}, get: {responses: {200: <%s>}, parameters: [
		{name: state, in: query, schema: {enum: [open, all]}}, {name: sort, in: query, schema: {enum: [updated, created]}},
		{name: direction, in: query, schema: {enum: [asc, desc]}}, {name: per_page, in: query, schema: {type: integer, maximum: 50}}]}}`,
		object("text: TEXT"), array(object("text: TEXT"))))
	expect(t, d, "operations.add.", map[string]string{
		"lookup.query":     `{state: '"all"', sort: '"created"', direction: '"desc"', per_page: "50"}`,
		"lookup.max_pages": "1", // a first page must not pass for the whole list
		"risk":             "low",
	})
}

// Under the target's settles_in, a lookup by name that finds nothing has the write sent again.
func TestLookupIsByNameOnlyWhereTheAPISearchesForIt(t *testing.T) {
	for _, c := range []struct{ required, filter, want string }{
		{"slug", "slug", "name"}, {"text", "slug", "content"}, {"slug", "author", "content"}, {"text", "text", "content"},
	} {
		d := draftOfPaths(t, fmt.Sprintf(`/notes: {post: {operationId: add, requestBody: <{required: [%s], properties: {slug: TEXT, text: TEXT}}>},
			get: {parameters: [{name: %s, in: query, schema: TEXT}], responses: {200: <%s>}}}`, c.required, c.filter, array(object("slug: TEXT, text: TEXT"))))
		expect(t, d, "operations.add.", map[string]string{"lookup.by": c.want, "lookup.before_write": "false", "require": "null", "resource_key": "null"})
	}
}

func TestDraftsNoLookupThatAnyNewItemWouldMatch(t *testing.T) {
	for _, body := range []string{
		object("public: {type: boolean}, color: {type: string, enum: [red]}"),
		"{required: [armored_key], properties: {armored_key: TEXT, text: TEXT}}",
		object("notes: " + array(object("text: TEXT"))), // the first of a batch says nothing about the rest
	} {
		d := draftOfPaths(t, fmt.Sprintf(`/notes: {post: {operationId: add, requestBody: <%s>}, get: {responses: {200: <%s>}}}`,
			body, array(object("public: {type: boolean}, color: TEXT, text: TEXT"))))
		expect(t, d, "operations.add.", map[string]string{"lookup": "null", "risk": "low"})
	}
}

func TestEachSignOfDeletionIsAbsence(t *testing.T) {
	for _, c := range []struct{ member, deleted, live string }{
		{"isDeleted: {type: boolean}", `{"isDeleted": true}`, `{"isDeleted": false}`},
		{"deleted_at: TEXT", `{"deleted_at": "2031-06-01T10:00:00Z"}`, `{"deleted_at": "0001-01-01T00:00:00Z"}`},
		{"status: {type: string, enum: [Live, Trashed]}", `{"status": "Trashed"}`, `{"status": "Live"}`},
		{"state: TEXT", `{"state": "DELETED"}`, `{"state": "open"}`},
	} {
		note := object("id: TEXT, text: TEXT, " + c.member)
		d := draftOfPaths(t, fmt.Sprintf(`/notes: {post: {operationId: add, requestBody: <%s>, responses: {201: <%[1]s>}}, get: {responses: {200: <%s>}}},
			"/notes/{id}": {get: {responses: {200: <%[1]s>}}, patch: {operationId: edit, requestBody: <%[1]s>}}`, note, array(note)))
		operations, vars := loaded(t, d, nil).Operations, &expr.Vars{Status: 200}
		absent := operations["add"].Read.Absent
		got := valueOf(t, absent, c.deleted, vars) + valueOf(t, absent, c.live, vars) + valueOf(t, operations["add"].Lookup.Matches, "["+c.deleted+"]", vars)
		vars.Body = must(canon.ParseLenient([]byte(c.deleted), 10)) // an update that sets the sign must still see its resource
		if got += valueOf(t, operations["edit"].Read.Absent, c.deleted, vars); got != "[true][false][][false]" {
			t.Errorf("%s gives %s", c.member, got)
		}
	}
}

func TestReadsWhatAnActionBringsAbout(t *testing.T) {
	order := object("id: TEXT, is_locked: {type: boolean}, refunded: {type: boolean}, status: {type: string, enum: [open, cancelled]}")
	d := draftOfPaths(t, `"/orders/{order}": {get: {responses: {200: <`+order+`>}}},
		"/orders/{order}/cancel": {post: {operationId: cancel}}, "/orders/{order}/refund": {post: {operationId: refund}},
		"/orders/{order}/lock": {put: {operationId: lock}, delete: {operationId: unlock}},
		"/stars/{order}": {get: {responses: {204: {}, 404: {}}}, put: {operationId: star}},
		"/servers/{name}": {get: {responses: {200: <`+object("name: TEXT")+`>}}, put: {operationId: reboot}, delete: {}},
		"/servers/{name}/rename": {post: {operationId: rename, requestBody: <`+object("new_name: TEXT")+`>}}`)
	expect(t, d, "operations.", map[string]string{
		"cancel.lookup.matches": `'{status: (.status == "cancelled")}'`,
		"lock.compare":          `{is_locked: {sent: "true", remote: .is_locked == true}}`,
		"unlock.read.absent":    `$status == 404 or (.is_locked != true)`,
		"star.compare":          `{exists: {sent: "true", remote: '$status == 204 or type == "object"'}}`,
		"rename.lookup.path":    `/servers/{body.new_name}`,
		// A refund may be of a part, and the server is there whether or not it has rebooted.
		"refund.lookup": "null", "reboot.read": "null",
	})
}

func TestAsksBeforeDestroyingAndCatchesRetries(t *testing.T) {
	d := draftOfPaths(t, `/a: {delete: {operationId: tidy}, post: {operationId: add}, get: {operationId: getDeleteRequests}, put: {operationId: purgeCache}},
		/a/delete: {post: {operationId: byPath}, get: {operationId: byLink}}, /b: {post: {operationId: save, summary: Creates or updates a contact}}`)
	expect(t, d, "operations.", map[string]string{
		"tidy.approval": "true", "purgeCache.approval": "true", "byPath.approval": "true", "byLink.approval": "true", "add.approval": "null",
		"add.duplicate_window": "10m", "save.duplicate_window": "null", "add.result": draftedResult,
	})
	expect(t, d, "", map[string]string{"queries": "{getDeleteRequests: {description: GET /a, path: /a}}"})
}

func TestRequiredHeaderCannotNameAnotherVariable(t *testing.T) {
	d := draftOfPaths(t, `/a: {post: {operationId: add, parameters: [{name: Home, in: header, required: true}, {name: X-Request-Id, in: header, required: true},
		{name: Api-Key, in: header, required: true, schema: {default: from-the-document}}]}}`)
	expect(t, d, "operations.add.", map[string]string{
		"write.headers": `{Home: "${T_HEADER_HOME}", Api-Key: "${T_HEADER_API_KEY}"}`,
		"idempotency":   "{header: X-Request-Id}", // one fixed value would make each write a repeat of the first
	})
}

func TestPicksHTTPSAndKeepsNoPassword(t *testing.T) {
	for _, head := range []string{
		`swagger: "2.0", host: a.example, schemes: [http, https]`,
		`openapi: 3.0.3, servers: [{url: "http://b.example"}, {url: "https://me:pw@a.example"}]`,
		`openapi: 3.0.3, servers: [{url: "{scheme}://a.example", variables: {scheme: {default: http, enum: [http, https]}}}]`,
	} {
		if d := draftOf(t, "{"+head+", paths: {/a: {post: {}}}}", OpenAPIOptions{}); !regexp.MustCompile(`base_url: https://a.example/?\n`).Match(d.YAML) {
			t.Errorf("%s gives\n%s", head, d.YAML)
		}
	}
}

func TestSwaggerArraysKeepTheirFormat(t *testing.T) {
	const list = "type: array, items: {type: string}"
	d := draftOf(t, `{swagger: "2.0", host: a.example, paths: {/a: {post: {operationId: add, consumes: [application/x-www-form-urlencoded], parameters: [
		{name: plain, in: query, `+list+`}, {name: tabs, in: query, collectionFormat: tsv, `+list+`}, {name: many, in: query, collectionFormat: multi, `+list+`},
		{name: to, in: formData, `+list+`}, {name: cc, in: formData, collectionFormat: multi, `+list+`}]}}}}`, OpenAPIOptions{})
	expect(t, d, "operations.add.", map[string]string{"write.arrays": "{plain: comma, tabs: tab, to: comma, cc: repeat}", "params.many": "{type: array, items: string}"})
}

func TestFieldsOfSchemasThatReferToEachOtherAreBounded(t *testing.T) {
	var members strings.Builder
	for i := range 40 {
		fmt.Fprintf(&members, ", p%d: {$ref: '#/components/schemas/A'}", i)
	}
	d := draftOf(t, `{openapi: 3.0.3, servers: [{url: 'https://a.example'}], components: {schemas: {A: {properties: {z: {type: string}`+members.String()+`}}}},
		paths: {/a: {put: {operationId: set, requestBody: &a {content: {application/json: {schema: {$ref: '#/components/schemas/A'}}}}}, get: {responses: {200: *a}}}}}`, OpenAPIOptions{})
	if n := len(loaded(t, d, nil).Operations["set"].Compare); n > maxComparedPairs {
		t.Errorf("%d fields are compared", n)
	}
	expect(t, d, "operations.set.", map[string]string{"compare.z": "{normalize: tidy}"})
}

func TestResourceThatIsNotDescribedIsComparedWhereItShowsAField(t *testing.T) {
	d := draftOfPaths(t, `/notes: {post: {operationId: add, requestBody: <`+object("text: TEXT, blocks: "+array("{}"))+`>}}, "/notes/{id}": {get: {responses: {200: {}}}}`)
	expect(t, d, "operations.add.", map[string]string{"compare": "{text: {remote: try .text | values, normalize: tidy, optional: true}}", "risk": "low"})
}

func TestFindsAnIDUnderAnotherName(t *testing.T) {
	for _, c := range []struct{ parameter, field string }{
		{"id", "noteId"}, {"id", "_id"}, {"id", "code"}, {"noteIdOrKey", "id"}, {"Sid", "sid"}, {"note_identifier", "uuid"}, {"note-name", "name"},
	} {
		note := object("text: TEXT, author_id: TEXT, " + c.field + ": TEXT")
		d := draftOfPaths(t, fmt.Sprintf(`/notes: {post: {operationId: add, requestBody: <%s>, responses: {201: <%s>}}}, "/notes/{%s}": {get: {responses: {200: <%[2]s>}}}`,
			object("text: TEXT"), note, c.parameter))
		expect(t, d, "operations.add.", map[string]string{"write.id": "." + c.field, "read.path": `"/notes/{id}"`})
	}
}
