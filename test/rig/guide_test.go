package rig

import (
	"slices"
	"testing"
)

// A block that went unseen would never be run, and no test would fail.
func TestEveryKindOfCodeBlockIsSeen(t *testing.T) {
	for page, want := range map[string][]block{
		"Run `worker`.\n\n- a\n  b\n":                    nil,
		"```sh\na\n```\n\n```text\nb\n```\n":             {{"sh", "a\n"}, {"text", "b\n"}},
		"```\na\n```\n":                                  {{"", "a\n"}},
		"~~~sh\na\n~~~\n":                                {{"sh", "a\n"}},
		"```sh title=x\na\n```\n":                        {{"sh title=x", "a\n"}},
		"1. Run:\n   ```sh\n   a\n   ```\n":              {{"sh", "   a\n   "}},
		"Run:\n\n    a\n":                                {{"", "    a"}},
		"```yaml\na:\n\n    b: 1\n```\n\nThen:\n\n\tc\n": {{"yaml", "a:\n\n    b: 1\n"}, {"", "\tc"}},
	} {
		got := codeBlocks(page)
		if !slices.Equal(got, want) {
			t.Errorf("%q has the blocks %q, want %q", page, got, want)
		}
	}
}
