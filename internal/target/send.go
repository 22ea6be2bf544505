package target

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/target/transport"
	"github.com/writeproof/writeproof/internal/task"
)

// Send makes the write request, at most once. Only the window ends it, never ctx: giving up on a send
// would make it unclear.
func (w *Write) Send(ctx context.Context, k strategies.Known, window strategies.Window) task.Response {
	c := w.client
	req, err := w.writeRequest(k)
	if err != nil {
		return c.failure(transport.Unsent(err))
	}
	ctx = context.WithoutCancel(ctx)
	if t := w.trial; t != nil && t.HangUpAfter > 0 {
		var hangUp context.CancelFunc
		ctx, hangUp = context.WithCancel(ctx)
		defer hangUp()
		req.OnSent = func() { time.AfterFunc(t.HangUpAfter, hangUp) }
	}
	received, failure := c.transport.Send(ctx, req, window)
	if failure != nil {
		return c.failure(failure)
	}
	r := c.interpret(received, req.Spec, w.varsFor(k))
	defer r.release()
	defer observe(ctx, received, r)
	w.checkSuccess(r, received)
	w.trial.noteResponse(r)
	r.NotFound = r.Class == task.Refused && r.HTTPStatus == http.StatusNotFound && !r.lacksAPI()
	if r.Class == task.OK || r.Class == task.Stale {
		r.ID = w.responseID(r)
	}
	if r.Class == task.OK {
		r.Flag, r.Created = w.flag(r), new(w.created(r))
		r.Queued, r.Job = r.HTTPStatus == http.StatusAccepted, w.jobName(r, req)
		r.vars.ID, r.vars.Response = orNull(r.ID), r.value
		if w.op.Read == nil && w.op.Lookup == nil {
			r.Result = w.result(r.value, r.vars)
		} else if w.op.Result.Uses("$response") {
			r.Receipt = w.receipt(r)
		}
	}
	return r.Response
}

// Prepare gets the credentials or the session ready that Send will need. For an MCP server it also
// checks the write against the server's tools, and then fails like Bind.
func (w *Write) Prepare(ctx context.Context) error {
	if err := w.client.transport.Prepare(ctx, w.write.at(w.base)); err != nil {
		return w.client.cleanError(err)
	}
	return nil
}

// CallsTool reports whether the write goes to an MCP server, and so whether Prepare can fail.
func (w *Write) CallsTool() bool { return w.op.Write.Tool != "" }

// responseID is empty where the expression fails. The class stays as it is: a 2xx that became
// unknown could be sent again.
func (w *Write) responseID(r *response) string {
	if e := w.op.Write.ID; e != nil && !w.op.Write.ChoosesID() {
		if id, err := w.client.remoteID(e, r.value, &r.vars); err == nil && id != "" {
			return id
		}
	}
	return w.plan.ID
}

func (w *Write) created(r *response) bool {
	if w.op.Write.Created == nil {
		// Of updates, only a PUT can make its resource. Some targets answer any other with 201 too.
		mayCreate := w.op.Kind != task.Update || strings.EqualFold(w.op.Write.Method, http.MethodPut)
		return mayCreate && r.HTTPStatus == http.StatusCreated
	}
	value, _ := w.op.Write.Created.One(r.value, &r.vars) // an error does not show that anything was created
	return value == true || value == "true"
}

func (w *Write) flag(r *response) task.Flag {
	if w.op.Write.Deduplicated == nil {
		return task.NoFlag
	}
	value, err := w.op.Write.Deduplicated.One(r.value, &r.vars)
	switch {
	case err != nil:
		return task.UnreadableFlag
	case value == true || value == "true": // a header's value is a string
		return task.Deduplicated
	case value == nil || value == false || value == "false":
		return task.NoFlag
	}
	return task.UnreadableFlag
}
