package transport

import (
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"syscall"

	"github.com/writeproof/writeproof/client/wire"
)

// connectionCause says why no connection could be made. It is empty for any other error.
func connectionCause(err error) wire.Cause {
	var (
		earlier     *Failure
		lookup      *net.DNSError
		certificate *tls.CertificateVerificationError
		notTLS      tls.RecordHeaderError
		operation   *net.OpError
	)
	switch {
	case errors.As(err, &earlier):
		return earlier.Cause
	case errors.Is(err, syscall.ECONNREFUSED):
		return wire.CauseConnectionRefused
	case errors.As(err, &lookup) && lookup.IsNotFound:
		return wire.CauseHostNotFound
	case errors.As(err, &certificate):
		return wire.CauseBadCertificate
	case errors.As(err, &notTLS), errors.Is(err, http.ErrSchemeMismatch):
		return wire.CauseHandshakeFailed
	case errors.As(err, &operation) && operation.Op == "remote error": // how crypto/tls reports the peer's alert
		return wire.CauseHandshakeFailed
	case errors.As(err, &operation) && operation.Op == "dial":
		return wire.CauseNoConnection
	}
	return ""
}
