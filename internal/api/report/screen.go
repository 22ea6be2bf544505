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

func resourceNow(s *operators.Screen) string {
	if s.NoResource != "" {
		return "Not shown: " + Line(s.NoResource) + "."
	}
	return Pretty([]byte(s.Resource))
}
