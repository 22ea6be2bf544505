package intent

import (
	"bytes"

	"github.com/go-json-experiment/json/jsontext"
)

// WithField adds a string field at the front of an intent's JSON. It leaves all other bytes alone,
// so that numbers keep their digits and Parse still finds every error. A null field of that name
// is replaced, since null counts as absent. Input that is not a JSON object is returned unchanged.
func WithField(intent []byte, name, value string) []byte {
	quoted, _ := jsontext.AppendQuote(nil, value) // callers give UTF-8
	return withJSON(intent, name, quoted)
}

// WithKeepResponse sets keep_response as WithField sets a string.
func WithKeepResponse(intent []byte) []byte { return withJSON(intent, "keep_response", []byte("true")) }

func withJSON(intent []byte, name string, value []byte) []byte {
	text := bytes.TrimLeft(bytes.TrimPrefix(intent, []byte("\uFEFF")), " \t\r\n")
	if !bytes.HasPrefix(text, []byte("{")) {
		return intent
	}
	if end, ok := nullField(text, name); ok {
		return bytes.Join([][]byte{text[:end-len("null")], value, text[end:]}, nil)
	}
	field := append([]byte(`{"`+name+`":`), value...)
	if !bytes.HasPrefix(bytes.TrimLeft(text[1:], " \t\r\n"), []byte("}")) {
		field = append(field, ',')
	}
	return append(field, text[1:]...)
}

// nullField finds where an object's null field of that name ends.
func nullField(object []byte, name string) (end int, ok bool) {
	dec := jsontext.NewDecoder(bytes.NewBuffer(object))
	for _, err := dec.ReadToken(); err == nil && dec.PeekKind() == '"'; {
		var token jsontext.Token
		token, err = dec.ReadToken()
		if err != nil {
			break
		}
		found := token.String() == name && dec.PeekKind() == 'n'
		err = dec.SkipValue()
		if err == nil && found {
			return int(dec.InputOffset()), true
		}
	}
	return 0, false
}
