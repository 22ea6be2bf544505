package task

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/writeproof/writeproof/client/wire"
)

// Approval is what people were asked to approve, and who has.
//
// Each approval covers what that person was shown. Where they were shown nothing, it covers the request
// and the resource as they were when the task began to wait.
type Approval struct {
	// Approved is true once enough people have approved.
	Approved bool `json:"approved,omitempty"`
	// RequestDigest and AskedResource are the request and the resource when the task began to wait.
	RequestDigest string   `json:"request_digest,omitempty"`
	AskedResource Snapshot `json:"asked_resource,omitempty"`
	// ApprovalsNeeded is how many different people must approve. Zero means one.
	ApprovalsNeeded int      `json:"approvals_needed,omitempty"`
	Approvers       []string `json:"approvers,omitempty"`
	// ShownTo holds what the approvers were shown, by name.
	ShownTo map[string]Shown `json:"shown_to,omitempty"`

	// Volatile lists the parts of the resource that change by themselves, such as a count of views.
	Volatile []string `json:"volatile,omitempty"`
	// Sample is the resource at SampledAt, while the task waits to see which parts those are.
	Sample    Snapshot  `json:"sample,omitempty"`
	SampledAt time.Time `json:"sampled_at,omitzero"`
}

// approvers has an empty name for an approval of format 1, which records none.
func (t *Task) approvers() []string {
	if t.Approved && len(t.Approvers) == 0 {
		return []string{""}
	}
	return t.Approvers
}

// shownTo is what a person's approval covers.
func (t *Task) shownTo(person string) Shown {
	shown := t.ShownTo[person]
	shown.Request = cmp.Or(shown.Request, t.RequestDigest)
	if shown.Resource == nil {
		shown.Resource = t.AskedResource
	}
	return shown
}

// ShownToApprovers reports whether the resource was read for any approver, and whether it was there.
func (t *Task) ShownToApprovers() (read, there bool) {
	for _, person := range t.approvers() {
		resource := t.shownTo(person).Resource
		read = read || resource != nil
		there = there || resource != nil && !maps.Equal(resource, AbsentSnapshot())
	}
	return read, there
}

// approversOf returns those whose approval covers a send, if some parts of the resource do not count.
func (t *Task) approversOf(now Shown, ignored []string) []string {
	return slices.DeleteFunc(slices.Clone(t.approvers()), func(person string) bool { return !t.shownTo(person).covers(now, ignored) })
}

// ApprovedFor reports whether that many people have approved a send of this request to this resource.
// Without a resource, only the request is judged.
func (t *Task) ApprovedFor(now Shown, people int) bool {
	return t.Approved && len(t.approversOf(now, t.Volatile)) >= max(people, 1)
}

// MayBeApprovedFor reports whether ApprovedFor would hold if all but the compared fields were volatile.
func (t *Task) MayBeApprovedFor(now Shown, people int) bool {
	count := 0
	for _, person := range t.approversOf(Shown{Request: now.Request}, nil) {
		if t.shownTo(person).Resource[ComparedPart] == now.Resource[ComparedPart] {
			count++
		}
	}
	return count >= max(people, 1)
}

// AskForApproval parks the task until that many people have approved the request and the resource as they
// are now. The approvals that cover something else are dropped.
func (t *Task) AskForApproval(asked Shown, people int, now time.Time) error {
	note := wire.Evidence{At: now, Step: "approval", Outcome: "required", Detail: t.whyAskAgain(asked)}
	summary := "The write waits for a person's approval."
	if people > 1 {
		summary = fmt.Sprintf("The write waits for the approval of %d people.", people)
	}
	if note.Detail != "" {
		summary += " It was approved before, but " + note.Detail + "."
	}
	if err := t.Park(wire.AwaitingApproval, wire.ApprovalRequired, summary, now); err != nil {
		return err
	}
	next := Approval{RequestDigest: asked.Request, AskedResource: asked.Resource, ApprovalsNeeded: people, ShownTo: map[string]Shown{}}
	for _, person := range t.approversOf(asked, t.Volatile) {
		if person != "" {
			next.Approvers = append(next.Approvers, person)
			next.ShownTo[person] = t.shownTo(person)
		}
	}
	t.Approval = next
	t.Note(note)
	return nil
}

// whyAskAgain says why an approval that the task has does not cover a send. It is empty if all do.
func (t *Task) whyAskAgain(now Shown) string {
	for _, person := range t.approvers() {
		switch shown := t.shownTo(person); {
		case !shown.coversRequest(now.Request):
			return "a change of its profile has altered the request"
		case shown.covers(now, t.Volatile):
		case shown.Resource == nil:
			return "the resource had not been read then"
		default:
			return "the resource has changed at the target"
		}
	}
	return ""
}

// AssumeAsked stands in for the resource as it was when the task began to wait, if it was not read then.
// The caller knows from the intent's if_match that it was in this state.
func (t *Task) AssumeAsked(resource Snapshot) {
	if t.AskedResource == nil {
		t.AskedResource = resource
	}
}

// KeepSample keeps the resource as it is now, or with nil drops the one that was kept.
func (t *Task) KeepSample(resource Snapshot, now time.Time) {
	if resource != nil || t.Sample != nil {
		t.Sample, t.SampledAt, t.changed = resource, now, true
	}
}

// LearnVolatile takes the parts that have changed since the sample for ones that change by themselves.
// The compared fields never count as such.
func (t *Task) LearnVolatile(resource Snapshot) {
	parts := t.Sample.changes(resource)
	if !slices.Contains(parts, ComparedPart) {
		t.Volatile = parts
	}
}

// dropSnapshots removes what only an unfinished task needs.
func (t *Task) dropSnapshots() {
	t.AskedResource, t.ShownTo, t.Volatile, t.Sample = nil, nil, nil, nil
}

func (t *Task) hasApproved(person string) bool {
	return slices.ContainsFunc(t.Approvers, func(name string) bool {
		return strings.EqualFold(strings.TrimSpace(name), strings.TrimSpace(person))
	})
}

// approve counts one person's approval of what they were shown.
func (t *Task) approve(person string, shown Shown) {
	shownTo := map[string]Shown{person: shown}
	maps.Copy(shownTo, t.ShownTo)
	t.Approvers, t.ShownTo = append(slices.Clip(t.Approvers), person), shownTo
	t.Approved = len(t.Approvers) >= t.ApprovalsNeeded
}
