package httptarget

import (
	"context"
	"net/http"

	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/target/transport"
)

// Authorized makes a request to the target's own address, with its headers and its credentials as they are now.
// It is for a caller that has connections of its own.
func (c *Client) Authorized(ctx context.Context, method string) (*http.Request, error) {
	base, err := c.target.Base()
	if err != nil {
		return nil, err
	}
	token, failure := c.token(ctx)
	if failure != nil {
		return nil, failure
	}
	req, err := c.build(&transport.Request{Spec: new(profile.Request), Base: base, Method: method, URL: base.URL}, token)
	return req.WithContext(ctx), err
}
