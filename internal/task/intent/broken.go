package intent

import (
	"bytes"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/writeproof/writeproof/client/wire"
)

// userOfBroken finds the user of an intent that cannot be decoded as far as that field, or returns "". An erasure
// finds an invalid intent and its verdict by their user, and the part of the intent that is kept may not name them.
//
// A decoder stops at the first fault. This follows only quotes and brackets, to pass over any "user" in the body.
func userOfBroken(data []byte) string {
	depth := 0
	for len(data) > 0 {
		length := 1
		switch data[0] {
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		case '"':
			length = quotedLength(data)
			if depth == 1 && string(data[:length]) == `"user"` {
				if user := userAfterName(data[length:]); user != "" {
					return user
				}
			}
		}
		data = data[length:]
	}
	return ""
}

// userAfterName returns "" unless data begins with a colon and a valid user.
func userAfterName(data []byte) string {
	const space = " \t\r\n"
	value, isName := bytes.CutPrefix(bytes.TrimLeft(data, space), []byte(":"))
	if !isName {
		return ""
	}
	value = bytes.TrimLeft(value, space)
	user, err := jsontext.AppendUnquote(nil, value[:quotedLength(value)])
	if err != nil || wire.CheckUser(string(user)) != nil {
		return ""
	}
	return string(user)
}

// quotedLength is the length of the string at the start of data, with its quotes. One that is never closed takes all of data.
func quotedLength(data []byte) int {
	for i := 1; i < len(data); i++ {
		switch data[i] {
		case '\\':
			i++
		case '"':
			return i + 1
		}
	}
	return len(data)
}
