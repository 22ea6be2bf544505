package httptarget

import (
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/writeproof/writeproof/internal/config/profile"
)

// URL appends an escaped path and query to a base URL.
func URL(base *url.URL, path, query string) *url.URL {
	u := *base
	if path != "" {
		u.RawPath = strings.TrimRight(base.EscapedPath(), "/") + path
		u.Path, _ = url.PathUnescape(u.RawPath) // both parts are well escaped
	}
	u.RawQuery = JoinQuery(base.RawQuery, query)
	return &u
}

// Relative is the part of a URL that follows the base URL: without the base's path and its query
// names, which may hold credentials. The URL must be within the base.
func Relative(base, u *url.URL) string {
	rest := url.URL{RawQuery: u.RawQuery}
	segments := strings.Count(strings.TrimRight(base.EscapedPath(), "/"), "/")
	if parts := strings.SplitN(u.EscapedPath(), "/", segments+2); len(parts) == segments+2 {
		rest.Opaque = "/" + parts[segments+1]
	}
	for name := range base.Query() {
		rest.RawQuery = WithoutQuery(rest.RawQuery, name)
	}
	return rest.String()
}

// JoinQuery joins two escaped queries, either of which may be empty.
func JoinQuery(a, b string) string {
	if a == "" || b == "" {
		return a + b
	}
	return a + "&" + b
}

// WithoutQuery removes a name, and leaves the rest of the query as it is spelled.
func WithoutQuery(query, name string) string {
	return strings.Join(slices.DeleteFunc(strings.Split(query, "&"), func(pair string) bool {
		return queryName(pair) == name
	}), "&")
}

func queryName(pair string) string {
	escaped, _, _ := strings.Cut(pair, "=")
	if name, err := url.QueryUnescape(escaped); err == nil {
		return name
	}
	return escaped
}

// The grammar of RFC 8288: a list of links, each with its parameters.
const linkParamForm = `\s*;\s*([^\s=;,"]+)(?:\s*=\s*("(?:[^"\\]|\\.)*"|[^\s;,"]*))?`

var (
	linkForm  = regexp.MustCompile(`^<([^>]*)>((?:` + linkParamForm + `)*)[\s;]*(?:,|$)`)
	linkParam = regexp.MustCompile(linkParamForm)
)

// Link gives the URL of the link with a relation, such as "next", or nil if there is none.
func Link(relation, links string, current, base *url.URL) (*url.URL, error) {
	for {
		if links = strings.TrimLeft(links, ", \t"); links == "" {
			return nil, nil
		}
		link := linkForm.FindStringSubmatch(links)
		if link == nil {
			return nil, errors.New("the Link header is malformed")
		}
		for _, param := range linkParam.FindAllStringSubmatch(link[2], -1) {
			relations := strings.Fields(strings.ToLower(strings.Trim(param[2], `"'`)))
			if strings.EqualFold(param[1], "rel") && slices.Contains(relations, relation) {
				return Within(base, current, link[1])
			}
		}
		links = links[len(link[0]):]
	}
}

// Within resolves a link, and refuses one that would take the credentials outside base_url.
func Within(base, current *url.URL, link string) (*url.URL, error) {
	u, err := current.Parse(strings.TrimSpace(link))
	if err != nil {
		return nil, errors.New("the link is not a URL")
	}
	inside := strings.HasPrefix(u.Path+"/", strings.TrimRight(base.Path, "/")+"/")
	if originOf(u) != originOf(base) || !inside || profile.HasDotSegment(strings.ReplaceAll(u.Path, `\`, "/")) {
		return nil, errors.New("the link leaves base_url")
	}
	u.User, u.Fragment, u.RawQuery = nil, "", strings.ReplaceAll(u.RawQuery, " ", "%20")
	// A query in base_url belongs to every request, and a target need not echo it.
	given := u.Query()
	for pair := range strings.SplitSeq(base.RawQuery, "&") {
		if !given.Has(queryName(pair)) {
			u.RawQuery = JoinQuery(u.RawQuery, pair)
		}
	}
	return u, nil
}
