//go:build services

package services

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/writeproof/writeproof/test/rig"
)

const stripeKey = "sk_test_of_the_workers"

type refund struct {
	ID            string            `json:"id"`
	PaymentIntent string            `json:"payment_intent"`
	Amount        int               `json:"amount"`
	Status        string            `json:"status"`
	Metadata      map[string]string `json:"metadata"`
}

// stripeMock keeps refunds. The name of a payment says what goes wrong with it. It ignores Idempotency-Key, so
// any second send would show in its ledger.
type stripeMock struct {
	mu      sync.Mutex
	refunds []refund
}

func (m *stripeMock) matching(matches func(refund) bool) []refund {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.DeleteFunc(append([]refund{}, m.refunds...), func(r refund) bool { return !matches(r) })
}

func (m *stripeMock) of(payment string) []refund {
	return m.matching(func(r refund) bool { return r.PaymentIntent == payment })
}

func (m *stripeMock) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	id, isOne := strings.CutPrefix(r.URL.Path, "/v1/refunds/")
	switch {
	case r.Header.Get("Authorization") != "Bearer "+stripeKey:
		answerStripe(w, http.StatusUnauthorized, stripeError("Invalid API Key provided"))
	case r.Method == http.MethodPost:
		m.create(w, r)
	case isOne:
		answerStripe(w, http.StatusOK, m.matching(func(r refund) bool { return r.ID == id })[0])
	default:
		answerStripe(w, http.StatusOK, object{"data": m.of(r.FormValue("payment_intent")), "has_more": false})
	}
}

func (m *stripeMock) create(w http.ResponseWriter, r *http.Request) {
	made := refund{PaymentIntent: r.FormValue("payment_intent"), Status: "succeeded"}
	made.Amount, _ = strconv.Atoi(r.FormValue("amount"))
	made.Metadata = map[string]string{"writeproof_token": r.FormValue("metadata[writeproof_token]")}
	switch {
	case made.PaymentIntent == "refused" || r.Header.Get("Stripe-Version") == "":
		answerStripe(w, http.StatusBadRequest, stripeError("Charge has already been refunded."))
		return
	case made.PaymentIntent == "lost request":
		hangUp(w)
		return
	case made.PaymentIntent == "changed":
		made.Amount--
	}
	m.mu.Lock()
	made.ID = fmt.Sprint("re_", len(m.refunds))
	m.refunds = append(m.refunds, made)
	m.mu.Unlock()
	if made.PaymentIntent == "lost answer" {
		hangUp(w)
		return
	}
	answerStripe(w, http.StatusOK, made)
}

func stripeError(message string) object {
	return object{"error": object{"type": "invalid_request_error", "message": message}}
}

func answerStripe(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprint(w, rig.JSON(body))
}

// stripeCall is one call of sdks/stripe.ts, and how it must end. What is left out is that of an ordinary refund.
type stripeCall struct {
	key, resource, idempotencyKey string
	amount                        int
	// unreachable sends it to the proxy of a target that is down.
	unreachable bool
	// throws has the statuses that its error may have. Without any, it must resolve.
	throws []int
}

// stripeProfile is the shipped profile, with approval only for large refunds, and no guarantee about keys.
func stripeProfile(t *testing.T, name, url, listen string) string {
	return strings.NewReplacer(
		"  stripe:\n", "  "+name+":\n", "https://api.stripe.com", url, "timeout: 80s", "timeout: 2s",
		"# proxy: {listen: \"127.0.0.1:8431\"", fmt.Sprintf("proxy: {wait: 6s, listen: %q", listen),
		"risk: high", "approval: $body.amount > 1000", "honored_for: 24h", "", "path: /refunds/{id}", "path: /refunds/{id}\n          wait: 200ms",
	).Replace(shipped(t, "stripe"))
}

func TestStripesSDKResolvesOnlyForWritesThatWereMade(t *testing.T) {
	t.Parallel()
	throws := func(statuses ...int) []int { return statuses }
	cases := map[string]struct {
		calls   []stripeCall
		refunds int
	}{
		"made":            {[]stripeCall{{}}, 1},
		"lost answer":     {[]stripeCall{{}}, 1},
		"replayed":        {[]stripeCall{{idempotencyKey: "a"}, {idempotencyKey: "a"}}, 1},
		"refused":         {[]stripeCall{{throws: throws(400)}}, 0},
		"wrong token":     {[]stripeCall{{key: stripeKey, throws: throws(401)}}, 0},
		"not allowed":     {[]stripeCall{{key: "token-of-the-reader", throws: throws(403)}}, 0},
		"unlisted":        {[]stripeCall{{resource: "customer", throws: throws(403)}}, 0},
		"outside":         {[]stripeCall{{resource: "meter_event", throws: throws(404)}}, 0},
		"duplicate":       {[]stripeCall{{}, {throws: throws(422)}}, 1},
		"key reused":      {[]stripeCall{{idempotencyKey: "b"}, {idempotencyKey: "b", amount: 7, throws: throws(422)}}, 1},
		"over its quota":  {[]stripeCall{{key: "token-of-the-intern"}, {key: "token-of-the-intern", amount: 7, throws: throws(429)}}, 1},
		"changed":         {[]stripeCall{{throws: throws(502, 422)}}, 1},
		"awaits approval": {[]stripeCall{{amount: 5000, throws: throws(503)}}, 0},
		"unreachable":     {[]stripeCall{{unreachable: true, throws: throws(503)}}, 0},
		"lost request":    {[]stripeCall{{throws: throws(504, 422)}}, 0},
	}

	mock := new(stripeMock)
	server := httptest.NewServer(mock)
	t.Cleanup(server.Close)
	up, down := rig.FreeAddress(t), rig.FreeAddress(t)
	rig.New(t).Start(rig.Setup{Env: []string{"STRIPE_KEY=" + stripeKey}, Config: []string{
		stripeProfile(t, "stripe", server.URL, up), stripeProfile(t, "down", "http://"+rig.FreeAddress(t), down), `
margin: 200ms
agents: {writer: {allow: ["*"]}, intern: {allow: ["*"], quota: 1/d}, reader: {allow: [stripe.list_refunds]}}
access:
  - {role: agent, name: writer, token: ` + agentToken + `}
  - {role: agent, name: intern, token: token-of-the-intern}
  - {role: agent, name: reader, token: token-of-the-reader}
`,
	}})

	input := map[string][]object{}
	for payment, c := range cases {
		for _, call := range c.calls {
			_, port, err := net.SplitHostPort(map[bool]string{false: up, true: down}[call.unreachable])
			rig.Check(t, err)
			input[payment] = append(input[payment], object{
				"port": json.Number(port), "key": cmp.Or(call.key, agentToken), "resource": cmp.Or(call.resource, "refund"),
				"params": object{"payment_intent": payment, "amount": cmp.Or(call.amount, 500)}, "idempotencyKey": call.idempotencyKey,
			})
		}
	}
	type outcome struct {
		ID, Message string
		Status      int
	}
	outcomes := startSDK[map[string][]outcome](t, "stripe", input)()

	for payment, c := range cases {
		held := mock.of(payment)
		if len(held) != c.refunds {
			t.Errorf("%s: the mock holds %d refunds, want %d. The calls ended as %+v", payment, len(held), c.refunds, outcomes[payment])
			continue
		}
		for i, call := range c.calls {
			got := outcomes[payment][i]
			t.Logf("%s: %+v", payment, got)
			if call.throws == nil && got.ID != held[0].ID {
				t.Errorf("%s: call %d must resolve with %s", payment, i+1, held[0].ID)
			}
			if call.throws != nil && (!slices.Contains(call.throws, got.Status) || got.Message == "") {
				t.Errorf("%s: call %d must throw with a message, and a status among %v", payment, i+1, call.throws)
			}
		}
	}
}
