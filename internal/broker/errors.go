package broker

import (
	"context"
	"errors"
	"net"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	codeNoLeader      jetstream.ErrorCode = 10008
	codeStreamOffline jetstream.ErrorCode = 10118
)

// Unavailable reports whether JetStream did not answer or has no leader, which an election or a restart may fix.
func Unavailable(err error) bool {
	return HasCode(err, codeNoLeader) || HasCode(err, codeStreamOffline) ||
		errors.Is(err, context.DeadlineExceeded) || errors.Is(err, nats.ErrTimeout) || errors.Is(err, nats.ErrNoResponders)
}

// NoServer reports whether a connection has failed because nothing listens at its address.
func NoServer(err error) bool {
	network, failed := errors.AsType[*net.OpError](err)
	return errors.Is(err, nats.ErrNoServers) || failed && network.Op == "dial"
}

// Denied reports whether the server has refused a publish, which to the request looks like a timeout.
func Denied(nc *nats.Conn) bool { return errors.Is(nc.LastError(), nats.ErrPermissionViolation) }

// HasCode reports whether an error is the JetStream API error with that code.
func HasCode(err error, code jetstream.ErrorCode) bool {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	return ok && refusal.ErrorCode == code
}
