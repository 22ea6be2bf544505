package rig

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Guide follows a page of the manual in the rig's folder, one code block after another. The test
// fails if it leaves a block out. Blocks of output, which are marked "text", do not count.
type Guide struct {
	// Worker is the latest one that the page has started.
	Worker *Worker

	rig *Rig
	// blocks has each remaining block's whole text, its language and its code.
	blocks [][]string
}

var (
	codeBlock = regexp.MustCompile("(?s)```(\\w+)\n(.*?)```")
	// ownValues matches a line in which readers put values of their own.
	ownValues = regexp.MustCompile(`(?m)^export .*(…|\.\.\.).*$`)
)

// Guide reads a page, such as "docs/mcp.md". The pairs of old and new text put the test's own addresses
// and names in. The variables that readers set themselves come from WithEnv. Nothing reaches the real home folder.
func (r *Rig) Guide(page string, replacements ...string) *Guide {
	r.T.Helper()
	text := strings.NewReplacer(replacements...).Replace(r.ReadFile(filepath.Join(Root(), page)))
	blocks := codeBlock.FindAllStringSubmatch(ownValues.ReplaceAllString(text, ""), -1)
	path := filepath.Dir(r.binary()) + string(os.PathListSeparator) + os.Getenv("PATH")
	g := &Guide{
		rig:    r.WithEnv("PATH="+path, "HOME="+r.Dir, "XDG_STATE_HOME=", "XDG_CACHE_HOME=", "no_proxy=127.0.0.1"),
		blocks: slices.DeleteFunc(blocks, func(block []string) bool { return block[1] == "text" }),
	}
	r.T.Cleanup(func() {
		if len(g.blocks) > 0 && !r.T.Failed() {
			r.T.Errorf("%s has a block that was not run:\n%s", page, g.blocks[0][0])
		}
	})
	return g
}

// Next takes the next block, which must be in that language.
func (g *Guide) Next(language string) string {
	g.rig.T.Helper()
	if len(g.blocks) == 0 || g.blocks[0][1] != language {
		g.rig.T.Fatalf("the page's next block is not %s: %q", language, g.blocks)
	}
	code := g.blocks[0][2]
	g.blocks = g.blocks[1:]
	return code
}

// Run runs the next block of commands, and returns what they print. A last command
// "worker run" is left running, on free ports.
func (g *Guide) Run() string {
	g.rig.T.Helper()
	script, starts := strings.CutSuffix(g.Next("sh"), "worker run\n")
	output := g.Shell(script)
	if starts {
		g.StartWorker()
	}
	return output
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
