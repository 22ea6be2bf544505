package proxied

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/task/canon"
)

const (
	formType      = "application/x-www-form-urlencoded"
	multipartType = "multipart/form-data"
	maxParts      = 1000

	notUTF8 = "its body is not in UTF-8"
)

// Content is a request's body as expressions see it.
type Content struct {
	// Value is nil if there is no body, or if it cannot be parsed.
	Value any
	// Encoding is the one in which Value was found.
	Encoding profile.Encoding
	// Doubt, unless it is empty, says why the target may read the body in another way.
	Doubt string
	// Loss, unless it is empty, says why a body that is made from Value would not say what the caller's does.
	Loss string

	// fields are those of a form.
	fields []Field
}

// IsForm reports whether the body carries every value as a string.
func (c Content) IsForm() bool { return c.Encoding == profile.Form || c.Encoding == profile.Multipart }

// IsJSON reports whether a Content-Type names JSON, or a format that is made of it.
func IsJSON(contentType string) bool {
	mediaType, _, _ := strings.Cut(contentType, ";")
	return strings.Contains(strings.ToLower(mediaType), "json")
}

func (r *Request) mediaType() (string, map[string]string) {
	mediaType, params, _ := mime.ParseMediaType(r.Header.Get("Content-Type")) // one that is malformed counts as none
	return mediaType, params
}

// Content parses the body for a request of the profile. The schema, which may be nil, gives a form's values their types.
func (r *Request) Content(spec *profile.Request, schema []byte) Content {
	if len(r.Body) == 0 {
		return Content{}
	}
	var c Content
	switch spec.Encoding {
	case profile.Text:
		c = Content{Value: strings.ToValidUTF8(string(r.Body), "\uFFFD"), Encoding: profile.Text}
		if !utf8.Valid(r.Body) {
			c.Loss = notUTF8
		}
	case profile.Base64:
		c = Content{Value: base64.StdEncoding.EncodeToString(r.Body), Encoding: profile.Base64}
	default:
		c = r.parse()
	}
	if c.IsForm() {
		var fits bool
		c.Value, fits = formValue(c.fields, schema, spec.Arrays.InForm)
		if !fits {
			c.Doubt = "the names of its form contradict each other"
			c.Loss = c.Doubt
		}
		if slices.ContainsFunc(c.fields, Field.hasInvalidText) {
			c.Loss = notUTF8
		}
	}
	c.Loss = cmp.Or(r.otherCoding(), c.Loss)
	if doubt := r.doubt(c.Encoding, spec.Encoding); doubt != "" {
		c.Doubt = doubt
	}
	return c
}

// parse leaves a form as its fields. JSON is taken for JSON whatever it is called, since curl calls it a form,
// and fetch calls it text.
func (r *Request) parse() Content {
	mediaType, params := r.mediaType()
	body := bytes.TrimPrefix(r.Body, []byte("\uFEFF"))
	if IsJSON(mediaType) || startsLikeJSON(body) {
		if value, err := canon.ParseLenient(body, wire.MaxIntentDepth); err == nil {
			c := Content{Value: value, Encoding: profile.JSON}
			if !jsontext.Value(body).IsValid() {
				c.Doubt = "its JSON repeats a name, or is not UTF-8"
				c.Loss = c.Doubt
			}
			return c
		}
	}
	switch mediaType {
	case formType:
		return Content{Encoding: profile.Form, fields: SplitQuery(string(r.Body))}
	case multipartType:
		if fields, err := splitMultipart(r.Body, params["boundary"]); err == nil {
			return Content{Encoding: profile.Multipart, fields: fields}
		}
	}
	return Content{Doubt: "its body is neither valid JSON nor a form"}
}

func startsLikeJSON(body []byte) bool {
	body = bytes.TrimLeft(body, " \t\r\n\uFEFF")
	return bytes.HasPrefix(body, []byte("{")) || bytes.HasPrefix(body, []byte("["))
}

// hasInvalidText is false for a file's content, which may be any bytes.
func (f Field) hasInvalidText() bool {
	return !utf8.ValidString(f.Name) || !utf8.ValidString(f.Filename) || f.Filename == "" && !utf8.ValidString(f.Value)
}

// otherCoding says why the headers tell the target not to take the body's bytes for UTF-8, or gives the empty string.
func (r *Request) otherCoding() string {
	_, params := r.mediaType()
	charset := strings.ToLower(params["charset"])
	switch {
	case r.Header.Get("Content-Encoding") != "":
		return "its body is compressed"
	case charset != "" && charset != "utf-8" && charset != "utf8" && charset != "us-ascii" && charset != "iso-8859-1":
		return notUTF8
	}
	return ""
}

// doubt looks for a body that can be read in two ways. It was found in one encoding, and the profile expects another or the same.
func (r *Request) doubt(found, expected profile.Encoding) string {
	if coding := r.otherCoding(); coding != "" {
		return coding
	}
	mediaType, _ := r.mediaType()
	mayBeForm := !IsJSON(mediaType) || expected == profile.Form || expected == profile.Multipart
	switch {
	case len(r.Header.Values("Content-Type")) > 1:
		return "it has two content types"
	case found == profile.JSON && mayBeForm && bytes.Contains(r.Body, []byte("=")):
		return "its body is JSON, and may be taken for a form"
	case (found == profile.Form || found == profile.Multipart) && startsLikeJSON(r.Body):
		return "its body is a form, and may be taken for JSON"
	case found == profile.Form && bytes.Contains(r.Body, []byte(";")):
		return "its form has a semicolon that is not escaped"
	}
	return ""
}

func splitMultipart(body []byte, boundary string) ([]Field, error) {
	var fields []Field
	parts := multipart.NewReader(bytes.NewReader(body), boundary)
	for len(fields) < maxParts {
		part, err := parts.NextRawPart()
		if err == io.EOF { //nolint:errorlint // a body that is cut short gives an error that wraps it
			return fields, nil
		}
		if err != nil {
			return nil, err
		}
		if part.FormName() == "" || !isPlainTransfer(part.Header.Get("Content-Transfer-Encoding")) {
			return nil, errors.New("a part has no name, or is encoded")
		}
		value, err := io.ReadAll(part)
		if err != nil {
			return nil, err
		}
		f := Field{Name: part.FormName(), Value: string(value)}
		// Part.FileName would leave out the folders, in which two uploads may differ.
		_, disposition, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition")) // FormName has parsed it
		if disposition["filename"] != "" {
			f.Filename, f.ContentType = disposition["filename"], part.Header.Get("Content-Type")
		}
		fields = append(fields, f)
	}
	return nil, errors.New("it has too many parts")
}

// isPlainTransfer reports whether a Content-Transfer-Encoding leaves the bytes as they are.
func isPlainTransfer(encoding string) bool {
	encoding = strings.ToLower(encoding)
	return encoding == "" || encoding == "binary" || encoding == "8bit" || encoding == "7bit"
}

// canonicalBody is the same for JSON and forms in any order and spelling, and for multipart with any boundary.
func (r *Request) canonicalBody() any {
	c := r.parse()
	switch {
	case c.IsForm():
		return []any{string(c.Encoding), canonicalFields(c.fields)}
	case c.Doubt == "":
		return []any{string(c.Encoding), c.Value}
	}
	body := r.Body
	if _, params := r.mediaType(); params["boundary"] != "" {
		body = bytes.ReplaceAll(body, []byte("--"+params["boundary"]), []byte("--"))
	}
	return base64.StdEncoding.EncodeToString(body)
}
