package console

import (
	"html/template"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff/lcs"
)

const (
	// contextLines and contextRunes are how much that is the same stays in view around a change.
	contextLines = 2
	contextRunes = 160
	// maxDiffRows and maxSideBytes bound a field's diff. Past either, the page says so.
	maxDiffRows  = 3000
	maxSideBytes = 1 << 20
)

// fieldDiff is one field's two values, side by side.
type fieldDiff struct {
	Field, Note string
	Rows        []diffRow
	CutShort    bool
}

// Changes counts the rows that differ, since most may be out of view.
func (d fieldDiff) Changes() (n int) {
	for _, row := range d.Rows {
		if row.Changed {
			n++
		}
	}
	return n
}

// diffRow is a line of each side, or stands for Skipped lines that are the same.
type diffRow struct {
	Left, Right diffLine
	Changed     bool
	Skipped     int
}

// diffLine is no line at all if its Number is zero.
type diffLine struct {
	Number int
	Text   template.HTML
}

// side is one of a field's two values. One that is absent has no line, unlike an empty text.
type side struct {
	text   string
	absent bool
}

func (s side) split() []string {
	if s.absent {
		return nil
	}
	return strings.Split(s.text[:min(len(s.text), maxSideBytes)], "\n")
}

func diffField(field, note string, left, right side) fieldDiff {
	d := fieldDiff{Field: field, Note: note, CutShort: max(len(left.text), len(right.text)) > maxSideBytes}
	a, b := left.split(), right.split()
	i, j := 0, 0
	same := func(until int) {
		head, tail := i+contextLines, until-contextLines
		if i == 0 {
			head = 0
		}
		if until == len(a) && j+until-i == len(b) {
			tail = until
		}
		for ; i < until; i, j = i+1, j+1 {
			if i == head && tail-head > 1 && len(a) > 1 {
				d.Rows = append(d.Rows, diffRow{Skipped: tail - head})
				i, j = tail-1, j+tail-head-1
				continue
			}
			text := unchanged(a[i])
			d.Rows = append(d.Rows, diffRow{Left: diffLine{i + 1, text}, Right: diffLine{j + 1, text}})
		}
	}
	for _, change := range lcs.DiffLines(a, b) {
		same(change.Start)
		for i < change.End || j < change.ReplEnd {
			if len(d.Rows) >= maxDiffRows {
				d.CutShort = true
				return d
			}
			row := diffRow{Changed: true}
			switch {
			case i == change.End:
				row.Right, j = diffLine{j + 1, marked("ins", b[j])}, j+1
			case j == change.ReplEnd:
				row.Left, i = diffLine{i + 1, marked("del", a[i])}, i+1
			default:
				row.Left.Text, row.Right.Text = diffWords(a[i], b[j])
				row.Changed = a[i] != b[j] // a long diff is not the shortest one
				i, j = i+1, j+1
				row.Left.Number, row.Right.Number = i, j
			}
			d.Rows = append(d.Rows, row)
		}
	}
	same(len(a))
	return d
}

// word is a run of letters and digits in a script that spaces its words, or any one other character.
var word = regexp.MustCompile(`(?s)[\p{Latin}\p{Greek}\p{Cyrillic}\p{Arabic}\p{Hebrew}\p{N}\p{M}]+|.\p{M}*`)

// diffWords marks the words in which two lines differ.
func diffWords(left, right string) (l, r template.HTML) {
	a, b := word.FindAllString(left, -1), word.FindAllString(right, -1)
	var changes []lcs.Diff
	for _, change := range lcs.DiffLines(a, b) {
		// Two changes with only a space between them read better as one.
		if n := len(changes) - 1; n >= 0 && change.Start-changes[n].End == 1 && a[changes[n].End] == " " {
			changes[n].End, changes[n].ReplEnd = change.End, change.ReplEnd
		} else {
			changes = append(changes, change)
		}
	}
	done := 0
	for _, change := range changes {
		same := unchanged(strings.Join(a[done:change.Start], ""))
		l += same + marked("del", strings.Join(a[change.Start:change.End], ""))
		r += same + marked("ins", strings.Join(b[change.ReplStart:change.ReplEnd], ""))
		done = change.End
	}
	same := unchanged(strings.Join(a[done:], ""))
	return l + same, r + same
}

func marked(tag template.HTML, text string) template.HTML {
	if text == "" {
		return ""
	}
	return "<" + tag + ">" + lines(text) + "</" + tag + ">"
}

// unchanged leaves out the middle of a long stretch, so that no change is lost in it.
func unchanged(text string) template.HTML {
	if utf8.RuneCountInString(text) <= 3*contextRunes {
		return lines(text)
	}
	runes := []rune(text)
	gap := `<span class="gap">` + count(len(runes)-2*contextRunes, "character") + ` the same</span>`
	return lines(string(runes[:contextRunes])) + template.HTML(gap) + lines(string(runes[len(runes)-contextRunes:]))
}
