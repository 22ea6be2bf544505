package intent

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task/canon"
)

const fieldNames = "key, user, operation, body, params, if_match, approval, expires_at, metadata, after, from, allow_duplicate and keep_response"

// Parse reads an intent. Its error names the cause, for the agent to read. Even then the intent is
// not nil: it holds the bytes and the fields that could be read, so that a verdict can name the key.
func Parse(data []byte) (*Intent, error) { return parse(data, len(data) > limitOf(data)) }

// ParseFor is Parse for an intent whose user may be named beside it, as in a header. The result has that
// user, in its Raw too. An intent that names another is invalid.
func ParseFor(user string, data []byte) (*Intent, error) {
	in, err := Parse(data)
	switch {
	case user == "" || in.User == user:
		return in, err
	case in.User != "":
		return in, errors.New(`its "user" is not the one that the request names`)
	case err != nil:
		in.User = user
		return in, err
	}
	return Parse(WithField(data, "user", user))
}

// ParseStored is Parse for the intent in a task's record, which may have any size. In format 2, the
// params of a finished task could grow past the limit as the values of "from" were put in.
func ParseStored(data []byte) (*Intent, error) { return parse(data, false) }

func parse(data []byte, tooBig bool) (*Intent, error) {
	in := &Intent{Raw: data}
	err := in.read(bytes.TrimPrefix(data, []byte("\uFEFF")), tooBig)
	if err != nil && in.User == "" {
		in.User = userOfBroken(data)
	}
	switch {
	case tooBig:
		return in, fmt.Errorf("the intent has %d bytes, and the limit is %d (512 KiB)", len(data), wire.MaxIntentBytes)
	case err != nil:
		return in, err
	case in.Key == "":
		return in, errors.New(`"key" is missing: give this write a name of 1 to 255 bytes`)
	case in.Operation == "":
		return in, errors.New(`"operation" is missing: name one of the target's operations`)
	case in.Call != nil && len(in.Dependencies()) > 0:
		return in, errCallByAgent
	}
	return in, in.checkSteps()
}

// read goes on after a field that is wrong, since the key may come later, and returns the first fault.
func (in *Intent) read(data []byte, keyOnly bool) error {
	dec := jsontext.NewDecoder(bytes.NewBuffer(data))
	if token, err := dec.ReadToken(); err != nil {
		return syntax(err)
	} else if token.Kind() != '{' {
		return errors.New("an intent is one JSON object")
	}
	var fault error
	for dec.PeekKind() != '}' {
		token, err := dec.ReadToken()
		if err != nil {
			return syntax(err)
		}
		name, start := token.String(), dec.InputOffset()
		var value any
		if keyOnly && name != "key" && name != "user" {
			err = dec.SkipValue()
		} else {
			value, err = canon.Read(dec, wire.MaxIntentDepth)
		}
		if err != nil {
			return fmt.Errorf("in %.64q: %w", name, syntax(err))
		}
		raw := bytes.TrimLeft(data[start:dec.InputOffset()], ": \t\r\n")
		if err := in.set(name, value, raw); fault == nil {
			fault = err
		}
	}
	if _, err := dec.ReadToken(); err != nil {
		return syntax(err)
	}
	if _, err := dec.ReadToken(); !errors.Is(err, io.EOF) {
		return errors.New("there is more after the intent's closing brace: a message holds one intent")
	}
	return fault
}

func syntax(err error) error {
	bad, ok := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case errors.Is(err, io.EOF):
		return errors.New("the intent is empty")
	case !ok:
		return err
	case errors.Is(err, jsontext.ErrDuplicateName):
		return fmt.Errorf("the field %.64q is repeated", bad.JSONPointer.LastToken())
	default:
		return fmt.Errorf("not valid JSON at byte %d: %.200w", bad.ByteOffset, bad.Err)
	}
}

func (in *Intent) set(name string, value any, raw []byte) (err error) {
	switch name {
	case "key":
		in.Key, err = text(name, value, wire.MaxKeyBytes)
	case "user":
		in.User, err = text(name, value, wire.MaxUserBytes)
	case "operation":
		in.Operation, err = text(name, value, wire.MaxKeyBytes)
	case "if_match":
		in.IfMatch, err = text(name, value, maxVersionBytes)
	case "body":
		if value != nil {
			in.Body, in.RawBody = value, raw
		}
	case "params":
		err = in.setParams(value, raw)
	case "approval":
		in.Approval, err = boolean(name, value)
	case "after":
		err = in.setAfter(value)
	case "from":
		err = in.setFrom(value)
	case "allow_duplicate":
		in.AllowDuplicate, err = boolean(name, value)
	case "keep_response":
		in.KeepResponse, err = boolean(name, value)
	case "call":
		err = in.setCall(raw)
	case "expires_at":
		err = in.setExpiry(value)
	case "metadata":
		err = in.setMetadata(value, raw)
	default:
		err = fmt.Errorf("unknown field %.64q: an intent has %s", name, fieldNames)
	}
	return err
}

// maxVersionBytes keeps if_match within what servers accept in a header.
const maxVersionBytes = 4096

func text(name string, value any, limit int) (string, error) {
	s, ok := value.(string)
	switch {
	case value == nil:
		return "", nil
	case !ok:
		return "", fmt.Errorf("%q must be a string", name)
	case s == "" || len(s) > limit:
		return "", fmt.Errorf("%q has %d bytes, and must have 1 to %d", name, len(s), limit)
	}
	return s, nil
}

func boolean(name string, value any) (bool, error) {
	b, ok := value.(bool)
	if !ok && value != nil {
		return false, fmt.Errorf("%q must be true or false", name)
	}
	return b, nil
}

func (in *Intent) setParams(value any, raw []byte) error {
	if value == nil {
		return nil
	}
	params, ok := value.(map[string]any)
	if !ok {
		return errors.New(`"params" must be an object of strings and numbers`)
	}
	for _, name := range slices.Sorted(maps.Keys(params)) {
		items, isArray := params[name].([]any)
		if !isArray {
			items = []any{params[name]}
		}
		for _, item := range items {
			switch item.(type) {
			case string, json.Number:
			default:
				return fmt.Errorf(`%.64q in "params" must be a string or a number, or an array of them`, name)
			}
		}
	}
	in.Params, in.RawParams = params, raw
	return nil
}

func (in *Intent) setExpiry(value any) error {
	if value == nil {
		return nil
	}
	s, _ := value.(string)
	// RFC 3339 allows lower case, and a space for the T.
	at, err := time.Parse(time.RFC3339, strings.Replace(strings.ToUpper(s), " ", "T", 1))
	if err != nil {
		return fmt.Errorf(`"expires_at" is %.64s, and must be an RFC 3339 time with a zone, such as "2026-01-05T10:00:00Z"`, canon.Append(nil, value))
	}
	in.ExpiresAt = at
	if at.IsZero() {
		in.ExpiresAt = at.Add(1) // the zero time would mean "never"
	}
	return nil
}

func (in *Intent) setMetadata(value any, raw []byte) error {
	if value == nil {
		return nil
	}
	if _, ok := value.(map[string]any); !ok {
		return errors.New(`"metadata" must be an object`)
	}
	compact := jsontext.Value(raw).Clone()
	if err := compact.Compact(); err != nil {
		return err
	}
	if len(compact) > wire.MaxMetadataBytes {
		return fmt.Errorf(`"metadata" has %d bytes, and the limit is %d (4 KiB)`, len(compact), wire.MaxMetadataBytes)
	}
	in.RawMetadata = json.RawMessage(compact)
	return nil
}
