package profile

import (
	"net/http"
	"slices"
	"sync"
)

// Route is the method and the path of an operation's write, or of a query.
type Route struct {
	// One of Operation and Query is nil.
	Operation *Operation
	Query     *Query

	// pattern is compiled at its first use, since most targets have no proxy.
	pattern func() *pathPattern
}

func (t *Target) addRoute(r *Route) {
	r.pattern = sync.OnceValue(func() *pathPattern { return r.Request().Path.pattern() })
	t.routes = append(t.routes, r)
}

// Routes lists the target's operations and then its queries, each in the order of the profile.
func (t *Target) Routes() []*Route { return t.routes }

// Request is the operation's write, or the query's request.
func (r *Route) Request() *Request {
	if r.Operation != nil {
		return &r.Operation.Write.Request
	}
	return &r.Query.Request
}

// Name is that of the operation or the query.
func (r *Route) Name() string {
	if r.Operation != nil {
		return r.Operation.Name
	}
	return r.Query.Name
}

// String is the route as in "POST /posts/{id}".
func (r *Route) String() string { return r.Request().Method + " " + r.Request().Path.String() }

// Match is a route that a request fits.
type Match struct {
	*Route
	// Values has the decoded values of the path's variables.
	Values map[string]string
}

// Routing is what the profile says of a method and a path.
type Routing struct {
	// Matches are in the order of Routes. They have one shape of path: as in a server's router,
	// /posts/latest is not taken for /posts/{id} if both are described.
	Matches []Match
	// Lookalikes are other routes that a lenient server may take the request for, as it may take /Posts/ for /posts.
	Lookalikes []*Route
}

// Route finds the routes of a request. The path must come from PathWithin.
func (t *Target) Route(method, path string) Routing {
	found := Routing{Matches: t.matches(method, path)}
	readings := readingsOf(path)
	for i, reading := range readings {
		readings[i] = withoutEmptySegments(reading)
	}
	for _, r := range t.routes {
		if !r.takes(method) {
			continue
		}
		takesReading := func(reading string) bool {
			return r.pattern().lenient.MatchString(reading) && !found.prevails(r, reading)
		}
		if slices.ContainsFunc(readings, takesReading) {
			found.Lookalikes = append(found.Lookalikes, r)
		}
	}
	return found
}

func (t *Target) matches(method, path string) []Match {
	var matches []Match
	var best []segmentKind
	for _, r := range t.routes {
		if !r.takes(method) {
			continue
		}
		values, fits := r.pattern().match(path)
		if !fits {
			continue
		}
		order := slices.Compare(r.pattern().shape, best)
		if order > 0 {
			matches, best = nil, r.pattern().shape
		}
		if order >= 0 {
			matches = append(matches, Match{r, values})
		}
	}
	return matches
}

// prevails reports whether the matches are beyond doubt although another route fits a reading of the path.
func (found Routing) prevails(other *Route, reading string) bool {
	if len(found.Matches) == 0 {
		return false
	}
	own := found.Matches[0].pattern()
	if slices.Compare(other.pattern().shape, own.shape) > 0 {
		return false // a server prefers the more specific route
	}
	// An operation's path is made anew from its template, so it is one that an intent could send too. A query's
	// goes out as it came, so the reading must still fit the query.
	onlyOperations := !slices.ContainsFunc(found.Matches, func(m Match) bool { return m.Query != nil })
	isMatch := slices.ContainsFunc(found.Matches, func(m Match) bool { return m.Route == other })
	return onlyOperations || isMatch || own.lenient.MatchString(reading)
}

// takes reports whether the route is for this method. Most servers run the handler of a GET for a HEAD, even if that writes.
func (r *Route) takes(method string) bool {
	own := r.Request().Method
	return own == method || (own == http.MethodGet && method == http.MethodHead)
}
