package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/api/httpproblem"
	"github.com/writeproof/writeproof/internal/config/expr"
	"github.com/writeproof/writeproof/internal/service/calls"
	"github.com/writeproof/writeproof/internal/target"
	"github.com/writeproof/writeproof/internal/target/proxied"
	"github.com/writeproof/writeproof/internal/task"
)

const (
	allowDuplicateHeader = "Writeproof-Allow-Duplicate"
	taskHeader           = "Writeproof-Task"
	// omittedHeader names what the target said and the answer lacks.
	omittedHeader = "Writeproof-Omitted"

	// approvalRetrySeconds is the Retry-After of a call that waits for a person.
	approvalRetrySeconds = 10

	retryIsSafe = "A retry sends nothing while this write is being checked or reviewed"
	writeAgain  = `To write again on purpose, send "` + allowDuplicateHeader + `: true" with a new ` + proxied.KeyHeader
)

func (x *exchange) write(ctx context.Context, request *proxied.Request, write *target.ProxiedWrite, key string) *problem {
	allowDuplicate := strings.ToLower(x.r.Header.Get(allowDuplicateHeader))
	if allowDuplicate != "" && allowDuplicate != "true" && allowDuplicate != "false" {
		return fail(badRequest, "%s is true or false. Nothing was sent", allowDuplicateHeader)
	}
	err := x.Calls.Do(ctx, calls.Call{
		Owner: x.owner, Target: x.profile.Name, Operation: write.Operation, Params: write.Params, IfMatch: write.IfMatch,
		Request: request.Head(), Payload: request.Body, Identity: write.Identity, Variant: write.Variant, Scope: write.Path,
		Key: key, AllowDuplicate: allowDuplicate == "true", Wait: x.profile.Proxy.Wait,
	}, x.answer)
	if err == nil || x.status != 0 || callerLeft(ctx) {
		return nil
	}
	x.Log.Warn().Err(err).Str("agent", x.owner.Agent).Str("target", x.profile.Name).Msg("a proxied write has no outcome to give")
	if errors.Is(err, calls.ErrUnknownOutcome) {
		return fail(outcomeUnknown, "%v. %s", err, retryIsSafe)
	}
	return fail(unavailable, "nothing was sent: %v", err)
}

// answer gives the caller an outcome. It returns nil only if the caller has been sent all of it.
func (x *exchange) answer(o calls.Outcome) error {
	x.describeTask(o)
	own := o.Response
	switch {
	case o.Kind == calls.Recovered:
		return x.sendResource(o)
	case (o.Kind == calls.Written || o.Kind == calls.Unverified) && !isWhole(own):
		// Half of a JSON document under a 200 would fail in the SDK, with no word of the write.
		p := fail(responseOmitted, "the write was made, so do not repeat it. The target answered %d, with a body that is larger than 512 KiB "+
			"or cannot be decoded, and that cannot be given. Read the resource%s instead", own.Status, named(o.Verdict.Resource))
		p.Resource = o.Verdict.Resource
		return cmp.Or(x.sendProblem(p), calls.ErrNoResult)
	case o.Kind == calls.Written, o.Kind == calls.Unverified, o.Kind == calls.TargetError:
		return x.sendKept(own)
	case own != nil && !own.Accepted && (o.Kind == calls.Unknown || o.Verdict.Reason == wire.TargetRefused && o.Kind == calls.Rejected):
		return x.sendKept(own)
	}
	return x.sendProblem(x.problemOf(o))
}

func (x *exchange) describeTask(o calls.Outcome) {
	v, header := o.Verdict, x.w.Header()
	if o.Replay {
		header.Set("Idempotent-Replayed", "true")
	}
	if v.Task == "" {
		return
	}
	header.Set(taskHeader, v.Task)
	header.Set("Writeproof-Status", string(v.Status))
	header.Set("Writeproof-Reason", cmp.Or(string(v.Reason), "none")) // a task that is under way has none
	header.Set("Writeproof-Content", string(cmp.Or(v.Content, wire.Unverified)))
	if o.Kind == calls.Unverified {
		header.Set("Writeproof-Content", string(wire.Unverified))
	}
}

func isWhole(own *wire.Response) bool { return !own.Truncated && isDecoded(own.Header, own.Body) }

// isDecoded is false for a body in an encoding that the worker cannot undo, and so has not redacted.
func isDecoded(header http.Header, body []byte) bool {
	return len(body) == 0 || isPlain(header) || isGzip(header)
}

// sendKept sends the target's own response, which was redacted before it was kept.
func (x *exchange) sendKept(own *wire.Response) error {
	body, omitted := own.Body, own.Omitted
	if !isDecoded(own.Header, body) {
		body, omitted = nil, append(omitted, "The body is in an encoding that cannot be redacted.")
	}
	x.copyHeader(own.Header)
	x.w.Header().Del("Content-Encoding")
	if len(omitted) > 0 {
		x.w.Header().Set(omittedHeader, strings.Join(omitted, " "))
	}
	return x.sendWhole(own.Status, x.rewriteBody(body))
}

// sendResource stands in for a response that was lost.
func (x *exchange) sendResource(o calls.Outcome) error {
	if o.WriteKind == task.Delete || x.r.Method == http.MethodDelete && o.Resource == nil {
		return x.sendWhole(http.StatusNoContent, nil)
	}
	status := http.StatusOK
	if o.WriteKind == task.Create {
		status = http.StatusCreated
	}
	body := o.Resource
	if body == nil {
		x.w.Header().Set(omittedHeader, "The write was made. Its response was lost, and the resource cannot be read.")
		members := map[string]any{}
		if id := o.Verdict.Resource.ID; id != "" {
			members["id"] = id
		}
		body = expr.Marshal(members)
	}
	x.w.Header().Set("Content-Type", "application/json")
	return x.sendWhole(status, x.rewriteBody(body))
}

// problemOf words an outcome for which the target's own response will not do.
func (x *exchange) problemOf(o calls.Outcome) *problem {
	v := o.Verdict
	switch o.Kind {
	case calls.Refused:
		return fail(possibleDuplicate, "nothing was sent, because %s%s. %s", o.Refusal, inTask(v), writeAgain)
	case calls.Mismatch:
		return mismatch(v)
	case calls.AwaitsApproval:
		afterDecline := "asks for approval anew"
		if x.r.Header.Get(proxied.KeyHeader) != "" {
			afterDecline = "gets 422"
		}
		p := fail(awaitsApproval, "nothing has been sent yet: a person must approve this write%s. Once it is approved, the same request "+
			"gets its result. If it is declined, the same request %s", inTask(v), afterDecline)
		p.RetryAfter = approvalRetrySeconds
		return p
	case calls.NotSent:
		return fail(notSent, "%s The same request may be sent again", v.Summary)
	case calls.Rejected:
		return rejection(v)
	}
	return fail(outcomeUnknown, "the write may have been made, and that could not be found out in time%s. %s", inTask(v), retryIsSafe)
}

func mismatch(v wire.Verdict) *problem {
	fields := make([]string, len(v.Diff))
	for i, d := range v.Diff {
		fields[i] = d.Field
	}
	found := v.Summary // the resource is missing, or is there although it was deleted
	if len(fields) > 0 {
		found = fmt.Sprintf("the target accepted the write, but the resource%s differs from what was sent in: %s.", named(v.Resource), strings.Join(fields, ", "))
	}
	p := fail(contentMismatch, "%s Do not repeat it: a person will review it%s", found, inTask(v))
	p.Resource, p.Diff = v.Resource, v.Diff
	return p
}

func rejection(v wire.Verdict) *problem {
	switch v.Reason {
	case wire.NotAllowed:
		return fail(notAllowed, "%s", v.Summary)
	case wire.Unauthorized: // 401 would be about the agent's own token
		return fail(forbidden, "%s", v.Summary)
	case wire.QuotaExceeded:
		return fail(quotaExceeded, "%s", v.Summary)
	case wire.InvalidIntent:
		return fail(badRequest, "%s", v.Summary)
	case wire.NotFound:
		return fail(notFound, "%s", v.Summary)
	case wire.KeyReused:
		return fail(httpproblem.NewKind(string(v.Reason), "Key reused", http.StatusUnprocessableEntity),
			"nothing was sent, because this %s belongs to another request. Use a new key", proxied.KeyHeader)
	}
	return fail(httpproblem.NewKind(string(v.Reason), "Not written", http.StatusUnprocessableEntity), "%s", v.Summary)
}

func inTask(v wire.Verdict) string {
	if v.Task == "" {
		return ""
	}
	return " (task " + v.Task + ")"
}

func named(r wire.Resource) string {
	if name := cmp.Or(r.ID, r.URL); name != "" {
		return " " + name
	}
	return ""
}
