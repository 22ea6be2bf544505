package strategies

import (
	"fmt"
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// callCase is a new call after an identical one. Unless a row says otherwise, both are creates without a key, the earlier
// was confirmed a minute ago, its caller has left without the result, and its resource cannot be read.
type callCase struct {
	Call
	latest LatestCall
	task   *task.Task
	plan   Plan
	since  LaterWrites
	shows  Showing
	now    time.Time
	// keyed has the earlier task stored under the new call's key.
	keyed bool
}

func newCallCase() *callCase {
	ended := time.Date(2026, 1, 5, 10, 0, 0, 0, time.UTC)
	t := task.New("writer", "blog", &intent.Intent{Key: "first", Call: &intent.Call{}}, "content", 1, ended)
	t.Status, t.Reason, t.UpdatedAt = wire.Confirmed, wire.Written, ended
	t.Sends = []task.Send{{N: 1, Response: task.Response{Class: task.OK}}}
	return &callCase{
		Call: Call{Fingerprint: "content"}, task: t, plan: Plan{Kind: task.Create, ReadWait: 2 * time.Second}, now: ended.Add(time.Minute),
		latest: LatestCall{Record: task.CallRecord{RecordKey: t.RecordKey(), BeganAt: ended}},
	}
}

// decide answers every question from the case, and names the step that ends the decision.
func (c *callCase) decide() string {
	var earlier Earlier
	for {
		switch step := DecideCall(c.Call, earlier, c.plan, c.now).(type) {
		case LoadKey:
			earlier.Key = &KeyState{}
			if c.keyed {
				earlier.Key.Task, earlier.Key.Unreadable = c.task, c.latest.Key.Unreadable
			}
		case LoadLatest:
			c.latest.Key.Task = c.task
			earlier.Latest = &c.latest
		case FindLaterWrites:
			earlier.Since = &c.since
		case ReadResource:
			if step.NotBefore.After(c.now) {
				return "ReadAgain"
			}
			earlier.Resource = &Sight{Shows: c.shows, At: c.now}
		case Begin:
			if step.Replaces != "" {
				return "TryAgain"
			}
			return "Begin"
		default:
			return fmt.Sprintf("%T", step)[len("strategies."):]
		}
	}
}

type callChange func(*callCase)

func earlierIs(status wire.Status, reason wire.Reason, class task.Class) callChange {
	return func(c *callCase) {
		c.task.Status, c.task.Reason = status, reason
		c.task.Sends[0].Response.Class = class
		if class == task.Unsent {
			c.task.Sends = nil
		}
		if status == wire.AwaitingApproval || status == wire.NeedsReview {
			c.task.ParkedRevision = 1
		}
	}
}

func TestWhatACallIs(t *testing.T) {
	type changes = []callChange
	var (
		underWay  = earlierIs(wire.Submitted, "", "")
		unsent    = earlierIs(wire.Pending, "", task.Unsent)
		awaiting  = earlierIs(wire.AwaitingApproval, wire.ApprovalRequired, task.Unsent)
		refused   = earlierIs(wire.Rejected, wire.TargetRefused, task.Refused)
		declined  = earlierIs(wire.Rejected, wire.Declined, task.Unsent)
		foundOnly = earlierIs(wire.Confirmed, wire.AlreadyPresent, task.Stale)
		inReview  = earlierIs(wire.NeedsReview, wire.OutcomeUnknown, task.Unknown)
		abandoned = earlierIs(wire.Abandoned, wire.TargetError, task.Unknown)

		queued       = func(c *callCase) { c.task = nil }
		badRecord    = func(c *callCase) { c.task, c.latest = nil, LatestCall{Unreadable: true} }
		badTask      = func(c *callCase) { c.task, c.latest.Key.Unreadable = nil, task.ErrNewerFormat }
		waits        = func(c *callCase) { c.latest.CallerWaits = true }
		update       = func(c *callCase) { c.plan.Kind = task.Update }
		idempotent   = func(c *callCase) { c.Idempotent = true }
		onPurpose    = func(c *callCase) { c.AllowDuplicate = true }
		noWindow     = func(c *callCase) { c.plan.AllowsRepeats = true }
		window       = func(c *callCase) { c.plan.DuplicateWindow = time.Hour }
		otherWrite   = func(c *callCase) { c.since.Any = true }
		ownWrite     = func(c *callCase) { c.since = LaterWrites{Any: true, InSession: true} }
		otherHeaders = func(c *callCase) { c.Variant, c.task.Intent.Call.Variant = "other", "" }
		sameSession  = func(c *callCase) { c.Session, c.latest.Record.Session = "a", "a" }
		otherSession = func(c *callCase) { c.Session, c.latest.Record.Session = "b", "a" }
		repeatable   = func(c *callCase) { c.Repeatable = true }
		approved     = func(c *callCase) { c.task.ParkedRevision = 1 }
		newKey       = func(c *callCase) { c.RecordKey = "another" }
		sameKey      = func(c *callCase) { c.RecordKey, c.keyed = c.latest.Record.RecordKey, true }
	)
	got := func(r task.Receiving) callChange { return func(c *callCase) { c.latest.Record.Got = r } }
	shows := func(s Showing) callChange { return func(c *callCase) { c.shows = s } }
	after := func(d time.Duration) callChange { return func(c *callCase) { c.now = c.task.UpdatedAt.Add(d) } }

	for name, row := range map[string]struct {
		changes changes
		want    string
	}{
		"no earlier call":                {changes{queued, func(c *callCase) { c.latest = LatestCall{} }}, "Begin"},
		"a damaged record":               {changes{badRecord}, "Refuse"},
		"a damaged task":                 {changes{badTask}, "Refuse"},
		"under way":                      {changes{underWay}, "Join"},
		"under way for days":             {changes{underWay, after(72 * time.Hour)}, "Join"},
		"under way, with other headers":  {changes{underWay, otherHeaders}, "Refuse"},
		"under way in another session":   {changes{underWay, otherSession}, "Refuse"},
		"an update under way":            {changes{underWay, update}, "Join"},
		"the same after another write":   {changes{underWay, update, otherWrite}, "Refuse"},
		"a create after another write":   {changes{underWay, otherWrite}, "Join"},
		"waiting for approval":           {changes{awaiting}, "Join"},
		"the same in another session":    {changes{awaiting, otherSession}, "Withdraw"},
		"approved and not yet sent":      {changes{unsent, approved}, "Join"},
		"not yet sent":                   {changes{unsent}, "Withdraw"},
		"not yet admitted":               {changes{queued}, "Withdraw"},
		"fenced off":                     {changes{queued, func(c *callCase) { c.latest.Fenced = true }}, "Begin"},
		"a new try that is not admitted": {changes{refused, func(c *callCase) { c.latest.Record.Replaces = c.task.ID }}, "Withdraw"},

		"refused by the target":          {changes{refused}, "Begin"},
		"cancelled before it had a task": {changes{queued, func(c *callCase) { c.latest.Key.Cancelled = new(task.CancelledKey) }}, "Begin"},
		"other content won its key":      {changes{func(c *callCase) { c.task.Fingerprint = "other" }}, "Begin"},
		"told that the resource exists":  {changes{foundOnly}, "Begin"},

		"never got, not readable":           {nil, "Join"},
		"never got, also on purpose":        {changes{onPurpose}, "Join"},
		"never got, still there":            {changes{shows(AsWritten)}, "Join"},
		"never got, edited since":           {changes{shows(Changed)}, "Join"},
		"never got, gone":                   {changes{shows(Gone)}, "Begin"},
		"never got, gone within the lag":    {changes{shows(Gone), after(time.Second)}, "ReadAgain"},
		"not readable within the lag":       {changes{after(time.Second)}, "Join"},
		"found after it was ruled out":      {changes{earlierIs(wire.Confirmed, wire.Recovered, task.Unsent)}, "Join"},
		"an update that has changed":        {changes{update, shows(Changed)}, "Refuse"},
		"an update that stands":             {changes{update, otherWrite, shows(AsWritten)}, "Join"},
		"an unread update, written over":    {changes{update, otherWrite}, "Refuse"},
		"another session, not readable":     {changes{otherSession}, "Refuse"},
		"another session, shown":            {changes{otherSession, shows(AsWritten)}, "Join"},
		"another session, not there":        {changes{otherSession, shows(Gone)}, "Refuse"},
		"never got, past the window":        {changes{after(10 * time.Minute)}, "Begin"},
		"never got, within a longer window": {changes{window, after(59 * time.Minute)}, "Join"},
		"never got, with a window of zero":  {changes{noWindow}, "Join"},
		"approved and never fetched":        {changes{approved, after(23 * time.Hour)}, "Join"},
		"approved and fetched":              {changes{approved, got(task.GotResult), after(time.Hour)}, "Begin"},

		"its caller waits":                 {changes{underWay, waits}, "Refuse"},
		"the same, on purpose":             {changes{underWay, waits, onPurpose}, "Refuse"},
		"the same, with a window of zero":  {changes{underWay, waits, noWindow}, "Begin"},
		"an update, with a window of zero": {changes{underWay, waits, noWindow, update}, "Refuse"},
		"in review":                        {changes{inReview, onPurpose, noWindow, after(72 * time.Hour)}, "Refuse"},
		"abandoned":                        {changes{abandoned, update}, "Refuse"},

		"got":                        {changes{got(task.GotResult)}, "Refuse"},
		"got, on purpose":            {changes{got(task.GotResult), onPurpose}, "Begin"},
		"got, with a window of zero": {changes{got(task.GotResult), noWindow}, "Begin"},
		"got, an update":             {changes{got(task.GotResult), update}, "Begin"},
		"got, a delete":              {changes{got(task.GotResult), func(c *callCase) { c.plan.Kind = task.Delete }}, "Begin"},
		"got, an idempotent tool":    {changes{got(task.GotResult), otherSession, idempotent}, "Begin"},

		"got quickly":                          {changes{sameSession, got(task.GotResultQuickly)}, "Begin"},
		"got slowly":                           {changes{sameSession, got(task.GotResult)}, "Refuse"},
		"got slowly, and then a write":         {changes{sameSession, got(task.GotResult), ownWrite}, "Refuse"},
		"an edit, got slowly":                  {changes{sameSession, update, got(task.GotResult)}, "Refuse"},
		"the same, of an idempotent tool":      {changes{sameSession, update, idempotent, got(task.GotResult)}, "Begin"},
		"an edit that another session got":     {changes{otherSession, update, got(task.GotResultQuickly)}, "Begin"},
		"got quickly by another session":       {changes{otherSession, got(task.GotResultQuickly)}, "Refuse"},
		"an error":                             {changes{sameSession, abandoned, got(task.GotError)}, "Refuse"},
		"an error of an idempotent tool":       {changes{sameSession, abandoned, got(task.GotError), idempotent}, "Begin"},
		"an error, and then a write":           {changes{sameSession, underWay, got(task.GotError), ownWrite}, "Begin"},
		"an error, and another session writes": {changes{sameSession, abandoned, got(task.GotError), otherWrite}, "Refuse"},
		"no answer, and then a write":          {changes{sameSession, abandoned, ownWrite}, "Refuse"},
		"repeated before, and answered":        {changes{sameSession, got(task.GotResult), repeatable}, "Begin"},
		"repeated before, and cancelled":       {changes{sameSession, repeatable}, "Join"},

		"the same key":                   {changes{sameKey, got(task.GotResult), after(72 * time.Hour)}, "Join"},
		"the same key, other content":    {changes{sameKey, refused, func(c *callCase) { c.Fingerprint = "other" }}, "KeyTaken"},
		"the same key, other headers":    {changes{sameKey, otherHeaders}, "Refuse"},
		"the same key after a refusal":   {changes{sameKey, refused, window}, "TryAgain"},
		"the same key after a decline":   {changes{sameKey, declined}, "Join"},
		"the same key, a damaged task":   {changes{sameKey, badTask}, "Refuse"},
		"the same key, not yet admitted": {changes{sameKey, window, queued, waits}, "Begin"},
		"the key of an ordinary intent":  {changes{sameKey, func(c *callCase) { c.task.Intent.Call = nil }}, "Join"},
		"a new key":                      {changes{newKey, inReview, waits}, "Begin"},
		"a new key within the window":    {changes{newKey, window}, "Refuse"},
		"a new key past the window":      {changes{newKey, window, after(time.Hour)}, "Begin"},
		"a new key after a refusal":      {changes{newKey, window, refused}, "Begin"},
		"a new key beside a queued call": {changes{newKey, window, queued, waits}, "Refuse"},
		"a new key after a caller left":  {changes{newKey, window, queued}, "Withdraw"},
		"a new key, a damaged record":    {changes{newKey, window, badRecord}, "Refuse"},
		"the same, without a window":     {changes{newKey, badRecord}, "Begin"},
		"a new key, a damaged task":      {changes{newKey, window, badTask}, "Refuse"},
		"a new key, on purpose":          {changes{newKey, window, inReview, onPurpose}, "Begin"},
	} {
		c := newCallCase()
		for _, change := range row.changes {
			change(c)
		}
		if step := c.decide(); step != row.want {
			t.Errorf("%s: the step is %s, want %s", name, step, row.want)
		}
	}
}

// Otherwise the loss of the new task's record would show as that of the old one, and a repair would say that nothing was written.
func TestNewTryGoesOnFromTheRevisionOfTheTaskThatItReplaces(t *testing.T) {
	c := newCallCase()
	earlierIs(wire.Rejected, wire.TargetRefused, task.Refused)(c)
	c.task.Revision = 5
	in := &intent.Intent{Key: "first", Call: &intent.Call{Replaces: c.task.ID}}
	arrival := Arrival{Message: task.Message{Agent: "writer", Target: "blog", Seq: 2, Intent: in}, Fingerprint: "content", Fresh: true}
	again, ok := Admit(arrival, Stored{Key: &KeyState{Task: c.task}}, c.plan, c.now).(TryAgain)
	if !ok || again.Task.ID == c.task.ID || again.Task.Revision != 5 {
		t.Errorf("the admission is %+v", again)
	}
}

func TestCallThatMeetsAnErasedTaskIsRefused(t *testing.T) {
	t.Parallel()
	for _, keyed := range []bool{false, true} {
		c := newCallCase()
		erased, err := c.task.Erase(task.Erasure{By: "dora", At: c.now})
		if err != nil {
			t.Fatal(err)
		}
		c.task, c.shows, c.keyed = erased, Gone, keyed
		if keyed {
			c.RecordKey = erased.RecordKey()
		}
		if got := c.decide(); got != "Refuse" {
			t.Errorf("with a key: %t, the step is %s", keyed, got)
		}
	}
}
