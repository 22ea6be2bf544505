package target

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"strings"

	"github.com/writeproof/writeproof/internal/config/expr"
	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/target/httptarget"
	"github.com/writeproof/writeproof/internal/target/inband"
	"github.com/writeproof/writeproof/internal/target/transport"
	"github.com/writeproof/writeproof/internal/task"
)

// jobName gives the job that an accepted write names, or the empty string. Where the profile has no
// path for jobs, the name is the part of the job's address that follows base_url.
func (w *Write) jobName(r *response, req *transport.Request) string {
	spec, location := w.op.Job, r.header.Get("Location")
	if spec == nil {
		return ""
	}
	if spec.Header != "" {
		return w.jobAt(r.header.Get(spec.Header), req)
	}
	if spec.ID != nil && !spec.AtLocation {
		id, _ := w.client.remoteID(spec.ID, r.value, &r.vars) // a write that names no job is verified at once
		return id
	}
	if r.HTTPStatus != http.StatusAccepted || location == "" {
		return ""
	}
	u, err := httptarget.Within(req.Base.URL, req.URL, location)
	if err != nil {
		return ""
	}
	name := path.Base(u.Path)
	if name != path.Base(w.client.target.Secrets.Redact(u.Path)) { // it is a secret, or the end of one
		return ""
	}
	if spec.AtLocation {
		name = httptarget.Relative(req.Base.URL, u)
	}
	if len(name) > maxLabelBytes || w.client.hasSecret(name) {
		return ""
	}
	return name
}

// unreadableJob names a job whose address cannot be used. It is no path, so reading it fails, and the job is never taken for done.
const unreadableJob = "elsewhere"

// jobAt names the job at an address, which is empty if the response names none.
func (w *Write) jobAt(address string, req *transport.Request) string {
	if address == "" {
		return ""
	}
	u, err := httptarget.Within(req.Base.URL, req.URL, address)
	if err != nil {
		return unreadableJob
	}
	name := httptarget.Relative(req.Base.URL, u)
	if name == "" || len(name) > maxLabelBytes || w.client.target.Secrets.Redact(name) != name {
		return unreadableJob
	}
	return name
}

// Job reads the state of the job k.Job.
func (w *Write) Job(ctx context.Context, k strategies.Known) strategies.Observation {
	spec, c, vars := w.op.Job, w.client, w.varsFor(k)
	if spec == nil {
		return c.failed(0, "the operation has no job")
	}
	base, err := w.currentBase()
	if err != nil {
		return failedWith(c.failure(transport.Unsent(err)))
	}
	req, err := jobRequest(spec, base, inputs{role: "job", vars: vars, id: cmp.Or(k.ID, w.pathID()), header: w.readBackHeader(&spec.Request)}, k.Job)
	if err != nil {
		return c.failed(0, err.Error())
	}
	hasState := func(r *response) bool { return holds(r.value, spec.State, nil) }
	return c.fetch(ctx, req, expect(nil, hasState, spec.State), vars, func(r *response) strategies.Observation {
		if r.Class != task.OK {
			return failedWith(r.Response)
		}
		o := r.observed()
		if o.Job, err = c.jobStatus(spec, r); err != nil {
			return c.failed(r.HTTPStatus, err.Error())
		}
		return o
	})
}

func jobRequest(spec *profile.Job, base profile.Base, in inputs, name string) (*transport.Request, error) {
	r, err := render(&spec.Request, in)
	if err != nil {
		return nil, err
	}
	if spec.AtLocation {
		path, query, _ := strings.Cut(name, "?")
		if path != "" && path[0] != '/' { // it is unreadableJob, or was named by id under an earlier profile
			return nil, errors.New("the job has no address within base_url, and the profile gives no path for it")
		}
		r.path, r.query = path, httptarget.JoinQuery(query, r.query)
	}
	return r.at(base), nil
}

func (c *Client) jobStatus(spec *profile.Job, r *response) (strategies.JobStatus, error) {
	value, err := spec.State.One(r.value, &r.vars)
	if err != nil {
		return strategies.JobStatus{}, fmt.Errorf("job.state: %s", expr.Cause(err))
	}
	text, _ := value.(string)
	status := strategies.JobStatus{State: task.JobState(strings.ToLower(text))}
	switch status.State {
	case task.JobRunning:
		status.RetryAfter = r.retryAfter(spec.RetryAfter)
	case task.JobDone:
		// A batch ends with some of its parts applied. That is no success, and no proof that nothing changed.
		if !r.classified && inband.Failure(r.HTTPStatus, r.value, nil) != "" {
			status.State, status.Problem = task.JobUnknown, c.problem(r.HTTPStatus, "The job ended with errors", asText(r.value))
		}
	case task.JobFailed:
		status.Problem = c.problem(r.HTTPStatus, "The job failed", r.value)
	default:
		return status, errors.New(`job.state must give "running", "done" or "failed"`)
	}
	if spec.ResourceID != nil && status.State != task.JobRunning {
		// Without an id the write is still looked for in the other ways that the profile has.
		status.ResourceID, _ = c.remoteID(spec.ResourceID, r.value, &r.vars)
	}
	return status, nil
}
