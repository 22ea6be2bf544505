package test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/writeproof/writeproof/test/rig"
)

var (
	fencedBlock = regexp.MustCompile("(?s)```.*?```")
	localLink   = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor = regexp.MustCompile(`[^\w -]`)
)

func TestLinksInTheManualLeadSomewhere(t *testing.T) {
	t.Parallel()
	var pages []string
	for _, pattern := range []string{"*.md", "docs/*.md", "examples/*.md"} {
		pages = append(pages, rig.Must(filepath.Glob(filepath.Join(rig.Root(), pattern)))...)
	}
	for _, page := range pages {
		for _, link := range localLink.FindAllStringSubmatch(prose(page), -1) {
			file, anchor := page, link[2]
			if link[1] != "" {
				file = filepath.Join(filepath.Dir(page), link[1])
			}
			if _, err := os.Stat(file); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if anchor != "" && !slices.Contains(anchors(file), anchor) {
				t.Errorf("%s: %s has no heading for #%s", page, file, anchor)
			}
		}
	}
}

func prose(page string) string {
	return fencedBlock.ReplaceAllString(string(rig.Must(os.ReadFile(page))), "")
}

// anchors spells each heading as GitHub does in a link.
func anchors(page string) []string {
	var all []string
	for _, match := range heading.FindAllStringSubmatch(prose(page), -1) {
		words := notInAnchor.ReplaceAllString(strings.ToLower(match[1]), "")
		all = append(all, strings.ReplaceAll(words, " ", "-"))
	}
	return all
}
