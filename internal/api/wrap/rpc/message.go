// Package rpc reads and edits JSON-RPC messages without encoding them again. An SDK would drop the members
// that it does not know and round large numbers, which a relay must not.
package rpc

import (
	"bytes"
	"encoding/json"
	"errors"
	"strconv"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/writeproof/writeproof/internal/task/canon"
)

// The error codes of JSON-RPC that a relay gives itself.
const (
	ParseError    = -32700
	InternalError = -32603
)

// lenient reads JSON as the SDKs do: names are case-sensitive, and the last of two equal names counts.
var lenient = jsonv2.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// Message is a request, a notification or a reply. It is never changed.
type Message struct {
	// Raw is the message as it arrived, on one line. The other fields are parts of it.
	Raw                       []byte
	Method                    string
	ID, Params, Result, Error json.RawMessage
}

var errNotMessage = errors.New("it is not a JSON-RPC message")

// Parse reads one message.
func Parse(raw []byte) (*Message, error) {
	m := &Message{Raw: raw}
	found, err := members(raw)
	for _, member := range found {
		value := raw[member.start:member.end]
		switch member.name {
		case "method":
			m.Method = Text(value)
		case "id":
			m.ID = value
		case "params":
			m.Params = value
		case "result":
			m.Result = value
		case "error":
			m.Error = value
		}
	}
	if IsNull(m.Error) {
		m.Error = nil // some servers send both members
	}
	isReply := m.ID != nil && m.Result != nil || m.Error != nil && (m.ID != nil || Get(raw, "jsonrpc") != nil)
	if err == nil && m.Method == "" && !isReply {
		err = errNotMessage
	}
	return m, err
}

// ParseAll reads a message, or a batch of them.
func ParseAll(raw []byte) (messages []*Message, isBatch bool, err error) {
	items := []json.RawMessage{raw}
	isBatch = bytes.HasPrefix(raw, []byte("["))
	if isBatch {
		items = Items(raw)
	}
	if len(items) == 0 {
		return nil, isBatch, errNotMessage
	}
	for _, item := range items {
		m, err := Parse(item)
		if err != nil {
			return nil, isBatch, err
		}
		messages = append(messages, m)
	}
	return messages, isBatch, nil
}

// IsRequest reports whether the message asks for a reply.
func (m *Message) IsRequest() bool { return m.Method != "" && m.ID != nil }

// IsReply reports whether the message is a result or an error.
func (m *Message) IsReply() bool { return m.Method == "" }

// With gives a copy that has another value at a path of member names.
func (m *Message) With(value json.RawMessage, path ...string) *Message {
	changed, _ := Parse(Set(m.Raw, value, path...)) // both parts are valid JSON
	return changed
}

// WithID gives the message under another id. It is the same message if that is its id.
func (m *Message) WithID(id json.RawMessage) *Message {
	if m.ID != nil && KeyOf(m.ID) == KeyOf(id) {
		return m
	}
	return m.With(id, "id")
}

// Key stands for an id in a map. Two spellings of one id have the same key.
type Key string

// KeyOf gives the key of a request's id.
func KeyOf(id json.RawMessage) Key {
	switch jsontext.Value(id).Kind() {
	case '"':
		return Key(strconv.Quote(Text(id)))
	case '0':
		return Key(canon.Number(string(id)))
	}
	return Key(id)
}

type envelope struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id,omitzero"`
	Method  string          `json:"method,omitzero"`
	Params  json.RawMessage `json:"params,omitzero"`
	Result  json.RawMessage `json:"result,omitzero"`
	Error   *wireError      `json:"error,omitzero"`
}

type wireError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (e envelope) message() *Message {
	e.Version = "2.0"
	m, _ := Parse(Marshal(e)) // it has just been encoded
	return m
}

// NewRequest makes a request, or a notification if the id is nil.
func NewRequest(id json.RawMessage, method string, params json.RawMessage) *Message {
	return envelope{ID: id, Method: method, Params: params}.message()
}

// NewResult makes a reply.
func NewResult(id, result json.RawMessage) *Message {
	return envelope{ID: id, Result: result}.message()
}

// NewError makes a reply that is an error.
func NewError(id json.RawMessage, code int, text string) *Message {
	return envelope{ID: id, Error: &wireError{code, text}}.message()
}
