package mcptools

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// repairArguments undoes two things that some hosts do to a call. They send an object or an array as a
// string of JSON, and they fill in optional arguments with "".
//
// It changes only what cannot be meant as it stands, and leaves all else as it is, byte for byte.
// What is malformed is left for the intent's parser, which names the fault.
func repairArguments(input *schema, arguments json.RawMessage) json.RawMessage {
	if len(arguments) == 0 || string(arguments) == "null" {
		return []byte("{}")
	}
	repaired := repair(input, arguments, "", nil)
	// A host may insist on a required argument that "from" is to fill, so "" leaves that out too.
	var call struct {
		From map[string]json.RawMessage `json:"from"`
	}
	if jsonv1.Unmarshal(repaired, &call) == nil && len(call.From) > 0 {
		return repair(input, repaired, "", call.From)
	}
	return repaired
}

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

// repair gives the value at a JSON Pointer as its schema wants it.
func repair(s *schema, value json.RawMessage, pointer string, filled map[string]json.RawMessage) json.RawMessage {
	if s == nil {
		return value
	}
	var text string
	if value[0] == '"' && !s.allows("string") && json.Unmarshal(value, &text) == nil {
		if decoded := bytes.TrimSpace([]byte(text)); json.Valid(decoded) && (decoded[0] == '{' && s.allows("object") || decoded[0] == '[' && s.allows("array")) {
			value = decoded
		}
	}
	members, changed := membersOf(value), false
	kept := members[:0]
	for _, m := range members {
		property, place := s.Properties[m.name], pointer+"/"+pointerEscapes.Replace(m.name)
		if string(m.value) == `""` && (filled[place] != nil || s.meansAbsent(m.name, pointer)) {
			changed = true
			continue
		}
		repaired := repair(property, m.value, place, filled)
		changed = changed || !bytes.Equal(repaired, m.value)
		kept = append(kept, member{m.name, repaired})
	}
	if !changed {
		return value
	}
	object := []byte("{")
	for i, m := range kept {
		if i > 0 {
			object = append(object, ',')
		}
		name, _ := json.Marshal(m.name) // a string always encodes
		object = append(append(append(object, name...), ':'), m.value...)
	}
	return append(object, '}')
}

// meansAbsent reports whether "" for a member of the object at pointer stands for leaving the member out.
// In a body it does not where "" is a valid value, since that is how an update clears a text.
func (s *schema) meansAbsent(name, pointer string) bool {
	if pointer == "/params" || pointer == "" && name != "key" && name != "body" {
		return true
	}
	property := s.Properties[name]
	return property != nil && !slices.Contains(s.Required, name) && !property.allowsEmptyText()
}

type member struct {
	name  string
	value json.RawMessage
}

// membersOf lists an object's members in order, repeated names included. It gives nothing for any other value.
// The values are parts of the object, since a body may be large and is gone through once for each level above it.
func membersOf(object json.RawMessage) []member {
	dec := jsontext.NewDecoder(bytes.NewBuffer(object), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if dec.PeekKind() != '{' {
		return nil
	}
	_, _ = dec.ReadToken() // it is that brace
	var members []member
	for dec.PeekKind() == '"' {
		token, err := dec.ReadToken()
		if err != nil {
			return nil
		}
		name := token.String()
		value, err := dec.ReadValue()
		if err != nil {
			return nil
		}
		end := int(dec.InputOffset())
		members = append(members, member{name, object[end-len(value) : end]})
	}
	return members
}
