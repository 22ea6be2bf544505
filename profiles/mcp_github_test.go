package profiles_test

import (
	"cmp"
	"errors"
	"fmt"
	"html"
	"maps"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/test/rig"
)

type object = map[string]any

// githubTools keeps one repository, and answers in the shapes that the source of GitHub's MCP server shows.
type githubTools struct {
	issues, pulls, comments []object
	// commits are by branch, newest first.
	commits map[string][]object
}

var htmlComment = regexp.MustCompile(`<!--.*?-->`)

// store copies arguments into a resource as the server would read them back.
func store(resource, arguments object) object {
	for name, value := range arguments {
		switch name {
		case "title", "body", "message":
			resource[name] = html.EscapeString(htmlComment.ReplaceAllString(value.(string), ""))
		case "head", "base":
			resource[name] = object{"ref": value}
		case "state", "labels", "draft":
			resource[name] = value
		}
	}
	return resource
}

func add(list *[]object, arguments object) object {
	number := len(*list) + 1
	*list = append(*list, store(object{"id": 9000 + number, "number": number, "created_at": time.Now().UTC().Format(time.RFC3339)}, arguments))
	return object{"id": fmt.Sprint(9000 + number), "url": fmt.Sprint("https://github.invalid/me/demo/items/", number)}
}

func numbered(list []object, number any) object { return list[int(number.(float64))-1] }

func newestFirst(list []object) []object {
	reversed := append([]object{}, list...)
	slices.Reverse(reversed)
	return reversed
}

func (g *githubTools) commit(a object) any {
	if a["sha"] == "stale" {
		return errors.New("SHA mismatch: it has changed")
	}
	branch := "refs/heads/" + a["branch"].(string)
	commit := object{"sha": fmt.Sprint("c", len(g.commits[branch])), "commit": store(object{}, a)}
	g.commits[branch] = append([]object{commit}, g.commits[branch]...)
	return commit
}

func (g *githubTools) serve(t *testing.T) *rig.ToolServer {
	s, reads := rig.NewToolServer(t, "github-mcp-server"), &mcp.ToolAnnotations{ReadOnlyHint: true}
	s.Add("issue_write method* owner* repo* #issue_number title body state #labels", nil, func(a object) any {
		if a["method"] == "create" {
			return add(&g.issues, a)
		}
		return store(numbered(g.issues, a["issue_number"]), a)
	})
	s.Add("issue_read method* owner* repo* #issue_number* #page #perPage", reads, func(a object) any {
		if a["method"] == "get_comments" {
			return append([]object{}, g.comments...)
		}
		return numbered(g.issues, a["issue_number"])
	})
	s.Add("list_issues owner* repo*", reads, func(object) any {
		return object{"issues": newestFirst(g.issues), "pageInfo": object{"hasNextPage": false}}
	})
	s.Add("add_issue_comment owner* repo* #issue_number* body", nil, func(a object) any { return add(&g.comments, a) })
	s.Add("create_pull_request owner* repo* title* head* base*", nil, func(a object) any { return add(&g.pulls, a) })
	s.Add("update_pull_request owner* repo* #pullNumber* title", nil, func(a object) any { return store(numbered(g.pulls, a["pullNumber"]), a) })
	s.Add("merge_pull_request owner* repo* #pullNumber*", nil, func(a object) any {
		maps.Copy(numbered(g.pulls, a["pullNumber"]), object{"merged": true})
		return object{"merged": true}
	})
	s.Add("pull_request_read method* owner* repo* #pullNumber*", reads, func(a object) any {
		pull := object{"merged": false}
		maps.Copy(pull, numbered(g.pulls, a["pullNumber"]))
		return pull
	})
	s.Add("list_pull_requests owner* repo*", reads, func(object) any { return newestFirst(g.pulls) })
	s.Add("create_branch owner* repo* branch*", nil, g.commit)
	s.Add("create_or_update_file owner* repo* branch* path* content* message* sha", nil, g.commit)
	s.Add("push_files owner* repo* branch* #files* message*", nil, g.commit)
	s.Add("delete_file owner* repo* branch* path* message*", nil, g.commit)
	s.Add("list_commits owner* repo* sha path", reads, func(a object) any {
		for _, ref := range []string{a["sha"].(string), "refs/heads/" + a["sha"].(string)} {
			if commits := g.commits[ref]; commits != nil {
				return commits[:1]
			}
		}
		return errors.New("failed to list commits: GET https://github.invalid/commits: 404 Not Found []")
	})
	return s
}

func TestGitHubMCPServerFindsEachWriteWhoseAnswerIsLost(t *testing.T) {
	t.Parallel()
	server, r := (&githubTools{commits: map[string][]object{}}).serve(t), rig.New(t)
	config := r.MustRun("init", "-", "--name", "github", "--mcp-url", server.URL)
	// The mock has no lag and no limit, so the test need not wait for either.
	config = regexp.MustCompile(`rate: .*`).ReplaceAllString(config, "timeout: 5s")
	config = regexp.MustCompile(`(?m)^( +)read:( &\w+)?$`).ReplaceAllString(config, "$0\n$1  wait: 100ms")
	r.Start(rig.Setup{Config: []string{"margin: 100ms\n" + config}})
	agent := r.NewAgent("writer", "github")
	submit := func(key, operation, members string) wire.Verdict {
		v := agent.Submit(fmt.Sprintf(`{"key": %q, "operation": %q, "body": {"owner": "me", "repo": "demo", %s}}`, key, operation, members))
		if operation == "delete_file" {
			r.MustRun("review", "approve", r.Expect(v, "awaiting_approval/approval_required").Task)
			return agent.After(v)
		}
		return v
	}
	// N is 1 for the write that is answered, and 2 for the one whose answer is lost.
	for _, c := range []struct{ operation, tool, members string }{
		{"issue_write_create", "issue_write", `"method": "create", "title": "Tea & \"milk\" N", "body": "a < b <!-- note -->", "labels": ["Bug"]`},
		{"issue_write_update", "issue_write", `"method": "update", "issue_number": N, "state": "closed"`},
		{"add_issue_comment", "", `"issue_number": 1, "body": "It's N"`},
		{"create_branch", "", `"branch": "bN"`},
		{"create_or_update_file", "", `"branch": "b1", "path": "a", "content": "N", "message": "Write N"`},
		{"push_files", "", `"branch": "b1", "files": [{"path": "b", "content": "N"}], "message": "Push N"`},
		{"delete_file", "", `"branch": "b1", "path": "a", "message": "Remove N"`},
		{"create_pull_request", "", `"title": "Pull N", "head": "bN", "base": "main"`},
		{"update_pull_request", "", `"pullNumber": N, "title": "Changed"`},
		{"merge_pull_request", "", `"pullNumber": N`},
	} {
		tool := cmp.Or(c.tool, c.operation)
		before := server.Calls(tool)
		members := func(n string) string { return regexp.MustCompile(`N\b`).ReplaceAllString(c.members, n) }
		r.Expect(submit(c.operation+"-1", c.operation, members("1")), "confirmed/written content=match")
		server.LoseAnswer(tool)
		r.Expect(submit(c.operation+"-2", c.operation, members("2")), "confirmed/recovered content=match")
		rig.Equal(t, "the calls of "+tool, server.Calls(tool), before+2)
	}
	stale := `"branch": "b1", "path": "a", "content": "", "message": "Late", "sha": "stale"`
	r.Expect(submit("stale", "create_or_update_file", stale), "rejected/target_refused")
}
