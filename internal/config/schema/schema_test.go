package schema

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task/canon"
)

func parse(t *testing.T, text string) any {
	t.Helper()
	value, err := canon.ParseLenient([]byte(text), 1000)
	if err != nil {
		t.Fatalf("%v: %.200s", err, text)
	}
	return value
}

func compile(t *testing.T, text string) *Schema {
	t.Helper()
	s, err := Compile(parse(t, text))
	if err != nil {
		t.Fatalf("%v: %s", err, text)
	}
	return s
}

// richText is a tree of eight kinds of node, as editors have them.
func richText(t *testing.T) *Schema {
	var kinds []string
	for kind := range strings.FieldsSeq("doc paragraph heading quote panel list item text") {
		kinds = append(kinds, `{"type": "object", "required": ["type"], "properties": {"type": {"const": "`+kind+`"}, "content": {"type": "array", "items": {"$ref": "#"}}}}`)
	}
	return compile(t, `{"oneOf": [`+strings.Join(kinds, ",")+`]}`)
}

func nested(depth int, inner string) string {
	return strings.Repeat(`{"type":"list","content":[`, depth) + inner + strings.Repeat("]}", depth)
}

func TestRecursiveAlternativesTakeStepsInProportion(t *testing.T) {
	t.Parallel()
	s, leaf := richText(t), `{"type":"text"}`
	branch := nested(5, leaf) + ","
	for name, body := range map[string]string{
		"deep": nested(30, leaf),
		"wide": nested(20, strings.Repeat(branch, wire.MaxIntentBytes/len(branch))+leaf),
		"flat": nested(1, strings.Repeat(leaf+",", wire.MaxIntentBytes/len(leaf))+leaf),
	} {
		c := &checker{Schema: s}
		if fits := c.fits(s.root, visit{value: parse(t, body)}); !fits || c.steps > 10*len(body) || c.steps > maxSteps/2 {
			t.Errorf("%s: fits %t, after %d steps for %d bytes", name, fits, c.steps, len(body))
		}
	}
	err := s.Check("body", parse(t, nested(8, `{"type":"txet"}`)))
	if want := "body" + strings.Repeat("/content/0", 8) + "/type: value must be 'doc'"; !strings.HasPrefix(fmt.Sprint(err), want) {
		t.Errorf("got %v, want it to begin with %s", err, want)
	}
	if s.Check("body", parse(t, nested(30, `{}`))) == nil {
		t.Error("a deep fault was not found")
	}
}

func TestManyFaultsAreNotAllKept(t *testing.T) {
	t.Parallel()
	s := compile(t, `{"items": {"anyOf": [{"type": "string"}, {"type": "object"}]}}`)
	c := &checker{Schema: s}
	c.apply(s.root, visit{value: parse(t, "["+strings.Repeat("0,", 100_000)+"0]"), explain: true})
	if len(c.faults) != maxFaults || !strings.HasSuffix(describe("body", c.faults).Error(), "; and more") {
		t.Errorf("%d faults: %v", len(c.faults), describe("body", c.faults))
	}
}

func TestSchemaThatDoublesItsWorkMeetsTheLimit(t *testing.T) {
	t.Parallel()
	defs := []string{`"d40": {}`}
	for i := range 40 {
		defs = append(defs, fmt.Sprintf(`"d%d": {"allOf": [{"$ref": "#/$defs/d%d"}, {"$ref": "#/$defs/d%[2]d"}]}`, i, i+1))
	}
	s := compile(t, `{"not": {"$ref": "#/$defs/d0"}, "$defs": {`+strings.Join(defs, ", ")+`}}`)
	if err := s.Check("body", strings.Repeat("x", 10_000)); !strings.Contains(fmt.Sprint(err), "limit") {
		t.Errorf("got %v", err)
	}
}

// generator makes small schemas and values from so few names that they often meet.
type generator struct {
	*rand.Rand
	draft7 bool
}

func (g generator) pick(from ...any) any { return from[g.IntN(len(from))] }
func (g generator) name() string         { return g.pick("a", "b", "c").(string) }

func (g generator) value(depth int) any {
	object, array := map[string]any{}, []any{}
	for range min(depth, 1) * g.IntN(4) {
		item := g.value(depth - 1)
		object[g.name()], array = item, append(array, item)
	}
	return g.pick(object, object, array, array, g.name(), json.Number(fmt.Sprint(g.IntN(3))), nil)
}

// schema refers to the root only from within a value, where that makes no cycle.
func (g generator) schema(depth int, within bool) any {
	if depth == 0 {
		leaves := []any{
			true, false, map[string]any{"type": g.pick("object", "array", "string", "integer")}, map[string]any{"const": g.name()},
			map[string]any{"required": []any{g.name()}}, map[string]any{"minItems": 2}, map[string]any{"properties": map[string]any{g.name(): true}},
		}
		if within {
			leaves = append(leaves, map[string]any{"$ref": "#"}, map[string]any{"$ref": "#/$defs/d"})
		}
		return g.pick(leaves...)
	}
	same, inner := func() any { return g.schema(g.IntN(depth), within) }, func() any { return g.schema(g.IntN(depth), true) }
	s := map[string]any{}
	for range 1 + g.IntN(3) {
		keyword := g.pick("allOf", "anyOf", "oneOf", "not", "if", "properties", "patternProperties", "additionalProperties", "propertyNames",
			"dependencies", "dependentSchemas", "items", "prefixItems", "contains", "unevaluatedProperties", "unevaluatedItems").(string)
		switch keyword {
		case "allOf", "anyOf", "oneOf":
			s[keyword] = []any{same(), same()}
		case "not":
			s[keyword] = same()
		case "if":
			s["if"], s["then"], s["else"] = same(), same(), same()
		case "properties", "patternProperties":
			s[keyword] = map[string]any{g.name(): inner(), g.name(): inner()}
		case "dependencies":
			s[keyword] = map[string]any{g.name(): same(), g.name(): []any{g.name()}}
		case "dependentSchemas":
			s[keyword] = map[string]any{g.name(): same()}
		case "prefixItems":
			s[keyword] = []any{inner()}
			if g.draft7 {
				s["items"], s["additionalItems"] = s[keyword], inner()
			}
		case "contains":
			s[keyword], s[g.pick("minContains", "maxContains", "unknown").(string)] = inner(), g.IntN(3)
		default:
			s[keyword] = inner()
		}
	}
	return s
}

func TestCheckAgreesWithTheLibrary(t *testing.T) {
	t.Parallel()
	outcomes := map[bool]int{}
	for seed := range uint64(600) {
		g := generator{rand.New(rand.NewPCG(seed, 1)), seed%3 == 0}
		document := g.schema(3, false).(map[string]any)
		document["$defs"] = map[string]any{"d": g.schema(2, false)}
		if g.draft7 {
			document["$schema"] = "http://json-schema.org/draft-07/schema#"
		} else if seed%3 == 1 {
			document["$ref"] = "#/$defs/d"
		}
		text := string(canon.Append(nil, document))
		s := compile(t, text)
		for range 20 {
			body := string(canon.Append(nil, g.value(3)))
			value := parse(t, body)
			got, want := s.Check("body", value), s.root.Validate(value)
			if (got == nil) != (want == nil) || strings.Contains(fmt.Sprint(got), "too large") {
				t.Fatalf("seed %d: %s under %s\ngot %v\nwant %v", seed, body, text, got, want)
			}
			outcomes[got == nil]++
		}
	}
	if min(outcomes[true], outcomes[false]) < 2000 {
		t.Errorf("the values are too one-sided: %v", outcomes)
	}
}
