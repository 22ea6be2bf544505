//go:build services

package services

import (
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/writeproof/writeproof/test/rig"
)

// giteaOwner owns every repository.
const giteaOwner = "owner"

// giteaSettings turns off all that would reach beyond loopback.
const giteaSettings = `[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = %[1]s
ROOT_URL = http://127.0.0.1:%[1]s/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[log]
LEVEL = Warn
`

type gitea struct {
	service
	home *home
}

// startGitea starts a Gitea with one user and no repository. The token has the scopes that the profile asks for.
func startGitea(t testing.TB) gitea {
	t.Helper()
	program, h, address := installed(t, "gitea/bin/gitea"), newHome(t), rig.FreeAddress(t)
	h.env = append(h.env, "GITEA_WORK_DIR="+h.dir, "PATH="+installed(t, "gitea/bin")+":/usr/bin:/bin")
	if os.Geteuid() == 0 { // Gitea refuses to run as root.
		const nobody = 65534
		h.account = &syscall.Credential{Uid: nobody, Gid: nobody}
		rig.Check(t, os.Chown(h.dir, nobody, nobody))
	}
	_, port, err := net.SplitHostPort(address)
	rig.Check(t, err)
	config := "--config=" + h.write("app.ini", giteaSettings, port)
	g := gitea{home: h, service: service{profile: "gitea", url: "http://" + address, urlVariable: "GITEA_URL", user: giteaOwner}}
	h.serve(answers(g.url+"/api/healthz"), program, config, "web")

	h.run(program, config, "admin", "user", "create", "--username", giteaOwner, "--password", rand.Text(),
		"--email", "owner@example.invalid", "--must-change-password=false", "--admin")
	token := func(name, scopes string) string {
		words := strings.Fields(string(h.run(program, config, "admin", "user", "generate-access-token",
			"--username", giteaOwner, "--token-name", name, "--scopes", scopes, "--raw")))
		return words[len(words)-1]
	}
	g.password, g.settings = token("tests", "all"), []string{"GITEA_TOKEN=" + token("worker", "write:issue,write:repository")}
	return g
}

// repository is one test's own.
type repository struct {
	gitea
	name string
}

// newRepository makes a private repository with one commit.
func (g gitea) newRepository(t testing.TB) repository {
	t.Helper()
	name := strings.ToLower(rand.Text())
	g.must(t, http.MethodPost, "/api/v1/user/repos", object{"name": name, "private": true, "auto_init": true}, nil)
	return repository{g, name}
}

// api is the path of something in the repository.
func (r repository) api(rest string) string {
	return "/api/v1/repos/" + giteaOwner + "/" + r.name + rest
}

// params gives an intent's params: the repository's, and pairs of a name and a value.
func (r repository) params(pairs ...string) object {
	params := object{"owner": giteaOwner, "repo": r.name}
	for i := 0; i < len(pairs); i += 2 {
		params[pairs[i]] = pairs[i+1]
	}
	return params
}

type issue struct {
	Number             int
	Title, Body, State string
}

// issues lists all that the repository holds.
func (r repository) issues(t testing.TB) []issue {
	t.Helper()
	var all []issue
	for page := 1; ; page++ {
		var some []issue
		r.must(t, http.MethodGet, r.api(fmt.Sprintf("/issues?state=all&limit=50&page=%d", page)), nil, &some)
		if len(some) == 0 {
			return all
		}
		all = append(all, some...)
	}
}
