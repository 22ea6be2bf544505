package draft

import (
	"slices"
	"strings"

	"github.com/writeproof/writeproof/internal/task"
)

// This file pairs a write tool with the tools that show what it wrote. Only a query is ever taken for one.

// toolOperation is the operation of a write tool, with what its lookup has to know of its read.
type toolOperation struct {
	operation
	// envelope is the member in which the read gives the resource, if its schema shows one.
	envelope string
	// idNames are the names that the read's id may have in an item of a list.
	idNames []string
}

// addToolRead drafts a write tool's read and lookup, as far as the readers allow.
func (o *toolOperation) addToolRead(w *tool, readers []*tool) {
	if w.noun() == "" || w.action() != "" {
		return // a tool with several actions writes no one thing
	}
	// get_file comes before get_file_info.
	readers = slices.SortedStableFunc(slices.Values(readers), func(a, b *tool) int { return len(words(a.Name)) - len(words(b.Name)) })
	rules := []func(w, r *tool) bool{o.readOne, o.readByNames, o.readAll}
	if o.kind == task.Delete {
		rules = []func(w, r *tool) bool{o.readDeleted}
	}
	for _, rule := range rules {
		if slices.ContainsFunc(readers, func(r *tool) bool { return rule(w, r) }) {
			break
		}
	}
	if o.kind == task.Create && o.lookup == nil && slices.Contains(createVerbs, w.verb()) {
		for _, r := range readers {
			if o.lookUpInList(w, r) {
				break
			}
		}
	}
}

// readOne pairs create_note, update_note, update_note_title or write_note with get_note.
func (o *toolOperation) readOne(w, r *tool) bool {
	noun, verb := r.readNoun(), w.verb()
	if noun == "" || !writesPartOf(w, noun) || w.input.find("branch") != "" && r.input.find("branch") == "" {
		return false
	}
	call := callFor(w, r, noun)
	naming, kind := call.naming(w, noun), o.kind
	var id guess
	var idNames []string
	switch {
	case len(call.missing) == 0 && naming != "":
		id = guess{value: jqPath("$body", naming)}
		if slices.Contains(putVerbs, verb) {
			kind = task.Update
		}
	case len(call.missing) == 0 && slices.Contains(updateVerbs, verb) && (len(call.used) > 0 || len(r.input.fields) == 0):
	case len(call.missing) == 1 && kind == task.Create:
		name := call.missing[0]
		id = guess{resultID(w, r, noun, name), r.Name + " takes this as " + name + "."}
		if id.value == "" {
			return false
		}
		idNames = idSpellings(noun, name)
		if r.input.field(name).is("string") {
			call.always = append(call.always, jqKey(name)+": $id")
		} else {
			call.always = append(call.always, jqKey(name)+": ($id | tonumber)")
		}
	default:
		return false
	}

	// The arguments that pick the resource always match, and so prove nothing about the write.
	compare := slices.DeleteFunc(comparisons(w.input, r.output, noun+"s"), func(c comparison) bool { return slices.Contains(call.used, c.name) })
	absent := absentFrom(noun)
	if len(compare) == 0 || isTextOnly(r.output) {
		compare = guessedComparisons(w, r, noun, call.used, kind)
		if len(compare) == 0 {
			return false
		}
		o.allowForUnknownShape(r)
	} else if envelope, ok := r.output.envelope(); ok {
		absent += " or ($is_error | not) and " + jqPath(".", envelope) + " == null"
		o.envelope = envelope
	}
	o.kind, o.id, o.idNames, o.compare = kind, id, idNames, compare
	o.read = &request{
		tool: r.Name, arguments: call.arguments(), why: r.Name + " reads what this writes.",
		more: []entry{pair("absent", scalar(absent))},
	}
	// A reader that fails, such as for want of rights, must not send each accepted write to review.
	switch {
	case o.optional && kind == task.Update:
		o.read.more = append(o.read.more, pair("tentative", jsonNode(true)))
	case o.optional && len(call.missing) > 0:
		o.read.more = append(o.read.more, pair("classify", scalar(`if $is_error and type == "string" then "ok" else null end`)).
			commented("An error shows none of the fields, so it leaves the write unverified."))
	}
	if kind == task.Create && naming != "" && len(call.missing) == 0 {
		o.lookUpByName(".", pair("absent", scalar(absent)))
	}
	return true
}

// writesPartOf reports whether a tool writes the noun or, as update_note_title does, some of its fields.
func writesPartOf(w *tool, noun string) bool {
	if w.noun() == noun {
		return true
	}
	part, isPart := strings.CutPrefix(w.noun(), noun+"_")
	if !isPart || !slices.Contains(updateVerbs, w.verb()) {
		return false
	}
	return slices.ContainsFunc(w.input.required, func(name string) bool { return hasWord(name, words(part)...) && lastWord(name) != "id" })
}

// readDeleted pairs delete_note with get_note, if the two take the same arguments.
func (o *toolOperation) readDeleted(w, r *tool) bool {
	call := callFor(w, r, w.noun())
	naming := call.naming(w, w.noun())
	if r.readNoun() != w.noun() || naming == "" || len(call.missing) > 0 || slices.ContainsFunc(w.input.required, func(name string) bool { return !slices.Contains(call.used, name) }) {
		return false
	}
	o.id, o.sometimesUnverified = guess{value: jqPath("$body", naming)}, r.Name+" does not show the resource just before the send."
	o.read = &request{
		tool: r.Name, arguments: call.arguments(), why: r.Name + " reads what this deletes.",
		more: []entry{pair("absent", scalar(absentFrom(w.noun()))), pair("tentative", jsonNode(true))},
	}
	return true
}

// absentFrom is the condition for a result that says "not there". A plain text that is no error may be the resource itself.
func absentFrom(noun string) string {
	return `($is_error or type != "string") and says_missing(` + jqString(noun) + ")"
}

// lookUpByName has the read's own request made as a lookup. That tells a resource which is new from an older one of its name.
func (o *toolOperation) lookUpByName(matches string, more ...entry) {
	o.lookup = &request{
		tool: o.read.tool, arguments: o.read.arguments, why: "what this finds is the write only if it was not there before the send.",
		more: append([]entry{pair("by", scalar("name")), pair("before_write", jsonNode(false)), pair("matches", scalar(matches))}, more...),
	}
}

// lookUpInList pairs create_note with list_notes, where a lost write is found by its content.
func (o *toolOperation) lookUpInList(w, r *tool) bool {
	noun := w.noun()
	plurals := []string{noun + "s", noun + "es", strings.TrimSuffix(noun, "y") + "ies"}
	call := callFor(w, r, noun)
	if !slices.Contains(plurals, r.readNoun()) || len(call.missing) > 0 || hasWord(r.Name, "search", "find") {
		return false
	}
	// The draft reads one page, and cannot know which. That may miss a write, so it cannot serve to read every write back.
	paged := r.input.find("page", "cursor", "offset", "limit", "after", "per_page", "page_size", "page_token", "start_cursor", "max_results") != ""
	if paged && o.read == nil {
		return false
	}
	compare := o.compare
	if o.read == nil {
		compare = guessedComparisons(w, r, noun, r.input.required, task.Create)
	}
	// An item counts only if it shows every required text, since a flag or a status alone would match other people's writes.
	var telling []string
	for _, c := range compare {
		field := w.input.field(c.name)
		if slices.Contains(w.input.required, c.name) && field.is("string") && len(field.enum) == 0 && lastWord(c.name) != "id" {
			telling = append(telling, c.name)
		}
	}
	if len(telling) == 0 {
		return false
	}

	matches, item := "items("+jqString(noun)+"; ["+jqList(telling)+"])", ""
	createdAt := "first(member(" + jqString(noun) + `; "created_at", "created", "created_time"))`
	if paged {
		matches += " | select(" + createdAt + ")" // without a time, an older item that moves onto the page would pass for new
	}
	if o.envelope != "" {
		matches, item = matches+" | {"+jqKey(o.envelope)+": .}", jqPath(".", o.envelope)+" | "
	}
	var id string
	if o.read != nil {
		id = item + "first(member(" + jqString(noun) + "; " + jqList(o.idNames) + "))"
	} else {
		o.compare = compare
		o.allowForUnknownShape(r)
	}
	o.lookup = &request{
		tool: r.Name, arguments: call.arguments(), why: r.Name + " lists what this makes.",
		more: []entry{
			pair("by", scalar("content")), pair("before_write", jsonNode(false)), pair("matches", scalar(matches)),
			pair("id", text(id)), pair("created_at", scalar(item+createdAt)),
		},
	}
	return true
}
