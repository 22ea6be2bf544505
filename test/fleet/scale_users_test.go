//go:build linux

package fleet

import (
	"crypto/rand"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/writeproof/writeproof/test/rig"
)

var (
	manyUsers   = flag.Int("users", 10_000, "how many users write in BenchmarkUsers")
	erasedAmong = flag.Int("erased-among", 1_000_000, "how many tasks the store holds in BenchmarkErase")
)

// BenchmarkUsers compares a target on which -users users each have a token of 1 KB from a vault with
// one that has a single token. They take turns, and in each turn every user writes once.
func BenchmarkUsers(b *testing.B) {
	const turns, tokenBytes = 9, 1000
	tokens := map[string]string{}
	for n := range *manyUsers {
		tokens[fmt.Sprint("user-", n)] = strings.Repeat(rand.Text(), tokenBytes/len(rand.Text()))
	}
	vault := rig.NewVault(b, tokens)
	plain, many := newLoadTest(b, 128), newLoadTest(b, 128)
	plain.config[0] += fmt.Sprintf("    headers: {Authorization: Bearer %s}\n", tokens["user-0"])
	many.config[0] += "    " + vault.Key() + "\n    headers: {Authorization: 'Bearer ${user_token}'}\n"
	many.users = *manyUsers
	plainWorker, manyWorker := plain.start(), many.start()
	var shares []float64
	for range turns {
		shares = append(shares, 100*plain.write(*manyUsers, postBytes)/many.write(*manyUsers, postBytes))
	}
	b.ReportMetric(shares[0], "%-of-plain-fetching")
	slices.Sort(shares)
	b.ReportMetric(shares[turns/2], "%-of-plain")
	b.ReportMetric(many.peakMB(manyWorker)-plain.peakMB(plainWorker), "MB-more")
	b.ReportMetric(float64(vault.Asked("user-0")), "fetches/user")
	b.ReportMetric(100*cpuTicks(many.Rig, manyWorker.PID())/cpuTicks(plain.Rig, plainWorker.PID()), "%-of-plain-CPU")
}

// BenchmarkErase erases one user's 100 tasks, which are spread evenly among -erased-among tasks of other users.
func BenchmarkErase(b *testing.B) {
	const tasks = 100
	s := newLoadTest(b, 128)
	s.users = *erasedAmong / tasks
	s.start()
	s.write(*erasedAmong, postBytes)
	began := time.Now()
	printed := s.MustRun("erase", "--user-id", "user-0")
	b.ReportMetric(time.Since(began).Seconds(), "s-erase")
	rig.Contains(b, "the output", printed, fmt.Sprint("Erased ", tasks, " tasks"))
}
