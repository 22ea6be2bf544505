package rpc

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"slices"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// member is where a member's value stands in the text of its object.
type member struct {
	name       string
	start, end int
}

var errNotObject = errors.New("it is not one JSON object")

func members(object []byte) ([]member, error) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(object), lenient) // it reads a Buffer's bytes in place
	token, err := decoder.ReadToken()
	if err != nil || token.Kind() != '{' {
		return nil, errNotObject
	}
	var found []member
	for {
		token, err := decoder.ReadToken()
		if err != nil {
			return nil, err
		}
		if token.Kind() == '}' {
			break
		}
		name := token.String()
		value, err := decoder.ReadValue()
		if err != nil {
			return nil, err
		}
		end := int(decoder.InputOffset())
		found = append(found, member{name, end - len(value), end})
	}
	if _, err := decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, errNotObject
	}
	return found, nil
}

func lastNamed(found []member, name string) (member, bool) {
	for _, m := range slices.Backward(found) {
		if m.name == name {
			return m, true
		}
	}
	return member{}, false
}

// Get gives the value at a path of member names, or nil.
func Get(value json.RawMessage, path ...string) json.RawMessage {
	for _, name := range path {
		found, _ := members(value) // anything but an object has none
		m, ok := lastNamed(found, name)
		if !ok {
			return nil
		}
		value = value[m.start:m.end]
	}
	return value
}

// Set gives a copy of an object with a value at a path of member names. All other bytes stay as they are.
// Whatever on the path is not an object is replaced by one.
func Set(object, value json.RawMessage, path ...string) json.RawMessage {
	if len(path) == 0 {
		return value
	}
	found, err := members(object)
	if err != nil {
		object = json.RawMessage("{}")
	}
	if m, ok := lastNamed(found, path[0]); ok {
		return slices.Concat(object[:m.start], Set(object[m.start:m.end], value, path[1:]...), object[m.end:])
	}
	added := slices.Concat(Marshal(path[0]), []byte(":"), Set(nil, value, path[1:]...))
	return insertLast(object, added, len(found) > 0)
}

// Append gives a copy of an array with one more item. Anything but an array counts as an empty one.
func Append(array, item json.RawMessage) json.RawMessage {
	if jsontext.Value(array).Kind() != '[' {
		array = json.RawMessage("[]")
	}
	return insertLast(array, item, len(bytes.TrimSpace(array[1:len(array)-1])) > 0)
}

func insertLast(container, part []byte, hasOthers bool) json.RawMessage {
	end := bytes.LastIndexAny(container, "}]")
	if hasOthers {
		part = slices.Concat([]byte(","), part)
	}
	return slices.Concat(container[:end], part, container[end:])
}

// Items gives the items of an array. Any other value has none.
func Items(array json.RawMessage) []json.RawMessage {
	var items []json.RawMessage
	if Unmarshal(array, &items) != nil {
		return nil
	}
	return items
}

// Text gives a string's text. It is empty for any other value.
func Text(value json.RawMessage) string {
	var text string
	_ = Unmarshal(value, &text) // the text stays empty
	return text
}

// IsNull is true for null, and for a value that is missing.
func IsNull(value json.RawMessage) bool { return value == nil || string(value) == "null" }

// Unmarshal decodes a value as leniently as Parse does.
func Unmarshal(value json.RawMessage, into any) error { return jsonv2.Unmarshal(value, into, lenient) }

// Marshal encodes one of the program's own values.
func Marshal(value any) json.RawMessage {
	text, _ := jsonv2.Marshal(value, lenient, jsontext.PreserveRawStrings(true), jsonv2.Deterministic(true)) // they hold only what JSON can
	return text
}
