package proxy

import (
	"bytes"
	"cmp"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/writeproof/writeproof/internal/target/proxied"
)

// An SDK follows the addresses in an answer, with its key. Those under base_url are made the proxy's, so that
// it stays inside.

// digestHeaders are untrue once a body has changed.
var digestHeaders = []string{"Content-Md5", "Digest", "Content-Digest", "Repr-Digest"}

// withheld has the target's headers that are not for the caller. Cookies are credentials that it has given to the
// worker. Alt-Svc and HSTS are about its own host, and Writeproof-* are ours alone.
var withheld = regexp.MustCompile(`^(Set-Cookie2?|Alt-Svc|Strict-Transport-Security|Writeproof-.*)$`)

var linkTarget = regexp.MustCompile(`<[^<>]*>`)

// copyHeader puts the target's headers into the answer.
func (x *exchange) copyHeader(own http.Header) {
	header := x.w.Header()
	for name, values := range proxied.EndToEnd(own) {
		if withheld.MatchString(name) || header[name] != nil {
			continue
		}
		for _, value := range values {
			switch {
			case name == "Link":
				value = linkTarget.ReplaceAllStringFunc(value, func(link string) string {
					return "<" + x.rewriteAddress(link[1:len(link)-1]) + ">"
				})
			case strings.HasSuffix(name, "Location"), name == "Azure-Asyncoperation":
				value = x.rewriteAddress(value)
			}
			header[name] = append(header[name], x.profile.Secrets.Redact(value))
		}
	}
}

func (x *exchange) dropDigests() {
	for _, name := range digestHeaders {
		x.w.Header().Del(name)
	}
}

// rewriteBody rewrites the addresses in a whole body, if the answer's headers say that it is JSON.
func (x *exchange) rewriteBody(body []byte) []byte {
	if !proxied.IsJSON(x.w.Header().Get("Content-Type")) {
		return body
	}
	var out bytes.Buffer
	rewriter := &jsonRewriter{out: &out, rewrite: x.rewriteAddress}
	_, _ = rewriter.Write(body) // a Buffer cannot fail
	_ = rewriter.Close()
	return out.Bytes()
}

// rewriteAddress gives an address under base_url as the proxy's, and any other text as it is.
// It goes by the text, since many addresses are templates such as …/issues{/number}, which url.Parse would escape.
func (x *exchange) rewriteAddress(address string) string {
	scheme, rest, isAbsolute := strings.Cut(address, "//")
	if !isAbsolute {
		return address
	}
	end := strings.IndexAny(rest+"/", "/?#{")
	host, rest := rest[:end], rest[end:]
	base := x.base.URL
	// A target behind a gateway that ends TLS may give its own addresses as http. An SDK would send its token there.
	scheme = strings.ToLower(strings.TrimSuffix(scheme, ":"))
	if (scheme != "" && scheme != "http" && scheme != "https") || !isHostOf(base, cmp.Or(scheme, base.Scheme), host) {
		return address
	}
	after, inside := strings.CutPrefix(rest, strings.TrimRight(base.EscapedPath(), "/"))
	if !inside || (after != "" && !strings.ContainsAny(after[:1], "/?#{")) {
		return address
	}
	if x.r.TLS != nil {
		return "https://" + x.r.Host + rest
	}
	return "http://" + x.r.Host + rest
}

func isHostOf(base *url.URL, scheme, host string) bool {
	defaultPort := map[string]string{"http": ":80", "https": ":443"}
	return strings.EqualFold(strings.TrimSuffix(host, defaultPort[scheme]), strings.TrimSuffix(base.Host, defaultPort[base.Scheme]))
}
