//go:build services

package services

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/writeproof/writeproof/test/rig"
)

func followReadme(t *testing.T, page string, repo repository) {
	r := folderWithNPX(t)
	g := r.Guide(page, append(ownGitea(repo.url, repo), "/home/me", r.Dir, "127.0.0.1:8431", rig.FreeAddress(t))...)

	runInClone(t, g.Next("sh"))

	files := startHost(t, g, "files")
	writeThroughWrap(r, files)
	rig.Contains(t, "the tools", rig.JSON(rig.Must(files.ListTools(t.Context(), nil))), `"name":"writeproof_repeat"`)

	exportAgentToken(g, g.Run())
	curl := g.Next("sh")
	answer := g.Shell(curl)
	rig.Contains(t, "the proxy's answer", answer, "Writeproof-Status: confirmed")
	rig.Contains(t, "the proxy's answer", answer, "!-- writeproof:")
	rig.Contains(t, "the answer to a repeat", g.Shell(curl), "HTTP/1.1 422")
	rig.Contains(t, "the answer to a new label", g.Shell(strings.Replace(curl, "/issues", "/labels", 1)), "HTTP/1.1 403")
	rig.Equal(t, "the issues", len(repo.issues(t)), 1)

	// The last way in starts in an empty folder.
	g.Worker.Stop()
	g.Shell("rm -r writeproof.yaml writeproof-data")
	g.Run()
	submit := g.Next("sh")
	g.ExpectShown(g.Shell(submit))
	rig.Contains(t, "what the repeat prints", g.Shell(submit), "confirmed / written")
	rig.Equal(t, "the issues", len(repo.issues(t)), 2)
}

// runInClone runs the README's first block, but for "go test ./...", which is a part of the run that this test is in.
func runInClone(t *testing.T, script string) {
	t.Helper()
	before, after, found := strings.Cut(script, "go test ./...\n")
	rig.Equal(t, "the block has the tests", found, true)
	checkCITestsEveryPackage(t)

	bin := t.TempDir()
	demo := inClone(t, before+after, "GOBIN="+bin, "TMPDIR="+t.TempDir())
	rig.Contains(t, "the demo", strings.Join(strings.Fields(demo), " "), "went wrong in 9 of 10 cases 0 of 10 cases")
	rig.NewFolder(t).WithBinary(filepath.Join(bin, "worker")).ExpectExit(0, "gitea", "init", "--list")
}

// checkCITestsEveryPackage runs the lines of .ci/run that choose and test packages without a build tag, with
// echo in place of "go test".
func checkCITestsEveryPackage(t *testing.T) {
	t.Helper()
	var script strings.Builder
	script.WriteString("test=(echo)\nstep() { \"$@\"; }\n")
	for _, line := range regexp.MustCompile(`(?m)^ *(mapfile |step "\$\{test\[@\]\}" ).*\n`).FindAllString(projectFile(".ci/run"), -1) {
		if !strings.Contains(line, " -tags ") {
			script.WriteString(line)
		}
	}
	module := strings.TrimSpace(inClone(t, "go list -m"))
	tested := strings.Fields(strings.ReplaceAll(inClone(t, script.String()), " ./", " "+module+"/"))
	for name := range strings.FieldsSeq(inClone(t, "go list ./...")) {
		if !slices.Contains(tested, name) {
			t.Errorf(".ci/run does not test %s", name)
		}
	}
}

// inClone runs commands at the top of the module, with Go's own caches, and returns their standard output.
func inClone(t *testing.T, script string, env ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), "bash", "-ec", script)
	cmd.Dir, cmd.Env, cmd.Stderr = rig.Root(), rig.Environ(env...), &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", script, err, output, &stderr)
	}
	return string(output)
}
