package rig

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

// Guide follows a page of the manual in the rig's folder, one code block after another. The test
// fails if it leaves a block out.
type Guide struct {
	// Worker is the latest one that the page has started.
	Worker *Worker

	rig  *Rig
	path string
	// blocks are those that the test has yet to take.
	blocks []block
}

// block is a code block. One that is indented, and not fenced, has no language.
type block struct{ language, code string }

var (
	codeBlock  = regexp.MustCompile("(?s)(?:```|~~~)([^\n]*)\n(.*?)(?:```|~~~)|\n\n((?:    |\t)[^\n]+)")
	exportLine = regexp.MustCompile(`(?m)^export (.*)$`)
)

func codeBlocks(page string) []block {
	var blocks []block
	for _, match := range codeBlock.FindAllStringSubmatch(page, -1) {
		blocks = append(blocks, block{language: match[1], code: match[2] + match[3]})
	}
	return blocks
}

// Guide reads a page, such as "docs/mcp.md". The pairs of old and new text put the test's own addresses,
// names and tokens in. Nothing reaches the real home folder.
func (r *Rig) Guide(page string, replacements ...string) *Guide {
	r.T.Helper()
	text := strings.NewReplacer(replacements...).Replace(r.ReadFile(filepath.Join(Root(), page)))
	g := &Guide{
		rig:    r.WithEnv("HOME="+r.Dir, "XDG_STATE_HOME=", "XDG_CACHE_HOME=", "no_proxy=127.0.0.1"),
		path:   os.Getenv("PATH"),
		blocks: codeBlocks(text),
	}
	g.PrependPath(filepath.Dir(r.binary()))
	r.T.Cleanup(func() {
		if len(g.blocks) > 0 && !r.T.Failed() {
			r.T.Errorf("%s has a block that was neither run nor checked:\n%s", page, g.blocks[0].code)
		}
	})
	return g
}

// Next takes the next block, which must be in that language.
func (g *Guide) Next(language string) string {
	g.rig.T.Helper()
	if len(g.blocks) == 0 || g.blocks[0].language != language {
		g.rig.T.Fatalf("the page's next block is not %s: %q", language, g.blocks)
	}
	code := g.blocks[0].code
	g.blocks = g.blocks[1:]
	return code
}

// Run runs the next block of commands, and returns what they print. What they export holds for the
// rest of the page. A last command "worker run" is left running, on free ports.
func (g *Guide) Run() string {
	g.rig.T.Helper()
	script, starts := strings.CutSuffix(g.Next("sh"), "worker run\n")
	output := g.Shell(script)
	for _, line := range exportLine.FindAllStringSubmatch(script, -1) {
		g.Export(strings.Fields(line[1])...)
	}
	if starts {
		g.StartWorker()
	}
	return output
}

// Export sets variables, as NAME=value, for the rest of the page.
func (g *Guide) Export(variables ...string) { g.rig = g.rig.WithEnv(variables...) }

// PrependPath has the rest of the page look for programs in those folders first.
func (g *Guide) PrependPath(folders ...string) {
	g.path = strings.Join(append(folders, g.path), string(os.PathListSeparator))
	g.Export("PATH=" + g.path)
}

// ExpectShown takes the next block, which is marked "text", for a part of the output. The output must
// have each of its lines, however it spaces and wraps them.
func (g *Guide) ExpectShown(output string) {
	g.rig.T.Helper()
	words := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	for line := range strings.Lines(g.Next("text")) {
		Contains(g.rig.T, "the output", words(output), words(line))
	}
}

// StartWorker does what "worker run" does in the folder, on free ports.
func (g *Guide) StartWorker(args ...string) {
	g.rig.T.Helper()
	g.Worker = g.rig.Start(Setup{Args: append(args, "--nats-port", "0")})
}

// Shell runs commands that have to succeed, and returns what they print.
func (g *Guide) Shell(script string) string {
	g.rig.T.Helper()
	ctx, cancel := context.WithTimeout(g.rig.T.Context(), 3*Patience)
	defer cancel()
	output, err := g.Command(ctx, "sh", "-ec", script).CombinedOutput()
	if err != nil {
		g.rig.T.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

// Command prepares a program as a reader's shell or MCP host would start it.
func (g *Guide) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	// env looks for the program in the new PATH.
	cmd := exec.CommandContext(ctx, "env", append([]string{program}, args...)...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = g.rig.Dir, Environ(g.rig.env...), diesWithTests()
	cmd.WaitDelay = Patience
	return cmd
}
