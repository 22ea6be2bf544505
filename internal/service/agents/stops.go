package agents

import (
	"github.com/nats-io/nats.go"

	"github.com/writeproof/writeproof/internal/task/canon"
)

// A caller may say that it has stopped a call in a request of its own, which any worker may get.
// So the word is passed on to whichever worker holds that call.

func (s *Service) stopSubject(agent, call string) string {
	return s.store.CallSubject("stop." + canon.Sum([]any{agent, call}))
}

// OnStop calls stopped if the agent stops its call of that name, until forget is called.
func (s *Service) OnStop(agent, call string, stopped func()) (forget func(), err error) {
	subscription, err := s.store.Conn.Subscribe(s.stopSubject(agent, call), func(*nats.Msg) { stopped() })
	if err != nil {
		return nil, err
	}
	return func() { _ = subscription.Unsubscribe() }, nil // it fails only if the connection is closed
}

// Stop tells the workers that an agent has stopped its call of that name.
func (s *Service) Stop(agent, call string) error {
	return s.store.Conn.Publish(s.stopSubject(agent, call), nil)
}
