package profile

import (
	"os"
	"strings"
	"testing"
)

func TestDocumentedExampleLoads(t *testing.T) {
	t.Setenv("NOTES_TOKEN", "example")
	page, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	_, rest, _ := strings.Cut(string(page), "```yaml")
	example, _, _ := strings.Cut(rest, "```")
	if got := parse(t, example).Targets["notes"].Operations; len(got) != 2 {
		t.Errorf("operations %v", got)
	}
}
