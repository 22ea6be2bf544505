package operators

import (
	"cmp"
	"fmt"
	"strings"
	"time"
	"unicode"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/kv"
)

// Filter narrows a list. An empty field matches everything.
type Filter struct {
	Status        wire.Status
	Reason        wire.Reason
	Agent, Target string
	// User is an end user's whole id, byte for byte.
	User string
	// Key is a part of the key, of the task's id, or of what a call asked for. Letter case, Unicode form,
	// white space and invisible characters do not count.
	Key string
	// Since and Until bound the time of a task's last change.
	Since, Until time.Time
}

// Check fails if the agent or the target is not a valid name, and so could not go into a subject.
func (f Filter) Check() error {
	for _, name := range []string{f.Agent, f.Target} {
		if name != "" && !wire.ValidName(name) {
			return fmt.Errorf("%.80q is no agent's or target's name: those match [A-Za-z0-9_-]{1,64}", name)
		}
	}
	return nil
}

func (f Filter) matches(v wire.Verdict) bool {
	return cmp.Or(f.Status, v.Status) == v.Status && cmp.Or(f.Reason, v.Reason) == v.Reason &&
		cmp.Or(f.Agent, v.Agent) == v.Agent && cmp.Or(f.Target, v.Target) == v.Target && cmp.Or(f.User, v.User) == v.User &&
		!v.At.Before(f.Since) && (f.Until.IsZero() || !v.At.After(f.Until)) &&
		(f.Key == "" || f.matchesText(v))
}

// minIDPart is the shortest text that is looked for in ids. A shorter one would match by chance.
const minIDPart = 6

func (f Filter) matchesText(v wire.Verdict) bool {
	text := fold(f.Key)
	if text == "" { // it has nothing but what does not count
		return strings.Contains(v.Key, f.Key)
	}
	if v.Origin.Via != "" && strings.Contains(fold(v.Origin.Method+v.Origin.Path+v.Operation+v.Resource.ID), text) {
		return true
	}
	return strings.Contains(fold(v.Key), text) || len(text) >= minIDPart && strings.Contains(v.Task, text)
}

func fold(text string) string {
	// What is invisible goes first, since it keeps a letter from being composed with its accent.
	visible := strings.Map(dropInvisible, text)
	return strings.Map(dropInvisible, cases.Fold().String(norm.NFKC.String(visible)))
}

func dropInvisible(r rune) rune {
	if unicode.In(r, unicode.White_Space, unicode.Cc, unicode.Cf, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point) {
		return -1
	}
	return r
}

// mayMatch tells from a queue entry whether its record is worth reading. An entry is dated later
// than its record, and has no status if it is damaged.
func (f Filter) mayMatch(entry wire.Verdict) bool {
	f.Since, f.Until = time.Time{}, time.Time{}
	return entry.Status == "" || f.matches(entry)
}

// queue returns the queue that holds every task that the filter can match, if there is one. A reason does
// not tell, since a call ends for the reasons for which another task would wait.
func (f Filter) queue() (kv.Source, bool) {
	if f.Status == wire.DeadLetter {
		return kv.FromDeadLetters, true
	}
	return kv.FromReviews, f.Status == wire.AwaitingApproval || f.Status == wire.NeedsReview
}
