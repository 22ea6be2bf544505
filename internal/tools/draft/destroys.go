package draft

import (
	"regexp"
	"slices"
	"strings"
)

var (
	// destroyingWords count only by themselves: a droplet is not dropped, and nothing is wiped by a swipe.
	destroyingWords = []string{
		"drop", "del", "rm", "rmdir", "rmtree", "wipe", "clear", "prune", "flush", "kill", "nuke", "trash", "discard", "forget",
		"revoke", "reset", "unlink", "evict", "shred", "deletion", "removal", "teardown", "cleanup",
	}
	// destroyingStem also counts within a word, for names such as bulkdelete and S3DELETEObject.
	destroyingStem = regexp.MustCompile(`delete|remove|purge|destroy|erase|truncate|expunge|obliterate|uninstall|deprovision|^terminate|` +
		`^(drop|flush|clear|wipe)(all|table|db|database|collection|index)`)
	// harmlessForm is a form of such a stem that names no action: restore_deleted_file destroys nothing.
	harmlessForm = regexp.MustCompile(`^undelete|(delet|remov|purg|destroy|eras|truncat|expung|obliterat|uninstall|deprovision|terminat)ed$`)
)

// saysDestroy reports whether the name of a tool or an operation says that it destroys something, in any spelling.
// A wrong yes costs an approval, and a wrong no costs data, so it leans to yes.
func saysDestroy(name string) bool {
	spaced := strings.Map(func(r rune) rune {
		if r >= '0' && r <= '9' {
			return ' ' // as in ec2Kill
		}
		return r
	}, acronymEnd.ReplaceAllString(name, "$1 $2"))
	return slices.ContainsFunc(words(spaced), func(word string) bool {
		return slices.Contains(destroyingWords, word) || destroyingStem.MatchString(harmlessForm.ReplaceAllString(word, ""))
	})
}

// acronymEnd finds the border in a name such as DBDrop.
var acronymEnd = regexp.MustCompile(`([A-Z])([A-Z][a-z])`)
