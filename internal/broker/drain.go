package broker

import (
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// drainPatience bounds the wait of drain, since other processes may keep asking.
const drainPatience = time.Second

// drain waits until a server has no JetStream request queued. In nats-server 2.15.3, a goroutine that serves
// those requests panics if it first runs after JetStream has shut down and then finds one. That can happen to
// a server that is closed just after its start, as when a signal cuts a worker's start short.
func drain(s *server.Server) {
	deadline := time.Now().Add(drainPatience)
	for time.Now().Before(deadline) {
		info, err := s.Jsz(nil)
		if err != nil || info.API.Inflight == 0 {
			return
		}
		time.Sleep(time.Millisecond)
	}
}
