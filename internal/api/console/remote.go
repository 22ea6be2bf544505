package console

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/api/report"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/service/operators"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/canon"
)

// mostDifferences is how many fields a verdict's diff holds.
const mostDifferences = 16

// comparison is two versions of a resource, field by field.
type comparison struct {
	Title, Left, Right string
	Fields             []fieldDiff
	// Same names the fields that do not differ, and Unchecked those that are sent and cannot be shown here.
	Same, Unchecked []string
	// Notes say what the reader must know to trust it.
	Notes []string
	// Holds is the whole resource, which a delete would remove.
	Holds string
	// AtRisk is the whole resource, of which an update may remove what it does not send.
	AtRisk string
}

func (c *comparison) note(format string, args ...any) {
	c.Notes = append(c.Notes, fmt.Sprintf(format, args...))
}

// change shows what an update or a delete would do to what the target holds now.
func change(ctx context.Context, b *operators.Preview) (*comparison, wire.Resource) {
	shown := &comparison{Title: "What will change", Left: "At the target now", Right: "After this write"}
	now, err := b.Read(ctx, "")
	switch {
	case err != nil:
		shown.note("What the target holds now could not be read: %s.", plainError(err))
		return shown, wire.Resource{}
	case now == nil:
		shown.note("The target has no such resource now.")
		return shown, wire.Resource{}
	case b.Intent.IfMatch != "" && now.Resource.Version != "" && b.Intent.IfMatch != now.Resource.Version:
		shown.note("The agent worked from version %s, and the target now holds %s. Expect a conflict.", b.Intent.IfMatch, now.Resource.Version)
	case b.Intent.IfMatch == "":
		shown.note("The intent has no if_match. If the resource changes after you loaded this page, the write waits for approval again.")
	}
	if b.Plan.Kind == task.Delete {
		shown.Title, shown.Holds = "What will be deleted", pretty(redacted(b, now.Value))
		return shown, now.Resource
	}
	for _, d := range uncut(b, now) {
		sent, found := sides(d)
		shown.Fields = append(shown.Fields, diffField(d.Field, d.Note, found, sent))
	}
	shown.nameSame(now.Comparison.Compared, now.Comparison.Diff)
	shown.addUnchecked(b, now)
	if b.MayClear() {
		shown.note("%s The whole resource is below.", report.MayClear)
		shown.AtRisk = pretty(redacted(b, now.Value))
	}
	return shown, now.Resource
}

// addUnchecked adds the members of the body that no compare field reads. The profile does not say where
// the target keeps them, so each is put beside the resource's member of the same name.
func (c *comparison) addUnchecked(b *operators.Preview, now *operators.Remote) {
	body := b.Intent.Body
	if request, err := b.Request(); err == nil {
		if sent, err := canon.ParseLenient([]byte(request.Body), wire.MaxIntentDepth); err == nil {
			body = sent
		}
	}
	for _, path := range now.Comparison.Unchecked {
		sent, known := member(body, path)
		found, held := member(now.Value, path)
		switch {
		case !known:
			c.Unchecked = append(c.Unchecked, path)
		case held && canon.Equal(sent, found):
			c.Same = append(c.Same, path)
		case held:
			after, before := sides(wire.Difference{Sent: redacted(b, sent), Found: redacted(b, found)})
			c.Fields = append(c.Fields, diffField(path, "not checked after the write", before, after))
		default:
			c.Fields = append(c.Fields, diffField(path, "the target does not show this field, and it is not checked after the write", side{absent: true}, jsonSide(redacted(b, sent))))
		}
	}
}

// member finds a value by its dotted path. A name may have dots of its own.
func member(value any, path string) (found any, ok bool) {
	for end := len(path); end > 0; end = strings.LastIndexByte(path[:end], '.') {
		switch value := value.(type) {
		case map[string]any:
			found, ok = value[path[:end]]
		case []any:
			i, err := strconv.Atoi(path[:end])
			ok = err == nil && i >= 0 && i < len(value)
			if ok {
				found = value[i]
			}
		}
		if ok && end < len(path) {
			found, ok = member(found, path[end+1:])
		}
		if ok {
			return found, true
		}
	}
	return nil, false
}

func redacted(b *operators.Preview, value any) json.RawMessage {
	return []byte(b.Secrets.Redact(string(canon.Append(nil, value))))
}

// refusedDiff shows how the resource that a person named differs from the intent.
func refusedDiff(refusal *task.Refusal) *comparison {
	shown := &comparison{Title: "Why that resource was refused", Left: "Sent", Right: "In the resource that was named", Notes: []string{refusal.Reason}}
	shown.addDiff(refusal.Diff)
	return shown
}

func (c *comparison) addDiff(diff []wire.Difference) {
	for _, d := range diff {
		sent, found := sides(d)
		c.Fields = append(c.Fields, diffField(d.Field, d.Note, sent, found))
	}
}

// mismatch shows what was sent beside what was found. A record keeps only a part of a long value, so the
// resource is read again, and shown whole if it is still as the worker saw it. The preview may be nil.
func mismatch(ctx context.Context, k service.Item, b *operators.Preview) *comparison {
	v := k.Verdict
	shown, diff := &comparison{Title: "What differs", Left: "Sent", Right: "Found"}, v.Diff
	if v.Sends == 0 {
		shown.Left = "In the intent"
	}
	shown.nameSame(v.Compared, v.Diff)
	if slices.ContainsFunc(diff, isCut) {
		var now *operators.Remote
		if b != nil {
			now, _ = b.Read(ctx, v.Resource.ID) // the record's diff stands in
		}
		switch {
		case now == nil:
			shown.note("Long values are cut to the place where they first differ.")
		case now.Comparison.Digest != v.Digest:
			shown.note("The resource has changed since the worker saw this. Long values are cut to the place where they first differed.")
		default:
			diff = uncut(b, now)
		}
	}
	shown.addDiff(diff)
	return shown
}

func isCut(d wire.Difference) bool { return strings.Contains(string(d.Sent)+string(d.Found), "…") }

// uncut gives a resource's differences with their whole values.
func uncut(b *operators.Preview, now *operators.Remote) []wire.Difference {
	sent, diff := b.SentFields(), slices.Clone(now.Comparison.Diff)
	for i, d := range diff {
		if isCut(d) {
			diff[i].Sent, diff[i].Found = redacted(b, sent[d.Field]), redacted(b, now.Fields[d.Field])
		}
	}
	return diff
}

// sides gives two strings as their text, and anything else as JSON, so that 1 and "1" can be told apart.
func sides(d wire.Difference) (sent, found side) {
	d = report.WithoutStandIns(d)
	var a, b *string
	if json.Unmarshal(d.Sent, &a) == nil && json.Unmarshal(d.Found, &b) == nil && a != nil && b != nil {
		return side{text: *a}, side{text: *b}
	}
	return jsonSide(d.Sent), jsonSide(d.Found)
}

func jsonSide(value json.RawMessage) side { return side{text: pretty(value), absent: len(value) == 0} }

func (c *comparison) nameSame(compared []string, diff []wire.Difference) {
	if len(diff) >= mostDifferences {
		c.note("A diff holds %d fields at most, so more may differ.", mostDifferences)
		return
	}
	c.Same = slices.DeleteFunc(slices.Clone(compared), func(name string) bool {
		return slices.ContainsFunc(diff, func(d wire.Difference) bool { return d.Field == name })
	})
}
