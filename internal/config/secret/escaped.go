package secret

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
	"unicode/utf16"
)

// value is one secret, with what is needed to find it.
type value struct {
	text string
	// anchor is the longest run of letters and digits, which escaping leaves as it is.
	anchor string
	// escaped matches the text with any of its other characters escaped. It is nil if that pattern is too large.
	escaped func() *regexp.Regexp
}

func newValue(text string) *value {
	v := &value{text: text, escaped: sync.OnceValue(func() *regexp.Regexp { return escapedPattern(text) })}
	for run := range strings.FieldsFuncSeq(text, isEscapable) {
		if len(run) > len(v.anchor) {
			v.anchor = run
		}
	}
	return v
}

// replace puts what mask gives in place of the secret, be it plain or escaped for a URL, JSON or HTML.
func (v *value) replace(text string, mask func(found string) string) string {
	if len(text) < len(v.text) || !strings.Contains(text, v.anchor) {
		return text
	}
	text = strings.ReplaceAll(text, v.text, mask(v.text))
	if v.anchor != v.text && v.escaped() != nil {
		text = v.escaped().ReplaceAllStringFunc(text, mask)
	}
	return text
}

func isEscapable(r rune) bool {
	return (r < '0' || r > '9') && (r < 'A' || r > 'Z') && (r < 'a' || r > 'z')
}

// escapedPattern lets each character have its own spelling, since targets escape different sets of
// characters, and sometimes escape a text twice.
func escapedPattern(text string) *regexp.Regexp {
	var pattern strings.Builder
	for _, r := range text {
		if !isEscapable(r) {
			pattern.WriteRune(r)
			continue
		}
		var percent, unicode string
		for _, b := range []byte(string(r)) {
			percent += fmt.Sprintf("%%(?:25)*%02x", b)
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			unicode += fmt.Sprintf(`\\+u%04x`, unit)
		}
		entity := fmt.Sprintf(`(?:&|\\+u0026)(?:amp;)*(?:#0*%d|#x0*%x|[a-z]+);`, r, r)
		short := map[rune]string{' ': `|\+`, '\n': `|\\+n`, '\r': `|\\+r`, '\t': `|\\+t`}[r]
		fmt.Fprintf(&pattern, `(?:(?i:%s|%s|%s)%s|\\*\x{%x})`, percent, unicode, entity, short, r)
	}
	compiled, _ := regexp.Compile(pattern.String()) // only its size can be refused
	return compiled
}
