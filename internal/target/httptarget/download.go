package httptarget

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"time"

	"github.com/writeproof/writeproof/internal/target/transport"
)

// maxIdleDownloads bounds the connections that are kept for proxied reads.
const maxIdleDownloads = 64

// newDownloads gives the connections of proxied reads. They are apart from the pool, whose requests have a
// deadline and a size: here only the start of the response is timed. A Transport never follows a redirect.
func newDownloads(timeout time.Duration, tlsConfig *tls.Config) *http.Transport {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	return &http.Transport{
		Proxy: http.ProxyFromEnvironment, Protocols: &protocols, TLSClientConfig: tlsConfig, DisableCompression: true,
		DialContext: (&net.Dialer{Timeout: timeout}).DialContext, TLSHandshakeTimeout: timeout, ResponseHeaderTimeout: timeout,
		MaxResponseHeaderBytes: maxHeaderBytes, MaxIdleConnsPerHost: maxIdleDownloads, IdleConnTimeout: keepIdle,
	}
}

// Download makes a request that changes nothing, and returns when its response begins. The caller must close the
// body, which only the context ends. After a 401 it tries once more with a new access token.
func (c *Client) Download(ctx context.Context, r *transport.Request) (*http.Response, error) {
	for retried := false; ; retried = true {
		token, failure := c.token(ctx)
		if failure != nil {
			return nil, failure
		}
		req, err := c.build(r, token)
		if err != nil {
			return nil, err
		}
		response, err := c.downloads.RoundTrip(req.WithContext(ctx))
		if err != nil {
			return nil, err
		}
		renewed := c.tokens.renewer(token, forReads)(response.StatusCode, defaultClass(response.StatusCode))
		if !renewed || retried {
			return response, nil
		}
		response.Body.Close()
	}
}
