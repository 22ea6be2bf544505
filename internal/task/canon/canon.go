// Package canon reads JSON without losing a digit, and writes it in a canonical form, in which key
// order, white space, escapes and the spelling of numbers make no difference.
//
// A value is nil, bool, string, json.Number, []any or map[string]any. The numbers that jq
// computes (int, float64, *big.Int) are accepted too.
package canon

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// Read decodes the next value. It refuses one that nests deeper than maxDepth, counted from the
// top of the decoder's input.
func Read(dec *jsontext.Decoder, maxDepth int) (any, error) {
	token, err := dec.ReadToken()
	if err != nil {
		return nil, err
	}
	if dec.StackDepth() > maxDepth {
		return nil, fmt.Errorf("it nests deeper than the limit of %d levels", maxDepth)
	}
	switch token.Kind() {
	case '{':
		return readObject(dec, maxDepth)
	case '[':
		return readArray(dec, maxDepth)
	case '"':
		return token.String(), nil
	case '0':
		return json.Number(token.String()), nil
	case 't', 'f':
		return token.Bool(), nil
	default:
		return nil, nil
	}
}

// ParseLenient decodes a document from another system. Of a repeated name the last counts, and
// invalid UTF-8 becomes U+FFFD.
func ParseLenient(data []byte, maxDepth int) (any, error) {
	dec := jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	value, err := Read(dec, maxDepth)
	if err != nil {
		return nil, err
	}
	if _, err := dec.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, errors.New("more follows the first value")
	}
	return value, nil
}

func readObject(dec *jsontext.Decoder, maxDepth int) (any, error) {
	object := map[string]any{}
	for dec.PeekKind() != '}' {
		token, err := dec.ReadToken()
		if err != nil {
			return nil, err
		}
		name := token.String()
		object[name], err = Read(dec, maxDepth)
		if err != nil {
			return nil, err
		}
	}
	_, err := dec.ReadToken()
	return object, err
}

func readArray(dec *jsontext.Decoder, maxDepth int) (any, error) {
	array := []any{}
	for dec.PeekKind() != ']' {
		item, err := Read(dec, maxDepth)
		if err != nil {
			return nil, err
		}
		array = append(array, item)
	}
	_, err := dec.ReadToken()
	return array, err
}

// Append adds the canonical form of v to dst. Stored fingerprints depend on this form: it must never change.
func Append(dst []byte, v any) []byte {
	switch v := v.(type) {
	case nil:
		return append(dst, "null"...)
	case bool:
		return strconv.AppendBool(dst, v)
	case string:
		dst, _ = jsontext.AppendQuote(dst, v) // invalid UTF-8 becomes U+FFFD
		return dst
	case []any:
		dst = append(dst, '[')
		for i, item := range v {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst = Append(dst, item)
		}
		return append(dst, ']')
	case map[string]any:
		dst = append(dst, '{')
		names := make([]string, 0, 16) // on the stack, unless the object is larger
		for name := range v {
			names = append(names, name)
		}
		slices.Sort(names)
		for i, name := range names {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst, _ = jsontext.AppendQuote(dst, name)
			dst = Append(append(dst, ':'), v[name])
		}
		return append(dst, '}')
	case json.Number:
		return append(dst, Number(string(v))...)
	default:
		return append(dst, Number(fmt.Sprint(v))...)
	}
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// Sum is the SHA-256 of v's canonical form, as "sha256:" and hex digits.
func Sum(v any) string {
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	*buffer = Append((*buffer)[:0], v)
	sum := sha256.Sum256(*buffer)
	*buffer = hex.AppendEncode(append((*buffer)[:0], "sha256:"...), sum[:])
	return string(*buffer)
}

// Equal reports whether two values have the same canonical form.
func Equal(a, b any) bool {
	if text, ok := a.(string); ok && text == b {
		return true
	}
	return bytes.Equal(Append(nil, a), Append(nil, b))
}
