// Package schema checks JSON values against JSON Schemas, in bounded time and memory.
package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

const (
	// maxNumberSize bounds the characters and the exponent of a number that is validated against a schema.
	// The validator computes with exact fractions, and 1e999999999 has a billion digits.
	maxNumberSize = 1000
	// maxNamed is how many of a value's faults are named, and maxFaults how many are looked for.
	maxNamed, maxFaults = 5, 100
)

// Schema is a compiled JSON Schema. It is safe for concurrent use. A nil Schema allows any value.
type Schema struct {
	root *jsonschema.Schema
	// assertions maps each *jsonschema.Schema that has been used to its *assertions.
	assertions sync.Map
}

// Compile compiles a JSON value as a schema. It loads nothing from outside that value.
func Compile(document any) (*Schema, error) {
	if err := checkNumbers(document); err != nil {
		return nil, err
	}
	const location = "writeproof:///schema"
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft2020)
	compiler.UseLoader(jsonschema.SchemeURLLoader{}) // the default one reads files
	if err := compiler.AddResource(location, document); err != nil {
		return nil, err
	}
	root, err := compiler.Compile(location)
	if outside, ok := errors.AsType[*jsonschema.LoadURLError](err); ok {
		return nil, fmt.Errorf("it refers to %.200q, and nothing is loaded from outside it; put that part under $defs", outside.URL)
	}
	if invalid, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		if faults := faultsOf(invalid.Err); len(faults) > 0 {
			return nil, describe("schema", faults)
		}
	}
	if err != nil {
		return nil, err
	}
	return &Schema{root: root}, nil
}

// Check validates a value. The error calls the value by the given name.
func (s *Schema) Check(name string, value any) error {
	if s == nil {
		return nil
	}
	if err := checkNumbers(value); err != nil {
		return err
	}
	c := &checker{Schema: s}
	fits := c.fits(s.root, visit{value: value})
	if c.exhausted() {
		return fmt.Errorf("%s takes more than the limit of %d steps to check: make it smaller, or the schema simpler", name, maxSteps)
	}
	if fits {
		return nil
	}
	c.steps = 0
	c.apply(s.root, visit{value: value, explain: true})
	if len(c.faults) == 0 {
		return fmt.Errorf("%s: it is too large to find the fault in", name)
	}
	return describe(name, c.faults)
}

// faultsOf gives the innermost causes of a failed validation.
func faultsOf(err error) (faults []*jsonschema.ValidationError) {
	invalid, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return nil
	}
	if len(invalid.Causes) == 0 {
		return []*jsonschema.ValidationError{invalid}
	}
	for _, cause := range invalid.Causes {
		faults = append(faults, faultsOf(cause)...)
	}
	return faults
}

// describe puts faults in one line, the same each time.
func describe(name string, faults []*jsonschema.ValidationError) error {
	var lines []string
	for _, fault := range faults {
		unit := fault.DetailedOutput()
		lines = append(lines, fmt.Sprintf("%s%.100s: %.200s", name, unit.InstanceLocation, unit.Error))
	}
	slices.Sort(lines)
	lines = slices.Compact(lines)
	switch {
	case len(faults) >= maxFaults:
		lines = append(lines[:min(maxNamed, len(lines))], "and more")
	case len(lines) > maxNamed:
		lines = append(lines[:maxNamed], fmt.Sprintf("and %d more", len(lines)-maxNamed))
	}
	return errors.New(strings.Join(lines, "; "))
}

func checkNumbers(value any) error {
	switch v := value.(type) {
	case map[string]any:
		return checkNumbers(slices.Collect(maps.Values(v)))
	case []any:
		for _, item := range v {
			if err := checkNumbers(item); err != nil {
				return err
			}
		}
	case json.Number:
		_, text, _ := strings.Cut(strings.ToLower(string(v)), "e")
		exponent, _ := strconv.Atoi(text) // zero without one, and the largest int if it is larger
		if len(v) > maxNumberSize || exponent > maxNumberSize || exponent < -maxNumberSize {
			return fmt.Errorf("the number %.40s is too long to check: the limit is %d characters, and an exponent of ±%[2]d", v, maxNumberSize)
		}
	}
	return nil
}
