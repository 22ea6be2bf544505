package upstream

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/writeproof/writeproof/internal/clock"
)

// maxResumes is how often in a row a reply's stream is asked for again without getting any further.
const maxResumes = 3

var errNoStream = errors.New("the server offers no stream")

// openStream asks for the server's events, after the last one that a stream has seen. That runs no tool.
func (s *session) openStream(ctx context.Context, stream *eventStream) (*http.Response, error) {
	req, err := s.newRequest(ctx, http.MethodGet, nil)
	if err != nil {
		return nil, err
	}
	if stream.lastID != "" {
		req.Header.Set("Last-Event-ID", stream.lastID)
	}
	res, err := s.reads.RoundTrip(req)
	if err != nil || res.StatusCode == http.StatusOK && isEventStream(res) {
		return res, err
	}
	res.Body.Close()
	if res.StatusCode >= http.StatusInternalServerError || res.StatusCode == http.StatusConflict {
		return nil, fmt.Errorf("the server answered %s", res.Status)
	}
	return nil, errNoStream
}

// followStream reads the stream of a request up to its reply. A server may end it early, to have it taken up again later.
func (s *session) followStream(ctx context.Context, o Outgoing, res *http.Response) {
	stream, answered := &eventStream{retry: defaultRetry}, false
	take := func(_ string, data []byte) bool {
		answered = s.deliver(data, o, res)
		return !answered
	}
	stream.read(res.Body, take)
	for tries := 0; !answered && stream.lastID != "" && tries < maxResumes; tries++ {
		if clock.Sleep(ctx, stream.retry) != nil {
			break
		}
		before := stream.lastID
		resumed, err := s.openStream(ctx, stream)
		if err != nil {
			continue
		}
		stream.read(resumed.Body, take)
		resumed.Body.Close()
		if stream.lastID != before {
			tries = -1
		}
	}
	if !answered {
		s.receiver.Fail(o.ID, broken(errors.New("the stream ended")))
	}
}

// listen passes on what the server sends outside any request, for as long as the session lasts.
func (s *session) listen() {
	stream := &eventStream{retry: defaultRetry}
	for {
		res, err := s.openStream(s.ctx, stream)
		if errors.Is(err, errNoStream) {
			return
		}
		if err == nil {
			stream.read(res.Body, s.deliverAny)
			res.Body.Close()
		}
		if clock.Sleep(s.ctx, max(stream.retry, defaultRetry)) != nil {
			return
		}
	}
}

func (s *session) deliverAny(_ string, data []byte) bool {
	s.deliver(data, Outgoing{}, nil)
	return true
}

// openSSE starts a session in HTTP with SSE, the transport of revision 2024-11-05. All that the server
// says comes on one stream, whose first event gives the address for what we say.
func (s *session) openSSE(ctx context.Context) error {
	stream := new(eventStream)
	res, err := s.openStream(s.ctx, stream) //nolint:bodyclose // the goroutine closes it
	if err != nil {
		return err
	}
	named := make(chan *url.URL, 1)
	go func() {
		defer close(named)
		defer res.Body.Close()
		var address *url.URL
		stream.read(res.Body, func(name string, data []byte) bool {
			if address != nil {
				return s.deliverAny(name, data)
			}
			address = sameOrigin(res.Request.URL, name, string(data))
			named <- address
			return address != nil
		})
		if address != nil {
			s.end(errors.New("the MCP server has closed its stream"))
		}
	}()
	var address *url.URL
	select {
	case address = <-named:
	case <-ctx.Done():
	case <-time.After(acceptTime):
	}
	if address == nil {
		res.Body.Close()
		return errNoStream
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.postTo = address
	return nil
}

// sameOrigin reads the event that gives the address for messages. It is nil for another host, which must not get the credentials.
func sameOrigin(base *url.URL, event, reference string) *url.URL {
	address, err := base.Parse(reference)
	if event != "endpoint" || err != nil || address.Scheme != base.Scheme || address.Host != base.Host {
		return nil
	}
	return address
}
