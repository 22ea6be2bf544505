//go:build services

package services

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/writeproof/writeproof/test/rig"
)

// octokitRun is what sdks/octokit.ts prints.
type octokitRun struct {
	Calls []struct {
		Kind, Mark, Error string
		Resolved          bool
		Status            int
	}
	Listed int
}

// losingEveryTenth is the plan that loses the answer to every tenth write.
func losingEveryTenth() plan {
	writes := 0
	return func([]byte, int) fault {
		writes++
		if writes%10 == 0 {
			return lostAnswer
		}
		return noFault
	}
}

// startOctokit has octokit write to a repository at url, over a network that loses a tenth of the answers to writes.
func startOctokit(t *testing.T, repo repository, url, token string) (*lossyProxy, func() octokitRun) {
	network := startProxy(t, url, losingEveryTenth())
	network.spareReads()
	return network, startSDK[octokitRun](t, "octokit", nil, network.url+"/api/v1", token, giteaOwner, repo.name)
}

// texts gives every title, body, comment and commit message that the repository holds.
func (r repository) texts(t testing.TB) string {
	t.Helper()
	var all []string
	for _, list := range []string{"/issues?state=all", "/issues/comments?", "/commits?stat=false&verification=false&files=false"} {
		for page, more := 1, true; more; page++ {
			var items []struct {
				Title, Body string
				Commit      struct{ Message string }
			}
			r.must(t, http.MethodGet, r.api(fmt.Sprintf("%s&limit=50&page=%d", list, page)), nil, &items)
			for _, item := range items {
				all = append(all, item.Title, item.Body, item.Commit.Message)
			}
			more = len(items) == 50
		}
	}
	return strings.Join(all, "\n")
}

// judge holds a run against what Gitea has.
func (run octokitRun) judge(t *testing.T, repo repository) (resolved, duplicates int) {
	t.Helper()
	held := repo.texts(t)
	for _, call := range run.Calls {
		copies := strings.Count(held, call.Mark)
		duplicates += max(0, copies-1)
		if !call.Resolved {
			t.Logf("%s is there %d times, and its call threw %d %.200s", call.Mark, copies, call.Status, call.Error)
			continue
		}
		resolved++
		if copies == 0 {
			t.Errorf("the call for %s resolved, and Gitea does not have it", call.Mark)
		}
	}
	rig.Equal(t, "the issues that octokit paged through", run.Listed, len(repo.issues(t)))
	return resolved, duplicates
}

func TestOctokitWritesOnceThroughTheProxyAndTwiceWithout(t *testing.T) {
	g := startGitea(t)
	t.Run("through the proxy", func(t *testing.T) {
		t.Parallel()
		repo, address := g.newRepository(t), rig.FreeAddress(t)
		f := newFixture(t, g.service, losingEveryTenth(), withProxyAt(address))
		f.proxy.spareReads()
		network, wait := startOctokit(t, repo, "http://"+address, agentToken)
		f.killAfter(50)
		f.killAfter(120)
		run := wait()
		f.Until("every intent to be acknowledged", f.Drained)

		resolved, duplicates := run.judge(t, repo)
		t.Logf("%d calls, %d resolved, %d duplicates; answers lost: %d before the proxy, %d behind it; 2 kills",
			len(run.Calls), resolved, duplicates, network.writes()[lostAnswer], f.proxy.writes()[lostAnswer])
		for _, call := range run.Calls {
			// The retry of an update is a new write, which Gitea itself refuses for its old sha.
			givesReason := strings.Contains(call.Error, "Writeproof") || strings.Contains(call.Error, "sha does not match")
			if call.Status == http.StatusUnprocessableEntity && !givesReason {
				t.Errorf("octokit's error for %s does not give the reason: %s", call.Mark, call.Error)
			}
		}
		// The proxy cannot know that an answer was lost after it had left, so it refuses the retry of such a create.
		if duplicates > 0 || resolved < len(run.Calls)*3/4 {
			t.Error("want no duplicate, and three in four calls resolved")
		}
	})
	t.Run("without it", func(t *testing.T) {
		t.Parallel()
		repo := g.newRepository(t)
		network, wait := startOctokit(t, repo, g.url, g.password)
		run := wait()
		resolved, duplicates := run.judge(t, repo)
		t.Logf("%d calls, %d resolved, %d duplicates; answers lost: %d", len(run.Calls), resolved, duplicates, network.writes()[lostAnswer])
		if duplicates == 0 {
			t.Error("the lost answers did no harm, so the run through the proxy shows nothing")
		}
	})
}
