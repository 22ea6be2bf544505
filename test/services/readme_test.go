//go:build services

package services

import (
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/writeproof/writeproof/test/rig"
)

// The README's own text is run, apart from the server's address, the repository's name and the worker's ports.
func TestReadmeWalkThroughEndsInOneConfirmedIssue(t *testing.T) {
	t.Parallel()
	g := startGitea(t)
	repo := g.newRepository(t)
	r := rig.NewFolder(t)
	_, section, _ := strings.Cut(r.ReadFile(filepath.Join(rig.Root(), "README.md")), "## Publish intents")
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(section, 2)
	env := append([]string{"GITEA_URL=" + g.url}, g.settings...)
	shell := func(script string) string {
		cmd := exec.CommandContext(t.Context(), "sh", "-ec", `worker() { "$WORKER" "$@"; }`+"\n"+script)
		cmd.Dir, cmd.Env = r.Dir, rig.Environ(append(env, "WORKER="+rig.Binary(t))...)
		output, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", script, err, output)
		}
		return string(output)
	}

	setUp, _, found := strings.Cut(blocks[0][1], "worker run")
	rig.Equal(t, "the README starts a worker", found, true)
	shell(regexp.MustCompile(`(?m)^export .*$`).ReplaceAllString(setUp, ""))
	r.Start(rig.Setup{Env: env, Args: []string{"--nats-port", "0"}})
	submit := strings.NewReplacer(`"me"`, `"`+giteaOwner+`"`, `"demo"`, `"`+repo.name+`"`).Replace(blocks[1][1])
	for range 2 {
		rig.Contains(t, "what submit prints", shell(submit), "confirmed / written")
	}
	var issues []object
	g.must(t, http.MethodGet, repo.api("/issues"), nil, &issues)
	rig.Equal(t, "issues", len(issues), 1)
}
