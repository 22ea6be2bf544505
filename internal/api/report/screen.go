package report

import (
	"maps"
	"slices"
	"strings"

	"github.com/writeproof/writeproof/internal/service/operators"
)

func request(s *operators.Screen) string {
	lines := []string{Line(s.Method + " " + s.URL)}
	for _, name := range slices.Sorted(maps.Keys(s.Header)) {
		lines = append(lines, Line(name+": "+s.Header[name]))
	}
	text := strings.Join(lines, "\n")
	if s.Body != "" {
		text += "\n\n" + Pretty([]byte(s.Body))
	}
	return text
}

// MayClear warns that the diff of an update is not all that it can change.
const MayClear = "This write may also remove whatever its body leaves out."

func changes(s *operators.Screen) string {
	text := Differences(s.Diff)
	if len(s.Unchecked) > 0 {
		text += "Also sent, and shown only in the request: " + Line(strings.Join(s.Unchecked, ", ")) + ".\n"
	}
	if s.Clears {
		text += MayClear + "\n"
	}
	return text
}

func resourceNow(s *operators.Screen) string {
	if s.NoResource != "" {
		return "Not shown: " + Line(s.NoResource) + "."
	}
	return Pretty([]byte(s.Resource))
}
