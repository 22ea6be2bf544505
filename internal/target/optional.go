package target

import (
	"github.com/writeproof/writeproof/internal/config/expr"
	"github.com/writeproof/writeproof/internal/config/profile"
)

// readRemote reads a field of a remote resource. Shown is false if the field is optional, and the resource does not
// give it in the form in which it was sent. Labels that are sent as names, for example, may come back as objects.
func readRemote(f profile.Field, sent, remote any, vars *expr.Vars) (found side, shown bool) {
	if !f.Optional {
		return readSide(f.Remote, f.Normalize, remote, vars), true
	}
	outputs, err := f.Remote.First(remote, vars, 1)
	if err == nil && (len(outputs) == 0 || !sameForm(sent, outputs[0])) {
		return side{}, false
	}
	found = readSide(f.Remote, f.Normalize, remote, vars)
	found.present = found.err == nil
	return found, true
}

func sameForm(a, b any) bool {
	listA, _ := a.([]any)
	listB, _ := b.([]any)
	if len(listA) > 0 && len(listB) > 0 {
		return sameForm(listA[0], listB[0])
	}
	return a == nil || b == nil || expr.TypeOf(a) == expr.TypeOf(b)
}
