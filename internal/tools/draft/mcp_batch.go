package draft

import (
	"slices"
	"strings"
)

// batch describes a tool such as create_entities, whose one argument is a list of objects, beside a reader
// that returns a list of the same name and with the same fields.
func batch(w, r *tool) (list string, item shape, ok bool) {
	if len(w.input.fields) != 1 {
		return "", item, false
	}
	list = w.input.names()[0]
	item, found := shapeOf(w.input.field(list).items), shapeOf(r.output.field(list).items)
	lacks := func(name string) bool { return found.fields[name] == nil }
	makesList := slices.Contains(createVerbs, w.verb()) && w.noun() == snake(list)
	return list, item, makesList && len(item.required) > 0 && !slices.ContainsFunc(append(item.names(), item.required...), lacks)
}

// readByNames pairs create_entities with a reader that takes a list of their names or ids.
func (o *toolOperation) readByNames(w, r *tool) bool {
	list, item, ok := batch(w, r)
	if !ok || len(r.input.required) != 1 {
		return false
	}
	argument := r.input.required[0]
	key := item.find(strings.TrimSuffix(lastWord(argument), "s"))
	if !slices.Contains(item.required, key) || !shapeOf(r.input.field(argument).items).sharesScalar(item.field(key)) {
		return false
	}
	o.read = &request{
		tool: r.Name, why: r.Name + " reads what this writes.",
		arguments: "{" + jqKey(argument) + ": [" + jqPath(jqPath("$body", list)+"[]", key) + "]}",
		more:      []entry{pair("absent", scalar(jqPath(".", list)+" == []"))},
	}
	o.lookUpByName("select(" + jqPath(".", list) + " != [])")
	o.compareBatch(w, list, item, jqPath(".", list))
	return true
}

// readAll pairs create_relations with a reader that takes no argument and returns all of them.
func (o *toolOperation) readAll(w, r *tool) bool {
	list, item, ok := batch(w, r)
	if !ok || len(r.input.fields) > 0 {
		return false
	}
	fields := pick(item)
	ours := "[" + jqPath(".", list) + "[] | select(" + fields + " | IN(" + jqPath("$body", list) + "[] | " + fields + "))]"
	o.read = &request{tool: r.Name, arguments: "{}", why: r.Name + " reads what this writes.", more: []entry{pair("absent", scalar(ours+" == []"))}}
	o.lookUpByName("select(" + ours + " != [])")
	o.compareBatch(w, list, item, ours)
	o.result = "$response // {" + jqKey(list) + ": " + ours + "} | redact_credentials" // the read also has everything else
	return true
}

func (o *toolOperation) compareBatch(w *tool, list string, item shape, remote string) {
	o.compare = []comparison{{name: list, remote: remote, normalize: "map(" + pick(item) + ") | tidy | unique"}}
	if slices.ContainsFunc(item.names(), func(name string) bool { return !slices.Contains(item.required, name) }) {
		// An optional field counts where it was sent. Elsewhere the server may have filled in a default.
		o.compare[0].normalize = "tidy | unique"
		o.compare[0].remote = "[" + jqPath(".", list) + "[] as $found | " + jqPath("$body", list) + "[] | select(" +
			pick(item) + " == ($found | " + pick(item) + ")) | with_entries(.value = $found[.key])]"
	}
	if w.output.field(list).is("array") {
		o.deduplicated = guess{jqPath(".", list) + " == []", "the result lists what was really made."}
	}
}

// pick is the expression that keeps an object's required fields.
func pick(item shape) string {
	keys := make([]string, len(item.required))
	for i, name := range item.required {
		keys[i] = jqKey(name)
	}
	return "{" + strings.Join(keys, ", ") + "}"
}
