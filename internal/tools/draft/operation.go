package draft

import "github.com/writeproof/writeproof/internal/task"

const (
	maxDescriptionBytes = 1000
	// maxToolDescriptionBytes is larger, since an MCP server wrote its descriptions for a model. A profile takes 4 KiB.
	maxToolDescriptionBytes = 4000
	duplicateWindow         = "10m"
)

// guess is an expression or a name, with the reason for it if the document does not state it outright.
type guess struct{ value, why string }

func (g guess) entry(key string) entry {
	if g.value == "" || g.why == "" {
		return pair(key, text(g.value))
	}
	return pair(key, scalar(g.value)).commented("Guess: " + g.why)
}

// about is what an operation or a query tells agents.
type about struct {
	name, description string
	params            []entry
	// schema is a JSON Schema for the body, or nil. schemaNote says what it leaves out.
	schema     map[string]any
	schemaNote string
	// hint is what an MCP server says of the tool, if anything.
	hint string
}

func (a *about) entries() []entry {
	schema := entry{key: "schema", comment: a.schemaNote}
	if a.schema != nil {
		schema.value = jsonNode(a.schema)
	}
	return []entry{pair("description", text(a.description)), pair("params", mapping(a.params...)), schema, pair("hint", text(a.hint))}
}

// request is an HTTP request, or a call of an MCP tool.
type request struct {
	// keepsFormat is true if the expression for the body takes the API's own format, so that the proxy may use it.
	keepsFormat            bool
	method, path, encoding string
	query, arrays, headers []entry
	body                   string
	tool, arguments        string
	// more holds the keys that only a write, a read or a lookup has.
	more []entry
	// why is the reason for taking this request as the read or the lookup.
	why string
}

func (r *request) entries() []entry {
	return append([]entry{
		pair("method", text(r.method)), pair("path", text(r.path)), pair("query", mapping(r.query...)),
		pair("headers", mapping(r.headers...)), pair("body", text(r.body)), pair("encoding", text(r.encoding)),
		pair("arrays", inline(mapping(r.arrays...))),
		pair("tool", text(r.tool)), pair("arguments", text(r.arguments)),
	}, r.more...)
}

func (r *request) entry(key string) entry {
	if r == nil {
		return entry{}
	}
	return pair(key, mapping(r.entries()...)).commented("Guess: " + r.why)
}

// operation is one drafted write.
type operation struct {
	about
	kind task.Kind
	// unverified says why no read was drafted.
	unverified string
	// sometimesUnverified says when the read or the lookup that was drafted cannot check an accepted write.
	sometimesUnverified string
	// upsert is true for a create that updates what is already there. Repeating it makes no duplicate.
	upsert               bool
	approval             entry
	require, resourceKey guess
	idempotencyHeader    string
	write                request
	id, deduplicated     guess
	job                  entry
	lookup, read         *request
	compare              []comparison
	// clears is true for an update that may remove what its body leaves out.
	clears bool
	// optional is true if the target may turn out not to show the compared fields.
	optional bool
	result   string
	// shipped holds the keys of an operation that comes from a shipped profile, and is not guessed. All of those are read back.
	shipped []entry
}

func (o *operation) verified() bool { return o.read != nil || o.lookup != nil || o.shipped != nil }

func (o *operation) entry() entry {
	if o.shipped != nil {
		return pair(o.name, mapping(append(append(o.entries(), o.approval), o.shipped...)...))
	}
	var risk, window, clears, idempotency, proxy entry
	if !o.verified() {
		risk = pair("risk", scalar("low")).commented("Confirmed without being read back: " + o.unverified)
	} else if o.sometimesUnverified != "" {
		risk = pair("risk", scalar("low")).commented("Confirmed without being read back if " + o.sometimesUnverified)
	}
	if o.kind == task.Create && !o.upsert {
		window = pair("duplicate_window", scalar(duplicateWindow))
	}
	if o.clears {
		clears = pair("clears", jsonNode(true))
	}
	if o.idempotencyHeader != "" {
		idempotency = pair("idempotency", inline(mapping(pair("header", scalar(o.idempotencyHeader))))).
			commented("Guess: the header's name says so. Add honored_for only if the API promises it.")
	}
	if o.write.keepsFormat {
		proxy = pair("proxy", jsonNode(true))
	}
	write := o.write
	write.more = []entry{o.id.entry("id"), o.deduplicated.entry("deduplicated")}
	compare := make([]entry, len(o.compare))
	for i, c := range o.compare {
		compare[i] = c.entry()
		if o.optional {
			compare[i] = c.optionalEntry()
		}
	}
	compared := pair("compare", mapping(compare...))
	if len(compare) > 0 {
		compared.comment = "Guess: these fields are both sent and read, and come back as they were sent."
	}
	return pair(o.name, mapping(append(o.entries(),
		pair("kind", scalar(string(o.kind))), risk, o.approval, o.require.entry("require"), o.resourceKey.entry("resource_key"),
		window, clears, idempotency, proxy, pair("write", mapping(write.entries()...)), o.job, o.lookup.entry("lookup"), o.read.entry("read"), compared,
		pair("result", text(o.result)),
	)...))
}

// query is one drafted read for agents.
type query struct {
	about
	request request
}

func (q *query) entry() entry {
	return pair(q.name, mapping(append(q.entries(), q.request.entries()...)...))
}
