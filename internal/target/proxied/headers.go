package proxied

import (
	"errors"
	"fmt"
	"mime"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/writeproof/writeproof/internal/task/canon"
)

// KeyHeader carries the caller's key for a write.
const KeyHeader = "Idempotency-Key"

// ErrOverride means that a request asks the target to take it for one with another method or path.
var ErrOverride = errors.New("the proxy goes by the request's own method and path")

var (
	hopByHop = regexp.MustCompile(`^(connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade|http2-settings)$`)
	// notForwarded has the headers that are about the way to the proxy, and those that the worker sets itself.
	// It asks for its own Accept-Encoding, since it cannot redact what it cannot decode.
	notForwarded = regexp.MustCompile(`^(host|expect|content-length|accept-encoding|forwarded|x-forwarded-.*|x-real-ip|x-host|via|cookie2?|idempotency-key|writeproof-.*)$`)
	// credential is narrower than secret.IsCredential. A header that is dropped in error, such as X-Routing-Key,
	// would change the write without a word.
	credential = regexp.MustCompile(`(auth|authorization|authentication|token|secret|password|credentials?|jwt|session|signature)$|` +
		`(^|^x|api|access|auth|secret|private|subscription|application|license|functions|master|client|admin|session)-?key$`)
	// cursor has the names that sound like credentials, and say where a list goes on.
	cursor          = regexp.MustCompile(`continuation|page|next|cursor|sync|lock`)
	overridesMethod = regexp.MustCompile(`^(x-)?(http-)?method(-override)?$|^x-original-method$`)
	overridesPath   = regexp.MustCompile(`^x-(original|rewrite|override)-(url|uri|path)$|^x-(envoy-original-path|http-(host|path)-override|middleware-subrequest)$`)
	// incidental has the headers that differ between the tries of one call.
	incidental = regexp.MustCompile(`agent|trace|baggage|request-id|retry|telemetry|date`)
	// ofTheWrite has the headers that would be untrue of a read-back, or would change what it shows.
	ofTheWrite = regexp.MustCompile(`^(if-|content-|accept)|^(range|digest|repr-digest)$`)
)

var separators = strings.NewReplacer("_", "-", ".", "-")

// plainName spells a header as a server may see it: CGI makes one variable of X-Tenant and X_Tenant.
func plainName(name string) string { return strings.ToLower(separators.Replace(name)) }

// EndToEnd copies a header without what is only about one connection.
func EndToEnd(header http.Header) http.Header {
	kept := header.Clone()
	for _, line := range header.Values("Connection") {
		for name := range strings.SplitSeq(line, ",") {
			kept.Del(strings.TrimSpace(name))
		}
	}
	for name := range kept {
		if hopByHop.MatchString(strings.ToLower(name)) {
			delete(kept, name)
		}
	}
	return kept
}

// Forwarded gives those of a caller's headers that may go on to the target. One that is listed in proxy.headers
// does so even if it is named like a credential.
func Forwarded(method string, header http.Header, listed []string) (http.Header, error) {
	kept := EndToEnd(header)
	for name, values := range kept {
		plain := plainName(name)
		isOtherMethod := func(value string) bool { return !strings.EqualFold(value, method) }
		if overridesPath.MatchString(plain) || (overridesMethod.MatchString(plain) && slices.ContainsFunc(values, isOtherMethod)) {
			return nil, fmt.Errorf("%w, so it does not take the header %s", ErrOverride, name)
		}
		isCredential := credential.MatchString(plain) && !cursor.MatchString(plain) && !slices.Contains(listed, name)
		if isCredential || notForwarded.MatchString(plain) || hopByHop.MatchString(plain) {
			delete(kept, name)
		}
	}
	return kept, nil
}

// HeaderWithout gives the request's headers apart from those with these names, however they are spelled.
func (r *Request) HeaderWithout(names []string) http.Header {
	kept := http.Header{}
	for name, values := range r.Header {
		plain := plainName(name)
		if !slices.ContainsFunc(names, func(other string) bool { return plainName(other) == plain }) {
			kept[name] = values
		}
	}
	return kept
}

// ReadBackHeader is HeaderWithout for the lookups and reads that verify a write.
func (r *Request) ReadBackHeader(without []string) http.Header {
	kept := r.HeaderWithout(without)
	for name := range kept {
		plain := plainName(name)
		if ofTheWrite.MatchString(plain) || overridesMethod.MatchString(plain) || strings.Contains(plain, "idempoten") {
			delete(kept, name)
		}
	}
	return kept
}

// Variant is a digest of the headers that may change what a write does. It leaves out those with these names.
func (r *Request) Variant(without []string) string {
	headers := map[string]any{}
	for name, values := range r.HeaderWithout(without) {
		if !incidental.MatchString(plainName(name)) {
			headers[name] = bytesAsRunes(strings.Join(values, ", "))
		}
	}
	if mediaType, params, err := mime.ParseMediaType(r.Header.Get("Content-Type")); err == nil {
		delete(params, "boundary")
		if strings.EqualFold(params["charset"], "utf-8") {
			delete(params, "charset")
		}
		headers["Content-Type"] = mime.FormatMediaType(mediaType, params)
	}
	return canon.Sum(headers)
}

// methodField has the names in a query or a body with which frameworks let a POST stand for another method.
var methodField = regexp.MustCompile(`(?i)^\s*([_. ]+method|[$]httpmethod|x[-_]http[-_]method([-_]override)?|x[-_]method[-_]override)(\[|$)`)

// CheckMethod fails with ErrOverride if the query or the body names another method than the request's.
func (r *Request) CheckMethod(content Content) error {
	// Some servers also split at a semicolon, and some take any body for a form.
	fields := SplitQuery(strings.ReplaceAll(r.Query, ";", "&"))
	fields = append(fields, content.fields...)
	if mediaType, _ := r.mediaType(); mediaType == "" || mediaType == formType {
		fields = append(fields, SplitQuery(strings.ReplaceAll(string(r.Body), ";", "&"))...)
	}
	members, _ := content.Value.(map[string]any)
	for name, value := range members {
		text, _ := value.(string)
		fields = append(fields, Field{Name: name, Value: text})
	}
	for _, f := range fields {
		if methodField.MatchString(f.Name) && !strings.EqualFold(f.Value, r.Method) {
			return fmt.Errorf("%w, so it does not take the field %.40q", ErrOverride, f.Name)
		}
	}
	return nil
}
