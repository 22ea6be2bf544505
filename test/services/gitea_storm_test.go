//go:build services

package services

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/test/rig"
)

const (
	stormIntents = 100
	// doomed is the intent none of whose sends arrives.
	doomed = 50
)

var stormNumber = regexp.MustCompile(`storm-(\d+)`)

// stormPlan hits the first send of half of the intents.
func stormPlan(body []byte, nth int) fault {
	n, _ := strconv.Atoi(string(stormNumber.FindSubmatch(body)[1]))
	faults := []fault{lostRequest, lostAnswer, lateRequest, lostAnswer, badGateway}
	if n == doomed || (nth == 1 && n%10 < len(faults)) {
		return faults[n%10]
	}
	return noFault
}

// The titles are all the same, so that only the profile's marker can tell the issues apart.
func TestGiteaGetsNoDuplicateAndNoUntrueVerdictThroughLossesAndKills(t *testing.T) {
	repo := startGitea(t).newRepository(t)
	f := newFixture(t, repo.service, stormPlan)
	text := func(key string) string { return key + " " + awkwardText }
	for n := range stormIntents {
		key := fmt.Sprintf("storm-%d", n)
		f.Publish(rig.JSON(wire.Intent{
			Key: key, Operation: "create_issue", Params: repo.params(), Body: object{"title": awkwardTitle, "body": text(key)},
		}))
	}
	kills := []int{20, 45, 70}
	for _, after := range kills {
		f.killAfter(after)
	}
	for n := range stormIntents {
		key := fmt.Sprintf("storm-%d", n)
		f.Await("a verdict on "+key, func(v wire.Verdict) bool { return v.Key == key })
	}
	f.Until("every intent to be acknowledged", f.Drained)
	f.Worker.Stop()

	held, issues := map[string]issue{}, repo.issues(t)
	for _, found := range issues {
		key := stormNumber.FindString(found.Body)
		if other, twice := held[key]; twice {
			t.Errorf("%s is there twice: issues %d and %d", key, other.Number, found.Number)
		}
		held[key] = found
	}
	confirmed, reasons := map[string]bool{}, map[wire.Reason]int{}
	for _, v := range f.Verdicts() {
		found, there := held[v.Key]
		reasons[v.Reason]++
		switch {
		case v.Status == wire.NeedsReview && v.Reason == wire.OutcomeUnknown && v.Content == wire.Unverified && v.Created == nil:
			// It claims nothing.
		case v.Status != wire.Confirmed || v.Content != wire.Match || (v.Created != nil && !*v.Created):
			t.Errorf("nothing that happened explains this verdict: %s", rig.JSON(v))
		case confirmed[v.Key]:
			t.Errorf("%s has two final verdicts", v.Key)
		case !there || strconv.Itoa(found.Number) != v.Resource.ID || found.Title != awkwardTitle || !strings.HasPrefix(found.Body, text(v.Key)):
			t.Errorf("%s is confirmed as issue %s, and Gitea holds %+v", v.Key, v.Resource.ID, found)
		default:
			confirmed[v.Key] = true
		}
	}
	t.Logf("%d intents, %d kills: %d issues, %d duplicates, %d confirmed without a person; verdicts %v; writes %v",
		stormIntents, len(kills), len(issues), len(issues)-len(held), len(confirmed), reasons, f.proxy.writes())
	if len(confirmed) < 95 {
		t.Errorf("%d of %d were confirmed without a person; want at least 95", len(confirmed), stormIntents)
	}
	if reasons[wire.Recovered] < 40 || reasons[wire.OutcomeUnknown] == 0 {
		t.Errorf("the faults did not bite: the reasons are %v", reasons)
	}
}
