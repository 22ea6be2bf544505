package console

import (
	"html"
	"regexp"
	"strings"
	"testing"
)

func TestHiddenCharactersAreShownAndOthersLeftAlone(t *testing.T) {
	t.Parallel()
	brackets := strings.NewReplacer(`<span class="unseen">`, "[", "</span>", "]")
	for text, want := range map[string]string{
		"你好，\u3000世界 שלום ❤\uFE0F\n\t": "你好，\u3000世界 שלום ❤\uFE0F\n\t",
		"a\u202Eb\u2066<":                "a[U+202E]b[U+2066]&lt;",
		"a\u200B\u200B\u200Bb\r":         "a[U+200B×3]b[U+000D]",
		"\U000E0041\u3164\u00A0\u2800":   "[U+E0041][U+3164][U+00A0][U+2800]",
		"a\uFE0F❤\uFE0F\uFE0F\U000E0100": "a[U+FE0F]❤\uFE0F[U+FE0F][U+E0100]",
		"\xff\x00":                       "[0xFF][U+0000]",
	} {
		if got := brackets.Replace(string(lines(text))); got != want {
			t.Errorf("%+q is shown as %+q, want %+q", text, got, want)
		}
	}
}

func TestJSONIsShownInLettersWithEveryDigit(t *testing.T) {
	t.Parallel()
	got := pretty([]byte(`{"z":"\u4f60\u597d \u003c\\n","a":12345678901234567890.10}`))
	if want := "{\n  \"z\": \"你好 <\\\\n\",\n  \"a\": 12345678901234567890.10\n}"; got != want {
		t.Errorf("%s, want %s", got, want)
	}
}

func TestOnlyWebAddressesBecomeLinks(t *testing.T) {
	t.Parallel()
	for address, links := range map[string]bool{"https://blog.example/17": true, "javascript:alert(1)": false, "/sign-out": false, "data:text/html,x": false} {
		if (webLink(address) != "") != links {
			t.Errorf("%s: want a link %v", address, links)
		}
	}
}

// Every line of either side must be shown under its number or counted as the same, and no line
// that differs may be left unmarked.
func FuzzDiffHidesNoChange(f *testing.F) {
	f.Add("a\nb\nc\nd\ne\nf\ng\nh\ni", "a\nb\nc\nd\ne\nf\ng\nh\nI\nj")
	f.Add("x\n1\n2\n3\n4\n5\n6\n7", "1\n2\n3\n4\n5\n6\n7")
	f.Add("", "<b>\n")
	f.Add("one two three", "one 2 3")
	tags := regexp.MustCompile(`</?(del|ins)>`)
	f.Fuzz(func(t *testing.T, left, right string) {
		a, b := strings.Split(left, "\n"), strings.Split(right, "\n")
		i, j := 0, 0
		check := func(side []string, at *int, l diffLine) {
			if l.Number == 0 {
				return
			}
			shown := string(l.Text)
			if *at++; l.Number != *at || !strings.Contains(shown, "<span") && html.UnescapeString(tags.ReplaceAllString(shown, "")) != side[*at-1] {
				t.Fatalf("line %d, %q, is shown as %d, %q", *at, side[*at-1], l.Number, shown)
			}
		}
		d := diffField("field", "", side{text: left}, side{text: right})
		for _, row := range d.Rows {
			same := row.Skipped
			if !row.Changed && same == 0 {
				same = 1
			}
			if strings.Join(a[i:i+same], "\n") != strings.Join(b[j:j+same], "\n") {
				t.Fatalf("the lines after %d are called the same, and are not", i)
			}
			i, j = i+row.Skipped, j+row.Skipped
			check(a, &i, row.Left)
			check(b, &j, row.Right)
		}
		if !d.CutShort && (i != len(a) || j != len(b)) {
			t.Fatalf("the diff ends at lines %d and %d, of %d and %d", i, j, len(a), len(b))
		}
	})
}
