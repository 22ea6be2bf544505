package target

import (
	"encoding/json"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/config/expr"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/canon"
)

const (
	maxDiffs     = 16
	maxDiffBytes = 1024
)

// side is one field's value in what was sent, or in the remote resource.
type side struct {
	value   any
	present bool
	err     error
}

func readSide(e, normalize *expr.Expr, input any, vars *expr.Vars) (s side) {
	if s.value, s.present, s.err = e.Field(input, vars); s.value != nil && normalize != nil {
		normal, err := normalize.One(s.value, vars)
		if s.err = err; err == nil {
			s.value = normal
		}
	}
	return s
}

// item describes a remote resource: how it compares with what was sent, and its result.
func (w *Write) item(k strategies.Known, resource wire.Resource, remote any, vars expr.Vars) strategies.Item {
	w.noteRemote(remote, &vars)
	return strategies.Item{Resource: resource, Comparison: w.compare(k, remote, &vars), Result: w.result(remote, vars)}
}

// compare compares a remote resource with the body as it was sent.
func (w *Write) compare(k strategies.Known, remote any, vars *expr.Vars) task.Comparison {
	result := task.Comparison{Content: wire.Unverified}
	if w.op.Kind == task.Delete && len(w.op.Compare) == 0 {
		return result
	}
	r, err := w.renderWrite(k)
	var read []expr.Path
	sentFields, foundFields := map[string]any{}, map[string]any{}
	for _, f := range w.op.Compare {
		sent := side{err: err}
		if err == nil {
			sent = readSide(f.Sent, f.Normalize, r.value, vars)
		}
		if !sent.present && sent.err == nil {
			result.Skipped = append(result.Skipped, f.Name)
			continue
		}
		found, shown := readRemote(f, sent.value, remote, vars)
		if !shown {
			continue
		}
		result.Compared, read = append(result.Compared, f.Name), append(read, f.Reads...)
		// A field that cannot be compared counts on one side only, so that the digests differ too.
		sentFields[f.Name] = sent.value
		if found.present && found.err == nil && sent.err == nil {
			foundFields[f.Name] = found.value
		}
		var note string
		switch {
		case sent.err != nil:
			note = "what was sent could not be compared: " + expr.Cause(sent.err)
		case found.err != nil:
			note = "the remote value could not be compared: " + expr.Cause(found.err)
		case !found.present:
			note = "the remote resource lacks this field"
		case w.equal(sent.value, found.value):
			sentFields[f.Name] = found.value // a form's "500" is 500, and a match has equal digests
			continue
		}
		if len(result.Diff) < maxDiffs {
			shown, shownVars := w.client.redacted(remote, *vars)
			result.Diff = append(result.Diff, w.client.difference(f.Name, sent.value, readSide(f.Remote, f.Normalize, shown, shownVars).value, note))
		}
	}
	if err == nil && w.op.Kind != task.Delete {
		result.Unchecked = append(w.client.unchecked(r.value, read), w.uncheckedQuery()...)
	}
	if len(result.Compared) == 0 {
		return result
	}
	result.Basis = w.basis()
	digest := canon.Sum(sentFields)
	result.Content, result.Digest = wire.Match, wire.Digest{Sent: digest, Found: digest}
	if len(result.Diff) > 0 {
		result.Content, result.Digest.Found = wire.Mismatch, canon.Sum(foundFields)
	}
	return result
}

// difference shows both values, cut so that the first place where they differ is in view.
func (c *Client) difference(field string, sent, found any, note string) wire.Difference {
	a, b := c.shown(sent), c.shown(found)
	if a == b && note == "" && expr.TypeOf(sent) == expr.TypeOf(found) {
		note = "the values differ in a part that is redacted"
	}
	same := 0
	for same < len(a) && same < len(b) && a[same] == b[same] {
		same++
	}
	from := max(0, same-maxDiffBytes/4)
	return wire.Difference{Field: field, Sent: diffValue(sent, a, from), Found: diffValue(found, b, from), Note: c.clean(note, maxDetail)}
}

// shown is a string's text, or another value's JSON, without secrets.
func (c *Client) shown(value any) string {
	text, isString := value.(string)
	if !isString {
		text = string(canon.Append(nil, value))
	}
	return c.target.Secrets.Redact(text)
}

// diffValue keeps a short value's type. A value that is cut becomes a string.
func diffValue(value any, text string, from int) json.RawMessage {
	if _, isString := value.(string); !isString && len(text) <= maxDiffBytes && json.Valid([]byte(text)) {
		return json.RawMessage(text)
	}
	return canon.Append(nil, excerpt(text, from, maxDiffBytes))
}
