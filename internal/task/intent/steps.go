package intent

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task/canon"
)

// Copy is one member of "from": a value that is taken from the final verdict of an earlier task.
type Copy struct {
	// Place is a JSON Pointer into the intent.
	Place string
	wire.Source
}

// Dependencies returns the keys of After and From, each once.
func (in *Intent) Dependencies() []string {
	var keys []string
	add := func(key string) {
		if !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	for _, key := range in.After {
		add(key)
	}
	for _, c := range in.From {
		add(c.Key)
	}
	return keys
}

// Unfilled reports whether the intent still lacks the values of From. It cannot be checked against a
// profile until it has them.
func (in *Intent) Unfilled() bool { return len(in.From) > 0 && in.written == nil }

func (in *Intent) setAfter(value any) error {
	keys, ok := value.([]any)
	if !ok && value != nil {
		return errors.New(`"after" must be an array of keys`)
	} else if len(keys) > wire.MaxDependencies {
		return fmt.Errorf(`"after" has %d keys, and the limit is %d`, len(keys), wire.MaxDependencies)
	}
	for _, item := range keys {
		key, _ := item.(string)
		if key == "" || len(key) > wire.MaxKeyBytes {
			return fmt.Errorf(`each item of "after" must be a key: a string of 1 to %d bytes`, wire.MaxKeyBytes)
		}
		in.After = append(in.After, key)
	}
	return nil
}

func (in *Intent) setFrom(value any) error {
	members, ok := value.(map[string]any)
	if !ok && value != nil {
		return errors.New(`"from" must be an object, such as {"/params/id": {"key": "draft", "path": "/resource/id"}}`)
	} else if len(members) > wire.MaxDependencies {
		return fmt.Errorf(`"from" has %d values, and the limit is %d`, len(members), wire.MaxDependencies)
	}
	// Shorter places come first, so that an array's item 9 is appended before its item 10.
	byLength := func(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) }
	for _, place := range slices.SortedFunc(maps.Keys(members), byLength) {
		source, _ := members[place].(map[string]any)
		key, _ := source["key"].(string)
		path, hasPath := source["path"].(string)
		if key == "" || len(key) > wire.MaxKeyBytes || !hasPath || len(source) != 2 {
			return fmt.Errorf(`in "from", %.64q must have a "key" of 1 to %d bytes, a "path", and nothing else`, place, wire.MaxKeyBytes)
		} else if _, err := splitPointer(path); err != nil {
			return fmt.Errorf(`in "from", the path %.64q %w`, path, err)
		}
		in.From = append(in.From, Copy{place, wire.Source{Key: key, Path: path}})
	}
	return nil
}

// checkSteps checks After and From against the rest of the intent.
func (in *Intent) checkSteps() error {
	if slices.Contains(in.After, in.Key) {
		return errors.New(`"after" names the intent's own key`)
	}
	if slices.ContainsFunc(in.From, func(c Copy) bool { return c.Key == in.Key }) {
		return errors.New(`"from" names the intent's own key`)
	}
	if len(in.From) == 0 {
		return nil
	}
	_, err := in.place(func(Copy) any { return "" })
	return err
}

// place returns the intent's body, params and if_match, with a value at each place of From.
func (in *Intent) place(valueFor func(Copy) any) (map[string]any, error) {
	fields := map[string]any{"body": in.Body}
	if in.Params != nil {
		fields["params"] = in.Params
	}
	if in.IfMatch != "" {
		fields["if_match"] = in.IfMatch
	}
	var filled any = fields
	for _, c := range in.From {
		tokens, err := splitPointer(c.Place)
		switch {
		case err != nil:
		case tokens[0] == "body" && len(tokens) > wire.MaxIntentDepth:
			err = fmt.Errorf("nests deeper than the limit of %d levels", wire.MaxIntentDepth)
		case tokens[0] == "body", tokens[0] == "params" && len(tokens) == 2, c.Place == "/if_match":
			filled, err = withValueAt(filled, tokens, valueFor(c))
		default:
			err = errors.New("must be /if_match, /params/NAME, or a place in /body")
		}
		if err != nil {
			return nil, fmt.Errorf(`in "from", %.64q %w`, c.Place, err)
		}
	}
	return filled.(map[string]any), nil
}

// Take returns the JSON at the copy's path in a verdict, or nil if there is nothing there but null.
func (c Copy) Take(v wire.Verdict) []byte {
	tokens, _ := splitPointer(c.Path) // Parse has checked it
	if value := valueAt(decode(encode(v)), tokens); value != nil {
		return encode(value)
	}
	return nil
}

// CheckSize fails if the intent with these values would be larger than an intent may be.
func (in *Intent) CheckSize(values map[string][]byte) error {
	size := len(in.Raw)
	for _, value := range values {
		size += len(value)
	}
	if size > wire.MaxIntentBytes {
		return fmt.Errorf(`with the values of "from" the intent has %d bytes, and the limit is %d (512 KiB)`, size, wire.MaxIntentBytes)
	}
	return nil
}

// Fill returns the intent with its values, which are JSON by place. The result keeps the Raw and the
// fingerprint of the intent as it was written. The error says why the values make it invalid.
func (in *Intent) Fill(values map[string][]byte) (*Intent, error) {
	if !in.Unfilled() {
		return in, nil
	}
	fields, err := in.place(func(c Copy) any {
		value := decode(values[c.Place])
		if number, ok := value.(json.Number); ok && c.Place == "/if_match" {
			return number.String()
		}
		return value
	})
	if err != nil {
		return nil, err
	}
	// Read as an intent, the filled fields get every check that written ones do.
	var read Intent
	if err := read.read(encode(fields), false); err != nil {
		return nil, fmt.Errorf(`with the values of "from", %w`, err)
	}
	filled := *in
	filled.written, filled.IfMatch, filled.Params, filled.RawParams = in, read.IfMatch, read.Params, read.RawParams
	if slices.ContainsFunc(in.From, func(c Copy) bool { return strings.HasPrefix(c.Place, "/body") }) {
		filled.Body, filled.RawBody = read.Body, read.RawBody
	}
	return &filled, nil
}

// Effective is the intent as JSON for people to read: Raw, but with the values in place of "from" once
// it has them.
func (in *Intent) Effective() []byte {
	if in.written == nil {
		return in.Raw
	}
	fields, _ := decode(bytes.TrimPrefix(in.Raw, []byte("\uFEFF"))).(map[string]any)
	delete(fields, "from")
	for name, raw := range map[string]json.RawMessage{"body": in.RawBody, "params": in.RawParams} {
		if raw != nil {
			fields[name] = raw
		}
	}
	if in.IfMatch != "" {
		fields["if_match"] = in.IfMatch
	}
	return encode(fields)
}

// ContentDigest is the same for intents that ask for the same write, whatever their keys.
func (in *Intent) ContentDigest() string {
	params := in.Params
	if params == nil {
		params = map[string]any{}
	}
	return canon.Sum([]any{in.Operation, params, in.Body})
}

// encode keeps each number as it was spelled, which the canonical form does not. It escapes only what JSON
// requires, so that text takes no more bytes than it did in the intent.
func encode(value any) []byte {
	text, _ := json.Marshal(value) // a verdict and a decoded value always encode
	formatted := jsontext.Value(text)
	_ = formatted.Format(jsontext.AllowDuplicateNames(true)) // it is valid JSON
	return formatted
}

func decode(data []byte) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	_ = decoder.Decode(&value) // no JSON gives nil
	return value
}
