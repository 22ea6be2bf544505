package sandbox

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// Fields is the content of a resource. Values stay raw, so that no number loses a digit.
type Fields map[string]json.RawMessage

// Texts makes fields out of strings.
func Texts(texts map[string]string) Fields {
	fields := make(Fields, len(texts))
	for name, text := range texts {
		fields[name] = encode(text)
	}
	return fields
}

// Text is a field's value if that is a string, and empty otherwise.
func (f Fields) Text(name string) string {
	var text string
	if jsonv1.Unmarshal(f[name], &text) != nil {
		return ""
	}
	return text
}

// json joins the values as they came. json.Marshal would scan each again, and in a benchmark that takes
// processor time from the worker.
func (f Fields) json() []byte {
	size := len("{}")
	for name, value := range f {
		size += len(name) + len(`"":,`) + len(value)
	}
	object := append(make([]byte, 0, size), '{')
	for _, name := range slices.Sorted(maps.Keys(f)) {
		object, _ = jsontext.AppendQuote(object, name) // invalid UTF-8 becomes U+FFFD
		object = append(append(append(object, ':'), f[name]...), ',')
	}
	return append(bytes.TrimSuffix(object, []byte(",")), '}')
}

func (f Fields) digest() digest { return sha256.Sum256(f.json()) }

type digest = [sha256.Size]byte

// encode marshals a value that cannot fail to marshal.
func encode[T any](value T) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic("sandbox: fields must hold valid JSON: " + err.Error())
	}
	return data
}

func etag(version int) string { return `"v` + strconv.Itoa(version) + `"` }

// A revision is never changed once it is made. Its fields are nil if it deleted the resource.
type revision struct {
	at      time.Time
	version int
	fields  Fields
}

// An entry keeps every revision of a resource, so that a lagging read can show an old one.
type entry struct {
	collection Collection
	id         string
	revisions  []revision
	key        scopedKey // the key that created it
}

func (e *entry) latest() revision { return e.revisions[len(e.revisions)-1] }

// asOf is the newest revision made by then. It reports false if the resource did not exist then.
func (e *entry) asOf(then time.Time) (revision, bool) {
	for _, r := range slices.Backward(e.revisions) {
		if !r.at.After(then) {
			return r, r.fields != nil
		}
	}
	return revision{}, false
}

func (e *entry) snapshot() Resource {
	r := e.latest()
	return Resource{Collection: e.collection, ID: e.id, Fields: maps.Clone(r.fields), Version: r.version, Deleted: r.fields == nil}
}

// show is a revision as the API shows it. An id that is a number is shown as one.
func (e *entry) show(r revision) Fields {
	shown := make(Fields, len(r.fields)+2)
	maps.Copy(shown, r.fields)
	if n, err := strconv.Atoi(e.id); err == nil && strconv.Itoa(n) == e.id {
		shown["id"] = json.RawMessage(e.id)
	} else {
		shown["id"] = encode(e.id)
	}
	return shown
}

// A collection is indexed so that no request scans it.
type collection struct {
	name      Collection
	all       []*entry
	byID      map[string]*entry
	bySlug    map[string][]*entry // every entry that ever had the slug
	byContent map[digest]*entry
}

func newCollection(name Collection) *collection {
	return &collection{name: name, byID: map[string]*entry{}, bySlug: map[string][]*entry{}, byContent: map[digest]*entry{}}
}

// live is the resource with an id, or nil if there is none or it was deleted.
func (c *collection) live(id string) *entry {
	if e := c.byID[id]; e != nil && e.latest().fields != nil {
		return e
	}
	return nil
}

func (c *collection) create(id string, fields Fields, at time.Time) *entry {
	e := &entry{collection: c.name, id: id}
	c.all = append(c.all, e)
	c.byID[id] = e
	if fields == nil {
		fields = Fields{}
	}
	c.revise(e, fields, at)
	return e
}

func (c *collection) update(e *entry, changes Fields, at time.Time) {
	fields := maps.Clone(e.latest().fields)
	maps.Copy(fields, changes)
	c.revise(e, fields, at)
}

// revise gives a resource new fields or, with nil, deletes it.
func (c *collection) revise(e *entry, fields Fields, at time.Time) {
	if len(e.revisions) > 0 {
		if old := e.latest().fields.digest(); c.byContent[old] == e {
			delete(c.byContent, old)
		}
	}
	slug := fields.Text("slug")
	indexed := slices.ContainsFunc(e.revisions, func(r revision) bool { return r.fields.Text("slug") == slug })
	e.revisions = append(e.revisions, revision{at: at, version: len(e.revisions) + 1, fields: fields})
	if fields == nil {
		return
	}
	c.byContent[fields.digest()] = e
	if !indexed {
		c.bySlug[slug] = append(c.bySlug[slug], e)
	}
}
