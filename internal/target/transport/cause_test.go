package transport

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/writeproof/writeproof/client/wire"
)

func TestUnsentRequestHasItsCauseAsACode(t *testing.T) {
	t.Parallel()
	plain := httptest.NewServer(http.NotFoundHandler())
	defer plain.Close()
	untrusted := httptest.NewTLSServer(http.NotFoundHandler())
	defer untrusted.Close()
	closed := httptest.NewServer(http.NotFoundHandler())
	closed.Close()
	connect := func(server *httptest.Server, config *tls.Config) error {
		conn, err := tls.Dial("tcp", server.Listener.Addr().String(), config)
		if err == nil {
			conn.Close()
			t.Fatal("a connection was made")
		}
		return err
	}
	refused := connect(closed, nil)

	for _, c := range []struct {
		err  error
		want wire.Cause
	}{
		{refused, wire.CauseConnectionRefused},
		{fmt.Errorf("cannot start a session: %w", Unsent(refused)), wire.CauseConnectionRefused},
		{connect(untrusted, nil), wire.CauseBadCertificate},
		{connect(plain, nil), wire.CauseHandshakeFailed},
		{connect(untrusted, &tls.Config{MinVersion: tls.VersionTLS10, MaxVersion: tls.VersionTLS10}), wire.CauseHandshakeFailed},
		{&net.OpError{Op: "dial", Err: &net.DNSError{IsNotFound: true}}, wire.CauseHostNotFound},
		{&net.OpError{Op: "dial", Err: os.ErrPermission}, wire.CauseNoConnection},
		{errors.New(`the param "connection refused" is missing`), ""},
	} {
		if got := Unsent(c.err).Cause; got != c.want {
			t.Errorf("%v: the cause is %q, want %q", c.err, got, c.want)
		}
	}
}
