package mcptools

import (
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/service/agents"
	"github.com/writeproof/writeproof/internal/task"
)

const (
	notAgain = "Do not send it again under a new key, which could write it twice."
	askLater = " Call " + statusToolName + " with the same key later."
	// notAllowed is for a refusal by policy, which no change to the call can get past.
	notAllowed = "Do not try again, with this tool or another; tell your user."

	answerFollows = "The target's own answer follows."
	answeredError = "The target answered with an error. It may have changed something all the same, so "
	ifCorrected   = " Only if the error shows that nothing was done, correct the call and give it a new key."
)

// advice tells a model what to do. It holds none of the target's words, which could pose as ours.
func advice(o agents.CallResult) string {
	v := o.Verdict
	switch {
	case v.Status == wire.Confirmed:
		return confirmedAdvice(v)
	case v.Reason == wire.KeyReused:
		return "This key belongs to another write, so nothing was sent for this call. To make this write, call again with a new key."
	case service.IsRefusal(v):
		return "Nothing was sent. Correct what the verdict's problem names, and call again."
	case v.Final && v.Status != wire.Abandoned && task.OnWordOf(v.Evidence) != "":
		return finalAdvice(v) + " That an earlier send changed nothing is a person's word, and was not proved."
	case v.Final:
		return finalAdvice(v)
	case v.Status == wire.AwaitingApproval:
		return "A person must approve this write first; tell your user. " + notAgain + askLater
	case v.Status == wire.NeedsReview && o.IsError():
		return answeredError + "a person must look; tell your user. " + notAgain + ifCorrected + askLater
	case v.Status.Active() && o.IsError():
		return answeredError + "the write is still being settled. " + notAgain + ifCorrected + askLater
	case v.Status == wire.NeedsReview:
		return "The write may be there, and a person must look; tell your user. " + notAgain + askLater
	case v.Status == wire.DeadLetter:
		return "The write could not be made yet, and is kept for an operator to replay; tell your user. " + notAgain + askLater
	case v.WaitingForKey != "":
		return "The write waits for the earlier one in waiting_for_key. " + notAgain + askLater
	default:
		return "The write is still under way. " + notAgain + askLater
	}
}

// confirmedAdvice says that nothing more is needed only of a write that was read back whole.
func confirmedAdvice(v wire.Verdict) string {
	switch {
	case v.Erased:
		return "The write was made earlier, and what was known about it has since been erased. " + notAgain
	case v.Content == wire.Match && len(v.Unchecked) > 0:
		return "The write was read back, and matched. The fields in unchecked were not checked."
	case v.Content == wire.Match:
		return "The write was read back, and matched. Nothing more is needed."
	case v.Content == wire.Mismatch:
		return "A person confirmed the write, although its content differs."
	case v.Reason == wire.Written:
		return "The target accepted the write, and its content was not checked. Judge by what the target answered."
	default:
		return "The write was confirmed, for the reason in the summary, and its content was not checked."
	}
}

// finalAdvice is for a task that has ended unconfirmed.
func finalAdvice(v wire.Verdict) string {
	switch {
	case v.Status == wire.Abandoned:
		return "A person closed this task, and the write may be there. Check the target, or ask your user, before you write it again."
	case v.Reason == wire.NotAllowed:
		return "You are not allowed to make this write, and nothing was changed. " + notAllowed
	case v.Reason == wire.QuotaExceeded:
		return "You have used up your quota of writes, and nothing was changed. " + notAllowed
	case v.Reason == wire.Declined || v.Reason == wire.Discarded:
		return "A person decided against this write, and nothing was changed. Do not try again unless your user asks for it."
	case v.Reason == wire.Cancelled:
		return "The write was cancelled, or its call was stopped, and nothing was changed. Only if your user still wants it, send it under a new key."
	case v.Reason == wire.PossibleDuplicate:
		return "You have already asked for the same write, under the key in duplicate_of, so nothing was sent for this one. Call " + statusToolName +
			" with that key. Only if your user wants it twice, send it under a new key with allow_duplicate."
	case v.Reason == wire.DependencyFailed:
		return "An earlier write that this one depends on was not confirmed, or gave no value for it, so nothing was changed. Deal with that first."
	case v.Status == wire.Conflict:
		return "Something else is in the way, and nothing was changed. Look at the verdict's resource and diff before you send a revised write under a new key."
	default:
		return "Nothing was changed. If the write is still wanted, correct what the verdict names and send it under a new key."
	}
}

// brief is the part of a verdict that a model acts on, for hosts that show it no structured content.
type brief struct {
	Key           string            `json:"key"`
	Status        wire.Status       `json:"status"`
	Created       *bool             `json:"created,omitempty"`
	Content       wire.Content      `json:"content"`
	Summary       string            `json:"summary,omitempty"`
	Resource      wire.Resource     `json:"resource,omitzero"`
	Result        json.RawMessage   `json:"result,omitempty"`
	Unchecked     []string          `json:"unchecked,omitempty"`
	Diff          []wire.Difference `json:"diff,omitempty"`
	Problem       *wire.Problem     `json:"problem,omitempty"`
	WaitingForKey string            `json:"waiting_for_key,omitempty"`
	DuplicateOf   string            `json:"duplicate_of,omitempty"`
	// HTTPStatus and Location are those of the target's own response.
	HTTPStatus int    `json:"http_status,omitempty"`
	Location   string `json:"location,omitempty"`
}

// briefOf leaves out a result that the target's own answer shows.
func briefOf(o agents.CallResult, a *answer) brief {
	v := o.Verdict
	b := brief{
		Key: v.Key, Status: v.Status, Created: v.Created, Content: v.Content, Resource: v.Resource, Result: v.Result,
		Unchecked: v.Unchecked, Diff: v.Diff, WaitingForKey: v.WaitingForKey, DuplicateOf: v.DuplicateOf,
	}
	if v.Status != wire.Confirmed {
		b.Problem = v.Problem
	}
	if v.Status != wire.Confirmed || v.Content != wire.Match {
		b.Summary = v.Summary
	}
	if a.repeats(v.Result) {
		b.Result = nil
	}
	if r := o.Response; r != nil {
		b.HTTPStatus, b.Location = r.Status, http.Header(r.Header).Get("Location")
	}
	return b
}

// aboutAnswer introduces the target's own answer, or says why there is none.
func aboutAnswer(o agents.CallResult, a *answer) string {
	v := o.Verdict
	switch {
	case o.ResponseErr != nil:
		return " The target's own answer cannot be fetched now; " + statusToolName + " with the same key may give it."
	case o.Response == nil && (v.Sends == 0 || v.Status.Active()):
		return ""
	case o.Response == nil:
		return " The target's own answer cannot be given: none arrived whole, or it is no longer kept."
	case o.Superseded:
		return " The answer to the latest send is not known, and what follows is that to an earlier one."
	case len(a.blocks) == 0:
		return " The target's answer has no content."
	}
	return " " + answerFollows
}

// verdictResult has the whole verdict as structured content, a short text, and the target's own answer.
// Stored is true if the verdict may be older than this call, and then the text says how old it is.
//
// An error invites another try. So the result is one only if the write has ended unconfirmed, or if the
// target has answered with an error and the write has not been found.
func (s *Server) verdictResult(o agents.CallResult, stored bool) (*mcp.CallToolResult, error) {
	v, a := o.Verdict, answerOf(o.Response)
	text := string(v.Status)
	if v.Reason != "" {
		text += " (" + string(v.Reason) + ")"
	}
	text += ": "
	if stored && !v.Status.Active() && !service.IsRefusal(v) {
		text += "This is the verdict of " + v.At.UTC().Format(time.RFC3339) + "; nothing was sent or checked now. "
	}
	text += advice(o) + aboutAnswer(o, &a)
	if !v.Final && !v.Status.Active() && s.options.ConsoleURL != nil {
		if console := s.options.ConsoleURL(); console != "" {
			text += " Your user can sign in and decide at " + console + "/tasks/" + v.Task
		}
	}
	shown, err := encode(briefOf(o, &a))
	if err != nil {
		return nil, err
	}
	result := a.result(text, shown)
	result.IsError = v.Status != wire.Confirmed && (v.Final || o.IsError())
	result.StructuredContent, err = encode(v)
	return result, err
}

func failure(format string, args ...any) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprintf(format, args...)}}, IsError: true}
}
