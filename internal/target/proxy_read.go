package target

import (
	"context"
	"errors"
	"net/http"

	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/target/httptarget"
	"github.com/writeproof/writeproof/internal/target/transport"
)

// Pass makes a proxied read with the workers' credentials, and returns when its response begins.
// The body may be of any length, and neither it nor the headers are redacted yet. An error is.
func (c *Client) Pass(ctx context.Context, read *ProxiedRead) (*http.Response, error) {
	carrier, isHTTP := c.transport.(*httptarget.Client)
	if !isHTTP {
		return nil, errors.New("the target is no HTTP API")
	}
	base, err := c.target.Base()
	if err != nil {
		return nil, c.cleanError(err)
	}
	r := read.request
	req := &transport.Request{
		Spec: read.spec, Base: base, Method: r.Method, URL: httptarget.URL(base.URL, r.Path, r.Query), Body: r.Body,
		Defaults: r.HeaderWithout(c.target.HeaderNames(read.spec)),
	}
	// Compression would weaken the ETag that the caller may send as If-Match, and would have to be undone here.
	req.Defaults.Set("Accept-Encoding", "identity")
	response, err := carrier.Download(ctx, req)
	if err != nil {
		return nil, c.cleanError(err)
	}
	return response, nil
}

// Profile is the profile that the client was made with.
func (c *Client) Profile() *profile.Target { return c.target }
