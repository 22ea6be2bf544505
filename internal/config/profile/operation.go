package profile

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/config/expr"
	"github.com/writeproof/writeproof/internal/config/source"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/canon"
)

func (t *Target) readOperation(n source.Node) *Operation {
	if n.Key == "" || len(n.Key) > wire.MaxKeyBytes {
		n.Fail("an operation's name has 1 to %d bytes. Rename it.", wire.MaxKeyBytes)
	}
	clean := n.Checkpoint()
	f := n.Fields("description", "hint", "schema", "params", "kind", "risk", "require", "approval", "approvals", "resource_key", "replaces", "clears",
		"ordered", "duplicate_window", "settles_in", "max_resends", "idempotency", "write", "job", "lookup", "read", "compare", "result", "proxy")
	o := &Operation{
		Name: n.Key, target: t, About: readAbout(f, Additive),
		Kind:            source.Choice(f["kind"], task.Create, task.Create, task.Update, task.Delete),
		Risk:            source.Choice(f["risk"], Normal, Low, Normal, High),
		Require:         f["require"].Expr(expr.Intent),
		Approval:        f["approval"].Expr(expr.Intent),
		ResourceKey:     f["resource_key"].Expr(expr.Intent),
		Replaces:        f["replaces"].Bool(false),
		Clears:          f["clears"].Bool(false),
		Idempotency:     t.idempotency,
		Lookup:          t.readLookup(f["lookup"]),
		Job:             t.readJob(f["job"]),
		Result:          f["result"].Expr(expr.Result),
		Ordered:         f["ordered"].Bool(false),
		Approvals:       f["approvals"].Count(1, 10),
		MaxResends:      f["max_resends"].Count(1, 3),
		DuplicateWindow: f["duplicate_window"].Duration(0, 0),
		windowNode:      f["duplicate_window"],
		Compare:         readCompare(f["compare"]),
		guarantees:      task.Guarantees{Settles: f["settles_in"].Given(), SettlesIn: f["settles_in"].Duration(0, 0)},
	}
	o.AllowsRepeats = f["duplicate_window"].Given() && o.DuplicateWindow == 0
	if f["idempotency"].Given() {
		o.Idempotency = t.readIdempotency(f["idempotency"])
	}
	if f["read"].Given() {
		read, keys := t.readRead(f["read"], "tentative")
		o.Read, read.Tentative = read, keys["tentative"].Bool(false)
	}
	if f["write"].Given() {
		o.Write = t.readWrite(f["write"], o.Kind)
	} else {
		n.Fail("%s has no write. Add one, such as \"write: {method: POST, path: /posts}\".", o.Name)
	}
	o.Proxied = f["proxy"].Bool(o.Write.Body == nil)
	for i, field := range o.Compare {
		// $body is the body as sent unless the write has an expression for its body.
		o.Compare[i].Reads = field.Sent.Reads(field.Normalize, o.Write.Body == nil || strings.TrimSpace(o.Write.Body.String()) == "$body")
	}
	if t.settles && !o.guarantees.Settles && clean() && o.findsByIdentity() {
		o.guarantees.Settles, o.guarantees.SettlesIn = true, t.settlesIn
	}
	// After a fault the parts are incomplete, and what they lack together would mislead.
	if clean() {
		o.check(n, f)
	}
	return o
}

// check refuses what cannot be true, or could never be used.
func (o *Operation) check(n source.Node, f map[string]source.Node) {
	if o.Risk != Low && !o.Verifies() {
		add := `"compare" with "read" or "lookup"`
		if o.Kind == task.Delete {
			add = `"read"`
		}
		n.Fail("%s has no way to verify its writes. Add %s, or accept unverified writes with \"risk: low\".", o.Name, add)
	}
	if o.Idempotency.HonoredFor > 0 && !o.carriesToken() {
		f["idempotency"].Fail("honored_for cannot hold for %s, whose write does not carry the token. "+
			"Add \"header\", use $token in the write, or give the operation \"idempotency: {}\".", o.Name)
	}
	if o.guarantees.Settles && o.Lookup == nil && o.Read == nil {
		f["settles_in"].Fail("settles_in needs a way to look for the write. Add \"lookup\" or \"read\", or remove it.")
	}
	if o.Lookup != nil && o.Kind != task.Create {
		f["lookup"].Fail("a lookup is for creates, and the kind of %s is %s. Use \"read\" instead.", o.Name, o.Kind)
	}
	if o.Lookup != nil && o.Lookup.ID == nil && o.Read != nil && o.Read.NeedsID() && !o.knowsID() {
		f["lookup"].Fail("the read needs the id of what the lookup finds. Add \"id\" to the lookup, such as \"id: .id\".")
	}
	if o.Lookup != nil && o.Lookup.By == ByContent && len(o.Compare) == 0 {
		f["lookup"].Fail(`a lookup by content needs "compare", which says what the content is.`)
	}
	if o.Read != nil && o.Read.Tentative && (o.Kind == task.Create || o.Risk != Low) {
		f["read"].Fail(`a tentative read is for an update or a delete that may go unverified. It needs that kind, and "risk: low".`)
	}
	if o.Ordered && o.ResourceKey == nil {
		f["ordered"].Fail(`ordered needs "resource_key", which says which tasks wait for each other.`)
	}
	if o.DuplicateWindow > 0 && o.Kind != task.Create {
		f["duplicate_window"].Fail("duplicate_window is for creates, and the kind of %s is %s. Remove it.", o.Name, o.Kind)
	}
	if o.Clears && o.Kind != task.Update {
		f["clears"].Fail("clears is for updates, and the kind of %s is %s. Remove it.", o.Name, o.Kind)
	}
	if o.Replaces && (o.Kind != task.Update || o.ResourceKey == nil) {
		f["replaces"].Fail("replaces orders the updates of one resource. It needs \"kind: update\" and \"resource_key\".")
	}
}

func (o *Operation) carriesToken() bool {
	w := &o.Write
	viaID := w.ChoosesID() && w.ID.Uses("$token") && (w.Path.Uses("id") || w.Uses("$id"))
	return o.Idempotency.Header != "" || w.Uses("$token") || viaID
}

func readCompare(n source.Node) []Field {
	var fields []Field
	for _, entry := range n.Entries() {
		field, byName := Field{Name: entry.Key}, ".["+string(canon.Append(nil, entry.Key))+"]"
		switch {
		case !entry.Given() && entry.Raw() != "":
			continue // an explicit null drops a field that a merge key brought in
		case !entry.Given():
			entry.Fail("%s has no expression. Say where the remote resource has it, such as %s.", entry.Key, byName)
		case entry.Kind == yaml.MappingNode:
			f := entry.Fields("sent", "remote", "normalize", "optional")
			field.Optional = f["optional"].Bool(false)
			field.Sent, field.Remote, field.Normalize = f["sent"].Expr(expr.Intent), f["remote"].Expr(expr.Response), f["normalize"].Expr(expr.Intent)
		default:
			field.Remote = entry.Expr(expr.Response)
		}
		named := entry.Compile(byName, expr.Intent)
		field.Sent, field.Remote = cmp.Or(field.Sent, named), cmp.Or(field.Remote, named)
		fields = append(fields, field)
	}
	slices.SortFunc(fields, func(a, b Field) int { return cmp.Compare(a.Name, b.Name) })
	return fields
}
