package target

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/writeproof/writeproof/internal/config/expr"
	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/task"
)

const (
	maxUnchecked      = 32
	maxUncheckedBytes = 128
)

// mayReplace reports whether a create may be an upsert. No key of a profile says so, and a wrong yes costs one read.
func (w *Write) mayReplace() bool {
	p := &w.plan
	readsBeforeSend := p.HasRead && (p.ID != "" || !p.ReadNeedsID)
	if p.Kind != task.Create || !readsBeforeSend {
		return false
	}
	// No earlier resource can be under an address that is made for this intent.
	ownAddress := strings.Contains(p.ID, w.token) || w.op.Read.Uses("$token") || w.op.Read.Uses("$sent_at")
	// Such lookups have rules of their own for what was there before.
	looksFirst := p.LookupFirst || p.Listing.Name != ""
	return !ownAddress && !looksFirst && !p.Guarantees.Conditional
}

// sendsUnchecked reports whether the write sends both compared fields and members that none of them is sure to read.
func (w *Write) sendsUnchecked() bool {
	var read []expr.Path
	compares := false
	for _, f := range w.op.Compare {
		sent := readSide(f.Sent, nil, w.write.value, &w.vars)
		if !sent.present && sent.err == nil {
			continue
		}
		compares = true
		if !f.Optional {
			read = append(read, f.Reads...)
		}
	}
	return compares && len(w.client.unchecked(w.write.value, read))+len(w.uncheckedQuery()) > 0
}

// uncheckedQuery lists, as ?name, the values that an update's query takes from its params, since all that it
// changes may be there. It leaves out those that have a compared field's name, and those with which the read picks the resource.
func (w *Write) uncheckedQuery() (names []string) {
	if w.op.Kind != task.Update || w.op.Read == nil {
		return nil
	}
	for _, q := range w.op.Write.Query {
		isCompared := slices.ContainsFunc(w.op.Compare, func(f profile.Field) bool { return f.Name == q.Name })
		picksResource := slices.ContainsFunc(w.op.Read.Query, func(read profile.QueryValue) bool { return read.Name == q.Name })
		if isCompared || picksResource || !q.Value.Uses("$params") {
			continue
		}
		if value, err := q.Value.One(nil, &w.vars); value != nil || err != nil {
			names = append(names, "?"+q.Name)
		}
	}
	for _, name := range w.undescribedQuery() {
		if len(names) < maxUnchecked {
			names = append(names, "?"+w.client.clean(name, maxUncheckedBytes))
		}
	}
	return names
}

// unchecked lists, as dotted paths, the members of a body that none of the paths reads. A member that
// is not read at all is named as a whole. A list that is cut short ends in "…".
func (c *Client) unchecked(body any, read []expr.Path) (names []string) {
	var visit func(value any, prefix string, read []expr.Path)
	member := func(step, value any, name string, read []expr.Path) {
		var within []expr.Path
		for _, path := range read {
			if path.Leads(step) {
				within = append(within, path[1:])
			}
		}
		switch {
		case len(within) > 0:
			visit(value, name+".", within)
		case len(names) < maxUnchecked:
			names = append(names, c.clean(name, maxUncheckedBytes))
		case len(names) == maxUnchecked:
			names = append(names, "…")
		}
	}
	visit = func(value any, prefix string, read []expr.Path) {
		if slices.ContainsFunc(read, func(path expr.Path) bool { return len(path) == 0 }) {
			return // it is read as a whole
		}
		switch value := value.(type) {
		case map[string]any:
			for _, name := range slices.Sorted(maps.Keys(value)) {
				member(name, value[name], prefix+name, read)
			}
		case []any:
			for i, item := range value {
				member(i, item, prefix+strconv.Itoa(i), read)
			}
		}
	}
	visit(body, "", read)
	return names
}
