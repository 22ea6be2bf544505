package schema

import (
	"maps"
	"slices"
	"strconv"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
)

// This file has the keywords that apply schemas to an object's members and an array's items.

// names are sorted, so that every worker counts the same steps and names the same faults. Scalars come first,
// because one of them usually tells alternatives apart.
func (c *checker) names(object map[string]any) []string {
	c.steps += len(object) / 4
	var scalars, containers []string
	for _, name := range slices.Sorted(maps.Keys(object)) {
		switch object[name].(type) {
		case map[string]any, []any:
			containers = append(containers, name)
		default:
			scalars = append(scalars, name)
		}
	}
	return append(scalars, containers...)
}

// memberSchemas lists the schemas that properties and patternProperties give a member.
func (c *checker) memberSchemas(s *jsonschema.Schema, name string) (all []*jsonschema.Schema) {
	if member := s.Properties[name]; member != nil {
		all = append(all, member)
	}
	for pattern, member := range s.PatternProperties {
		c.steps += 1 + len(name)/bytesPerStep
		if !c.exhausted() && pattern.MatchString(name) {
			all = append(all, member)
		}
	}
	return all
}

func (c *checker) members(s *jsonschema.Schema, v visit) bool {
	object, _ := v.value.(map[string]any)
	if len(object) == 0 || s.Properties == nil && s.PatternProperties == nil && s.AdditionalProperties == nil && s.PropertyNames == nil {
		return true
	}
	ok := true
	var unwanted []string
	for _, name := range c.names(object) {
		schemas := c.memberSchemas(s, name)
		if additional, isSchema := s.AdditionalProperties.(*jsonschema.Schema); isSchema && len(schemas) == 0 {
			schemas = append(schemas, additional)
		}
		if s.AdditionalProperties == false && len(schemas) == 0 {
			unwanted, ok = append(unwanted, name), false
		}
		for _, member := range schemas {
			ok = c.apply(member, v.child(name, object[name])) && ok
		}
		if s.PropertyNames != nil && !c.fits(s.PropertyNames, visit{value: name}) {
			ok = c.fail(v, &kind.PropertyNames{Property: name})
		}
		if c.stops(v, ok) {
			return false
		}
	}
	if len(unwanted) > 0 {
		return c.fail(v, &kind.AdditionalProperties{Properties: unwanted})
	}
	return ok
}

// itemSchemas gives the schemas of an array's first items, and what holds for the rest: a schema, a bool or nil.
func itemSchemas(s *jsonschema.Schema) (first []*jsonschema.Schema, rest any) {
	if s.Items2020 != nil {
		return s.PrefixItems, s.Items2020
	}
	if tuple, ok := s.Items.([]*jsonschema.Schema); ok {
		return tuple, s.AdditionalItems
	}
	return s.PrefixItems, s.Items
}

func (c *checker) items(s *jsonschema.Schema, v visit) bool {
	array, isArray := v.value.([]any)
	if !isArray {
		return true
	}
	first, rest := itemSchemas(s)
	ok := true
	for i, item := range array {
		schema, _ := rest.(*jsonschema.Schema)
		if i < len(first) {
			schema = first[i]
		}
		if schema == nil {
			break
		}
		ok = c.apply(schema, v.child(strconv.Itoa(i), item)) && ok
		if c.stops(v, ok) {
			return false
		}
	}
	if rest == false && len(array) > len(first) {
		return c.fail(v, &kind.AdditionalItems{Count: len(array) - len(first)})
	}
	if s.Contains == nil {
		return ok
	}
	matches := c.contained(s, array)
	switch {
	case s.MinContains == nil && len(matches) == 0:
		return c.fail(v, &kind.Contains{})
	case s.MinContains != nil && len(matches) < *s.MinContains:
		return c.fail(v, &kind.MinContains{Got: matches, Want: *s.MinContains})
	case s.MaxContains != nil && len(matches) > *s.MaxContains:
		return c.fail(v, &kind.MaxContains{Got: matches, Want: *s.MaxContains})
	}
	return ok
}

// contained gives the positions of the items that fit a schema's contains.
func (c *checker) contained(s *jsonschema.Schema, array []any) (positions []int) {
	for i, item := range array {
		if c.fits(s.Contains, visit{value: item}) {
			positions = append(positions, i)
		}
	}
	return positions
}

// unevaluatedSchema is the schema's unevaluatedProperties or unevaluatedItems, whichever suits the value.
func unevaluatedSchema(s *jsonschema.Schema, value any) *jsonschema.Schema {
	switch value.(type) {
	case map[string]any:
		return s.UnevaluatedProperties
	case []any:
		return s.UnevaluatedItems
	}
	return nil
}

func (c *checker) unevaluated(s *jsonschema.Schema, v visit) bool {
	schema := unevaluatedSchema(s, v.value)
	if schema == nil {
		return true
	}
	left := map[string]any{}
	switch value := v.value.(type) {
	case map[string]any:
		maps.Copy(left, value)
	case []any:
		for i, item := range value {
			left[strconv.Itoa(i)] = item
		}
	}
	c.steps += len(left)
	c.dropEvaluated(s, v, left)
	ok := true
	for _, name := range c.names(left) {
		ok = c.apply(schema, v.child(name, left[name])) && ok
		if c.stops(v, ok) {
			return false
		}
	}
	return ok
}

// dropEvaluated removes from left the members or items that a schema evaluates, itself or through the schemas
// that it applies to the same value.
func (c *checker) dropEvaluated(s *jsonschema.Schema, v visit, left map[string]any) {
	c.steps++
	if len(left) == 0 || c.exhausted() {
		return
	}
	c.dropOwn(s, v.value, left)
	applied := c.required(s, v)
	for _, optional := range slices.Concat(s.AnyOf, s.OneOf, []*jsonschema.Schema{s.If}) {
		if optional != nil && c.fits(optional, v) {
			applied = append(applied, optional)
		}
	}
	for _, target := range c.referred(s) {
		if !slices.Contains(v.refs, target) {
			v.refs = append(v.refs, target)
			applied = append(applied, target)
		}
	}
	for _, inner := range applied {
		if unevaluatedSchema(inner, v.value) != nil {
			clear(left)
		}
		c.dropEvaluated(inner, v, left)
	}
}

// dropOwn is dropEvaluated for the schema's own keywords.
func (c *checker) dropOwn(s *jsonschema.Schema, value any, left map[string]any) {
	array, isArray := value.([]any)
	first, rest := itemSchemas(s)
	switch {
	case isArray && rest != nil, !isArray && s.AdditionalProperties != nil:
		clear(left)
	case isArray:
		for i := range first {
			delete(left, strconv.Itoa(i))
		}
		if s.Contains != nil && s.DraftVersion >= 2020 {
			for _, i := range c.contained(s, array) {
				delete(left, strconv.Itoa(i))
			}
		}
	default:
		c.steps += len(left) / 4
		maps.DeleteFunc(left, func(name string, _ any) bool { return len(c.memberSchemas(s, name)) > 0 })
	}
}
