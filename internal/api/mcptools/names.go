package mcptools

import (
	"crypto/sha256"
	"fmt"
	"regexp"

	"github.com/writeproof/writeproof/client/wire"
)

// maxToolName leaves room for the prefix that a host adds, such as mcp__writeproof__, within the
// 64 characters that the common model APIs take.
const maxToolName = 40

var unfitForName = regexp.MustCompile(`[^A-Za-z0-9_-]`)

// toolNames names each operation and query <target>_<name>. A name that is too long, has other characters
// than a host takes, or is shared, ends in a hash of its two parts, so that no name can mean the wrong write.
func toolNames(operations []wire.Operation) map[string]wire.Operation {
	uses := map[string]int{}
	for _, o := range operations {
		uses[o.Target+"_"+o.Name]++
	}
	named := map[string]wire.Operation{}
	for _, o := range operations {
		name := o.Target + "_" + o.Name
		if uses[name] > 1 || len(name) > maxToolName || unfitForName.MatchString(name) || name == statusToolName || name == cancelToolName {
			sum := sha256.Sum256([]byte(o.Target + " " + o.Name))
			name = fmt.Sprintf("%.*s_%x", maxToolName-9, unfitForName.ReplaceAllString(name, "_"), sum[:4])
		}
		named[name] = o
	}
	return named
}
