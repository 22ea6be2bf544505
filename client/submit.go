package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"
	"unicode/utf8"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/writeproof/writeproof/client/groupcommit"
	"github.com/writeproof/writeproof/client/wire"
)

// streamGrace is how long a missing stream is retried, since a restart or an election hides it for a moment.
const streamGrace = 5 * time.Second

// Receipt says that an intent is stored, and so will get a verdict.
type Receipt struct {
	// Seq is the intent's sequence in its stream, which a verdict gives as IntentSeq.
	Seq uint64
}

// Submit stores an intent for the target and returns without waiting for the write. An error wraps
// ErrMaybeStored unless the intent is certainly not stored. Submitting it again is always safe.
func (c *Client) Submit(ctx context.Context, target string, in Intent) (Receipt, error) {
	raw, err := encode(in)
	if err != nil {
		return Receipt{}, err
	}
	return c.SubmitRaw(ctx, target, raw)
}

// SubmitRaw is Submit for an intent that is JSON already. Its bytes are published as they are.
func (c *Client) SubmitRaw(ctx context.Context, target string, intent []byte) (Receipt, error) {
	return c.submit(ctx, target, intent, false)
}

// submit tries until the intent is stored or refused. maybeStored is true if an earlier attempt may have stored it.
func (c *Client) submit(ctx context.Context, target string, intent []byte, maybeStored bool) (Receipt, error) {
	intent, err := c.prepare(target, intent)
	if err != nil {
		return Receipt{}, err
	}
	var obstacle error
	for missingSince := time.Now(); ; {
		seq, err := c.writer(target).Write(ctx, c.message(ctx, target, bytes.Clone(intent)))
		if err == nil {
			return Receipt{Seq: seq}, nil
		}
		maybeStored = maybeStored || !storedNothing(err)
		refusal, refused := errors.AsType[*jetstream.APIError](err)
		switch {
		case ctx.Err() != nil:
		case errors.Is(err, ErrNoStream) && time.Since(missingSince) < streamGrace:
			obstacle = err
		case lost(err), refused && refusal.Code == http.StatusServiceUnavailable && refusal.ErrorCode == clusterUnavailable:
			obstacle, missingSince = err, time.Now()
		default:
			return Receipt{}, submitFailed(err, maybeStored)
		}
		if !pause(ctx, retryDelay) {
			return Receipt{}, submitFailed(gaveUp(ctx, "NATS did not acknowledge the intent", obstacle), maybeStored)
		}
	}
}

// storedNothing reports whether one attempt's error proves that it has not stored the intent.
func storedNothing(err error) bool {
	refusal, refused := errors.AsType[*jetstream.APIError](err)
	switch {
	case errors.Is(err, groupcommit.ErrBatchFailed):
		return false
	case refused && refusal.ErrorCode == storeFailed:
		// The code is the same for a stream's limits, which are checked first, and for a disk that fails halfway.
		return strings.HasPrefix(refusal.Description, "maximum ")
	case refused:
		return refusal.ErrorCode != clusterUnavailable
	}
	return errors.Is(err, ErrNoStream)
}

func submitFailed(cause error, maybeStored bool) error {
	if maybeStored {
		return fmt.Errorf("%w (%w)", ErrMaybeStored, cause)
	}
	if _, refused := errors.AsType[*jetstream.APIError](cause); refused {
		return fmt.Errorf("%w: %w", ErrNotStored, cause)
	}
	return cause
}

// storeFailed is the code with which JetStream says that a stream did not take a message.
const storeFailed jetstream.ErrorCode = 10077

// clusterUnavailable is JetStream's "temporarily unavailable". A full stream is a 503 too, and is not tried again.
const clusterUnavailable jetstream.ErrorCode = 10008

// SubmitAndWait submits an intent and waits until its task is final or waits for a person. Every
// outcome, a refusal included, is a verdict: look at its Next. If the context ends first, the error
// wraps the context's, the verdict is the latest seen if there was one, and the task goes on.
func (c *Client) SubmitAndWait(ctx context.Context, target string, in Intent) (Verdict, error) {
	raw, err := encode(in)
	if err != nil {
		return Verdict{}, err
	}
	return c.SubmitAndWaitRaw(ctx, target, raw)
}

// SubmitAndWaitRaw is SubmitAndWait for an intent that is JSON already.
func (c *Client) SubmitAndWaitRaw(ctx context.Context, target string, intent []byte) (Verdict, error) {
	for maybeStored := false; ; {
		_, err := c.submit(ctx, target, intent, maybeStored)
		maybeStored = errors.Is(err, ErrMaybeStored)
		switch {
		case err == nil:
			return c.WaitRaw(ctx, target, intent)
		case !errors.Is(err, ErrNoStream) || ctx.Err() != nil: // the first worker may still be starting
			return Verdict{}, err
		}
	}
}

// message sets no Nats-Msg-Id: with one, the server would drop another intent under the same key
// and still acknowledge it. Without one, a worker answers that intent with key_reused.
func (c *Client) message(ctx context.Context, target string, intent []byte) *nats.Msg {
	header, _ := ctx.Value(traceKey{}).(nats.Header)
	return &nats.Msg{Subject: wire.IntentSubject(c.agent, target), Header: header, Data: intent}
}

// publish makes one attempt at storing one intent, and returns its sequence.
func (c *Client) publish(ctx context.Context, m *nats.Msg) (uint64, error) {
	reply, err := c.request(ctx, m, replyTimeout)
	if errors.Is(err, nats.ErrNoResponders) {
		return 0, ErrNoStream
	} else if err != nil {
		return 0, err
	}
	var ack struct {
		jetstream.PubAck
		Error *jetstream.APIError `json:"error"`
	}
	switch err := json.Unmarshal(reply.Data, &ack); {
	case ack.Error != nil:
		return 0, ack.Error
	case err != nil || ack.Sequence == 0:
		return 0, fmt.Errorf("something other than the intent stream answered: %.80q", reply.Data)
	}
	return ack.Sequence, nil
}

func encode(in Intent) ([]byte, error) {
	if !utf8.ValidString(in.Key) || !utf8.ValidString(in.User) { // the encoder would replace its bad bytes, and so make two keys one
		return nil, fmt.Errorf("%w: its key or its user is not UTF-8", ErrUnsendable)
	}
	raw, err := marshal(in)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnsendable, err)
	}
	return raw, nil
}

// marshal leaves <, > and & as they are, since escapes could take a request over its size limit.
func marshal[T any](value T) ([]byte, error) {
	var out bytes.Buffer
	enc := json.NewEncoder(&out)
	enc.SetEscapeHTML(false)
	err := enc.Encode(value)
	return bytes.TrimSpace(out.Bytes()), err
}

// checkIntent refuses what could not be put into a status request, and so could never be asked about.
func checkIntent(target string, intent []byte) error {
	if len(intent) > wire.MaxIntentBytes {
		return fmt.Errorf("%w: it has %d bytes, and the limit is %d (512 KiB)", ErrUnsendable, len(intent), wire.MaxIntentBytes)
	}
	if text := withoutBOM(intent); !utf8.Valid(text) || !jsontext.Value(text).IsValid(anyJSON) || bytes.TrimSpace(text)[0] != '{' {
		return fmt.Errorf("%w: it is not one JSON object in UTF-8", ErrUnsendable)
	}
	return checkName("target", target)
}

// anyJSON leaves it to the worker to refuse a repeated name or half a surrogate pair, with a verdict that says so.
var anyJSON = jsonv2.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

func withoutBOM(text []byte) []byte { return bytes.TrimPrefix(text, []byte("\uFEFF")) }
