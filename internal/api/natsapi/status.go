package natsapi

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/config/duration"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/service/agents"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
)

func (r *Responder) status(ctx context.Context, m request) ([]byte, error) {
	asked, wait, err := parseStatusRequest(m.data)
	if err != nil {
		return problem(http.StatusBadRequest, err.Error())
	}
	if asked.Response {
		return r.response(ctx, m.agent, asked)
	}
	query := agents.StatusQuery{Agent: m.agent, User: asked.User, Key: asked.Key, SkipQueued: asked.SkipQueued}
	if asked.Key == "" {
		in, err := intent.ParseFor(asked.User, asked.Intent)
		query.User, query.Key = in.User, in.Key
		query.Message = &task.Message{Agent: m.agent, Target: asked.Target, StoredAt: time.Now().UTC(), Intent: in}
		if err != nil {
			return kv.Encode(query.Message.Invalid(err.Error(), query.Message.StoredAt))
		}
	}
	open := r.openStatus.Add(1)
	defer r.openStatus.Add(-1)
	if open > maxWaiting {
		wait = 0
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	v, err := r.service.Status(ctx, query)
	switch {
	case errors.Is(err, service.ErrNoTask) && asked.SkipQueued:
		return problem(http.StatusNotFound, "this agent has no task with that key")
	case errors.Is(err, service.ErrNoTask):
		return problem(http.StatusNotFound, "this agent has no task with that key, and no valid intent with it is queued")
	case task.Unreadable(err):
		return problem(http.StatusInternalServerError, err.Error())
	case err != nil:
		return problem(http.StatusServiceUnavailable, err.Error())
	}
	return kv.Encode(v)
}

func parseStatusRequest(data []byte) (request wire.StatusRequest, wait time.Duration, err error) {
	// The intent stays as its bytes, so that intent.Parse finds what is wrong inside it.
	dec := jsonv1.NewDecoder(bytes.NewReader(data))
	dec.DisallowUnknownFields()
	var given struct {
		wire.StatusRequest
		User *string `json:"user"` // so that an empty one is told from none
	}
	err = dec.Decode(&given)
	request = given.StatusRequest
	if err == nil && given.User != nil {
		request.User = *given.User
		err = wire.CheckUser(request.User)
	}
	if err == nil && len(bytes.TrimSpace(data[dec.InputOffset():])) > 0 {
		err = errors.New("more follows the object")
	}
	hasIntent := len(request.Intent) > 0 && string(request.Intent) != "null"
	switch {
	case err != nil:
		err = fmt.Errorf(`a status request is a JSON object of "key", or "target" and "intent", and "user" and "wait": %.200w`, err)
	case hasIntent == (request.Key != ""):
		err = errors.New(`a status request has either "key", or "target" and "intent"`)
	case hasIntent && !wire.ValidName(request.Target):
		err = errors.New(`"target" must go with "intent", and match [A-Za-z0-9_-]{1,64}`)
	case request.Wait != "":
		if wait, err = duration.Parse(request.Wait); err != nil {
			err = fmt.Errorf(`"wait": %w`, err)
		}
	}
	return request, min(wait, wire.MaxStatusWait), err
}
