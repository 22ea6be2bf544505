package profile

import (
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// Servers disagree about when two paths are the same, and the proxy cannot know which kind it stands in
// front of. So it works with one normal spelling of a path, and with every reading that a server may give it.

// maxProxiedPathBytes is about what servers take in a request line.
const maxProxiedPathBytes = 8 << 10

// The ways in which a caller's path is not known to be within base_url.
var (
	ErrOutsideBase = errors.New("the path is outside the target's base_url")
	ErrUnsafePath  = errors.New("the path has a segment of dots, a control character or bytes that are not UTF-8, so a server may take it for another")
	ErrLongPath    = errors.New("the path is longer than the limit of 8 KiB")
)

// PathWithin takes the escaped path of a proxied request, and gives the part that follows the base's path, in its
// normal spelling. That is empty or starts with a slash.
func PathWithin(base *url.URL, escaped string) (string, error) {
	if len(escaped) > maxProxiedPathBytes {
		return "", ErrLongPath
	}
	path := normalSpelling(escaped)
	rest, within := strings.CutPrefix(path, normalSpelling(strings.TrimRight(base.EscapedPath(), "/")))
	if !within || (rest != "" && rest[0] != '/') {
		return "", ErrOutsideBase
	}
	decoded, err := url.PathUnescape(rest)
	if err != nil || !utf8.ValidString(decoded) || strings.ContainsFunc(decoded, unicode.IsControl) {
		return "", ErrUnsafePath
	}
	if slices.ContainsFunc(readingsOf(rest), hasSegmentOfDots) {
		return "", ErrUnsafePath
	}
	return rest, nil
}

var escapeOrUnsafeByte = regexp.MustCompile(`%[0-9A-Fa-f]{2}|[^A-Za-z0-9._~/:@!$&'()*+,;=-]`)

// normalSpelling is the normalization of RFC 3986: it decodes letters, digits and "-._~", and gives other escapes
// in upper case. It also escapes what a path cannot hold.
func normalSpelling(escaped string) string {
	return escapeOrUnsafeByte.ReplaceAllStringFunc(escaped, func(found string) string {
		if len(found) == len("%00") && found[0] == '%' {
			found = unescapeByte(found)
		}
		return Escape(found)
	})
}

func unescapeByte(escape string) string {
	code, _ := strconv.ParseUint(escape[1:], 16, 8) // the caller has matched two hex digits
	return string([]byte{byte(code)})
}

var (
	anyEscape     = regexp.MustCompile(`%[0-9A-Fa-f]{2}`)
	pathParameter = regexp.MustCompile(`;[^/]*`)
	manySlashes   = regexp.MustCompile(`//+`)
)

// leniencies are what some servers, or the gateways in front of them, do to a path before they route it.
var leniencies = []func(string) string{
	dropPathParameters, // servlet containers do that before they decode
	decodeRepeatedly,
	foldCharacters,
	func(path string) string { return strings.ReplaceAll(path, `\`, "/") },
	dropQueryAndFragment,
	dropPathParameters,
	trimSegments,
}

// readingsOf gives what a path becomes under each combination of leniencies. An ordinary path has one reading.
func readingsOf(path string) []string {
	readings := []string{decodeWithinSegments(path)}
	for _, lenient := range leniencies {
		for _, reading := range readings {
			other := lenient(reading)
			if !slices.Contains(readings, other) {
				readings = append(readings, other)
			}
		}
	}
	return readings
}

// decodeWithinSegments decodes a path in its normal spelling, but for the slashes that are part of a segment.
func decodeWithinSegments(path string) string {
	return anyEscape.ReplaceAllStringFunc(path, func(escape string) string {
		if escape == "%2F" {
			return escape
		}
		return unescapeByte(escape)
	})
}

// maxDecodings is more than any chain of gateways makes.
const maxDecodings = 8

func decodeRepeatedly(path string) string {
	for range maxDecodings {
		if !strings.Contains(path, "%") {
			break
		}
		path = anyEscape.ReplaceAllStringFunc(path, unescapeByte)
	}
	return path
}

// foldCharacters makes a dot of a full-width dot, for example, and drops what is invisible.
func foldCharacters(path string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || unicode.Is(unicode.Cf, r) {
			return -1
		}
		return r
	}, norm.NFKC.String(path))
}

func dropPathParameters(path string) string { return pathParameter.ReplaceAllString(path, "") }

func dropQueryAndFragment(path string) string {
	if end := strings.IndexAny(path, "?#"); end >= 0 {
		return path[:end]
	}
	return path
}

// trimSegments drops white space around each segment and dots at its end, as Windows does with the name of a file.
func trimSegments(path string) string {
	segments := strings.Split(path, "/")
	for i, segment := range segments {
		segments[i] = strings.TrimRight(strings.TrimSpace(segment), ". ")
	}
	return strings.Join(segments, "/")
}

func hasSegmentOfDots(path string) bool {
	for segment := range strings.SplitSeq(path, "/") {
		rest := strings.TrimFunc(segment, func(r rune) bool { return r == '.' || unicode.IsSpace(r) })
		if rest == "" && strings.Contains(segment, ".") {
			return true
		}
	}
	return false
}

// withoutEmptySegments merges slashes, and drops one at the end.
func withoutEmptySegments(path string) string {
	return strings.TrimSuffix(manySlashes.ReplaceAllString(path, "/"), "/")
}
