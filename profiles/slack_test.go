package profiles_test

import (
	"strings"
	"testing"
	"time"
)

func TestSlacksDocumentedAnswers(t *testing.T) {
	t.Parallel()
	const (
		intent  = `"operation": "post_message", "body": {"channel": "C1", "text": "发布 🚀 R&D at 12:30:45, https://example.com/?a&b or example.org <@U1>"}`
		message = `{"ts": "17.000100", "metadata": {"event_type": "writeproof_message", "event_payload": {"token": "TOKEN"}},
			"text": "发布 :rocket: R&amp;D at 12:30:45, <https://example.com/?a&amp;b> or <http://example.org|example.org> <@U1>"}`
		ours = `{"ok": true, "has_more": false, "messages": [` + message + `]}`
		none = `{"ok": true, "has_more": false, "messages": []}`
	)
	const history = "GET /api/conversations.history"
	post := step{request: "POST /api/chat.postMessage", has: []string{`"token":"TOKEN"`}, answer: `{"ok": true, "channel": "C1", "ts": "17.000100"}`}
	later := step{request: history, answer: none, after: 2 * time.Second, repeats: true}
	read := step{request: history, has: []string{"channel=C1", "latest=17.000100", "inclusive=true"}, answer: ours}
	fails := func(request, code string) step {
		return step{request: request, answer: `{"ok": false, "error": "` + code + `"}`}
	}
	differs := func(was, is string) []step {
		return []step{post, {request: history, answer: strings.Replace(ours, was, is, 1), repeats: true}}
	}
	play(t, "slack", []script{
		{name: "Slack's respelling is no mismatch", intent: intent, want: "confirmed/written created=true", steps: []step{post, read}},
		{name: "channels can be listed", query: "list_channels", params: map[string]any{"cursor": "bmV4dA=="}, want: `[{"id":"C1","is_member":true,"name":"news"}]`, steps: []step{{
			request: "GET /api/conversations.list", has: []string{"cursor=bmV4dA=="}, answer: `{"ok": true, "channels": [{"id": "C1", "name": "news", "is_member": true}]}`,
		}}},
		{name: "a failed list is no empty one", query: "list_channels", want: `"problem"`, steps: []step{fails("GET /api/conversations.list", "missing_scope")}},
		{name: "nor are keycaps and emoji that are not symbols", intent: strings.Replace(intent, "🚀", "1️⃣ #️⃣ ℹ️ ‼️ ↔️ 🎱 👍🏽", 1), want: "confirmed/written",
			steps: differs(":rocket:", ":one: :hash: :information_source: :bangbang: :left_right_arrow: :8ball: :+1::skin-tone-4:")},
		{name: "a digit is no keycap", intent: strings.Replace(intent, "🚀", "1", 1), want: "needs_review/content_mismatch", steps: differs(":rocket:", ":one:")},
		{name: "a text that Slack would split is not sent", intent: strings.Replace(intent, "🚀", strings.Repeat("x", 4000), 1), want: "rejected/invalid_intent"},
		{name: "another time is a mismatch", intent: intent, want: "needs_review/content_mismatch", steps: differs(":30:", ":31:")},
		{name: "another link is a mismatch", intent: intent, want: "needs_review/content_mismatch", steps: differs("http://example.org", "http://example.net")},
		{name: "an internal error may have posted", intent: intent, want: "confirmed/recovered", steps: []step{
			fails(post.request, "internal_error"),
			{
				request: history, has: []string{"include_all_metadata=true", "oldest=1"},
				answer: `{"ok": true, "has_more": true, "messages": [{"ts": "18.0"}], "response_metadata": {"next_cursor": "bmV4dA=="}}`,
			},
			{request: history, has: []string{"cursor=bmV4dA=="}, answer: ours},
			read,
		}},
		{name: "a message with no trace is not sent again", intent: intent, want: "needs_review/outcome_unknown", steps: []step{
			{request: post.request, lost: true}, {request: history, answer: none, repeats: true},
		}},
		{name: "a 200 can be a refusal", intent: intent, want: "rejected/target_refused", steps: []step{
			fails(post.request, "channel_not_found"), again(fails(history, "channel_not_found")),
		}},
		{name: "a 200 can be a bad token", intent: intent, want: "dead_letter/unauthorized", steps: []step{
			fails(post.request, "invalid_auth"), again(fails(history, "invalid_auth")),
		}},
		{name: "a limit is waited out", intent: intent, want: "confirmed/written", steps: []step{
			{request: post.request, status: 429, header: map[string]string{"Retry-After": "2"}}, later, post, read, {request: history, answer: ours},
		}},
		{name: "a channel's name is not taken", intent: strings.Replace(intent, "C1", "#general", 1), want: "rejected/invalid_intent"},
	})
}
