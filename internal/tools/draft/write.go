package draft

import (
	"cmp"
	"fmt"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/writeproof/writeproof/internal/task"
)

var paramName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]*$`)

// draft turns one write of the document into an operation. An error says why it cannot.
func (a *api) draft(w *endpoint) (*operation, error) {
	if err := a.checkEndpoint(w); err != nil {
		return nil, err
	}
	o := &operation{
		about: about{name: w.name, description: describe(w, a.room)}, kind: a.kindOf(w), result: draftedResult,
		upsert: saysUpsert(w), idempotencyHeader: tokenHeader(w),
		write: request{method: w.method, path: w.template(w.names)},
	}
	var err error
	if o.write.headers, err = a.headers(w); err != nil {
		return nil, err
	}
	if w.destroys() {
		o.approval = pair("approval", jsonNode(true)).commented("This destroys something, so a person approves each call.")
	}
	if required := o.addParams(&o.write, w, a.room); len(required) > 0 {
		o.require.value = strings.Join(required, " != null and ") + " != null"
	}
	a.addBody(o, w)
	switch {
	case w.method == http.MethodGet:
		o.unverified = "it is a GET that changes something."
	case o.kind == task.Create:
		a.addCreate(o, w)
	default:
		a.addRead(o, w)
	}
	if o.kind == task.Update && w.method == http.MethodPut {
		compareWholeMaps(o.compare)
	}
	a.addJob(o, w)
	o.limitCompare(w, a.room.compared)
	return o, nil
}

// draftQuery turns one GET of the document into a query.
func (a *api) draftQuery(get *endpoint) (*query, error) {
	if err := a.checkEndpoint(get); err != nil {
		return nil, err
	}
	q := &query{about: about{name: get.name, description: describe(get, a.room)}, request: request{path: get.template(get.names)}}
	q.addParams(&q.request, get, a.room)
	var err error
	q.request.headers, err = a.headers(get)
	return q, err
}

// checkEndpoint fails for an endpoint that a profile cannot call.
func (a *api) checkEndpoint(e *endpoint) error {
	for _, name := range e.names {
		if !paramName.MatchString(name) {
			return fmt.Errorf("%.64q cannot be the name of a parameter in a path", name)
		}
	}
	for _, p := range e.parameters {
		if err := external(p.Extensions); err != nil {
			return err
		}
		if p.Required && p.In == "cookie" && !a.gives("Cookie") {
			return fmt.Errorf("it needs the cookie %.64q. Give it with --header", p.Name)
		}
		if kind := shapeOf(p.Schema); p.Required && p.In == "query" && kind.is("object") && !kind.isScalar() && len(kind.fields) == 0 {
			return fmt.Errorf("its query parameter %.64q is an object without named fields, which no param can hold", p.Name)
		}
	}
	if e.RequestBody != nil && e.RequestBody.Value != nil {
		if err := external(e.RequestBody.Value.Extensions); err != nil {
			return err
		}
	}
	return a.checkServer(e)
}

func describe(w *endpoint, room room) string {
	summary, details := strings.TrimSpace(w.Summary), htmlTag.ReplaceAllString(w.Description, "")
	if summary != "" && details != "" && !strings.HasSuffix(summary, ".") {
		summary += "."
	}
	if w.Deprecated {
		summary = "Deprecated. " + summary
	}
	return cmp.Or(oneLine(summary+" "+details, room.descriptionBytes), oneLine(w.String(), maxDescriptionBytes))
}

var htmlTag = regexp.MustCompile(`</?(p|a|code|strong|em|ul|li|br)\b[^<>]*>`)

// destroys reports whether the endpoint's method, its name, the end of its path or the verb of its summary says that it destroys something.
func (e *endpoint) destroys() bool {
	if e.method != http.MethodGet {
		verb, _, _ := strings.Cut(strings.TrimSpace(e.Summary), " ")
		end := path.Base(strings.TrimRight(e.route, "/{}")) // as in /notes/delete/{id}
		names := []string{e.OperationID, end, verb, strings.TrimSuffix(verb, "s")}
		return e.method == http.MethodDelete || slices.ContainsFunc(names, saysDestroy)
	}
	// A GET is believed to destroy only on the plainest word, since it may well read the trash, or the state of a deletion.
	reads := e.says("get", "gets", "list", "lists", "read", "search", "find", "retrieve", "fetch", "show", "check", "preview", "status", "returns")
	return !reads && slices.ContainsFunc([]string{"delete", "remove", "destroy", "purge", "revoke"}, func(word string) bool {
		return hasWord(e.OperationID, word) || e.noun() == word && !e.isItem()
	})
}

var (
	upsertWords = regexp.MustCompile(`upsert|(create|add|insert)s?_or_(update|replace)|(update|replace)s?_or_(create|add|insert)`)
	// upsertSentence begins a text such as "Creates a contact, or updates the one with this email".
	upsertSentence = regexp.MustCompile(`^(upsert|(create|add|insert)s?(_or_(update|replace)|(_[a-z]+){1,5}_or_(update|replace)s?_(it|the|an?|one|existing)(_|$)))`)
)

// saysUpsert goes only by the start of a description, since the rest may be about another operation.
func saysUpsert(w *endpoint) bool {
	firstSentence, _, _ := strings.Cut(w.Description, ".")
	return upsertWords.MatchString(snake(w.OperationID+" "+w.Summary+" "+w.lastSegment())) ||
		upsertSentence.MatchString(snake(w.Summary)) || upsertSentence.MatchString(snake(firstSentence))
}

// addsToCollection reports whether a PUT makes a resource that its path does not name, so that a repeat makes another.
func (a *api) addsToCollection(w *endpoint) bool {
	get := a.getAt(w.route)
	if w.isItem() || get != nil && !get.isList() || w.says("update", "updates", "replace", "replaces", "set", "sets") {
		return false
	}
	return w.says("create", "creates") || w.responseFor("201") != nil && a.getAt(w.route+"/{}") != nil
}

// kindOf takes a POST for an update if it goes to a resource that can be read, and either the document
// calls it an update or the API uses POST for all of its updates.
func (a *api) kindOf(w *endpoint) task.Kind {
	if get, _ := a.renamed(w); get != nil || w.method == http.MethodPut && a.addsToCollection(w) {
		return task.Create
	}
	switch w.method {
	case http.MethodDelete, http.MethodGet:
		return task.Delete
	case http.MethodPut, http.MethodPatch:
		return task.Update
	}
	get := a.getAt(w.route)
	if get == nil || w.item.Put != nil || w.item.Patch != nil || w.responseFor("201") != nil || a.getAt(w.route+"/{}") != nil {
		return task.Create
	}
	if a.hasUpdateMethod && !w.says("update", "updates", "edit", "edits", "modify") {
		return task.Create
	}
	if get.isList() || !w.isItem() && get.response.schema != w.response.schema {
		return task.Create
	}
	return task.Update
}
