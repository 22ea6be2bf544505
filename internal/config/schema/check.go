package schema

import (
	"reflect"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
)

// The library compiles schemas, and judges the keywords that are about one value, such as type and pattern.
// The keywords that apply further schemas are followed here, because the library follows every branch of a
// oneOf to its end and keeps every error. Under a recursive schema its time and memory then grow
// exponentially with a value's depth, and it cannot be interrupted.
//
// A value is first only tested. A test stops at the first fault, keeps no error, and remembers what each
// $ref gave for each part of the value. Only a value that has failed is gone through again to explain why.

const (
	// maxSteps bounds one check. A step is about one schema applied to one value. The largest body, as a tree of
	// small nodes that each have eight alternatives, takes less than half of it.
	maxSteps = 3_000_000
	// maxNesting bounds the stack.
	maxNesting = 10_000
	// worthRemembering is how many steps a result must have cost to be kept. It keeps the table small.
	worthRemembering = 64
)

// checker is one check of one value.
type checker struct {
	*Schema
	steps, nesting int
	// tested holds results of tests, and explained says what has been explained already.
	tested, explained map[application]bool
	faults            []*jsonschema.ValidationError
}

// application is a schema together with an object or an array, which is known by its address.
type application struct {
	schema  *jsonschema.Schema
	address uintptr
}

// visit is a part of the value that is being checked.
type visit struct {
	value any
	// explain is true if faults are to be recorded. Only then is path kept up.
	explain bool
	path    []string
	// refs holds the targets of the references that have been followed since the last step into the value.
	refs []*jsonschema.Schema
}

func (v visit) child(name string, value any) visit {
	if !v.explain {
		return visit{value: value}
	}
	return visit{value: value, explain: true, path: append(slices.Clip(v.path), name)}
}

// under reports false for a scalar, which has no address.
func (v visit) under(s *jsonschema.Schema) (application, bool) {
	value := reflect.ValueOf(v.value)
	if value.Kind() != reflect.Map && value.Kind() != reflect.Slice || value.Len() == 0 {
		return application{}, false
	}
	return application{s, value.Pointer()}, true
}

func (c *checker) exhausted() bool { return c.steps > maxSteps }

// stops reports whether there is no use in going on with a visit, given whether all has been well so far.
func (c *checker) stops(v visit, ok bool) bool {
	return !ok && !v.explain || c.exhausted() || len(c.faults) >= maxFaults
}

// fail records a fault if the visit is to explain. It returns false.
func (c *checker) fail(v visit, fault jsonschema.ErrorKind) bool {
	if v.explain {
		c.faults = append(c.faults, &jsonschema.ValidationError{InstanceLocation: v.path, ErrorKind: fault})
	}
	return false
}

// fits tests a value, and records no fault.
func (c *checker) fits(s *jsonschema.Schema, v visit) bool {
	return c.apply(s, visit{value: v.value, refs: v.refs})
}

// apply reports whether a value fits a schema. The result means nothing once the checker is exhausted.
func (c *checker) apply(s *jsonschema.Schema, v visit) bool {
	c.nesting++
	defer func() { c.nesting-- }()
	if c.nesting > maxNesting {
		c.steps = maxSteps + 1
	}
	ok := c.assert(s, v)
	if s.Ref != nil && s.DraftVersion < 2019 { // in these drafts a $ref hides what stands beside it
		return ok && c.follow(s.Ref, v)
	}
	for _, keywords := range [...]func(*checker, *jsonschema.Schema, visit) bool{
		(*checker).members, (*checker).items, (*checker).references, (*checker).allOf, (*checker).choices, (*checker).unevaluated,
	} {
		if c.stops(v, ok) {
			return false
		}
		ok = keywords(c, s, v) && ok
	}
	return ok
}

// referred lists the targets of a schema's references. A dynamic one leads to the root if that has its
// anchor, and otherwise where a plain $ref would.
func (c *checker) referred(s *jsonschema.Schema) (targets []*jsonschema.Schema) {
	if s.Ref != nil {
		targets = append(targets, s.Ref)
	}
	if target := s.RecursiveRef; target != nil {
		if target.RecursiveAnchor && c.root.RecursiveAnchor {
			target = c.root
		}
		targets = append(targets, target)
	}
	if ref := s.DynamicRef; ref != nil {
		target := ref.Ref
		if ref.Anchor != "" && target.DynamicAnchor == ref.Anchor && c.root.DynamicAnchor == ref.Anchor {
			target = c.root
		}
		targets = append(targets, target)
	}
	return targets
}

func (c *checker) references(s *jsonschema.Schema, v visit) bool {
	ok := true
	for _, target := range c.referred(s) {
		ok = c.follow(target, v) && ok
	}
	return ok
}

// follow applies the target of a reference. Only through one can a schema meet the same value twice.
func (c *checker) follow(target *jsonschema.Schema, v visit) bool {
	c.steps += len(v.refs) / 16
	if slices.Contains(v.refs, target) {
		return c.fail(v, &kind.RefCycle{URL: target.Location})
	}
	v.refs = append(v.refs, target)
	key, hasKey := v.under(target)
	if !hasKey {
		return c.apply(target, v)
	}
	if c.tested == nil {
		c.tested, c.explained = map[application]bool{}, map[application]bool{}
	}
	ok, known := c.tested[key]
	if known && (ok || !v.explain || c.explained[key]) {
		return ok
	}
	before := c.steps
	ok = c.apply(target, v)
	if v.explain && !ok {
		c.explained[key] = true
	}
	if c.steps-before >= worthRemembering || c.explained[key] {
		c.tested[key] = ok
	}
	return ok
}

// required lists the schemas that the value itself must fit as well.
func (c *checker) required(s *jsonschema.Schema, v visit) []*jsonschema.Schema {
	all := slices.Clip(s.AllOf)
	if s.If != nil {
		branch := s.Else
		if c.fits(s.If, v) {
			branch = s.Then
		}
		if branch != nil {
			all = append(all, branch)
		}
	}
	if object, ok := v.value.(map[string]any); ok && len(s.Dependencies)+len(s.DependentSchemas) > 0 {
		for _, name := range c.names(object) {
			if dependent, ok := s.Dependencies[name].(*jsonschema.Schema); ok {
				all = append(all, dependent)
			}
			if dependent := s.DependentSchemas[name]; dependent != nil {
				all = append(all, dependent)
			}
		}
	}
	return all
}

func (c *checker) allOf(s *jsonschema.Schema, v visit) bool {
	ok := true
	for _, part := range c.required(s, v) {
		ok = c.apply(part, v) && ok
		if c.stops(v, ok) {
			return false
		}
	}
	return ok
}

// choices applies not, anyOf and oneOf.
func (c *checker) choices(s *jsonschema.Schema, v visit) bool {
	if s.Not != nil && c.fits(s.Not, v) {
		return c.fail(v, &kind.Not{})
	}
	if len(s.AnyOf) > 0 && len(c.fitting(s.AnyOf, v, 1)) == 0 {
		return c.failAll(s.AnyOf, v)
	}
	if len(s.OneOf) == 0 {
		return true
	}
	matches := c.fitting(s.OneOf, v, 2)
	switch len(matches) {
	case 0:
		return c.failAll(s.OneOf, v)
	case 1:
		return true
	default:
		return c.fail(v, &kind.OneOf{Subschemas: matches})
	}
}

// fitting gives the positions of the first alternatives that a value fits, up to a number.
func (c *checker) fitting(alternatives []*jsonschema.Schema, v visit, most int) (positions []int) {
	for i, alternative := range alternatives {
		if len(positions) < most && c.fits(alternative, v) {
			positions = append(positions, i)
		}
	}
	return positions
}

// failAll explains why a value fits no alternative. If a member such as "type" picks some, it explains only those.
func (c *checker) failAll(alternatives []*jsonschema.Schema, v visit) bool {
	if !v.explain {
		return false
	}
	meant := slices.DeleteFunc(slices.Clone(alternatives), func(s *jsonschema.Schema) bool { return c.isOtherKind(s, v) })
	if len(meant) == 0 {
		meant = alternatives
	}
	for _, alternative := range meant {
		c.apply(alternative, v)
	}
	return false
}

// isOtherKind reports whether a schema fixes a member of the value to something else.
func (c *checker) isOtherKind(s *jsonschema.Schema, v visit) bool {
	if s.Ref != nil {
		s = s.Ref
	}
	object, _ := v.value.(map[string]any)
	for _, name := range c.names(object) {
		member := s.Properties[name]
		if member != nil && (member.Const != nil || member.Enum != nil) && !c.fits(member, visit{value: object[name]}) {
			return true
		}
	}
	return false
}
