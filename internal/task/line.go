package task

// LinePosition is where an ordered task stands among the ordered tasks of its resource.
type LinePosition struct {
	// Line is the wait list of the task's resource. The task stays in it until it is final.
	Line List `json:"line,omitzero"`
	// HeadsLine is true once every task before this one in the line is final.
	HeadsLine bool `json:"heads_line,omitempty"`
}

// InLine reports whether the task knows of a line that it is in.
func (t *Task) InLine() bool { return !t.Line.IsZero() }

// JoinLine records which line the task is in.
func (t *Task) JoinLine(line List) {
	if t.Line != line {
		t.Line = line
		t.changed = true
	}
}

// HeadLine records that the task's turn has come.
func (t *Task) HeadLine() {
	t.HeadsLine = true
	t.WaitingFor = ""
	t.changed = true
}

// MayJoinLine reports whether the task has neither a line nor a lock. One that went for its lock before
// its operation became ordered must stay out of the line, whose head may be waiting for that lock.
func (t *Task) MayJoinLine() bool { return !t.InLine() && t.Lock == "" && !t.Status.Final() }

// AwaitsTurn reports whether the task is in a line, and has yet to get to its head.
func (t *Task) AwaitsTurn() bool { return t.InLine() && !t.HeadsLine && t.Lock == "" }

// OrderEntries returns the entries that give an ordered task its place, for a store that has lost its
// lists. The resource key is empty while a dependency is not confirmed.
func (t *Task) OrderEntries(resourceKey string) []Waiter {
	switch {
	case t.InLine():
		return []Waiter{t.EntryIn(t.Line)}
	case !t.MayJoinLine():
		return nil
	case resourceKey != "":
		return []Waiter{t.EntryIn(LineOf(t.Target, resourceKey))}
	}
	var entries []Waiter
	for _, key := range t.OpenDependencies() {
		entries = append(entries, t.EntryIn(t.OrderedDependentsOf(key)), AwaitedKey(t.Target, t.Owner().RecordKey(key)))
	}
	return entries
}
