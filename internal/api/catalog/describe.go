package catalog

import (
	"cmp"
	"encoding/json"
	"slices"
	"sort"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/task"
)

// pageBytes keeps a page, and the one operation that may overrun it, well within a NATS message.
const pageBytes = 256 << 10

// Describe lists a configuration's operations and queries, sorted by target and name.
func Describe(cfg *config.Config) []wire.Operation {
	var all []wire.Operation
	for _, t := range cfg.Targets {
		for _, o := range t.Operations {
			changes := o.Kind != task.Create
			all = append(all, wire.Operation{
				Target: t.Name, Name: o.Name, Description: o.Description, Kind: string(o.Kind), Risk: string(o.Risk),
				Destructive: changes || o.Risk == profile.High || t.MCP != nil && o.Hint != profile.Additive,
				Approval:    need(o.Risk == profile.High, o.Approval != nil),
				IfMatch:     need(changes && o.Write.Conditional, changes && o.Read != nil),
				Params:      needs(o.Params()), ParamDocs: o.ParamDocs, Schema: bodySchema(o), DuplicateWindow: o.DuplicateWindow > 0,
			})
		}
		for _, q := range t.Queries {
			all = append(all, wire.Operation{
				Target: t.Name, Name: q.Name, Description: q.Description, Kind: wire.KindQuery, Risk: string(profile.Low),
				Destructive: t.MCP != nil && q.Hint != profile.ReadOnly,
				Approval:    wire.Never, IfMatch: wire.Never, Params: needs(q.Params()), ParamDocs: q.ParamDocs, Schema: q.Schema,
			})
		}
	}
	slices.SortFunc(all, byName)
	return all
}

// bodySchema says that the body is a string if it is sent as text and the profile has no schema for it.
func bodySchema(o *profile.Operation) json.RawMessage {
	w := &o.Write
	if o.Schema == nil && (w.Encoding == profile.Text || w.Encoding == profile.Base64) && (w.Body == nil || w.Body.String() == "$body") {
		return []byte(`{"type":["string","number","boolean","null"]}`)
	}
	return o.Schema
}

func needs(params map[string]bool) map[string]wire.Need {
	all := map[string]wire.Need{}
	for name, required := range params {
		all[name] = need(required, true)
	}
	return all
}

func need(always, sometimes bool) wire.Need {
	switch {
	case always:
		return wire.Always
	case sometimes:
		return wire.Sometimes
	default:
		return wire.Never
	}
}

// sortKey orders operations by target and name. A space sorts before every character of a target's name.
func sortKey(o wire.Operation) string { return o.Target + " " + o.Name }

func byName(a, b wire.Operation) int { return cmp.Compare(sortKey(a), sortKey(b)) }

// Reply lists the operations apart from the queries.
func Reply(all []wire.Operation) wire.OperationsReply {
	reply := wire.OperationsReply{Operations: []wire.Operation{}}
	for _, o := range all {
		if o.Kind == wire.KindQuery {
			reply.Queries = append(reply.Queries, o)
		} else {
			reply.Operations = append(reply.Operations, o)
		}
	}
	return reply
}

// page gives as many of the sorted operations and queries as fit in a reply, starting after a sort key.
func page(all []wire.Operation, after string) wire.OperationsReply {
	rest := all[sort.Search(len(all), func(i int) bool { return sortKey(all[i]) > after }):]
	size := 0
	for i, o := range rest {
		if size > pageBytes {
			reply := Reply(rest[:i])
			reply.Next = sortKey(rest[i-1])
			return reply
		}
		encoded, _ := json.Marshal(o) // its schema is known to be JSON
		size += len(encoded)
	}
	return Reply(rest)
}
