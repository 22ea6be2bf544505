// Package transport holds the types that package target shares with its HTTP and MCP transports.
package transport

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/task"
)

// MaxResponseBytes bounds a response's body, after decompression.
const MaxResponseBytes = 8 << 20

var (
	// ErrTooBig means that a response is larger than MaxResponseBytes.
	ErrTooBig = fmt.Errorf("it is larger than the limit of %d MiB", MaxResponseBytes>>20)
	// ErrLate means that a request was stopped because its window had closed.
	ErrLate = errors.New("the time for sending had passed")
)

// Request is an HTTP request or a tool call with its expressions evaluated. The transport adds the credentials.
type Request struct {
	// Spec is the profile's description of the request. It names the tool of a tool call.
	Spec *profile.Request
	Base profile.Base
	// Method and URL are empty for a tool call.
	Method string
	URL    *url.URL
	// Defaults are headers that the profile may override. Header overrides the profile's.
	Defaults, Header http.Header
	// Body is the encoded body, or a tool's arguments as JSON.
	Body []byte
	// Key is that of the intent whose write this is. It is empty for any other request.
	Key string
	// Repeatable is true for a write that a guarantee allows to be sent again if its response is lost.
	Repeatable bool
	// Query is true for an agent's query, which must leave room for the requests of tasks.
	Query bool
	// OnSent, if it is not nil, is called once the whole request has left.
	OnSent func()
}

// Response is a complete response. Its texts may hold secrets.
type Response struct {
	// Class is what the response means unless the profile's "classify" says otherwise.
	Class task.Class
	// Status and Header are empty for a command.
	Status int
	Header http.Header
	Body   []byte
	// ToolError is the text of the error that an MCP server answered with. It is empty if there was none.
	ToolError string
	// ToolResult is the whole result of a tool call, as it arrived. It is nil if there was none.
	ToolResult []byte
	// Over is as in task.Response.
	Over bool
	// RenewToken, if it is not nil, takes the response's status and final class. It reports whether the access
	// token was refused and has been dropped, so that the request is worth making again.
	RenewToken func(status int, class task.Class) bool
	// Release, if it is not nil, returns the body's share of the memory budget.
	Release func()
}

// Failure says why a request has no complete response. Its detail may hold secrets.
type Failure struct {
	// Class is Unknown if the request may have reached the target.
	Class task.Class
	// Status is zero unless a response began.
	Status     int
	RetryAfter time.Duration
	Detail     string
	// Cause is set if the network is at fault.
	Cause wire.Cause
	// Over is as in task.Response.
	Over bool
	// NoUserToken is true if the request never left, because its user's token could not be had.
	NoUserToken bool
	// TokenRenewed is true if the access token was refused and has been dropped, so that the request is worth making again.
	TokenRenewed bool
}

func (f *Failure) Error() string { return f.Detail }

// NothingSent starts the detail of an Unsent failure.
const NothingSent = "nothing was sent: "

// Unsent is the failure of a request that provably never reached the target.
func Unsent(cause error) *Failure {
	return &Failure{Class: task.Unsent, Detail: NothingSent + cause.Error(), Cause: connectionCause(cause)}
}

// Preview is a write request for people to read.
type Preview struct {
	Method string            `json:"method"`
	URL    string            `json:"url"`
	Header map[string]string `json:"header"`
	Body   string            `json:"body"`
}
