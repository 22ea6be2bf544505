package wrap_test

import (
	"testing"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/test/rig"
)

// ownProfile names a command that does not exist, so a test passes only if the command line's wins.
const ownProfile = `
targets:
  mail:
    mcp: {command: [no-such-program]}
    operations:
      mail: {risk: low, approval: true, write: {tool: send_mail}}
      lamp: {risk: low, approval: true, write: {tool: switch_lamp, arguments: "{text: $body.state}"}}
`

func (d *desk) wrapWithProfile() *host {
	return d.wrap("--config", d.WriteFile("mail.yaml", ownProfile), "--name", "mail")
}

func TestApprovalIsAskedForInTheHost(t *testing.T) {
	d := newDesk(t)
	d.capabilities = `{"elicitation": {}}`
	h := d.wrapWithProfile()
	answering := func(text, action string) result {
		call := h.begin("send_mail", text)
		question := h.next()
		rig.Contains(t, "the question", string(question.Params), text)
		h.send(`"id": %s, "result": {"action": %q}`, question.ID, action)
		return h.result(call)
	}
	answering("to nobody", "decline").expect(true).expectVerdict("rejected/declined", wire.Unverified)
	answering("to Ada", "cancel").expect(true, "waits for a person's approval")
	d.expectLedger()
	answering("to Ada", "accept").expect(false, "Sent mail 1")
	answering("to Alan", "accept").expectOwn("Sent mail 2")
	rig.Equal(t, "the text", answering("failing", "accept").expect(true).text, "the outbox is full\n")
	d.expectLedger("to Ada", "to Alan", "failing")
}

func TestApprovedCallRunsWhileNobodyWaits(t *testing.T) {
	d := newDesk(t)
	h := d.wrapWithProfile()
	waiting := h.call("send_mail", "a").expect(true, "waits for a person's approval").Meta.Verdict
	d.expectLedger()
	d.MustRun("review", "approve", waiting.Task, "--data", d.data())
	d.awaitLedger(1)
	h.call("send_mail", "a").expect(false, "Sent mail 1", "Nothing was sent again")
	d.expectLedger("a")
}

func TestApprovedCallOfAnEndedSessionRunsNowhere(t *testing.T) {
	d := newDesk(t)
	old := d.wrapWithProfile()
	waiting := old.call("send_mail", "a").Meta.Verdict
	old.stop()
	d.wrapWithProfile().call("create_note", "b")
	d.MustRun("review", "approve", waiting.Task, "--data", d.data())
	d.Until("the task to be rejected", func() bool {
		return rig.Decode[wire.Verdict](t, []byte(d.Run("status", waiting.Task, "--json", "--data", d.data()).Stdout)).Status == wire.Rejected
	})
	d.expectLedger("b")
}

func TestToolsOutsideTheProfileAreDrafted(t *testing.T) {
	h := newDesk(t).wrapWithProfile()
	v := h.call("create_note", "a").expectVerdict("confirmed/written", wire.Match).Meta.Verdict
	rig.Equal(t, "the target", v.Target, "mail")
	// Its operation has another body than the tool, and a drafted one would skip the approval.
	h.call("switch_lamp", "on").expect(true, "Nothing was sent", "proxy: true")
	h.expectLedger("a")
}
