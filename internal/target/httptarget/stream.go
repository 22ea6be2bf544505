package httptarget

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/config/duration"
	"github.com/writeproof/writeproof/internal/target/transport"
	"github.com/writeproof/writeproof/internal/task"
)

// Only so many large responses are read or held at once. One target gets a quarter of them, so that
// a slow one cannot hold up the others.
const (
	largeBytes        = 256 << 10
	maxLarge          = 32
	maxLargePerTarget = maxLarge / 4
)

var largeResponses = make(chan struct{}, maxLarge)

// Stream is a response whose body is still to be read. It must be closed.
type Stream struct {
	Status int
	Header http.Header
	// RenewToken is as in transport.Response.
	RenewToken func(status int, class task.Class) bool

	client *Client
	ctx    context.Context
	cancel context.CancelFunc
	// conn is nil once it has been returned to the pool or closed.
	conn *conn
	raw  io.Closer
	body io.Reader
	size int
	// announced is the Content-Length, or negative.
	announced int64
	query     bool
	// held lists the semaphores that the stream has acquired.
	held []chan struct{}
}

func (s *Stream) start(req *http.Request) error {
	res, err := s.conn.RoundTrip(req) //nolint:bodyclose // Read or Close does
	if err != nil {
		return err
	}
	s.Status, s.Header, s.raw, s.body = res.StatusCode, res.Header, res.Body, res.Body
	s.announced = res.ContentLength
	switch {
	case s.Status == http.StatusSwitchingProtocols: // its body is the socket, which no deadline would end
		return errors.New("the target switched to another protocol")
	case req.Method == http.MethodHead || res.ContentLength == 0:
	case res.ContentLength > transport.MaxResponseBytes:
		return transport.ErrTooBig
	case strings.EqualFold(res.Header.Get("Content-Encoding"), "gzip"):
		// net/http decompresses only if it chose Accept-Encoding itself.
		s.body, err = gzip.NewReader(res.Body)
	}
	return err
}

// Read reads the body. Past largeBytes it waits for a share of the memory budget.
func (s *Stream) Read(p []byte) (int, error) {
	if s.conn == nil {
		return 0, io.EOF
	}
	if s.size > largeBytes && s.held == nil {
		needed := []chan struct{}{s.client.large, largeResponses}
		if s.query {
			needed = slices.Insert(needed, 0, s.client.largeQueries)
		}
		for _, semaphore := range needed {
			select {
			case semaphore <- struct{}{}:
				s.held = append(s.held, semaphore)
			case <-s.ctx.Done():
				return 0, s.ctx.Err()
			}
		}
	}
	n, err := s.body.Read(p)
	if s.size += n; s.size > transport.MaxResponseBytes {
		return 0, transport.ErrTooBig
	}
	if errors.Is(err, io.EOF) {
		s.raw.Close()
		s.client.pool.put(s.conn)
		s.conn = nil
	}
	return n, err
}

// Close drops the connection unless the body was read to its end, and releases the memory budget.
func (s *Stream) Close() error {
	if s.conn != nil {
		s.conn.socket.Close()
		s.conn.Close()
	}
	for _, semaphore := range s.held {
		<-semaphore
	}
	s.conn, s.held = nil, nil
	s.cancel()
	return nil
}

// ReadAll reads the whole body. The stream is closed on failure, or else by the response's Release.
func (s *Stream) ReadAll() (*transport.Response, *transport.Failure) {
	// More than largeBytes is allocated only once the response has its share of the memory budget.
	body := bytes.NewBuffer(make([]byte, 0, min(max(s.announced, 0), largeBytes)+bytes.MinRead))
	_, err := body.ReadFrom(s)
	if err != nil {
		return nil, s.fail(err)
	}
	return &transport.Response{
		Class: defaultClass(s.Status), Status: s.Status, Header: s.Header, Body: body.Bytes(),
		RenewToken: s.RenewToken, Release: func() { s.Close() },
	}, nil
}

// fail closes the stream, and says how far the request got.
func (s *Stream) fail(err error) *transport.Failure {
	sent := s.conn != nil && s.conn.socket.abort()
	s.Close()
	timedOut := errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded)
	timeout := duration.Format(s.client.target.Timeout)
	f := &transport.Failure{Class: task.Unknown, Status: s.Status, RetryAfter: transport.RetryAfter(s.Header)}
	switch {
	case !sent && timedOut:
		return transport.Unsent(errors.New("no connection in time"))
	case !sent:
		return transport.Unsent(err)
	case s.Status != 0 && timedOut:
		f.Detail = "the answer did not end within " + timeout
	case s.Status != 0:
		f.Cause = wire.CauseAnswerUnreadable
		f.Detail = "the answer could not be read: " + err.Error()
	case timedOut:
		f.Detail = "no answer within " + timeout
	default:
		f.Cause = wire.CauseConnectionBroke
		f.Detail = "the connection broke before an answer: " + err.Error()
	}
	return f
}
