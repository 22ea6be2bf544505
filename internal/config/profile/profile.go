// Package profile reads and compiles the description of a target and its operations.
package profile

import (
	"crypto/tls"
	"slices"
	"time"

	"github.com/writeproof/writeproof/internal/config/expr"
	"github.com/writeproof/writeproof/internal/config/secret"
	"github.com/writeproof/writeproof/internal/config/source"
	"github.com/writeproof/writeproof/internal/task"
)

// Target is one HTTP API or MCP server.
type Target struct {
	Name string
	// Source is where the target is defined, as file:line.
	Source string
	// Concurrency is how many of its tasks one worker runs at once. Default 16.
	Concurrency int
	// Timeout bounds one request, body included. Too short, and slow writes become unclear. Default 30s.
	Timeout time.Duration
	Rate    Rate
	Retry   task.Retry
	Breaker Breaker
	Recheck Recheck
	// CacheBust names a query parameter that gets a new value in each lookup and read. It may be empty.
	CacheBust string
	// MCP is nil unless the target is an MCP server.
	MCP        *MCP
	Operations map[string]*Operation
	Queries    map[string]*Query
	// Warnings lists likely mistakes that are not errors, each with its file and line.
	Warnings []string
	// Secrets holds every credential that the target has been given.
	Secrets *secret.Set
	// OAuth2 is nil unless requests need an access token.
	OAuth2 *OAuth2
	// UserToken is nil unless each request is made with the token of an end user.
	UserToken *UserToken
	// Proxy is nil unless the target takes requests in its own protocol.
	Proxy *Proxy
	// Wrapped is true for the target whose calls come through wrap.
	Wrapped bool

	routes         []*Route
	baseURL        source.Value
	base           Base // as it was at loading
	headers        []header
	user, password source.Value
	basicAuth      bool
	idempotency    Idempotency
	classifier     classifier
	tls            *tls.Config
	// settles is true if the target has a settles_in, which may be zero.
	settles   bool
	settlesIn time.Duration
	// subject is that of the client certificate, or empty.
	subject string
	// identityFiles are the files, named in headers or in the user, that say who writes and hold no credential.
	// Their content is part of the digest.
	identityFiles []source.Part
}

// Rate allows Count writes in each Per, across all workers. The zero value is unlimited.
type Rate struct {
	Count float64
	Per   time.Duration
}

// Recheck says when a task in review is looked for again.
type Recheck struct {
	// After is the wait before the first recheck. Later waits double. Default 1m.
	After time.Duration
	// For is how long after entering review a task is still rechecked. Zero turns rechecks off. Default 24h.
	For time.Duration
}

// Risk says whether an operation's writes must be verified, or approved too.
type Risk string

// The levels of risk.
const (
	Low    Risk = "low"
	Normal Risk = "normal"
	High   Risk = "high"
)

// Idempotency says how the token reaches the target, and what the target does with it.
type Idempotency struct {
	Header string
	Quoted bool
	// HonoredFor is zero unless the profile guarantees that one token is applied once.
	HonoredFor time.Duration
}

// Operation is one kind of write. An expression or a request that it does not have is nil.
type Operation struct {
	Name string
	Kind task.Kind
	Risk Risk
	About

	Require, Approval, ResourceKey *expr.Expr
	Replaces                       bool
	// Clears is true for an update that may remove what its body leaves out.
	Clears      bool
	Idempotency Idempotency
	// Ordered runs the tasks of one resource key in the order in which their intents were stored.
	Ordered bool
	// Approvals is how many different people must approve a task that needs approval. Default 1.
	Approvals int
	// MaxResends is how often settles_in may be the ground for sending one task again. Default 1.
	MaxResends int
	// DuplicateWindow is how long the same content under a new key is refused. Zero turns that off.
	DuplicateWindow time.Duration
	// AllowsRepeats is true if that zero is given in so many words. Identical calls without a key then pass too.
	AllowsRepeats bool
	// Result picks the verdict's result from a response.
	Result *expr.Expr
	// Proxied is true if the proxy may use the operation, which needs $body to be in the API's own format.
	// That is the default unless the write has an expression for its body.
	Proxied bool
	// Unattended is true for an operation that wrap has drafted. No person expects to be asked about its tasks.
	Unattended bool

	Write  Write
	Lookup *Lookup
	Read   *Read
	Job    *Job
	// Compare is sorted by name.
	Compare []Field

	target     *Target
	guarantees task.Guarantees
	windowNode source.Node // where duplicate_window is given
	definition string      // a digest of everything that Guarantees.Profile covers, except the address
}

// Encoding is how a request's body is written.
type Encoding string

// The encodings.
const (
	JSON      Encoding = "json"
	Form      Encoding = "form"
	Text      Encoding = "text"
	Base64    Encoding = "base64"
	Multipart Encoding = "multipart"
)

// Request is what all requests have in common. For an MCP server, Tool is set, Body holds the tool's
// arguments, and the method, path and query are empty.
type Request struct {
	Tool   string
	Method string
	Path   *Template
	// Query is sorted by name.
	Query    []QueryValue
	Body     *expr.Expr
	Encoding Encoding
	Arrays   Arrays
	// Classify and RetryAfter hold the request's expression, then the target's. The first that gives a value decides.
	Classify, RetryAfter []*expr.Expr

	headers []header
}

// QueryValue is one entry of a request's query.
type QueryValue struct {
	Name  string
	Value *expr.Expr
}

// Uses reports whether the request's query or body refers to a variable.
func (r *Request) Uses(variable string) bool {
	return r.Body.Uses(variable) || slices.ContainsFunc(r.Query, func(q QueryValue) bool { return q.Value.Uses(variable) })
}

// Write is the request that changes something.
type Write struct {
	Request
	ID, Deduplicated, Created *expr.Expr
	Conditional               bool
}

// ChoosesID reports whether the ID expression can be evaluated before the send.
func (w *Write) ChoosesID() bool {
	return w.ID != nil && !w.ID.ReadsResponse() && !w.ID.Uses("$sent_at")
}

// LookupBy says what a lookup's matches have in common with the write.
type LookupBy string

const (
	// ByKey is a business key, which the profile states that only this resource has.
	ByKey LookupBy = "key"
	// ByName is a name that the caller chose, and that other resources may have too.
	ByName LookupBy = "name"
	// ByContent takes the items of a list whose compared fields are as they were sent.
	ByContent LookupBy = "content"
)

// Lookup searches for the resource of a create.
type Lookup struct {
	Request
	By                        LookupBy
	Matches, ID, Next, Absent *expr.Expr
	// CreatedAt reads an item's time of creation.
	CreatedAt   *expr.Expr
	MaxPages    int
	BeforeWrite bool
	// StablePages means that the pages follow a cursor, so that a deletion cannot hide an item.
	StablePages bool
}

// DefaultReadWait is the default of Read.Wait.
const DefaultReadWait = 5 * time.Second

// Read fetches one resource.
type Read struct {
	Request
	// Wait is how long a stale or missing resource is taken for replication lag.
	Wait                 time.Duration
	Version, URL, Absent *expr.Expr
	// Tentative is true for a read that may not work. It is tried before each send, and used only if it works then.
	Tentative bool
}

// NeedsID reports whether the read uses the resource's id.
func (r *Read) NeedsID() bool { return r.Path.Uses("id") || r.Uses("$id") }

// Job reads the state of a write that the target accepted and carries out later.
type Job struct {
	Request
	// AtLocation is true if the profile gives no path, and the write's Location header is the job's address.
	AtLocation bool
	// Header, if it is not empty, has that address in place of Location, and in any response that is ok.
	Header string
	// ID reads the write's response. State and ResourceID read the job's.
	ID, State, ResourceID *expr.Expr
	// Wait is how long a job is polled. Default 1h.
	Wait time.Duration
}

// Query is a read that agents may ask for. It makes no task.
type Query struct {
	Name string
	About
	Read
	// Result picks the reply from the response. Without it, the reply is the whole response.
	Result *expr.Expr
}

// Field is one compared field. Normalize may be nil.
type Field struct {
	Name                    string
	Sent, Remote, Normalize *expr.Expr
	// Optional is true for a field that is left unchecked if the remote resource does not show it.
	Optional bool
	// Reads lists the parts of the body as sent that the field compares.
	Reads []expr.Path
}

// Requests lists the operation's write, and its lookup, read and job as far as it has them.
func (o *Operation) Requests() []*Request {
	requests := []*Request{&o.Write.Request}
	if o.Lookup != nil {
		requests = append(requests, &o.Lookup.Request)
	}
	if o.Read != nil {
		requests = append(requests, &o.Read.Request)
	}
	if o.Job != nil {
		requests = append(requests, &o.Job.Request)
	}
	return requests
}

// IDIsParam reports whether params.id, where no expression gives another id, names the resource.
func (o *Operation) IDIsParam() bool {
	return o.Kind != task.Create || (o.Write.ID == nil && o.Write.Path.EndsIn("id"))
}

func (o *Operation) knowsID() bool { return o.IDIsParam() || o.Write.ChoosesID() }

// findsByIdentity reports whether the write can be looked for by an id that is known before the send,
// or by a key, a name or a marker. Finding nothing then does not depend on how the target stores the content.
func (o *Operation) findsByIdentity() bool {
	return o.Read != nil && (!o.Read.NeedsID() || o.knowsID()) || o.Lookup != nil && o.Lookup.By != ByContent
}

// Verifies reports whether the operation has a way to check that its write took effect.
func (o *Operation) Verifies() bool {
	if o.Kind == task.Delete {
		return o.Read != nil
	}
	return len(o.Compare) > 0 && (o.Read != nil || o.Lookup != nil)
}
