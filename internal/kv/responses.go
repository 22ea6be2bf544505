package kv

import (
	"context"
	"fmt"
	"time"

	jsonv1 "github.com/go-json-experiment/json/v1"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// A front end that answers as the target did needs the target's own response, and may be in another
// process than the worker that got it. So the response is kept here, under "<agent>.<record key>".
//
// No verdict rests on these responses. That is why this stream, unlike every other, drops its oldest
// messages when it is full: it can then have a limit, and so never takes the room that a record needs.
// For the same reason a backup, a restore and the check for lost records leave it alone.

const (
	responseStream = "WRITEPROOF_RESPONSES"
	responsePrefix = "writeproof.responses."
	// maxResponseAge is how long a response is kept, unless the retention is shorter.
	maxResponseAge = 24 * time.Hour
)

// KeptResponse is the response to the latest send of a task that had one.
type KeptResponse struct {
	Format int `json:"format"`
	// Fingerprint is the task's, and Deadline the send's. They tell it from those of other tasks and sends under the same key.
	Fingerprint string        `json:"fingerprint"`
	Deadline    time.Time     `json:"deadline"`
	Response    wire.Response `json:"response"`
	// TurnedDown is true if the response says that nothing was done, and NamesJob if it says that a job will do it.
	TurnedDown bool `json:"turned_down,omitempty"`
	NamesJob   bool `json:"names_job,omitempty"`
}

func responseSubject(owner task.Owner, key string) string {
	return responsePrefix + joinKey(owner.Agent, owner.RecordKey(key))
}

// SetUpResponses makes the stream of responses, or brings it in line with the settings. It gets one step
// of the store's size, out of the reserve. Only the default namespace has callers that ask for responses.
func (s *Store) SetUpResponses(ctx context.Context) error {
	if s.ns != Default {
		return nil
	}
	err := s.retry(ctx, func() error {
		space, err := s.Regulate(ctx)
		if err != nil {
			return err
		}
		_, err = s.JS.CreateOrUpdateStream(ctx, jetstream.StreamConfig{
			Name: responseStream, Description: "Responses of targets, for the callers that asked", Subjects: []string{responsePrefix + "*.*"},
			Replicas: s.settings.Replicas, Storage: jetstream.FileStorage, Duplicates: shortestWindow,
			MaxMsgsPerSubject: 1, MaxAge: min(maxResponseAge, s.settings.Retention), MaxBytes: space.Size / steps, Discard: jetstream.DiscardOld,
			// A direct read spares a large response its encoding as JSON. A replica, which may be behind, would answer one too.
			AllowDirect: s.settings.Replicas == 1,
		})
		return responsesFailed(err)
	})
	if err != nil { // as on a server that is full, where the worker is needed most
		s.log.Warn().Err(err).Msg("the responses of targets may not be kept until a worker is restarted")
	}
	return ctx.Err()
}

// KeepResponse stores the response to a send of an owner's key, in place of any earlier one.
func (s *Store) KeepResponse(ctx context.Context, owner task.Owner, key string, kept KeptResponse) error {
	kept.Format = task.Format
	data, err := Encode(kept)
	if err == nil {
		_, err = s.JS.Publish(ctx, responseSubject(owner, key), data)
	}
	return responsesFailed(err)
}

// LoadResponse returns nil if no response is kept for an owner's key.
func (s *Store) LoadResponse(ctx context.Context, owner task.Owner, key string) (*KeptResponse, error) {
	stream, err := s.JS.Stream(ctx, responseStream)
	if err != nil {
		return nil, responsesFailed(err)
	}
	m, err := orNil(stream.GetLastMsgForSubject(ctx, responseSubject(owner, key)))
	if m == nil {
		return nil, responsesFailed(err)
	}
	var kept KeptResponse
	if err := jsonv1.Unmarshal(m.Data, &kept); err != nil {
		return nil, responsesFailed(err)
	}
	return &kept, nil
}

func responsesFailed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("stream %s: %w", responseStream, err)
}
