package expr

import (
	"cmp"
	"regexp"
	"strings"
	"time"

	"github.com/itchyny/gojq"

	"github.com/writeproof/writeproof/internal/task/canon"
)

var tidyFunction = gojq.WithFunction("tidy", 0, 0, func(input any, _ []any) any { return tidy(input) })

// tidy undoes the ordinary rewriting of what a target stores. At any depth it trims texts, makes each
// line end a \n, and spells a time as its instant in UTC.
func tidy(value any) any {
	keepName := func(name string) string { return name }
	return canon.MapScalars(value, keepName, tidyScalar)
}

func tidyScalar(value any) any {
	text, isText := value.(string)
	if !isText {
		return value
	}
	text = strings.TrimSpace(lineEnds.Replace(text))
	if at, ok := ParseTime(text); ok {
		return at.UTC().Format(time.RFC3339Nano)
	}
	return text
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// isoTime matches a date, and optionally a time of day, its seconds and its zone.
var isoTime = regexp.MustCompile(`(?i)^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(:\d\d(?:[.,]\d{1,9})?)? ?(?:Z|UTC|GMT|([+-]\d\d)(?::?(\d\d))?)?)?$`)

// ParseTime reads a time as ISO 8601, SQL, HTTP or mail spell it. One without a zone is in UTC, and a
// date alone is its midnight.
func ParseTime(text string) (time.Time, bool) {
	if len(text) < len(time.DateOnly) || len(text) > 40 {
		return time.Time{}, false
	}
	if m := isoTime.FindStringSubmatch(text); m != nil {
		text = m[1] + "T" + cmp.Or(m[2], "00:00") + cmp.Or(m[3], ":00") + cmp.Or(m[4], "+00") + ":" + cmp.Or(m[5], "00")
		at, err := time.Parse(time.RFC3339, text)
		return at, err == nil
	}
	// Other names of zones are left alone: Go reads one that it does not know as UTC.
	at, err := time.Parse("Mon, 2 Jan 2006 15:04:05 -0700", strings.Replace(text, " GMT", " +0000", 1))
	return at, err == nil
}
