package target

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/target/inband"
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
	if why := w.reportedFailure(r); why != "" {
		c.overrule(r, req.Spec, why)
	}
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

// reportedFailure says why a response of success is a failure after all, or gives the empty string.
func (w *Write) reportedFailure(r *response) string {
	if r.Class != task.OK || r.classified {
		return ""
	}
	sent := w.sentBody()
	if !w.CallsTool() {
		return inband.Failure(r.HTTPStatus, r.value, sent)
	}
	return cmp.Or(inband.Failure(0, r.value, sent), inband.Failure(0, unwrapped(r.value), sent))
}

// sentBody is the write's body as a target would echo it. It is nil for a task that has lost its body.
func (w *Write) sentBody() any {
	switch {
	case w.write == nil:
		return nil
	case w.op.Write.Encoding == profile.Text || w.op.Write.Encoding == profile.Base64:
		return decode(w.write.body) // the text may be JSON
	}
	return w.write.value
}

// unwrapped gives what a tool returned, where its server has put that into {"result": …}. Python's MCP
// SDK does so with any value that is not an object with a schema, such as JSON in a string.
func unwrapped(structured any) any {
	members, _ := structured.(map[string]any)
	if len(members) != 1 {
		return nil
	}
	if text, isText := members["result"].(string); isText {
		return decode([]byte(text))
	}
	return members["result"]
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
		return r.HTTPStatus == http.StatusCreated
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
