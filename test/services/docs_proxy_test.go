//go:build services

package services

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/writeproof/writeproof/test/rig"
)

// The page's own text is run, apart from the addresses and the repository's name. Gitea's answers are lost.
func TestProxyPagesExamplesEachMakeOneIssue(t *testing.T) {
	t.Parallel()
	g, r, address := startGitea(t), rig.NewFolder(t), rig.FreeAddress(t)
	repo := g.newRepository(t)
	page := strings.NewReplacer("127.0.0.1:8431", address, "/me/demo/", "/"+giteaOwner+"/"+repo.name+"/").
		Replace(r.ReadFile(filepath.Join(rig.Root(), "docs/proxy.md")))
	blocks := regexp.MustCompile("(?s)```(sh|ts|python)\n(.*?)```").FindAllStringSubmatch(page, -1)

	command := regexp.MustCompile(`(?m)^worker (init .*)$`).FindStringSubmatch(blocks[0][2])[1]
	token := regexp.MustCompile(`API key +(\S+)`).FindStringSubmatch(r.MustRun(strings.Fields(command)...))[1]
	network := startProxy(t, g.url, once(lostAnswer))
	network.spareReads()
	r.Start(rig.Setup{Env: g.env(network.url), Args: []string{"--nats-port", "0"}})

	interpreters := map[string][]string{"ts": {"node", "--input-type=module", "-e"}, "python": {"python3", "-c"}, "sh": {"sh", "-ec"}}
	rig.Equal(t, "the examples", len(blocks[1:]), len(interpreters))
	for i, block := range blocks[1:] {
		interpreter := interpreters[block[1]]
		cmd := exec.CommandContext(t.Context(), interpreter[0], append(interpreter[1:], block[2])...)
		cmd.Dir, cmd.Env = sdkFolder(t), rig.Environ("AGENT_TOKEN="+token, "no_proxy=127.0.0.1")
		output, err := cmd.CombinedOutput()
		if err != nil || !strings.Contains(string(output), "confirmed") {
			t.Errorf("the example in %s: %v\n%s", block[1], err, output)
		}
		rig.Equal(t, "the issues after the example in "+block[1], len(repo.issues(t)), i+1)
	}
}
