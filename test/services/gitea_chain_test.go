//go:build services

package services

import (
	"fmt"
	"hash/crc32"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/test/rig"
)

// chain is a branch, two commits to one file, a pull request and a comment on it. Whatever Gitea
// chooses, the file's SHA and the pull request's number, is taken from earlier verdicts.
func (r repository) chain(name string) []wire.Intent {
	key := func(step string) string { return name + "-" + step }
	file := r.params("path", name+".md", "branch", name)
	return []wire.Intent{
		{Key: key("branch"), Operation: "create_branch", Params: r.params(), Body: object{"name": name}},
		{
			Key: key("add"), Operation: "create_file", Params: file, Body: object{"content": "First " + name, "message": key("add")},
			After: []string{key("branch")},
		},
		{
			Key: key("edit"), Operation: "update_file", Params: file, Body: object{"content": "Second " + name, "message": key("edit")},
			From: map[string]wire.Source{"/if_match": {Key: key("add"), Path: "/resource/version"}},
		},
		{
			Key: key("pull"), Operation: "create_pull_request", Params: r.params(), Body: object{"title": name, "base": "main"},
			After: []string{key("edit")}, From: map[string]wire.Source{"/body/head": {Key: key("branch"), Path: "/result/name"}},
		},
		{
			Key: key("note"), Operation: "create_comment", Params: r.params(), Body: object{"body": "Ready: " + name},
			From: map[string]wire.Source{"/params/issue": {Key: key("pull"), Path: "/resource/id"}},
		},
	}
}

// expectChain checks what Gitea holds of a chain, and returns the number of its pull request.
func (r repository) expectChain(t *testing.T, name string) string {
	t.Helper()
	var log []struct{ Commit struct{ Message string } }
	r.must(t, http.MethodGet, r.api("/commits?stat=false&files=false&verification=false&sha="+name), nil, &log)
	var messages []string
	for _, entry := range slices.Backward(log) {
		messages = append(messages, strings.TrimSpace(entry.Commit.Message))
	}
	rig.Equal(t, "the commits", strings.Join(messages[1:], ", "), name+"-add, "+name+"-edit")
	var file struct{ Content []byte }
	r.must(t, http.MethodGet, r.api("/contents/"+name+".md?ref="+name), nil, &file)
	rig.Equal(t, "the file", string(file.Content), "Second "+name)

	pulls := slices.DeleteFunc(r.issues(t), func(i issue) bool { return i.Title != name })
	rig.Equal(t, "the number of pull requests for "+name, len(pulls), 1)
	var comments []struct{ Body string }
	r.must(t, http.MethodGet, r.api(fmt.Sprintf("/issues/%d/comments", pulls[0].Number)), nil, &comments)
	if len(comments) != 1 || !strings.HasPrefix(comments[0].Body, "Ready: "+name+"\n") {
		t.Errorf("the pull request for %s has the comments %q", name, comments)
	}
	return fmt.Sprint(pulls[0].Number)
}

// chainPlan hits the first send of about half of the writes.
func chainPlan(body []byte, nth int) fault {
	faults := []fault{lostRequest, lostAnswer, lateRequest, badGateway}
	if n := int(crc32.ChecksumIEEE(body)) % (2 * len(faults)); nth == 1 && n < len(faults) {
		return faults[n]
	}
	return noFault
}

func TestGiteaGetsChainsWholeAndInOrderThroughLossesAndKills(t *testing.T) {
	t.Parallel()
	const chains, perRepository = 20, 4
	g := startGitea(t)
	// A kill can cost a task one of its sends, on top of the one that the proxy loses.
	f := newFixture(t, g.service, chainPlan, func(config string) string {
		return settlesLine.ReplaceAllString(config, "$0\n        max_resends: 3")
	})
	var file strings.Builder
	var repos []repository
	for n := range chains {
		if n%perRepository == 0 {
			repos = append(repos, g.newRepository(t))
		}
		for _, in := range repos[n/perRepository].chain(fmt.Sprint("work-", n)) {
			fmt.Fprintln(&file, rig.JSON(in))
		}
	}
	f.MustRun("submit", f.WriteFile("chains.jsonl", file.String()), "--agent", f.Name, "--target", f.Target)
	for _, writes := range []int{15, 50, 85} {
		f.killAfter(writes)
	}
	f.UntilCount("every task to end", 5*chains, func() int {
		// A task in review would hold up its chain. Its verdict says why it is there.
		for _, v := range f.Verdicts() {
			f.confirmed(v)
		}
		return len(f.Finals())
	})
	f.Drain()
	f.Worker.Stop()

	reasons := map[wire.Reason]int{}
	for _, v := range f.Verdicts() {
		reasons[f.confirmed(v).Reason]++
	}
	byKey := map[string]wire.Verdict{}
	for _, v := range f.Finals() {
		byKey[v.Key] = v
	}
	for n := range chains {
		name := fmt.Sprint("work-", n)
		rig.Equal(t, "the pull request of "+name, byKey[name+"-pull"].Resource.ID, repos[n/perRepository].expectChain(t, name))
	}
	t.Logf("%d chains, 3 kills: verdicts %v; writes %v", chains, reasons, f.proxy.writes())
	if reasons[wire.Recovered] < chains/2 {
		t.Errorf("the faults did not bite: the reasons are %v", reasons)
	}
}

// testOrder sends four edits of one title at once.
func (g gitea) testOrder(t *testing.T, f *fixture) {
	repo := g.newRepository(t)
	g.must(t, http.MethodPost, repo.api("/issues"), object{"title": "Title 0"}, nil)
	const edits = 4
	f.PublishMany(edits, func(n int) string {
		return rig.JSON(wire.Intent{Key: fmt.Sprint(n), Operation: "update_issue", Params: repo.params("id", "1"), Body: object{"title": fmt.Sprint("Title ", n+1)}})
	})
	f.UntilCount("every edit to end", edits, func() int { return len(f.Finals()) })
	var timeline []struct {
		NewTitle string `json:"new_title"`
	}
	g.must(t, http.MethodGet, repo.api("/issues/1/timeline"), nil, &timeline)
	rig.Equal(t, "the history of the title", fmt.Sprint(timeline), "[{Title 1} {Title 2} {Title 3} {Title 4}]")
}

func (g gitea) testSecondRequest(t *testing.T, f *fixture) {
	repo := g.newRepository(t)
	open := wire.Intent{Operation: "create_issue", Params: repo.params(), Body: object{"title": "Hello"}}
	first := f.confirms(open)
	rig.Equal(t, "the result", string(first.Result), `{"number":1,"state":"open","title":"Hello"}`)
	rig.Equal(t, "duplicate_of", f.ends(wire.Conflict, wire.PossibleDuplicate, open).DuplicateOf, first.Key)
	rig.Equal(t, "the number of issues", len(repo.issues(t)), 1)

	// This supports "conditional": with it the worker leaves a name that is taken to Gitea.
	branch := func(body object) wire.Intent {
		return wire.Intent{Operation: "create_branch", Params: repo.params(), Body: body}
	}
	start := f.confirms(branch(object{"name": "work/a"})).Resource.Version
	f.Expect(f.submit(branch(object{"name": "work/a", "from": start})), "confirmed/already_present compared=from,name")
	f.confirms(wire.Intent{Operation: "create_file", Params: repo.params("path", filePath, "branch", "work/a"), Body: commit("text")})
	f.Expect(f.submit(branch(object{"name": "work/a", "from": start})), "conflict/exists_with_other_content diff=from")
	f.Expect(f.confirms(branch(object{"name": "work/b", "from": "work/a"})), "compared=name")
	f.Expect(f.submit(branch(object{"name": "work/c", "from": "mistyped"})), "rejected/target_refused")
	repo.wantFile(t, "work/a", "text", 1)
	repo.wantFile(t, "work/b", "text", 1)

	pull := func(title string) wire.Intent {
		return wire.Intent{Operation: "create_pull_request", Params: repo.params(), Body: object{"title": title, "head": "work/a", "base": "main"}}
	}
	f.confirms(pull("One"))
	f.Expect(f.submit(pull("Two")), "rejected/target_refused problem=409 sends=1")
}
