package kv

import (
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/writeproof/writeproof/client/wire"
)

// subscribePrefix is followed by a consumer's name and, if it has just one, its filter.
const subscribePrefix = "writeproof.subscribe."

// ServeSubscribers creates verdict consumers for services in other accounts, whose requests to
// JetStream are mapped to it. They cannot be left to ask JetStream itself: a push consumer delivers
// to any subject of this account, the task bucket's included.
func (s *Store) ServeSubscribers() (*nats.Subscription, error) {
	return s.Conn.QueueSubscribe(subscribePrefix+">", "writeproof", func(m *nats.Msg) {
		// A reply subject of any other form would be one of this account's, chosen by the sender.
		if !strings.HasPrefix(m.Reply, "_R_.") {
			return
		}
		name, _, _ := strings.Cut(strings.TrimPrefix(m.Subject, subscribePrefix), ".")
		request, ok := pullConsumerRequest(name, m.Data)
		if !ok {
			refused, _ := json.Marshal(map[string]jetstream.APIError{"error": {
				Code: http.StatusBadRequest, ErrorCode: jetstream.JSErrCodeBadRequest,
				Description: "this account may only have a pull consumer with the durable name " + name,
			}})
			_ = m.Respond(refused)
			return
		}
		reply, err := s.Conn.Request("$JS.API.CONSUMER.CREATE."+wire.VerdictStream+"."+name, request, 5*time.Second)
		if err == nil {
			_ = m.Respond(reply.Data)
		}
	})
}

// pullConsumerRequest encodes the request anew, so that the server sees only what was checked.
func pullConsumerRequest(name string, data []byte) (_ []byte, ok bool) {
	var request struct {
		Stream string                   `json:"stream_name"`
		Config jetstream.ConsumerConfig `json:"config"`
		Action string                   `json:"action,omitempty"`
	}
	decodeErr := json.Unmarshal(data, &request)
	if decodeErr != nil || !wire.ValidName(name) || request.Config.Durable != name || request.Config.DeliverSubject != "" {
		return nil, false
	}
	request.Stream = wire.VerdictStream
	data, err := json.Marshal(request)
	return data, err == nil
}
