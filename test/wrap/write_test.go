package wrap_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/test/rig"
)

func TestWriteIsReadBack(t *testing.T) {
	h := newDesk(t).wrap()
	v := h.call("create_note", "a").expectOwn("Made note 1").expectVerdict("confirmed/written", wire.Match).Meta.Verdict
	if !regexp.MustCompile(`^notes-mail-[0-9a-f]{8}$`).MatchString(v.Target) || v.Agent != "assistant" {
		t.Errorf("the task is %s's, for %s", v.Agent, v.Target)
	}
}

func TestSuccessThatTheServerDoesNotHoldIsAnError(t *testing.T) {
	h := newDesk(t).wrap()
	dropped := h.begin("create_note", "dropped")
	h.awaitHeard(1, `"text": "dropped"`)
	altered := h.begin("create_note", "altered")
	h.result(altered).expect(true, "Made note 1", "something else").expectVerdict("abandoned/content_mismatch", wire.Mismatch)
	h.result(dropped).expect(true, "does not show what was sent")
}

func TestCallsRunSideBySide(t *testing.T) {
	h := newDesk(t).wrap()
	var held []request
	for i := range 20 {
		held = append(held, h.begin("send_mail", fmt.Sprint("held ", i)))
	}
	h.awaitLedger(20)
	h.call("echo", "").expectOwn("")
	h.call("send_mail", "held 0").expect(true, "writeproof_repeat") // its caller is still waiting
	h.add("release", "now")
	for _, r := range held {
		h.result(r).expect(false, "Sent mail")
	}
	h.awaitLedger(20)
}

func TestEachWriteRunsOnItsOwnSessionsServer(t *testing.T) {
	d := newDesk(t)
	hosts := []*host{d.wrap(), d.wrap(), d.wrap()}
	pids := d.lines("pids")
	var want []string
	for i := range 12 {
		hosts[i%3].call("create_note", fmt.Sprint("note ", i)).expectVerdict("confirmed/written", wire.Match)
		want = append(want, pids[i%3])
	}
	if got := d.lines("writers"); !slices.Equal(got, want) {
		t.Errorf("the writes ran in the processes %v, want %v", got, want)
	}
	hosts[0].stop() // it holds the store
	hosts[1].call("create_note", "after the takeover").expectOwn("Made note 13")
}

func TestRetryOfACancelledCallGetsItsLateResult(t *testing.T) {
	h := newDesk(t).wrap()
	first := h.begin("send_mail", "held")
	h.awaitLedger(1)
	h.cancel(first)
	sent := rig.Decode[message](t, []byte(h.awaitHeard(1, "send_mail")))
	rig.Contains(t, "the cancellation", h.awaitHeard(1, "notifications/cancelled"), string(sent.ID))
	h.add("release", "now")
	h.call("send_mail", "held").expect(false, "Sent mail 1", "Nothing was sent again")
	h.expectLedger("held")
	rig.Equal(t, "replies to the cancelled call", len(first.reply), 0)
}

func TestResultThatCrossesItsCancellationIsNotGot(t *testing.T) {
	h := newDesk(t).wrap()
	h.call("send_mail", "the worker has started")
	first := h.begin("send_mail", "a")
	h.await(first)
	h.cancel(first) // the host had given up, and drops that result
	h.call("send_mail", "a").expect(false, "Sent mail 2", "Nothing was sent again")
	h.expectLedger("the worker has started", "a")
}

func TestNextSessionKnowsThatAResultCrossedItsCancellation(t *testing.T) {
	d := newDesk(t)
	old := d.wrap()
	first := old.begin("create_note", "a")
	old.await(first)
	old.cancel(first)
	old.await(old.begin("echo", "the cancellation has been read"))
	old.kill()
	d.wrap().call("create_note", "a").expect(false, "Nothing was sent again")
	d.expectLedger("a")
}

func TestWriteOutlastsTheStoresHolder(t *testing.T) {
	d := newDesk(t)
	holder, h := d.wrap("--name", "other"), d.wrap()
	call := h.begin("create_note", "held")
	d.awaitLedger(1)
	holder.kill()
	h.call("send_mail", "after the takeover").expectOwn("Sent mail 2")
	d.add("release", "now")
	h.result(call).expectOwn("Made note 1").expectVerdict("confirmed/written", wire.Match)
}

func TestCancelledCallThatIsNeverAnsweredIsLookedFor(t *testing.T) {
	h := newDesk(t).wrap()
	note, mail := h.begin("create_note", "silent note"), h.begin("send_mail", "silent mail")
	h.awaitLedger(2)
	h.cancel(note)
	h.cancel(mail)
	h.call("create_note", "silent note").expect(false, "nothing was sent again").expectVerdict("confirmed/recovered", wire.Match)
	h.call("send_mail", "silent mail").expect(true).expectVerdict("abandoned/outcome_unknown", wire.Unverified)
	h.awaitLedger(2)
}

func TestCallWhoseServerDiedIsLookedForOnANewProcess(t *testing.T) {
	h := newDesk(t).wrap()
	found := h.call("create_note", "fatal").expect(false, "The write was made").expectVerdict("confirmed/recovered", wire.Match)
	rig.Equal(t, "the made-up structured content", *found.StructuredContent, note{"1", "fatal"})

	h.call("send_mail", "fatal").expect(true, "not known whether").expectVerdict("abandoned/outcome_unknown", wire.Unverified)
	h.call("send_mail", "fatal").expect(true, "writeproof_repeat")
	h.expectLedger("fatal", "fatal")
	rig.Equal(t, "processes", len(h.lines("pids")), 3)
}

func TestToolsErrorPassesUnchanged(t *testing.T) {
	h := newDesk(t).wrap()
	got := h.call("send_mail", "failing").expect(true)
	rig.Equal(t, "the text", got.text, "the outbox is full\n")
	// The error does not wait for the task to end, so its verdict must leave the outcome open.
	if v := got.Meta.Verdict; v.Created != nil || v.Content != wire.Unverified || v.Sends != 1 {
		t.Errorf("the verdict claims too much: %s", got.line)
	}
	h.awaitTask(got.Meta.Verdict.Task, "abandoned/target_error")
	h.call("send_mail", "failing").expect(true, "writeproof_repeat")

	h.call("switch_lamp", "failing")
	h.call("switch_lamp", "failing").expect(true, "the outbox is full") // it has idempotentHint
	h.expectLedger("failing", "failing", "failing")
}

func TestRepeatWritesOnceForOneRefusal(t *testing.T) {
	d := newDesk(t)
	old := d.wrap()
	old.call("send_mail", "a")
	old.stop()
	h := d.wrap()
	refusal := h.call("send_mail", "a").expect(true, "Nothing was sent")
	h.repeat(refusal).expectOwn("Sent mail 2")
	h.repeat(refusal).expect(false, "Sent mail 2", "Nothing was sent again")
	d.expectLedger("a", "a")
	h.call("send_mail", "a").expectOwn("Sent mail 3") // the model has said that it means to repeat this call
	h.result(h.request("tools/call", `{"name": "writeproof_repeat", "arguments": {"task": "made up"}}`)).expect(true, "Nothing was sent")
}

func TestWriteOfAKilledWrapIsNotMadeAgain(t *testing.T) {
	d := newDesk(t)
	old := d.wrap()
	old.begin("send_mail", "held")
	d.awaitLedger(1)
	old.kill()
	refusal := d.wrap().call("send_mail", "held").expect(true, "writeproof_repeat")
	d.awaitTask(refusal.Meta.Verdict.Task, "abandoned/outcome_unknown")
	d.expectLedger("held")
}

// The host has left before the result. Another session gets it only if its own server shows the write.
func TestAnotherSessionGetsAResultOnlyAfterARead(t *testing.T) {
	d := newDesk(t)
	old := d.wrap()
	first := old.begin("create_note", "held note")
	d.awaitLedger(1)
	second := old.begin("send_mail", "held mail")
	d.awaitLedger(2)
	old.cancel(first)
	old.cancel(second)
	d.awaitHeard(2, "notifications/cancelled")
	d.add("release", "now")
	old.stop()

	h := d.wrap()
	replay := h.call("create_note", "held note").expect(false, "Made note 1", "Nothing was sent again")
	rig.Equal(t, "the structured content", *replay.StructuredContent, note{"1", "held note"})
	h.call("send_mail", "held mail").expect(true, "writeproof_repeat")
	d.expectLedger("held note", "held mail")
}

func TestServerAsksTheHostDuringAWrite(t *testing.T) {
	h := newDesk(t).wrap()
	call := h.begin("send_mail", "asking")
	h.send(`"id": %s, "result": "Ada"`, h.next().ID)
	h.result(call).expectOwn("Sent mail 1")
	h.expectLedger(`asking "Ada"`)
}

func TestWriteAsAnMCPTaskIsReadBackWithItsResult(t *testing.T) {
	h := newDesk(t).wrap()
	const call = `{"name": "create_note", "arguments": {"text": "later"}, "task": {}}`
	rig.Equal(t, "the first result", string(h.await(h.request("tools/call", call)).Result), `{"task": {"taskId": "later", "status": "working"}}`)
	rig.Contains(t, "the refusal", string(h.await(h.request("tools/call", call)).Error), "writeproof_repeat")
	h.result(h.request("tasks/result", `{"taskId": "later"}`)).expectOwn("Made note 1").expectVerdict("confirmed/written", wire.Match)
}

// heldBatch sends a write in one batch with a request that the server answers only once the host has answered its question.
// It returns that question when the write is confirmed.
func (h *host) heldBatch(tool string) message {
	h.call("send_mail", "the worker has started")
	h.writeLine(`[{"jsonrpc": "2.0", "id": "slow", "method": "future/ask"},` +
		`{"jsonrpc": "2.0", "id": "w", "method": "tools/call", "params": {"name": "` + tool + `", "arguments": {"text": "a"}}}]`)
	question := h.next()
	h.UntilCount("confirmed tasks", 2, func() int { return strings.Count(h.Run("tasks", "--data", h.data()).Stdout, "confirmed") })
	return question
}

func TestResultInABatchIsGotOnlyWithTheBatch(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*host){"killed": (*host).kill, "closed": func(h *host) { h.stop() }} {
		t.Run(name, func(t *testing.T) {
			d := newDesk(t)
			old := d.wrap()
			old.heldBatch("create_note")
			end(old)
			d.wrap().call("create_note", "a").expect(false, "Made note 2", "Nothing was sent again")
			d.expectLedger("the worker has started", "a")
		})
	}
	t.Run("cancelled", func(t *testing.T) {
		h := newDesk(t).wrap()
		h.heldBatch("send_mail")
		h.cancel(request{id: `"w"`})
		h.call("send_mail", "a").expect(false, "Sent mail 2", "Nothing was sent again")
		h.expectLedger("the worker has started", "a")
	})
	t.Run("given up without a word", func(t *testing.T) {
		h := newDesk(t).wrap()
		question := h.heldBatch("send_mail")
		h.call("send_mail", "a").expect(true, "writeproof_repeat")
		h.send(`"id": %s, "result": {}`, question.ID)
		rig.Contains(t, "the batch", h.next().line, "Sent mail 2")
		h.expectLedger("the worker has started", "a")
	})
}

// A host that has asked for an MCP task can be given a replay only as a protocol error, which it may well retry.
func TestResultThatIsGivenAsAnErrorIsNotGot(t *testing.T) {
	h := newDesk(t).wrap()
	first := h.begin("send_mail", "held")
	h.awaitLedger(1)
	h.cancel(first)
	h.awaitHeard(1, "notifications/cancelled")
	h.add("release", "now")
	for range 2 {
		reply := h.await(h.request("tools/call", `{"name": "send_mail", "arguments": {"text": "held"}, "task": {}}`))
		rig.Contains(t, "the error", string(reply.Error), "Nothing was sent again")
	}
	h.expectLedger("held")
}
