package profiles_test

import "testing"

func TestMeilisearchLostUpsertIsConfirmedOnlyByAChange(t *testing.T) {
	t.Parallel()
	const put = `"operation": "put_document", "params": {"index": "n"}, "body": {"id": 1, "text": "a", "_vectors": {"e": [1]}}`
	holds := func(document string) step { return step{request: "GET /indexes/n/documents/1", answer: document} }
	same, unclear := holds(`{"id": 1, "text": "a"}`), step{request: "POST /indexes/n/documents", status: 503}
	play(t, "meilisearch", []script{
		{name: "only the vectors would change", intent: put, want: "needs_review/outcome_unknown sends=1", steps: []step{same, unclear, again(same)}},
		{name: "the text has changed", intent: put, want: "confirmed/recovered", steps: []step{holds(`{"id": 1, "text": "b"}`), unclear, same}},
		{
			name: "a document that is compared whole is not read first", want: "confirmed/recovered", steps: []step{unclear, same},
			intent: `"operation": "put_document", "params": {"index": "n"}, "body": {"id": 1, "text": "a"}`,
		},
	})
}

func TestGiteaBehindAGatewayThatMisleads(t *testing.T) {
	t.Parallel()
	const (
		file   = "/api/v1/repos/o/r/contents/a.md"
		create = `"operation": "create_file", "params": {"owner": "o", "repo": "r", "path": "a.md"}, "body": {"content": "x", "message": "m"}`
	)
	holds := func(answer string) step { return step{request: "GET " + file, answer: answer} }
	stored := holds(`{"sha": "v", "content": "eA=="}`)
	play(t, "gitea", []script{
		{name: "a 404 follows the commit", intent: create, want: "confirmed/recovered sends=1", steps: []step{{request: "POST " + file, status: 404}, stored}},
		{
			name: "a notice is not other content", intent: create, want: "confirmed/already_present",
			steps: []step{{request: "POST " + file, status: 409}, holds(`{"message": "Down for maintenance"}`), holds("null"), stored},
		},
	})
}
