package report

import (
	"maps"
	"slices"

	"github.com/writeproof/writeproof/internal/service/operators"
)

func request(s *operators.Screen) string {
	text := Line(s.Method + " " + s.URL)
	for _, name := range slices.Sorted(maps.Keys(s.Header)) {
		text += "\n" + Line(name+": "+s.Header[name])
	}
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
