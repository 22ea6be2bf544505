// Package httpproblem has what the errors of the HTTP API and of the proxy share: each is an RFC 9457 problem.
package httpproblem

import (
	"net/http"
	"strconv"

	"github.com/writeproof/writeproof/client/wire"
)

// Kind is a type of problem. Callers go by its name, so that never changes.
type Kind struct {
	Name, Title string
	Status      int
}

// NewKind returns a type of problem.
func NewKind(name, title string, status int) Kind {
	return Kind{Name: name, Title: title, Status: status}
}

// Problem has the standard members. A front end embeds it, and adds its own.
type Problem struct {
	wire.Problem
	// RetryAfter is in seconds, and zero if no wait is known.
	RetryAfter int `json:"-"`
}

// New returns a problem of a kind.
func New(k Kind, detail string) Problem {
	return Problem{Problem: wire.Problem{Type: "urn:writeproof:problem:" + k.Name, Title: k.Title, Status: k.Status, Detail: detail}}
}

// SetRetryAfter sets that header if a wait is known, or if the status says to come back.
func (p *Problem) SetRetryAfter(header http.Header) {
	if p.RetryAfter > 0 || p.Status == http.StatusServiceUnavailable || p.Status == http.StatusTooManyRequests {
		header.Set("Retry-After", strconv.Itoa(max(p.RetryAfter, 1)))
	}
}
