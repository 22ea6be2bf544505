package draft

import (
	"slices"
	"strings"
)

// readerCall is a call of a reader, with arguments from a write.
type readerCall struct {
	// always and ifSent are members of a jq object, such as "id: $body.note_id".
	always, ifSent []string
	// used names the write's arguments that are passed on.
	used []string
	// missing names the reader's required arguments that the write lacks.
	missing []string
}

// callFor fills a reader's arguments with those of a write that have the same name.
func callFor(w, r *tool, noun string) (c readerCall) {
	for _, name := range r.input.names() {
		own := sameArgument(w, name, noun)
		fits := own != "" && w.input.field(own).sharesScalar(r.input.field(name))
		member := jqKey(name) + ": " + jqPath("$body", own)
		required := slices.Contains(r.input.required, name)
		switch {
		case name == r.action() && slices.Contains(r.input.field(name).enum, any("get")):
			c.always = append(c.always, jqKey(name)+`: "get"`)
		case fits && slices.Contains(w.input.required, own):
			c.always, c.used = append(c.always, member), append(c.used, own)
		case required:
			c.missing = append(c.missing, name)
		case fits: // it may pick the resource, as a branch does
			c.ifSent, c.used = append(c.ifSent, member), append(c.used, own)
		}
	}
	return c
}

// sameArgument finds a reader's argument among the write's, where one may say id and the other note_id.
func sameArgument(w *tool, name, noun string) string {
	spellings := []string{snake(name), lastWord(noun) + "_" + snake(name), strings.TrimPrefix(snake(name), lastWord(noun)+"_")}
	for _, spelling := range spellings {
		for _, own := range w.input.names() {
			if snake(own) == spelling {
				return own
			}
		}
	}
	return ""
}

func (c readerCall) arguments() string {
	object := "{" + strings.Join(c.always, ", ") + "}"
	if len(c.ifSent) == 0 {
		return object
	}
	return object + " + ({" + strings.Join(c.ifSent, ", ") + "} | del(.[] | nulls))"
}

// naming finds the required argument that names the resource itself, as opposed to its project or its parent.
func (c readerCall) naming(w *tool, noun string) string {
	for _, name := range slices.Backward(c.used) {
		own := strings.TrimPrefix(snake(name), lastWord(noun)+"_")
		names := []string{"id", "key", "name", "slug", "title", "path", "uri", "filename", "file_name", "filepath", "file_path", lastWord(noun)}
		if slices.Contains(names, own) && slices.Contains(w.input.required, name) {
			return name
		}
	}
	return ""
}
