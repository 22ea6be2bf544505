package draft

import (
	"fmt"
	"testing"

	"github.com/writeproof/writeproof/internal/config/expr"
	"github.com/writeproof/writeproof/internal/task/canon"
)

func TestPutThatAddsToACollectionIsACreate(t *testing.T) {
	payment := object("id: TEXT, ref: TEXT")
	d := draftOfPaths(t, fmt.Sprintf(`/payments: {get: {responses: {200: <%s>}}, put: {operationId: pay, requestBody: <%s>, responses: {201: <%[2]s>}}},
		"/payments/{id}": {get: {responses: {200: <%[2]s>}}, put: {operationId: createPaymentAt, requestBody: <%[2]s>}},
		/refunds: {put: {operationId: createRefund}}, /profile: {get: {responses: {200: <%[2]s>}}, put: {operationId: createProfile}}`, array(payment), payment))
	expect(t, d, "operations.", map[string]string{
		"pay.duplicate_window": "10m", "pay.lookup.by": "content", "createRefund.duplicate_window": "10m",
		"createPaymentAt.kind": "update", "createProfile.kind": "update",
	})
}

func TestPathOrTextSaysThatAPostDestroysOrUpserts(t *testing.T) {
	d := draftOfPaths(t, `"/notes/delete/{id}": {post: {operationId: byPath}}, /a: {post: {operationId: bySummary, summary: Wipes the device}},
		"/trash/{id}/restore": {post: {operationId: restore}},
		/b: {post: {operationId: save, description: "Creates a contact, or updates the one with this email."}},
		/c: {post: {operationId: add, description: "Creates a contact. To create or update one, use upsert."}}`)
	expect(t, d, "operations.", map[string]string{
		"byPath.approval": "true", "bySummary.approval": "true", "restore.approval": "null",
		"save.duplicate_window": "null", "add.duplicate_window": "10m",
	})
}

func TestPutIsNotMatchedByAMapThatStillHasARemovedKey(t *testing.T) {
	d := draftOfPaths(t, fmt.Sprintf(`"/notes/{id}": {get: {responses: {200: <%s>}},
		put: {operationId: replace, requestBody: <%[1]s>}, patch: {operationId: merge, requestBody: <%[1]s>}}`, object("labels: {type: object}")))
	operations := loaded(t, d, nil).Operations
	vars := &expr.Vars{Body: must(canon.ParseLenient([]byte(`{"labels": {"a": 1}}`), 10))}
	for name, want := range map[string]string{"replace": `[{"a":1,"b":2}]`, "merge": `[{"a":1}]`} {
		if got := valueOf(t, operations[name].Compare[0].Remote, `{"labels": {"a": 1, "b": 2}}`, vars); got != want {
			t.Errorf("%s compares %s, want %s", name, got, want)
		}
	}
}

func TestJobAtALocationIsNotDoneWhileItWaitsOrOnceItHasFailed(t *testing.T) {
	d := draftOfPaths(t, `/exports: {post: {operationId: export, responses: {202: {headers: {Location: {schema: TEXT}}}}}}`)
	state := loaded(t, d, nil).Operations["export"].Job.State
	for status, want := range map[string]string{
		"waiting": "running", "In-Progress": "running", "SCHEDULED": "running", "NotStarted": "running",
		"rejected": "failed", "TIMED_OUT": "failed", "completed_with_errors": "failed", "succeeded": "done", "default": "done",
	} {
		if got := valueOf(t, state, `{"status": "`+status+`"}`, &expr.Vars{Status: 200}); got != `["`+want+`"]` {
			t.Errorf("%s is taken for %s, want %s", status, got, want)
		}
	}
}
