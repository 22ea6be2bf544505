package profiles_test

import (
	"testing"
	"time"
)

func TestGitHubsRetiredVersionAndGrowingWaits(t *testing.T) {
	t.Parallel()
	const (
		file   = "/repos/o/r/contents/a.md"
		remove = `"operation": "delete_file", "if_match": "v", "params": {"owner": "o", "repo": "r", "path": "a.md"}, "body": {"message": "m"}`
		issue  = "/repos/o/r/issues/7"
		gone   = `{"message": "Gone"}`
	)
	limited := step{request: "PATCH " + issue, status: 403, answer: `{"message": "You have exceeded a secondary rate limit."}`}
	lostDelete := func(status int, answer string) []step {
		return []step{
			{request: "GET " + file, answer: `{"sha": "v", "content": "eA=="}`},
			{request: "DELETE " + file, status: 502},
			{request: "GET " + file, status: status, answer: answer, repeats: true},
		}
	}
	play(t, "github", []script{
		{name: "a retired version confirms no delete", intent: remove, want: "needs_review/outcome_unknown", steps: lostDelete(410, gone)},
		{name: "nor does a proxy's page", intent: remove, triesTwice: true, want: "needs_review/outcome_unknown", steps: lostDelete(404, "<h1>Not Found</h1>")},
		{
			name: "a create under a retired version can be replayed", want: "dead_letter/unauthorized",
			intent: `"operation": "create_issue", "params": {"owner": "o", "repo": "r"}, "body": {"title": "Hello"}`,
			steps: []step{
				{request: "POST /repos/o/r/issues", status: 410, answer: gone},
				{request: "GET /repos/o/r/issues", status: 410, answer: gone, repeats: true},
			},
		},
		{
			name: "the wait after a limit grows", want: "confirmed/written sends=3",
			intent: `"operation": "update_issue", "params": {"owner": "o", "repo": "r", "id": 7}, "body": {"title": "Hello"}`,
			steps: []step{
				limited, {request: "GET " + issue, answer: `{"title": "Old"}`, repeats: true},
				limited, {request: "GET " + issue, answer: `{"title": "Old"}`, repeats: true, after: 4 * time.Second},
				{request: "PATCH " + issue}, {request: "GET " + issue, answer: `{"title": "Hello"}`},
			},
		},
		{
			name: "a deleted issue is not there", want: "rejected/not_found sends=0",
			intent: `"operation": "update_issue", "if_match": "v", "params": {"owner": "o", "repo": "r", "id": 7}, "body": {"title": "Hello"}`,
			steps:  []step{{request: "GET " + issue, status: 410, answer: `{"message": "This issue was deleted"}`, repeats: true}},
		},
	})
}

func TestSlackMessageWithoutItsMetadataIsNotAbsent(t *testing.T) {
	t.Parallel()
	const intent = `"operation": "post_message", "body": {"channel": "C1", "text": "R&D is done 🚀"}`
	refusedWith := func(message string) []step {
		return []step{
			{request: "POST /api/chat.postMessage", answer: `{"ok": false, "error": "restricted_action"}`},
			{request: "GET /api/conversations.history", answer: `{"ok": true, "messages": [` + message + `]}`, repeats: true},
		}
	}
	play(t, "slack", []script{
		{name: "it may be ours", intent: intent, triesTwice: true, want: "needs_review/outcome_unknown", steps: refusedWith(`{"ts": "1.0", "bot_id": "B1", "text": "R&amp;D is done :rocket:"}`)},
		{name: "another text is not", intent: intent, want: "rejected/target_refused", steps: refusedWith(`{"ts": "1.0", "bot_id": "B1", "text": "R&amp;D is late"}`)},
	})
}
