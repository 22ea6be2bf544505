package profiles_test

import (
	"strings"
	"testing"
)

func TestStripesDocumentedAnswers(t *testing.T) {
	t.Parallel()
	const (
		intent = `"operation": "create_refund", "body": {"payment_intent": "pi_1", "amount": 500, "metadata": {"order": 17, "note": ""}}`
		refund = `{"id": "re_1", "payment_intent": "pi_1", "amount": 500, "reason": null, "status": "succeeded",
			"metadata": {"order": "17", "writeproof_token": "TOKEN"}}`
		missing = `{"error": {"type": "invalid_request_error", "code": "resource_missing", "param": "payment_intent"}}`
	)
	post := func(status int, answer string) step {
		return step{request: "POST /v1/refunds", status: status, answer: answer, lost: status == 0, has: []string{
			"Idempotency-Key: TOKEN", "x-www-form-urlencoded", "amount=500", "metadata%5Bwriteproof_token%5D=TOKEN",
		}}
	}
	list := func(answer string) step {
		return step{request: "GET /v1/refunds", has: []string{"payment_intent=pi_1"}, answer: answer}
	}
	none, ours := list(`{"data": [], "has_more": false}`), list(`{"data": [`+refund+`], "has_more": false}`)
	none.repeats = true
	read := step{request: "GET /v1/refunds/re_1", answer: refund}
	replayed := post(200, refund)
	replayed.header = map[string]string{"Idempotent-Replayed": "true"}
	scripts := []script{
		{name: "a refund is read back, less its empty metadata", want: "confirmed/written created=true", steps: []step{post(200, refund), read}},
		{name: "a replay created nothing", want: "confirmed/already_present created=false", steps: []step{replayed, read}},
		{name: "a lost refund is found on the second page", want: "confirmed/recovered", steps: []step{
			post(0, ""),
			list(`{"data": [{"id": "re_2", "amount": 500, "metadata": {}}], "has_more": true}`),
			{request: ours.request, has: []string{"payment_intent=pi_1", "starting_after=re_2"}, answer: ours.answer},
			read,
		}},
		{name: "a lost request is repeated under its key", want: "confirmed/written", steps: []step{
			post(0, ""), none, post(200, refund), read, ours,
		}},
		{name: "a key in use is no refusal", want: "confirmed/recovered", steps: []step{
			post(409, `{"error": {"type": "invalid_request_error", "code": "idempotency_key_in_use"}}`), none, replayed, read, ours,
		}},
		{name: "a 500 may have refunded", want: "confirmed/recovered", steps: []step{post(500, `{"error": {"type": "api_error"}}`), ours, read}},
		{name: "a refusal is borne out", want: "rejected/target_refused", steps: []step{
			post(400, `{"error": {"type": "invalid_request_error", "code": "charge_already_refunded"}}`), none,
		}},
		{name: "a missing payment is a refusal", want: "rejected/target_refused", steps: []step{
			post(404, missing), {request: none.request, status: 400, answer: missing, repeats: true},
		}},
		{name: "a failed refund is not confirmed", want: "needs_review/content_mismatch", steps: []step{
			post(200, refund), {request: read.request, answer: strings.Replace(refund, "succeeded", "failed", 1), repeats: true},
		}},
	}
	for i := range scripts {
		scripts[i].intent, scripts[i].approved = intent, true
	}
	payment := map[string]any{"payment_intent": "pi_1"}
	play(t, "stripe", append(scripts, script{
		name: "a payment is shown without its secret", query: "get_payment", params: payment,
		steps: []step{{request: "GET /v1/payment_intents/pi_1", answer: `{"id": "pi_1", "amount": 900, "amount_received": 900, "client_secret": "s"}`}},
		want:  `{"amount":900,"amount_received":900,"currency":null,"description":null,"id":"pi_1","status":null}`,
	}, script{
		name: "a payment's refunds are listed", query: "list_refunds", params: payment, steps: []step{ours}, want: `"id":"re_1"`,
	}, script{
		name: "the whole account's are not", query: "list_refunds", want: "payment_intent is missing",
	}, script{
		name: "the amount must be given", intent: `"operation": "create_refund", "body": {"payment_intent": "pi_1"}`, want: "rejected/invalid_intent",
	}))
}
