package schema

import (
	"maps"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// What the library goes through in about the time of one step.
const (
	bytesPerStep = 64
	textsPerStep = 32
)

// assertions is a schema without the keywords that apply other schemas.
type assertions struct {
	schema jsonschema.Schema
	// steps is what a check costs, whatever the value.
	steps int
}

func assertionsOf(s *jsonschema.Schema) *assertions {
	a := &assertions{schema: *s, steps: 1 + len(s.Required)/textsPerStep}
	own := &a.schema
	own.Ref, own.RecursiveRef, own.DynamicRef = nil, nil, nil
	own.Not, own.AllOf, own.AnyOf, own.OneOf, own.If = nil, nil, nil, nil, nil
	own.Properties, own.PatternProperties, own.AdditionalProperties, own.PropertyNames = nil, nil, nil, nil
	own.Items, own.AdditionalItems, own.PrefixItems, own.Items2020, own.Contains = nil, nil, nil, nil, nil
	own.DependentSchemas, own.UnevaluatedProperties, own.UnevaluatedItems = nil, nil, nil
	own.Dependencies = maps.Clone(s.Dependencies)
	maps.DeleteFunc(own.Dependencies, func(_ string, dependent any) bool {
		_, isSchema := dependent.(*jsonschema.Schema)
		return isSchema
	})
	if s.Enum != nil {
		a.steps += len(s.Enum.Values) / textsPerStep
		for _, value := range s.Enum.Values {
			if _, isText := value.(string); !isText {
				a.steps++ // numbers are compared as exact fractions
			}
		}
	}
	return a
}

// assert has the library judge the keywords that are about the value itself.
func (c *checker) assert(s *jsonschema.Schema, v visit) bool {
	known, ok := c.assertions.Load(s)
	if !ok {
		known, _ = c.assertions.LoadOrStore(s, assertionsOf(s))
	}
	a := known.(*assertions)
	c.steps += a.steps + stepsFor(s, v.value)
	if c.stops(v, true) {
		return false
	}
	err := a.schema.Validate(v.value)
	if err != nil && v.explain {
		for _, fault := range faultsOf(err) {
			c.fail(v, fault.ErrorKind)
		}
	}
	return err == nil
}

// stepsFor is what a value's size adds to the cost of its assertions.
func stepsFor(s *jsonschema.Schema, value any) int {
	switch value := value.(type) {
	case string:
		return len(value) / bytesPerStep
	case map[string]any:
		return len(value) / textsPerStep
	case []any:
		if s.UniqueItems {
			return len(value)
		}
	}
	return 0
}
