// Package proxy takes requests in an HTTP target's own protocol. Reads pass through. Each write becomes a task,
// and is answered as the target answered it.
//
// httputil.ReverseProxy does not fit: it passes on interim responses, trailers and upgraded connections, none of
// which would be redacted.
package proxy

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net/http"
	"time"

	"github.com/rs/zerolog"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/limit"
	"github.com/writeproof/writeproof/internal/service/agents"
	"github.com/writeproof/writeproof/internal/service/calls"
	"github.com/writeproof/writeproof/internal/target"
	"github.com/writeproof/writeproof/internal/target/proxied"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
)

const (
	// MaxHeaderBytes bounds a request's line and headers, so that they fit in an intent beside the largest body.
	MaxHeaderBytes = 24 << 10
	// maxOpenRequests is for one agent on one worker.
	maxOpenRequests = 512
	// transferTimeout is how long a caller may take to send its body, or to take the next part of an answer.
	transferTimeout = time.Minute
	// memoryPatience is how long a large request waits for room in memory.
	memoryPatience = 10 * time.Second
	// statusCallerLeft is what a request counts as if its caller left before the answer, as in nginx's logs.
	statusCallerLeft = 499
)

// Options is what the proxy needs of its worker.
type Options struct {
	// Config returns the configuration in force.
	Config func() *config.Config
	// Target returns the client of a target, or nil.
	Target func(name string) *target.Client
	Agents *agents.Service
	Calls  *calls.Service
	// Observe is told of each request once it has ended.
	Observe func(target string, kind Kind, status int, took time.Duration)
	Log     zerolog.Logger
}

// Kind says how far a request got.
type Kind string

// The kinds.
const (
	Read  Kind = "read"
	Write Kind = "write"
	// Refused is a request that was turned away before it was taken for a read or a write.
	Refused Kind = "refused"
)

// Proxy serves the proxies of all of a worker's targets. It is safe for concurrent use.
type Proxy struct {
	Options
	openRequests *limit.Pool
	memory       *limit.Memory
}

// New returns a proxy. It listens nowhere.
func New(options Options) *Proxy {
	return &Proxy{Options: options, openRequests: limit.NewPool(math.MaxInt64, maxOpenRequests), memory: limit.NewMemory(memoryPatience)}
}

// exchange is one request and its answer. It keeps the profile that it began with through a reload.
type exchange struct {
	*Proxy
	w       http.ResponseWriter
	r       *http.Request
	client  *target.Client
	profile *profile.Target
	base    profile.Base
	owner   task.Owner

	kind Kind
	// status is zero until the answer has begun.
	status int
}

// Serve answers a request to the proxy of a target.
func (p *Proxy) Serve(targetName string, w http.ResponseWriter, r *http.Request) {
	x := &exchange{Proxy: p, w: w, r: r, client: p.Target(targetName), kind: Refused}
	if x.client == nil || x.client.Profile().Proxy == nil {
		_ = x.sendProblem(fail(unavailable, "a reload has removed this proxy")) // the caller has gone
		return
	}
	x.profile = x.client.Profile()
	x.base, _ = x.profile.Base() // an unreadable file fails the request to the target
	began := time.Now()
	defer func() { p.Observe(targetName, x.kind, cmp.Or(x.status, statusCallerLeft), time.Since(began)) }()
	if problem := x.serve(); problem != nil {
		_ = x.sendProblem(problem) // the caller has gone
	}
	if x.status == 0 {
		// The caller has left, or has only closed its half of the connection. The server's default of 200 would say
		// that a write was made.
		panic(http.ErrAbortHandler)
	}
}

func (x *exchange) serve() *problem {
	token, problem := x.authenticate()
	if problem != nil {
		return problem
	}
	client, err := x.client.ForUser(x.owner.User)
	if err != nil {
		return fail(badRequest, "%s makes each request with the token of an end user: name one in %s", x.profile.Name, wire.UserHeader)
	}
	x.client, x.profile = client, client.Profile() // these also hide the user's token
	release, ok := x.openRequests.TryAcquire(x.owner.Agent, 1)
	if !ok {
		return fail(tooMany, "%s has %d requests open on this worker: let some end first", x.owner.Agent, maxOpenRequests)
	}
	defer release()
	ctx, account := x.memory.Open(x.r.Context(), x.owner.Agent)
	defer account.Close()

	request, problem := x.readRequest(ctx, token)
	if problem != nil {
		return problem
	}
	key, keyErr := agents.KeyInHeader(x.r.Header)
	resolved, err := x.client.Resolve(x.owner.Agent, &intent.Intent{Key: key, User: x.owner.User}, request)
	switch {
	case err != nil:
		return refusal(err)
	case resolved.Read != nil:
		x.kind = Read
		return x.read(ctx, resolved.Read)
	case keyErr != nil:
		return refusal(keyErr)
	}
	x.kind = Write
	return x.write(ctx, request, resolved.Write, key)
}

// refusal is the problem for a request that the profile does not take.
func refusal(err error) *problem {
	k := badRequest
	switch {
	case errors.Is(err, target.ErrUnlisted):
		k = unlistedWrite
	case errors.Is(err, target.ErrNoFit):
		k = noOperation
	case errors.Is(err, target.ErrNeedsVersion):
		k = needsVersion
	case errors.Is(err, proxied.ErrOverride):
		k = override
	}
	return fail(k, "%v. Nothing was sent", err)
}

// callerLeft tells a caller's leaving from the worker's stopping, which also ends the request's context.
func callerLeft(ctx context.Context) bool { return errors.Is(context.Cause(ctx), context.Canceled) }

// beginAnswer sends the status and the headers.
func (x *exchange) beginAnswer(status int) {
	if _, named := x.w.Header()["Content-Type"]; !named {
		x.w.Header()["Content-Type"] = nil // or the server would guess one
	}
	x.status = status
	x.w.WriteHeader(status)
}

// callerWriter sends each write to the caller at once.
type callerWriter struct{ w http.ResponseWriter }

func (c callerWriter) Write(p []byte) (int, error) {
	control := http.NewResponseController(c.w)
	_ = control.SetWriteDeadline(time.Now().Add(transferTimeout)) // it fails only with the connection, and so does the write
	defer func() { _ = control.SetWriteDeadline(time.Time{}) }()  // a stream may be silent for longer
	if len(p) > 0 {
		if n, err := c.w.Write(p); err != nil {
			return n, err
		}
	}
	return len(p), control.Flush()
}
