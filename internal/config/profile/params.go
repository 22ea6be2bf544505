package profile

import (
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/config/expr"
	"github.com/writeproof/writeproof/internal/config/source"
)

// maxParamDocsBytes keeps an operation, with its description and schema, well within a NATS message.
const maxParamDocsBytes = 32 << 10

// readParamDocs reads "params". Each entry is a description, or a mapping with a type and a description.
func readParamDocs(n source.Node) map[string]wire.ParamDoc {
	docs, size := map[string]wire.ParamDoc{}, 0
	for _, entry := range n.Entries() {
		var doc wire.ParamDoc
		if entry.Given() && entry.Kind == yaml.MappingNode {
			f := entry.Fields("type", "items", "description")
			doc = wire.ParamDoc{
				Type:        source.Choice(f["type"], "", "string", "integer", "number", "array"),
				Items:       source.Choice(f["items"], "", "string", "integer", "number"),
				Description: readDescription(f["description"]),
			}
			if doc.Items != "" && doc.Type != "array" {
				f["items"].Fail(`items is for an array. Add "type: array", or remove it.`)
			}
		} else {
			doc.Description = readDescription(entry)
		}
		if size += len(entry.Key) + len(doc.Description) + len(`"":{"type":"array","items":"integer","description":""},`); size > maxParamDocsBytes {
			entry.Fail("params is larger than %d KiB. Shorten it.", maxParamDocsBytes>>10)
			break
		}
		docs[entry.Key] = doc
	}
	return docs
}

// paramSet maps the name of each param to whether it is required.
type paramSet map[string]bool

var paramUse = regexp.MustCompile(`\$params\.([A-Za-z_][A-Za-z0-9_]*)`)

func (s paramSet) add(name string, required bool) { s[name] = s[name] || required }

func (a About) describedParams() paramSet {
	params := paramSet{}
	for name := range a.ParamDocs {
		params.add(name, false)
	}
	return params
}

func (s paramSet) addUsedBy(list ...*expr.Expr) {
	for _, e := range list {
		for _, use := range paramUse.FindAllStringSubmatch(e.String(), -1) {
			s.add(use[1], false)
		}
	}
}

// addRequest adds the params that a request uses, except for the path variables that the worker fills in.
// Those that the path cannot do without become required if the request is always made.
func (s paramSet) addRequest(r *Request, always bool, filled ...string) {
	for name, required := range r.Path.Variables() {
		if name == ParamID {
			s.add("id", required)
		} else if !slices.Contains(filled, name) && (always || !strings.HasPrefix(name, BodyPrefix)) {
			s.add(name, always && required)
		}
	}
	for _, q := range r.Query {
		s.addUsedBy(q.Value)
	}
	s.addUsedBy(r.Body)
}

// Params names the params that the operation describes or is seen to use, and says of each whether
// the write's path needs it. An expression may use others in ways that are not detected.
func (o *Operation) Params() map[string]bool {
	params := o.describedParams()
	params.addUsedBy(o.Write.ID, o.Require, o.ResourceKey)
	if o.Write.ChoosesID() {
		params.addRequest(&o.Write.Request, true, "id")
	} else {
		params.addRequest(&o.Write.Request, true)
		// A tool names its resource in its arguments, so a model is told of params.id only if that is used.
		usesID := o.Write.Tool == "" || slices.ContainsFunc(o.Requests(), func(r *Request) bool { return r.Uses("$id") })
		if o.IDIsParam() && usesID {
			params.add("id", false)
		}
	}
	for _, r := range o.Requests()[1:] {
		params.addRequest(r, false, "id", "job")
	}
	return params
}

// Params is as for an operation.
func (q *Query) Params() map[string]bool {
	params := q.describedParams()
	params.addUsedBy(q.Result)
	if params.addRequest(&q.Request, true); q.Uses("$id") {
		params.add("id", true)
	}
	return params
}

// TakesArray reports whether a param of the request may be an array: it is described as one, or it
// fills a query value. A path's template takes no array.
func (a About) TakesArray(r *Request, name string) bool {
	inQuery := paramSet{}
	for _, q := range r.Query {
		inQuery.addUsedBy(q.Value)
	}
	_, fillsQuery := inQuery[name]
	return (fillsQuery || a.ParamDocs[name].Type == "array") && !r.Path.Uses(name)
}
