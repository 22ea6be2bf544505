package draft

import (
	"maps"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
)

// collectionFormatMark carries Swagger 2.0's collectionFormat through the conversion to OpenAPI 3, which has none for tabs or in forms.
const collectionFormatMark = "x-writeproof-collection-format"

// markCollectionFormats notes how a Swagger 2.0 document spells each array in a query or a form.
func markCollectionFormats(value any) {
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			markCollectionFormats(item)
		}
	case map[string]any:
		for _, member := range v {
			markCollectionFormats(member)
		}
		if (v["in"] == "query" || v["in"] == "formData") && v["type"] == "array" {
			format, _ := v["collectionFormat"].(string)
			v[collectionFormatMark] = format
		}
	}
}

// arrayStyle gives the profile's name for the way in which a document spells an array.
func arrayStyle(style string, explode *bool, extensions map[string]any) string {
	if format, isSwagger := extensions[collectionFormatMark].(string); isSwagger {
		if name, ok := map[string]string{"multi": "repeat", "ssv": "space", "tsv": "tab", "pipes": "pipe", "brackets": "brackets"}[format]; ok {
			return name
		}
		return "comma"
	}
	exploded := style == "" || style == openapi3.SerializationForm
	if explode != nil {
		exploded = *explode
	}
	switch {
	case style == openapi3.SerializationDeepObject:
		return "indexes"
	case exploded:
		return "repeat"
	case style == openapi3.SerializationSpaceDelimited:
		return "space"
	case style == openapi3.SerializationPipeDelimited:
		return "pipe"
	}
	return "comma"
}

// convertedSchema is a result of schemaWithin.
type convertedSchema struct {
	from      *openapi3.Schema
	multipart bool
	schema    map[string]any
	note      string
}

// schemaOf converts the schema of a body. The writes to one resource follow each other and often share it, so the last is kept.
func (a *api) schemaOf(ref *openapi3.SchemaRef, multipart bool) (schema map[string]any, note string) {
	last := &a.lastSchema
	if from := shapeOf(ref).schema; last.from != from || last.multipart != multipart {
		last.from, last.multipart = from, multipart
		last.schema, last.note = schemaWithin(a.room.schemaBytes, ref, multipart)
	}
	return maps.Clone(last.schema), last.note
}

func (a *api) addBody(o *operation, w *endpoint) {
	mediaType, schema := w.requestBody()
	body, encoding := shapeOf(schema), encodingOf(mediaType)
	closed := body.schema.AdditionalProperties.Has != nil && !*body.schema.AdditionalProperties.Has
	switch {
	case mediaType == "" || closed && len(body.fields) == 0 && !w.RequestBody.Value.Required:
		o.schema = noBodySchema()
		return
	case encoding == "text":
		o.schema = map[string]any{"type": "string", "description": oneLine("The request's body, as "+mediaType+".", maxNoteBytes)}
	case encoding == "base64":
		o.schema = map[string]any{"type": "string", "description": "The bytes to send, in base64."}
	default:
		o.schema, o.schemaNote = a.schemaOf(schema, encoding == "multipart")
		if !w.RequestBody.Value.Required && len(body.required) == 0 && o.schema != nil {
			allowNull(o.schema)
		}
	}
	if len(o.schema) == 0 {
		o.schema = nil
	}
	if encoding != "json" {
		o.write.encoding = encoding
	}
	if encoding == "form" || encoding == "multipart" {
		o.write.addForm(w)
	}
	usual := []string{"application/json", "application/x-www-form-urlencoded", "multipart/form-data", "text/plain"}
	if !slices.Contains(usual, baseType(mediaType)) && !strings.Contains(mediaType, "*") {
		o.write.headers = append(o.write.headers, pair("Content-Type", scalar(literal(mediaType))))
	}
}

// addForm says how the members of a form are spelled, where that is not as a[b] and a[0].
func (r *request) addForm(w *endpoint) {
	body, asJSON := w.body(), w.jsonMembers()
	for _, name := range body.sorted {
		field, how := body.field(name), w.memberEncoding(name)
		item := shapeOf(field.items)
		// A repeated name cannot hold objects, and files always repeat theirs.
		if !field.is("array") || item.is("object", "array") || item.schema.Format == "binary" || slices.Contains(asJSON, name) {
			continue
		}
		taken := slices.ContainsFunc(r.arrays, func(e entry) bool { return e.key == name })
		if style := arrayStyle(how.Style, how.Explode, field.schema.Extensions); style != "indexes" && !taken {
			r.arrays = append(r.arrays, pair(name, scalar(style)))
		}
	}
	if len(asJSON) > 0 {
		r.body = "$body | objects | with_entries(if (.key | IN(" + jqList(asJSON) + `)) and (.value | type != "string") then .value |= tojson else . end)`
		r.keepsFormat = true
	}
}

func (e *endpoint) memberEncoding(name string) *openapi3.Encoding {
	if _, media := pickMedia(e.RequestBody.Value.Content); media.Encoding[name] != nil {
		return media.Encoding[name]
	}
	return &openapi3.Encoding{}
}

// jsonMembers names the members of a form that are sent as JSON. In a multipart form, that is the default for an object.
func (e *endpoint) jsonMembers() []string {
	mediaType, _ := e.requestBody()
	encoding := encodingOf(mediaType)
	if encoding != "form" && encoding != "multipart" {
		return nil
	}
	return slices.DeleteFunc(e.body().names(), func(name string) bool {
		field, how := e.body().field(name), e.memberEncoding(name)
		if how.Style != "" || how.Explode != nil || !field.is("object", "array") {
			return true
		}
		if how.ContentType != "" {
			return encodingOf(how.ContentType) != "json" || strings.Contains(how.ContentType, "*")
		}
		return encoding == "form" || !field.is("object") || field.schema.Format == "binary"
	})
}
