package draft

import (
	"slices"
	"strings"

	"github.com/writeproof/writeproof/internal/task"
)

// This file has the expressions for a tool that does not say what it returns.

// resultID gives the expression for the reader's argument in the write's result, or "" if it is unlikely to be there.
func resultID(w, r *tool, noun, argument string) string {
	if len(w.output.fields) > 0 && !isTextOnly(w.output) {
		return idPath(w.output, argument, r.input.field(argument).schema.Description, r.input.field(argument))
	}
	spellings := idSpellings(noun, argument)
	if !slices.Contains([]string{"id", "uuid", "key", "number"}, spellings[1]) {
		return ""
	}
	return "first(member(" + jqString(noun) + "; " + jqList(spellings) + "))"
}

// idSpellings gives note_id and id for either. An issue's "id" never stands for its number.
func idSpellings(noun, argument string) []string {
	own := strings.TrimPrefix(snake(argument), lastWord(noun)+"_")
	return []string{lastWord(noun) + "_" + own, own}
}

// isTextOnly is true for the output schema that SDKs give a tool which returns a string. It says nothing of the text.
func isTextOnly(output shape) bool {
	return len(output.fields) == 1 && (output.field("result").is("string") || output.field("content").is("string"))
}

// guessedComparisons compares a write's arguments with a result of unknown shape, where that has a member of the same name.
// It gives none if a required argument cannot be compared so, such as a list of edits: that is then the heart of the write.
func guessedComparisons(w, r *tool, noun string, picking []string, kind task.Kind) []comparison {
	if len(r.output.fields) > 0 && !isTextOnly(r.output) && r.readNoun() == noun {
		return nil // its schema lists what it shows, and that is none of the arguments
	}
	var found []comparison
	var required []int
	for _, name := range w.input.names() {
		field := w.input.field(name)
		c := comparison{name: name, remote: "member(" + jqString(noun) + "; " + jqString(name) + ")"}
		switch {
		case slices.Contains(picking, name) || !comesBack(name, field, field) || kind == task.Update && snake(name) == "message":
			continue
		case len(field.enum) > 0 && field.is("string"):
			c.normalize = "ascii_downcase"
		case field.is("string"):
			c.normalize = "tidy"
		case field.isScalar():
		case shapeOf(field.items).isScalar():
			c.normalize = "tidy | sort"
		case slices.Contains(w.input.required, name):
			return nil
		default:
			continue
		}
		if slices.Contains(w.input.required, name) {
			required = append(required, len(found))
		}
		found = append(found, c)
	}
	// A tool that writes one document, such as a file, often has a reader that gives just its text.
	if len(required) == 1 && slices.Contains([]string{"content", "contents", "value"}, snake(found[required[0]].name)) && r.readNoun() == noun {
		c := &found[required[0]]
		if w.input.field(c.name).is("string") {
			c.remote = "member_or_text(" + jqString(noun) + "; " + jqString(c.name) + "; " + jqPath("$body", c.name) + ")"
		}
	}
	return found
}

func (o *toolOperation) allowForUnknownShape(r *tool) {
	o.optional, o.sometimesUnverified = true, r.Name+" turns out not to show what was sent."
}

func (c comparison) optionalEntry() entry {
	return pair(c.name, inline(mapping(pair("remote", scalar(c.remote)), pair("normalize", text(c.normalize)), pair("optional", jsonNode(true)))))
}
