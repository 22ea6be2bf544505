package profiles_test

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/writeproof/writeproof/profiles"
	"github.com/writeproof/writeproof/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

var variable = regexp.MustCompile(`\$\{([A-Z_]+)\}`)

// variables gives a value to each variable of a profile.
func variables(text string) []string {
	var env []string
	for _, m := range variable.FindAllStringSubmatch(text, -1) {
		if strings.HasSuffix(m[1], "_URL") {
			env = append(env, m[1]+"=https://service.invalid")
		} else {
			env = append(env, m[1]+"=a-value-for-tests")
		}
	}
	return env
}

// example finds the intent in a profile's opening comment, and the target that it goes to.
var example = regexp.MustCompile(`(?s)echo '(.*?)' \|.*?--target (\S+)`)

func TestEveryProfilePassesCheckAndTakesItsOwnExample(t *testing.T) {
	t.Parallel()
	if len(profiles.List()) == 0 {
		t.Fatal("there are no profiles")
	}
	for _, p := range profiles.List() {
		t.Run(p.Name, func(t *testing.T) {
			t.Parallel()
			dir, text := t.TempDir(), string(p.Text)
			worker := func(stdin string, args ...string) {
				t.Helper()
				cmd := exec.CommandContext(t.Context(), rig.Binary(t), args...)
				// Without a PATH, "check" cannot start the command of an MCP server, which would download it.
				cmd.Dir, cmd.Env, cmd.Stdin = dir, rig.Environ(append(variables(text), "PATH=")...), strings.NewReader(stdin)
				if output, err := cmd.CombinedOutput(); err != nil {
					t.Fatalf("worker %q: %v\n%s", args, err, output)
				}
			}
			m := example.FindStringSubmatch(text)
			if m == nil || m[2] != p.Name {
				t.Fatalf("want an example for the target %s, got %q", p.Name, m)
			}
			worker("", "init", "--profile", p.Name, "targets/"+p.Name+".yaml")
			worker("", "check", "--config", "targets")
			worker("", "init", "--profile", p.Name)
			worker(strings.ReplaceAll(m[1], "\n#", ""), "check", "--target", p.Name, "--intent", "-")
		})
	}
}

var guarantee = regexp.MustCompile(`(?m)^(?: *#.*\n)* *(?:settles_in|honored_for|conditional):.*`)

func TestEveryProfileSaysWhatSupportsIt(t *testing.T) {
	t.Parallel()
	support := regexp.MustCompile(`(?s)GUARANTEE.*(Tested|Documented|as for \w+)`)
	for _, p := range profiles.List() {
		text := string(p.Text)
		if !strings.Contains(p.Summary, "Tested against") && !strings.Contains(p.Summary, "never run against") {
			t.Errorf("%s does not say whether it was run against the service: %q", p.Name, p.Summary)
		}
		for _, declared := range guarantee.FindAllString(text, -1) {
			if !support.MatchString(declared) {
				t.Errorf("%s declares a guarantee without saying what supports it:\n%s", p.Name, declared)
			}
		}
		for _, m := range variable.FindAllStringSubmatch(text, -1) {
			if !regexp.MustCompile(`export .*\b` + m[1] + `=`).MatchString(text) {
				t.Errorf("%s does not tell its user to set %s", p.Name, m[1])
			}
		}
	}
}
