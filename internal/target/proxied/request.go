// Package proxied holds an HTTP request as a caller gave it to the proxy: which of its headers go on, how its
// body and its query are parsed, and when two requests are the same. It does no I/O.
package proxied

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/task/canon"
)

// MaxBodyBytes limits the body of a request.
const MaxBodyBytes = 512 << 10

// Request is a caller's request, without its credentials.
type Request struct {
	Method string
	// Path follows the path of base_url, and comes from profile.PathWithin. Query is escaped as it came.
	Path, Query string
	// Header has only what may go on to the target.
	Header http.Header
	Body   []byte
}

// head is a request without its body, as an intent stores it. A query and a header need not be UTF-8,
// which JSON must be, so each of their bytes is stored as the character with that number.
type head struct {
	Method string              `json:"method"`
	Path   string              `json:"path"`
	Query  string              `json:"query,omitempty"`
	Header map[string][]string `json:"header,omitempty"`
}

// Head gives the request without its body, as JSON.
func (r *Request) Head() json.RawMessage {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(head{r.Method, r.Path, bytesAsRunes(r.Query), mapValues(r.Header, bytesAsRunes)}) // strings cannot fail
	return json.RawMessage(strings.TrimSpace(text.String()))
}

// Restore is the reverse of Head. It checks the path again, since a stored one is not to be trusted.
func Restore(stored json.RawMessage, body []byte) (*Request, error) {
	var h head
	if err := json.Unmarshal(stored, &h); err != nil {
		return nil, fmt.Errorf("the call has no HTTP request: %w", err)
	}
	path, err := profile.PathWithin(&url.URL{}, h.Path)
	if err != nil {
		return nil, err
	}
	return &Request{Method: h.Method, Path: path, Query: runesAsBytes(h.Query), Header: mapValues(h.Header, runesAsBytes), Body: body}, nil
}

func mapValues(header map[string][]string, change func(string) string) map[string][]string {
	changed := make(map[string][]string, len(header))
	for name, values := range header {
		for _, value := range values {
			changed[name] = append(changed[name], change(value))
		}
	}
	return changed
}

func bytesAsRunes(text string) string {
	runes := make([]rune, len(text))
	for i := range len(text) {
		runes[i] = rune(text[i])
	}
	return string(runes)
}

func runesAsBytes(text string) string {
	var out []byte
	for _, r := range text {
		out = append(out, byte(r))
	}
	return string(out)
}

// IsSafe reports whether the method is one that only reads, unless the profile says otherwise.
func (r *Request) IsSafe() bool {
	return r.Method == http.MethodGet || r.Method == http.MethodHead || r.Method == http.MethodOptions
}

// Identity is a digest that is the same for two requests that are the same write. The address stands for the
// request's path. The names are those of proxy.headers.
func (r *Request) Identity(address string, names []string) string {
	headers := map[string]any{}
	for _, name := range names {
		if values := r.Header.Values(name); len(values) > 0 {
			headers[name] = bytesAsRunes(strings.Join(values, ", "))
		}
	}
	return canon.Sum([]any{r.Method, address, canonicalFields(SplitQuery(r.Query)), r.canonicalBody(), headers})
}

// Field is a name and a value of a query or a form, both decoded.
type Field struct {
	Name, Value string
	// Filename and ContentType are set for a file in a multipart form.
	Filename, ContentType string
}

// SplitQuery gives the fields of a query or of a form, in their order. What cannot be decoded stays as it is.
func SplitQuery(query string) []Field {
	var fields []Field
	for pair := range strings.SplitSeq(query, "&") {
		if pair != "" {
			name, value, _ := strings.Cut(pair, "=")
			fields = append(fields, Field{Name: unescape(name), Value: unescape(value)})
		}
	}
	return fields
}

func unescape(text string) string {
	decoded, err := url.QueryUnescape(text)
	if err != nil {
		return text
	}
	return decoded
}

// canonicalFields sorts by name. The values of one name keep their order, since that of a list matters.
func canonicalFields(fields []Field) []any {
	fields = slices.Clone(fields)
	slices.SortStableFunc(fields, func(a, b Field) int { return strings.Compare(a.Name, b.Name) })
	list := make([]any, len(fields))
	for i, f := range fields {
		list[i] = []any{bytesAsRunes(f.Name), bytesAsRunes(f.Value), bytesAsRunes(f.Filename), f.ContentType}
	}
	return list
}
