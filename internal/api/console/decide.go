package console

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/api/report"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/service/operators"
	"github.com/writeproof/writeproof/internal/task"
)

// decisionWait is how long a request waits for a worker to apply its decision. After that the page
// says that it is stored, and goes on to show what becomes of it.
const decisionWait = 3 * time.Second

func digest(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:10])
}

// decisionID is the same whenever a person sends the same form, so a double click is one decision. With
// another note it is another decision, which is refused out loud and gives that note back. The id begins
// with the action and the person, which outcomeOf reads from it.
func decisionID(taskID string, d service.Decision) string {
	form := digest(taskID, strconv.Itoa(d.Revision), string(d.Action), d.By, d.ResourceID, strconv.FormatBool(d.Force), d.Note)
	return fmt.Sprint(d.Action, "-", digest(d.By), "-", form)
}

func (c *Console) decide(v *visit) error {
	decision := service.Decision{Action: task.Action(v.PostFormValue("action")), By: v.person.Name, Note: v.note()}
	// The service takes zero to mean the current revision, which the person may not have seen.
	decision.Revision, _ = strconv.Atoi(v.PostFormValue("revision"))
	if decision.Revision < 1 || !decision.Action.ByPerson() {
		return badRequest("A decision needs an action, and the revision that it is about. Nothing was applied.")
	}
	if decision.Action == task.Written {
		decision.ResourceID, decision.Force = strings.TrimSpace(v.PostFormValue("id")), v.PostForm.Has("force")
	}
	if decision.Action == task.Approve {
		var err error
		decision.Shown, err = task.ParseShown(v.PostFormValue("shown"))
		if err != nil {
			return badRequest("The form is damaged. Nothing was applied: load the task's page again.")
		}
	}
	taskID := v.PathValue("task")
	id := decisionID(taskID, decision)
	waiting, cancel := context.WithTimeout(v.Context(), decisionWait)
	defer cancel()
	now, err := c.decider.DecideOnce(waiting, taskID, id, decision)

	decided := placeOf(v.URL.Query()).taskPath(taskID, url.Values{"decided": {id}, "id": {decision.ResourceID}})
	switch {
	case now.Reason == wire.InvalidIntent && decision.Action == task.Discard && decision.Revision == now.Revision && (err == nil || errors.Is(err, service.ErrRefused)):
		return v.redirect("/dead-letters?discarded") // it is refused only if it is gone already
	case err == nil || errors.Is(err, service.ErrNotThere):
		return v.redirect(decided)
	case !errors.Is(err, service.ErrNotApplied) && !errors.Is(err, service.ErrRefused):
		return err
	}

	// The answer is given here and not by a redirect, because the worker may be shutting down.
	answering, cancel := context.WithTimeout(context.WithoutCancel(v.Context()), requestTimeout)
	defer cancel()
	v.Request = v.WithContext(answering)
	if errors.Is(err, service.ErrNotApplied) {
		page, err := c.describe(v, id)
		if err != nil {
			return refusal{http.StatusServiceUnavailable, storedNotice.Title + " " + storedNotice.Text}
		}
		page.Address = decided
		return c.render(v, http.StatusAccepted, "task", page)
	}
	page, describeErr := c.describe(v, "")
	if describeErr != nil {
		return describeErr
	}
	page.Refusal, page.Note, page.NamedID, page.Address = refusalOf(page, decision, err), decision.Note, decision.ResourceID, page.Path()
	return c.render(v, http.StatusConflict, "task", page)
}

func refusalOf(page *taskPage, d service.Decision, err error) notice {
	switch {
	case errors.Is(err, operators.ErrDecided):
		return notice{"bad", "Your decision was not stored.", "Another decision on this task was stored first."}
	case errors.Is(err, task.ErrTooLate):
		return notice{"bad", "It is too late to cancel.", "The write may have been made, so the task goes on."}
	case !page.item.Outdates(d.Revision):
		return notice{"bad", "Nothing was applied.", "The decision was " + err.Error() + "."}
	}
	text := "It changed after you opened it."
	if last, ok := lastDecision(page.Evidence); ok {
		text += " The latest decision: " + last.By + " " + last.Says + "."
	}
	return notice{"bad", "This task has moved on, so your decision was not applied.", text}
}

func lastDecision(evidence []wire.Evidence) (event, bool) {
	for _, e := range slices.Backward(evidence) {
		if e.Step == "decision" && e.By != "" && task.Action(e.Outcome).ByPerson() {
			return eventOf(e), true
		}
	}
	return event{}, false
}

var storedNotice = notice{"person", "Your decision is stored.", "No worker has applied it yet. One will as soon as it can, unless the task changes first."}

// outcomeOf says what has become of a person's decision. It goes by the store alone, so it is as true
// after a reload as at first, and a link cannot make it claim a decision that was not made.
func outcomeOf(item operators.TaskWithDecisions, id, by string) notice {
	action, rest, _ := strings.Cut(id, "-")
	v, refusal := item.Verdict, item.Refusal()
	did, known := findings["decision "+action]
	switch {
	case !known || !strings.HasPrefix(rest, digest(by)+"-"):
		return notice{}
	case slices.ContainsFunc(item.Stored, func(d task.Decision) bool { return d.ID == id }):
		return storedNotice
	case !item.Applied(id) && item.MayHaveForgotten():
		return notice{}
	case !item.Applied(id):
		return notice{"bad", "Your decision was not applied.", "The task changed before a worker came to it."}
	case refusal != nil && refusal.Decision == id && task.Action(action) == task.Cancel:
		return notice{"bad", "The write was not cancelled.", refusal.Reason}
	case refusal != nil && refusal.Decision == id:
		return notice{"bad", "The write was not confirmed.", refusal.Reason}
	}
	tone, text := describeStatus(v, task.Action(action))
	if last, ok := lastDecision(v.Evidence); ok && item.DecidedAfter(id) {
		// How the task stands is then not this decision's doing.
		tone, text = "person", "After that, "+last.By+" "+last.Says+". "+text
	}
	return notice{tone, "You " + did.says + ".", text}
}

// describeStatus says how a task stands after a decision. Only a write that was read back is good news.
func describeStatus(v wire.Verdict, after task.Action) (tone, text string) {
	last := report.LastEvidence(v)
	switch {
	case v.Status == wire.Confirmed && v.Content == wire.Mismatch:
		return "unsure", "The task is confirmed, although the target holds other content."
	case report.NotFound(v):
		return "bad", "The task is confirmed on a person's word, although the worker looked for the write and did not find it."
	case v.Status == wire.Confirmed && v.Content == wire.Unverified && v.Reason == wire.Reviewed:
		return "unsure", "The task is confirmed on a person's word. Its content was not checked."
	case v.Status == wire.Confirmed && v.Content == wire.Unverified:
		return "unsure", "The target accepted the write. It was not checked."
	case v.Status == wire.Confirmed:
		return "good", "The write is confirmed."
	case v.Status.Active():
		return "person", "The outcome is not known yet. This page will show it."
	case v.Status == wire.AwaitingApproval && len(v.Approvals.By) > 0:
		return "person", "Nothing is sent until the other approvals are given."
	case v.Status == wire.AwaitingApproval:
		return "unsure", task.Attributed("It waits for approval again, and nothing has been written.", v.Evidence)
	case v.Status == wire.NeedsReview && after == task.Recheck && last.Outcome == "failed":
		return "unsure", "The target could not be read (" + plainCause(last.Cause, last.Detail) + "), so the task is still in review."
	case v.Status == wire.NeedsReview && after == task.Recheck:
		return "unsure", "That settled nothing, so the task is still in review."
	case v.Status == wire.NeedsReview:
		return "unsure", "The write could not be confirmed, so the task is in review."
	case v.Status == wire.DeadLetter:
		return "bad", "The write failed, so the task is a dead letter."
	case v.Status == wire.Abandoned:
		return "person", "The task is closed. The write may be there."
	case slices.Contains([]wire.Reason{wire.Declined, wire.Discarded, wire.Cancelled}, v.Reason):
		return "person", task.Attributed("Nothing was written.", v.Evidence)
	}
	return "bad", task.Attributed("But the write was not made.", v.Evidence) + " The reason is below."
}
