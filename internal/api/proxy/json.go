package proxy

import (
	"bytes"
	"encoding/json"
	"io"
	"strconv"

	"github.com/writeproof/writeproof/internal/config/expr"
)

// maxStringBytes bounds a name or an address. A longer string is passed on as it is.
const maxStringBytes = 16 << 10

// jsonRewriter passes JSON on byte for byte, apart from the strings of the members that hold an address.
//
// A decoder would not do: it holds each string whole, however long, and stops at the first fault. This only tracks
// where strings begin and end, so it takes any text, in parts of any size.
type jsonRewriter struct {
	out     io.Writer
	rewrite func(address string) string
	// plainLetters turns \u0041 into A, since a secret that is spelled so would not be found.
	plainLetters bool

	inString bool
	// text is the current string so far, with its opening quote, up to maxStringBytes.
	text []byte
	// escape is an escape that has begun and not ended.
	escape []byte
	// afterName is true from a string that may name an address to the next token, and beforeAddress from the
	// colon after such a name.
	afterName, beforeAddress bool
	// holding is true while text has not been passed on.
	holding bool
	// ready is what the current Write will pass on.
	ready []byte
}

func (r *jsonRewriter) Write(p []byte) (int, error) {
	r.ready = r.ready[:0]
	for _, c := range p {
		switch {
		case !r.inString:
			r.betweenStrings(c)
		case len(r.escape) > 0 || c == '\\':
			r.inEscape(c)
		case c == '"':
			r.add(c)
			r.endString()
		default:
			r.add(c)
		}
	}
	_, err := r.out.Write(r.ready)
	return len(p), err
}

// Close passes on what is left of JSON that ends inside a string.
func (r *jsonRewriter) Close() error {
	var rest []byte
	if r.holding {
		rest = r.text
	}
	_, err := r.out.Write(append(rest, r.escape...))
	return err
}

func (r *jsonRewriter) betweenStrings(c byte) {
	switch c {
	case '"':
		r.inString, r.holding, r.text = true, r.beforeAddress, r.text[:0]
		r.add(c)
		return
	case ' ', '\t', '\r', '\n':
	case ':':
		r.afterName, r.beforeAddress = false, r.afterName
	default:
		r.afterName, r.beforeAddress = false, false
	}
	r.ready = append(r.ready, c)
}

func (r *jsonRewriter) inEscape(c byte) {
	r.escape = append(r.escape, c)
	if len(r.escape) < 2 || (r.escape[1] == 'u' && len(r.escape) < len(`\u0000`)) {
		return
	}
	spelled := r.escape
	if code, err := strconv.ParseUint(string(spelled[2:]), 16, 8); r.plainLetters && err == nil && isAlphanumeric(byte(code)) {
		spelled = []byte{byte(code)}
	}
	for _, c := range spelled {
		r.add(c)
	}
	r.escape = r.escape[:0]
}

func isAlphanumeric(c byte) bool {
	return '0' <= c && c <= '9' || 'A' <= c && c <= 'Z' || 'a' <= c && c <= 'z'
}

// add takes the next byte of a string.
func (r *jsonRewriter) add(c byte) {
	if len(r.text) < maxStringBytes {
		r.text = append(r.text, c)
	} else if r.holding {
		r.ready, r.holding = append(r.ready, r.text...), false
	}
	if !r.holding {
		r.ready = append(r.ready, c)
	}
}

func (r *jsonRewriter) endString() {
	if r.holding {
		r.ready = append(r.ready, r.rewritten()...)
	}
	r.inString, r.holding, r.beforeAddress, r.afterName = false, false, false, namesAddress(r.text)
}

func (r *jsonRewriter) rewritten() []byte {
	var address string
	if json.Unmarshal(r.text, &address) != nil {
		return r.text
	}
	if changed := r.rewrite(address); changed != address {
		return expr.Marshal(changed)
	}
	return r.text
}

// namesAddress takes a name with its quotes.
func namesAddress(name []byte) bool {
	switch string(name) {
	case `"url"`, `"href"`, `"self"`, `"next"`, `"prev"`:
		return true
	}
	return bytes.HasSuffix(name, []byte(`_url"`))
}
