package profiles_test

import (
	"strings"
	"testing"
	"time"
)

// largeFile has 450 KB, in base64 with GitHub's line breaks.
var largeFile = `{"sha": "v", "encoding": "base64", "content": "` + strings.Repeat(strings.Repeat("YWFh", 15)+`\n`, largeFileLines) + `"}`

const largeFileLines = 10_000

func TestGitHubsDocumentedAnswers(t *testing.T) {
	t.Parallel()
	const (
		issues   = "/repos/o/r/issues"
		file     = "/repos/o/r/contents/docs/a.md"
		create   = `"operation": "create_issue", "params": {"owner": "o", "repo": "r"}, "body": {"title": "发布 🚀", "body": "a & b\r\n", "labels": ["Bug"]}`
		fields   = `"number": 7, "title": "发布 🚀", "body": "a & b\r\n\n\n<!-- writeproof:TOKEN -->", "state": "open", "milestone": null, "assignees": []`
		issue    = `{` + fields + `, "labels": [{"id": 1, "name": "bug"}]}`
		fileOf   = `"params": {"owner": "o", "repo": "r", "path": "docs/a.md"}, `
		commit   = fileOf + `"body": {"message": "m", "content": "你好\r\n"}`
		ourFile  = `{"sha": "new", "encoding": "base64", "content": "5L2g\n5aW9DQo=\n"}`
		notFound = `{"message": "Not Found"}`
	)
	post := step{request: "POST " + issues, has: []string{"writeproof:TOKEN", "Bearer a-value"}, status: 201, answer: issue}
	read := step{request: "GET " + issues + "/7", answer: issue}
	listed := step{request: "GET " + issues, answer: `[` + issue + `]`}
	limited := func(status int, header map[string]string) []step {
		// An error can follow a commit, so the issue is looked for before it is sent again.
		later := step{request: listed.request, answer: `[]`, after: 2 * time.Second, repeats: true}
		return []step{{request: post.request, status: status, header: header, answer: `{"message": "API rate limit exceeded"}`}, later, post, read, listed}
	}
	theirFile := step{request: "GET " + file, answer: `{"sha": "theirs", "content": "eA==\n"}`, repeats: true}
	oldFile := step{request: "GET " + file, answer: `{"sha": "old", "content": "eA==\n"}`, repeats: true}
	noFile := step{request: "GET " + file, status: 404, answer: notFound, repeats: true}
	none := step{request: "GET " + issues, answer: `[]`, repeats: true}
	moved := func(request string, status int) step {
		return step{request: request, status: status, header: map[string]string{"Location": "/repositories/1/issues"}, answer: `{"message": "Moved Permanently"}`}
	}
	const (
		comment = `"operation": "create_comment", "params": {"owner": "o", "repo": "r", "issue": 7}, "body": {"body": "Hi"}`
		update  = `"operation": "update_file", "if_match": "old", ` + commit
	)
	play(t, "github", []script{
		{name: "an issue is read back", intent: create, want: "confirmed/written", steps: []step{post, read}},
		{name: "a lost issue is found on the second page", intent: create, want: "confirmed/recovered", steps: []step{
			{request: post.request, lost: true},
			{
				request: "GET " + issues, has: []string{"state=all", "since=20"}, answer: `[{"number": 8, "title": "发布 🚀", "body": null}]`,
				header: map[string]string{"Link": `</repositories/1/issues?page=2>; rel="next"`},
			},
			{request: "GET /repositories/1/issues", answer: `[` + issue + `]`},
			read,
		}},
		{name: "an issue with no trace is not sent again", intent: create, want: "needs_review/outcome_unknown", steps: []step{
			{request: post.request, status: 502, answer: `{"message": "Server Error"}`},
			{request: "GET " + issues, answer: `[]`, repeats: true},
		}},
		{name: "dropped labels are noticed", intent: create, want: "needs_review/content_mismatch", steps: []step{
			post, {request: read.request, answer: `{` + fields + `, "labels": []}`, repeats: true},
		}},
		{
			name: "the primary limit is waited out", intent: create, want: "confirmed/written",
			steps: limited(403, map[string]string{"X-Ratelimit-Remaining": "0", "X-Ratelimit-Reset": "SOON_UNIX"}),
		},
		{name: "a secondary limit is waited out", intent: create, want: "confirmed/written", steps: limited(403, map[string]string{"Retry-After": "2"})},
		{name: "a 422 for abuse is a limit", intent: create, want: "confirmed/written sends=2", steps: append([]step{{
			request: post.request, status: 422, answer: `{"message": "Validation Failed", "errors": [{"resource": "Issue", "code": "abuse"}]}`,
		}}, limited(0, nil)[1:]...)},
		{name: "another 422 is a refusal", intent: create, want: "rejected/target_refused", steps: []step{
			{request: post.request, status: 422, answer: `{"message": "Validation Failed", "errors": ["a plain text", {"code": "invalid"}]}`}, none,
		}},
		{name: "a locked issue is not about the credentials", intent: comment, want: "rejected/target_refused problem=403", steps: []step{
			{request: "POST " + issues + "/7/comments", status: 403, answer: `{"message": "Unable to create comment because issue is locked."}`},
			{request: "GET " + issues + "/7/comments", answer: `[]`, repeats: true},
		}},
		{name: "nor is an archived repository", intent: create, want: "rejected/target_refused problem=403", steps: []step{
			{request: post.request, status: 403, answer: `{"message": "Repository was archived so is read-only."}`}, none,
		}},
		{name: "a renamed repository refuses a create", intent: create, want: "rejected/target_refused problem=307", steps: []step{
			moved(post.request, 307), again(moved("GET "+issues, 301)),
		}},
		{name: "another 403 is no limit", intent: create, want: "dead_letter/unauthorized", steps: []step{
			{request: post.request, status: 403, answer: `{"message": "Resource not accessible by personal access token"}`}, none,
		}},
		{name: "a missing repository is a refusal", intent: create, want: "rejected/target_refused", steps: []step{
			{request: post.request, status: 404, answer: notFound}, {request: "GET " + issues, status: 404, answer: notFound, repeats: true},
		}},
		{
			name: "an issue is closed", want: "confirmed/written",
			intent: `"operation": "update_issue", "params": {"owner": "o", "repo": "r", "id": 7}, "body": {"state": "closed", "milestone": null}`,
			steps:  []step{{request: "PATCH " + issues + "/7"}, {request: read.request, answer: `{"state": "closed", "milestone": null}`}},
		},
		{
			name: "a lost comment is found", intent: comment, want: "confirmed/recovered",
			steps: []step{
				{request: "POST " + issues + "/7/comments", lost: true},
				{request: "GET " + issues + "/7/comments", has: []string{"since=20"}, answer: `[{"id": 3, "body": "Hi\n\n<!-- writeproof:TOKEN -->"}]`},
				{request: "GET " + issues + "/comments/3", answer: `{"id": 3, "body": "Hi\n\n<!-- writeproof:TOKEN -->"}`},
			},
		},
		{name: "a lost file is sent again", intent: `"operation": "create_file", ` + commit, want: "confirmed/written", steps: []step{
			{request: "PUT " + file, lost: true},
			{request: "GET " + file, status: 404, answer: notFound, repeats: true},
			{request: "PUT " + file, has: []string{"5L2g5aW9DQo="}, lacks: []string{"sha", "branch"}, status: 201},
			{request: "GET " + file, answer: ourFile},
		}},
		{name: "a large file is compared in time", want: "confirmed/written content=match",
			intent: `"operation": "create_file", ` + fileOf + `"body": {"message": "m", "content": "` + strings.Repeat("aaa", 15*largeFileLines) + `"}`,
			steps:  []step{{request: "PUT " + file, status: 201}, {request: "GET " + file, answer: largeFile}},
		},
		{name: "a create does not replace a file", intent: `"operation": "create_file", ` + commit, want: "conflict/exists_with_other_content", steps: []step{
			{request: "PUT " + file, status: 422, answer: `{"message": "Invalid request.\n\n\"sha\" wasn't supplied."}`}, theirFile,
		}},
		{name: "an update does not bring a deleted file back", intent: update, want: "rejected/not_found sends=0", steps: []step{noFile}},
		{name: "an update needs if_match", intent: `"operation": "update_file", ` + commit, want: "rejected/invalid_intent"},
		{name: "a protected branch is a refusal", intent: update, want: "rejected/target_refused sends=1 problem=409", steps: []step{
			oldFile, {request: "PUT " + file, status: 409, answer: `{"message": "Could not update file: 2 of 2 required status checks are expected."}`}, oldFile,
		}},
		{name: "a stale update is a conflict", intent: update, want: "conflict/version_changed", steps: []step{
			oldFile,
			{request: "PUT " + file, has: []string{`"sha":"old"`}, lacks: []string{"If-Match"}, status: 409, answer: `{"message": "docs/a.md does not match old"}`},
			theirFile,
		}},
		{name: "a file is deleted", intent: `"operation": "delete_file", "if_match": "new", ` + fileOf + `"body": {"message": "m"}`, want: "confirmed/written", steps: []step{
			{request: "GET " + file, answer: ourFile},
			{request: "DELETE " + file, has: []string{`"sha":"new"`}},
			{request: "GET " + file, status: 404, answer: notFound},
		}},
	})
}

func TestGitHubsBranchesPullRequestsAndQueries(t *testing.T) {
	t.Parallel()
	const (
		repo   = "/repos/o/r"
		sha    = "aa218f56b14c9653891f9e74264a383fa43fefbd"
		ours   = `"params": {"owner": "o", "repo": "r"}, `
		branch = `"operation": "create_branch", ` + ours + `"body": {"name": "work/a", "from": "` + sha + `"}`
		open   = `"operation": "create_pull_request", ` + ours + `"body": {"title": "Fix", "head": "work/a", "base": "main"}`
		pull   = `{"number": 9, "title": "Fix", "body": "<!-- writeproof:TOKEN -->", "head": {"ref": "work/a"}, "base": {"ref": "main"}}`
	)
	create := step{request: "POST " + repo + "/git/refs", has: []string{`{"ref":"refs/heads/work/a","sha":"` + sha + `"}`}, status: 201}
	taken := step{request: create.request, status: 422, answer: `{"message": "Reference already exists"}`}
	at := func(commit string) step {
		return step{request: "GET " + repo + "/git/ref/heads/work/a", answer: `{"ref": "refs/heads/work/a", "object": {"sha": "` + commit + `"}}`, repeats: true}
	}
	listed := func(answer string) step {
		return step{request: "GET " + repo + "/pulls", has: []string{"state=all", "head=o:work/a"}, answer: answer, repeats: true}
	}
	query := func(name, param, value, path, answer, want string) script {
		return script{
			name: name + " gives " + want, query: name, params: map[string]any{"owner": "o", "repo": "r", param: value}, want: want,
			steps: []step{{request: "GET " + repo + path, answer: answer}},
		}
	}
	play(t, "github", []script{
		{name: "a branch is read back", intent: branch, want: "confirmed/written compared=ref,sha", steps: []step{create, at(sha)}},
		{name: "a branch at that commit is there already", intent: branch, want: "confirmed/already_present", steps: []step{taken, at(sha)}},
		{name: "a branch elsewhere is not moved", intent: branch, want: "conflict/exists_with_other_content diff=sha", steps: []step{taken, at("other")}},
		{name: "a lost pull request is found", intent: open, want: "confirmed/recovered id=9 compared=base,body,head,title", steps: []step{
			{request: "POST " + repo + "/pulls", lost: true}, listed("[" + pull + "]"), {request: "GET " + repo + "/pulls/9", answer: pull},
		}},
		{name: "somebody else's pull request is not taken for ours", intent: open, want: "rejected/target_refused", steps: []step{
			{request: "POST " + repo + "/pulls", status: 422, answer: `{"errors": [{"code": "custom", "message": "A pull request already exists for o:work/a."}]}`},
			listed(`[{"number": 8, "title": "Fix", "body": null}]`),
		}},
		query("get_file", "path", "a/b.md", "/contents/a/b.md", `{"sha": "v", "encoding": "base64", "content": "5L2g\n5aW9\n"}`, `{"result":{"text":"你好"},"version":"v"}`),
		query("get_file", "path", "large", "/contents/large", largeFile, `{"result":{"text":"aaaaaa`),
		query("get_file", "path", "big", "/contents/big", `{"sha": "v", "encoding": "none", "content": ""}`, "too large"),
		query("get_branch", "branch", "work/a", "/git/ref/heads/work/a", at(sha).answer, `"version":"`+sha),
		query("get_issue", "id", "7", "/issues/7", `{"labels": [{"name": "bug"}], "assignees": [], "milestone": null, "updated_at": "then"}`, `"labels":["bug"]`),
		query("list_issues", "state", "all", "/issues", `[{"number": 9, "pull_request": {}}]`, `"is_pull_request":true,"number":9`),
		query("list_labels", "page", "2", "/labels", `[{"id": 1, "name": "bug"}]`, `["bug"]`),
		query("list_milestones", "page", "2", "/milestones", `[{"id": 5, "number": 1, "title": "v1"}]`, `[{"number":1,"title":"v1"}]`),
	})
}
