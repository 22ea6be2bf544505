package rig

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
)

// statusTable is what each status of a stored verdict goes with.
var statusTable = map[wire.Status]struct {
	final   bool
	next    wire.Next
	reasons string
}{
	"confirmed":         {true, "done", "written already_present recovered reviewed"},
	"rejected":          {true, "revise", "invalid_intent target_refused not_found declined expired discarded cancelled dependency_failed not_allowed quota_exceeded"},
	"conflict":          {true, "revise", "key_reused exists_with_other_content version_changed superseded possible_duplicate"},
	"abandoned":         {true, "revise", "reviewed"},
	"awaiting_approval": {false, "wait", "approval_required"},
	"needs_review":      {false, "review", "outcome_unknown content_mismatch several_matches unverifiable"},
	"dead_letter":       {false, "replay", "attempts_exhausted unauthorized unknown_target unknown_operation"},
}

// audit holds each of the agent's verdicts to the rules that are the same for all.
func (f *Fixture) audit() {
	if !f.Conn.IsConnected() || !slices.Contains(f.Streams(), wire.VerdictStream) {
		return // The test has stopped its server, or never started a worker.
	}
	finals := map[string]int{}
	for _, v := range f.Verdicts() {
		broken := func(rule string) { f.T.Errorf("%s:\n%s", rule, JSON(v)) }
		if v.Agent != f.Name || v.Target != f.Target || v.Task == "" || v.Summary == "" || v.At.IsZero() {
			broken("a verdict names its agent, target, task and time, and has a summary")
		}
		if v.Status.Active() && v.Repeat && !v.Final && v.Next == "wait" {
			continue
		}
		row := statusTable[v.Status]
		if v.Final != row.final || v.Next != row.next || !slices.Contains(strings.Fields(row.reasons), string(v.Reason)) {
			broken("status, reason, final and next go together")
		}
		changedNothing := v.Status == wire.Rejected || v.Status == wire.Conflict || v.Status == wire.DeadLetter
		if changedNothing && JSON(v.Created) != "false" {
			broken("a task that changed nothing created nothing")
		}
		if v.Content == wire.Match && (v.Digest.Sent != v.Digest.Found || !f.digestFitsTarget(v)) {
			broken("content that matches has one digest, which is that of what the target held")
		}
		if v.Content == wire.Match && !slices.ContainsFunc(f.sandboxes, wasRead) {
			broken("content matches only after it was read")
		}
		if v.Final && !v.Repeat {
			if finals[v.Task]++; finals[v.Task] > 1 {
				broken("a final verdict is stored once")
			}
		}
	}
}

func wasRead(api *sandbox.Server) bool { return api.Count(sandbox.Read)+api.Count(sandbox.Lookup) > 0 }

// comparedAsStored lists the sandbox's operations that compare fields with no normalizing.
var comparedAsStored = map[string]sandbox.Collection{
	"create_post": sandbox.Posts, "announce": sandbox.Posts, "put_post": sandbox.Posts, "update_post": sandbox.Posts,
	"create_comment": sandbox.Comments,
}

// digestFitsTarget reports whether some version of the verdict's resource has the verdict's digest.
// It works that out from the ledger and shares no code with the worker. It passes what it cannot
// work out: a test's own operation, an erased verdict, which has no resource, and a number, which has many spellings.
func (f *Fixture) digestFitsTarget(v wire.Verdict) bool {
	collection, known := comparedAsStored[v.Operation]
	if !known || v.Erased {
		return true
	}
	for _, api := range f.sandboxes {
		for _, fields := range api.History(collection, v.Resource.ID) {
			if sum, ok := digest(fields, v.Compared); !ok || sum == v.Digest.Found {
				return true
			}
		}
	}
	return false
}

// digest hashes the named fields as one compact JSON object with sorted keys. It reports false if a
// field is neither text nor null.
func digest(fields sandbox.Fields, names []string) (string, bool) {
	texts := map[string]*string{}
	for _, name := range names {
		if raw, present := fields[name]; present {
			var text *string
			if json.Unmarshal(raw, &text) != nil {
				return "", false
			}
			texts[name] = text
		}
	}
	var object bytes.Buffer
	encoder := json.NewEncoder(&object)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(texts)
	return fmt.Sprintf("sha256:%x", sha256.Sum256(bytes.TrimSpace(object.Bytes()))), err == nil
}
