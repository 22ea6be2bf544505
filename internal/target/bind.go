package target

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/writeproof/writeproof/internal/config/expr"
	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/config/source"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/canon"
	"github.com/writeproof/writeproof/internal/task/intent"
)

const maxResourceKeyBytes = 4096

// Write is one intent bound to its operation. It does not change after Bind.
type Write struct {
	client *Client
	op     *profile.Operation
	intent *intent.Intent
	token  string
	// base is the address that the plan's digest stands for.
	base  profile.Base
	vars  expr.Vars
	plan  strategies.Plan
	write *rendered
	// call is nil unless the write came through the proxy.
	call *proxiedCall
	// trial is nil except in the copy that Try makes.
	trial *Trial
}

var _ strategies.Operation = (*Write)(nil)

// Bind checks an intent against the profile, and makes no request. An error that is not
// ErrUnknownOperation or an *UnfilledError means that the intent is invalid, and names the cause for the agent.
func (c *Client) Bind(agent string, in *intent.Intent, fingerprint string) (*Write, error) {
	c, err := c.ForUser(in.User)
	if err != nil {
		return nil, err
	}
	if c.isProxied(in) {
		return c.bindProxied(agent, in, fingerprint)
	}
	op, ok := c.target.Operations[in.Operation]
	if !ok {
		names := strings.Join(slices.Sorted(maps.Keys(c.target.Operations)), ", ")
		return nil, fmt.Errorf("%w %q: %s has %s", ErrUnknownOperation, in.Operation, c.target.Name, cmp.Or(names, "none"))
	}
	if in.Unfilled() {
		base, _ := c.target.Base()
		return nil, &UnfilledError{strategies.Plan{Kind: op.Kind, Guarantees: op.Guarantees(base)}}
	}
	if err := checkParams(op.About, &op.Write.Request, in.Params); err != nil {
		return nil, c.cleanError(err)
	}
	if err := op.CheckBody(in.Body); err != nil {
		return nil, c.cleanError(fmt.Errorf("the body does not fit the schema of %s: %w", op.Name, err))
	}
	w := c.newWrite(op, agent, in, fingerprint)
	if err := w.bind(); err != nil {
		return nil, c.cleanError(err)
	}
	return w, nil
}

// bind makes the plan, and renders each request once to find what is wrong with it.
func (w *Write) bind() error {
	c, op, in := w.client, w.op, w.intent
	w.plan = strategies.Plan{
		Kind: op.Kind, Guarantees: op.Guarantees(w.base), Retry: c.target.Retry, LowRisk: op.Risk == profile.Low,
		Replaces: op.Replaces, Clears: op.Clears, Compares: len(op.Compare) > 0, ReadWait: profile.DefaultReadWait,
		Approvals: op.Approvals, Recheck: strategies.Recheck(c.target.Recheck), DuplicateWindow: op.DuplicateWindow, AllowsRepeats: op.AllowsRepeats,
	}
	// The id is bound first, since the other expressions see it. An error of "require" is clearer, and is reported first.
	idErr := w.bindID()
	if err := cmp.Or(w.checkRequire(), idErr, w.checkIfMatch()); err != nil {
		return err
	}
	w.plan.NeedsApproval = op.Risk == profile.High || in.Approval || w.profileAsksApproval() || w.callAsksApproval()
	for _, step := range []func() error{w.bindResourceKey, w.bindWrite, w.bindLookup, w.bindRead, w.bindJob} {
		if err := step(); err != nil {
			return err
		}
	}
	w.plan.MayReplace = w.mayReplace()
	w.plan.SendsUnchecked = (op.Kind == task.Update || w.plan.MayReplace) && w.sendsUnchecked()
	return nil
}

func (c *Client) newWrite(op *profile.Operation, agent string, in *intent.Intent, fingerprint string) *Write {
	w := &Write{client: c, op: op, intent: in, token: task.Owner{Agent: agent, User: in.User}.Token(in.Key, fingerprint)}
	w.base, _ = c.target.Base() // an unreadable file fails each request, not the intent
	w.vars = expr.Vars{Body: in.Body, Params: in.Params, IfMatch: orNull(in.IfMatch), Agent: agent, Key: in.Key, Token: w.token}
	if in.Params == nil {
		w.vars.Params = map[string]any{}
	}
	return w
}

// Plan describes the operation for this intent.
func (w *Write) Plan() strategies.Plan { return w.plan }

func orNull(text string) any {
	if text == "" {
		return nil
	}
	return text
}

func (w *Write) varsFor(k strategies.Known) *expr.Vars {
	vars := w.vars
	if k.ID != "" {
		vars.ID = k.ID
	}
	vars.Job, vars.Response = orNull(k.Job), decode([]byte(k.Response))
	if !k.SentAt.IsZero() {
		vars.SentAt = k.SentAt.UTC().Format(time.RFC3339)
	}
	return &vars
}

func (w *Write) bindID() error {
	var id any
	var err error
	source := "write.id"
	if w.op.Write.ChoosesID() {
		if id, err = w.op.Write.ID.One(nil, &w.vars); err != nil {
			return fmt.Errorf("write.id: %w", err)
		}
	}
	if id == nil && w.op.IDIsParam() {
		id, source = w.intent.Params["id"], "params.id"
	}
	if w.plan.ID, err = identifier(id, maxIDBytes); err != nil {
		return fmt.Errorf("%s: %w", source, err)
	}
	w.vars.ID = orNull(w.plan.ID)
	return nil
}

func (w *Write) checkRequire() error {
	if w.op.Require == nil {
		return nil
	}
	rule := strings.TrimSpace(w.op.Require.String())
	if value, err := w.op.Require.One(nil, &w.vars); err != nil {
		return fmt.Errorf("%s requires `%s`, which fails for this intent: %w", w.op.Name, rule, err)
	} else if value != true {
		return fmt.Errorf("%s requires `%s`, which is not true for this intent", w.op.Name, rule)
	}
	return nil
}

func (w *Write) checkIfMatch() error {
	version, op := w.intent.IfMatch, w.op
	switch {
	case version == "" && op.Write.Conditional && op.Kind != task.Create:
		return fmt.Errorf(`%s needs "if_match": give the version that this change is based on`, op.Name)
	case version == "":
		return nil
	case op.Kind == task.Create:
		return fmt.Errorf(`%s is a create, so there is no version for "if_match" to name: leave it out`, op.Name)
	case !op.Write.Conditional && op.Read == nil:
		return fmt.Errorf(`nothing could check "if_match", as %s is not conditional and has no read: leave it out`, op.Name)
	case version == "*":
		return errors.New(`"if_match" is "*", which matches any version: give the one that this change is based on`)
	case !source.ValidHeaderValue(version) || version != strings.TrimSpace(version):
		return errors.New(`"if_match" has a control character, or space around it: give the version exactly as it was read`)
	}
	return nil
}

func (w *Write) profileAsksApproval() bool {
	if w.op.Approval == nil {
		return false
	}
	value, err := w.op.Approval.One(nil, &w.vars)
	return err != nil || value != false
}

func (w *Write) bindResourceKey() error {
	if w.op.ResourceKey == nil {
		return nil
	}
	value, err := w.op.ResourceKey.One(nil, &w.vars)
	if err == nil && value == nil {
		err = errors.New("it gives null")
	}
	if err == nil {
		w.plan.ResourceKey, err = identifier(value, maxResourceKeyBytes)
	}
	if err != nil {
		return fmt.Errorf("resource_key `%s`: %w", strings.TrimSpace(w.op.ResourceKey.String()), err)
	}
	w.plan.ResourceKey = w.client.usersOwn(w.plan.ResourceKey)
	return nil
}

func (w *Write) bindWrite() (err error) {
	if w.write, err = w.renderWrite(strategies.Known{}); err != nil || !w.plan.NeedsApproval {
		return err
	}
	w.plan.RequestDigest, err = w.RequestDigest()
	return err
}

// renderWrite evaluates the write. Before the first send, the present stands in for $sent_at. Its $id
// is never one that was learned since, so that every send of a task is the same request.
func (w *Write) renderWrite(k strategies.Known) (*rendered, error) {
	spec := &w.op.Write.Request
	if w.write != nil && (k.SentAt.IsZero() || !spec.Uses("$sent_at")) {
		return w.write, nil
	}
	if k.SentAt.IsZero() {
		k.SentAt = time.Now()
	}
	in := inputs{role: "write", vars: w.varsFor(strategies.Known{SentAt: k.SentAt}), id: w.pathID()}
	if w.call != nil {
		return w.renderProxied(in)
	}
	in.defaultBody, in.rawBody = w.intent.Body, w.intent.RawBody
	return render(spec, in)
}

// pathID is {id} in the path of a write or a lookup.
func (w *Write) pathID() string {
	if id, ok := scalar(w.intent.Params["id"]); ok {
		return id
	}
	return w.plan.ID
}

func (w *Write) bindLookup() error {
	l := w.op.Lookup
	if l == nil || w.lacksNameFor(l) {
		return nil
	}
	r, err := render(&l.Request, inputs{role: "lookup", vars: &w.vars, id: w.pathID(), early: !l.BeforeWrite})
	if err != nil {
		return err
	}
	w.plan.LookupFirst, w.plan.LookupByToken = l.BeforeWrite, l.Uses("$token") || l.Matches.Uses("$token")
	if l.By != profile.ByKey {
		w.plan.Listing = w.bindListing(r)
	}
	w.plan.LookupRequest = canon.Sum([]any{w.client.usersOwn(w.base.Address), cmp.Or(l.Tool, l.Method), r.path, r.query, r.value})
	return nil
}

// lacksNameFor reports whether the lookup's path needs a member that the body leaves out. The target then picks
// the name, and the write goes ahead without a lookup.
func (w *Write) lacksNameFor(l *profile.Lookup) bool {
	in := inputs{role: "lookup", vars: &w.vars}
	for name := range l.Path.Variables() {
		if value, _ := in.pathValue(name); strings.HasPrefix(name, profile.BodyPrefix) && value == "" {
			return true
		}
	}
	return false
}

func (w *Write) bindRead() error {
	r := w.op.Read
	if r == nil {
		return nil
	}
	w.plan.HasRead, w.plan.ReadNeedsID, w.plan.ReadWait = true, r.NeedsID(), r.Wait
	w.plan.ReadIsTentative = r.Tentative
	readsFirst := w.op.Kind == task.Delete || (w.intent.IfMatch != "" && !w.op.Write.Conditional)
	if readsFirst && w.plan.ReadNeedsID && w.plan.ID == "" {
		return fmt.Errorf("params.id is missing, and %s reads the resource before it writes", w.op.Name)
	}
	// Any id will do to find out whether the other params fit the path.
	_, err := render(&r.Request, inputs{role: "read", vars: &w.vars, id: cmp.Or(w.plan.ID, "0"), early: !readsFirst})
	return err
}

// bindJob finds a param that the job's path lacks before the write is sent.
func (w *Write) bindJob() error {
	if w.op.Job == nil {
		return nil
	}
	_, err := render(&w.op.Job.Request, inputs{role: "job", vars: w.varsFor(strategies.Known{Job: "0"}), id: cmp.Or(w.pathID(), "0"), early: true})
	return err
}
