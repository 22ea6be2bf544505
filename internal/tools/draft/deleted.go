package draft

import (
	"net/http"
	"strings"
)

var (
	deletedFlags  = []string{"deleted", "is_deleted", "soft_deleted", "removed", "is_removed", "in_trash", "trashed", "is_trashed"}
	deletedTimes  = []string{"deleted_at", "deleted_on", "date_deleted", "deleted_date", "delete_time", "deletion_time", "removed_at", "trashed_at", "discarded_at"}
	deletedStates = []string{"deleted", "removed", "trashed", "trash"}
	stateNames    = []string{"status", "state"}
)

// softDeleted gives the condition that a resource, which can still be read, has been deleted. It is empty if the
// document shows no sign of that. A write that itself sets the sign, as in {"in_trash": true}, still sees its resource.
func softDeleted(w *endpoint, resource place) string {
	flags, states := deletedFlags, deletedStates
	if w.method == http.MethodDelete {
		if text := w.Summary + " " + w.Description + " " + w.OperationID; hasWord(text, "cancel", "cancels") {
			states = append([]string{"canceled", "cancelled"}, states...)
		} else if hasWord(text, "archive", "archives") {
			flags, states = append([]string{"archived", "is_archived"}, flags...), append([]string{"archived"}, states...)
		}
	}
	body := unwrap(w.body(), w.noun())
	var signs []string
	add := func(at place, name, test string) {
		field := at.member(name).path
		sign := "(" + field + test + ")"
		if sent, ok := body.findAny(name); ok && !sent.schema.ReadOnly && w.method != http.MethodPost {
			sign = "(" + sign + " and " + field + " != " + sent.inBody() + ")"
		}
		signs = append(signs, sign)
	}
	for _, at := range resource.withOwnParts() {
		if name := at.first(flags, func(s shape) bool { return s.is("boolean") }); name != "" {
			add(at, name, " == true")
		}
		if name := at.find(deletedTimes...); name != "" {
			add(at, name, ` | tostring | test("^[1-9]")`) // some APIs spell "never" as 0, or as the year 0001
		}
		name := at.find(stateNames...)
		if state := at.field(name).enumValue(states...); state != "" {
			add(at, name, " == "+jqString(state))
		} else if at.field(name).is("string") && len(at.field(name).enum) == 0 {
			add(at, name, " | tostring | ascii_downcase | IN("+jqList(deletedStates)+")")
		}
	}
	if len(signs) == 1 {
		return signs[0][1 : len(signs[0])-1]
	}
	return strings.Join(signs, " or ")
}

// withOwnParts gives a resource, and the members in which some APIs keep its own fields.
func (p place) withOwnParts() []place {
	parts := []place{p}
	for _, name := range []string{"attributes", "metadata"} {
		if len(p.field(name).fields) > 0 {
			parts = append(parts, p.member(name))
		}
	}
	return parts
}

// findAny finds a field of any type in a resource or in its own parts.
func (p place) findAny(name string) (place, bool) {
	for _, at := range p.withOwnParts() {
		if field := at.spelled(snake(name)); field != "" {
			return at.member(field), true
		}
	}
	return place{}, false
}

// absence is the "absent" of a read that can show a deleted resource.
func absence(deleted string) entry {
	if deleted == "" {
		return entry{}
	}
	return guess{"$status == 404 or $status == 410 or (" + deleted + ")", "a deleted resource can still be read, and is marked so."}.entry("absent")
}

// withoutDeleted filters the output of a lookup's "matches".
func withoutDeleted(matches, deleted string) string {
	if deleted == "" {
		return matches
	}
	return strings.TrimPrefix(matches+" | select(("+deleted+") | not)", ". | ")
}
