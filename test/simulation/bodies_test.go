package simulation

import (
	"net/http"

	"github.com/writeproof/writeproof/internal/target/inband"
	"github.com/writeproof/writeproof/internal/target/transport"
	"github.com/writeproof/writeproof/internal/task"
)

// Some responses have the status of a success and are none. The real rules judge them here. Where those
// see nothing wrong, the response is taken as a worker would then take it.

// failureInSuccess picks the status and the body of a 2xx that reports a failure.
func (w *world) failureInSuccess() (int, any) {
	switch w.IntN(4) {
	case 0:
		return http.StatusOK, map[string]any{"ok": false, "error": "out of ink"}
	case 1:
		return http.StatusOK, map[string]any{"success": false, "message": "try later"}
	case 2:
		return http.StatusOK, map[string]any{"data": nil, "errors": []any{map[string]any{"message": "timeout"}}}
	}
	return http.StatusMultiStatus, `<multistatus xmlns="DAV:"><response><status>HTTP/1.1 507 Insufficient Storage</status></response></multistatus>`
}

// failedWrite is the response to a write that reports its failure in a 2xx.
func (w *world) failedWrite() *task.Response {
	w.reached["failure in a 2xx"]++
	status, body := w.failureInSuccess()
	if inband.Failure(status, body, nil) == "" {
		return &task.Response{Class: task.OK, HTTPStatus: status}
	}
	return &task.Response{Class: task.Unknown, HTTPStatus: status}
}

// emptyPage answers a lookup or a read with a 2xx that lacks the resource, whether or not it exists. It
// returns nil if that passes for absence.
func (w *world) emptyPage() *task.Response {
	w.reached["error page"]++
	status, body := w.failureInSuccess()
	var recognized bool
	switch w.IntN(3) {
	case 0:
		recognized = inband.ReadFailure(status, body, nil) != ""
	case 1:
		page := pick(w, "", "<html>Back in a minute</html>")
		recognized = inband.NotJSON([]byte(page), page) != ""
	default:
		recognized = transport.HidesAge(pick(w, http.Header{"X-Cache": {"HIT"}}, http.Header{"Cache-Status": {"edge; hit"}}))
	}
	if !recognized {
		return nil
	}
	return &task.Response{Class: task.Unknown, HTTPStatus: status}
}
