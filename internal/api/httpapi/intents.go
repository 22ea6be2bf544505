package httpapi

import (
	"errors"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/writeproof/writeproof/client"
	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/service/agents"
	"github.com/writeproof/writeproof/internal/task/intent"
)

func (a *API) submit(w http.ResponseWriter, c call) *problem {
	target := c.PathValue("target")
	if !wire.ValidName(target) {
		return badName("a target", target)
	}
	if _, p := c.query(); p != nil {
		return p
	}
	// A caller who sends this header expects a conditional write, so it must not be ignored.
	if c.Header.Get("If-Match") != "" {
		return fail(badRequest, `If-Match has no meaning here: give the version as "if_match" in the intent`)
	}
	raw, p := c.intent()
	if p != nil {
		return p
	}
	agent, p := a.acting(c)
	if p != nil {
		return p
	}
	wait := c.wait()
	v, err := agent.Submit(client.WithTrace(c.Context(), c.Header.Get("Traceparent"), c.Header.Get("Tracestate")), target, raw, wait)
	switch {
	case errors.Is(err, agents.ErrMaybeStored):
		return fail(unavailable, "%v", err)
	case err != nil:
		return fail(notStored, "%v. Send it again with the same key.", err)
	case service.IsRefusal(v):
		return refusal(v)
	}
	w.Header().Set("Location", a.Config().PublicURL+location(v))
	if v.Repeat {
		w.Header().Set("Idempotent-Replayed", "true")
	}
	status := http.StatusAccepted
	if wait > 0 && !v.Status.Active() {
		status = http.StatusOK
	}
	writeVerdict(w, status, v, wait)
	return nil
}

func writeVerdict(w http.ResponseWriter, status int, v wire.Verdict, wait time.Duration) {
	if wait > 0 {
		w.Header().Set("Preference-Applied", "wait="+strconv.Itoa(int(wait.Seconds())))
	}
	writeJSON(w, status, "application/json", v)
}

// intent is the body, with the header's key put in where it has none.
func (c call) intent() ([]byte, *problem) {
	key, p := c.headerKey()
	if p != nil {
		return nil, p
	}
	raw := c.body
	switch in, fault := intent.Parse(raw); {
	case in.Key != "" && key != "" && in.Key != key:
		return nil, fail(badRequest, "Idempotency-Key is %q and the body's key is %q: give one, or the same in both", key, in.Key)
	case in.Key == "" && key != "":
		raw = intent.WithField(raw, "key", key)
	case in.Key == "" && len(raw) <= wire.MaxIntentBytes:
		if _, other := intent.Parse(intent.WithField(raw, "key", "any")); other == nil {
			return nil, fail(keyMissing, `%v, in Idempotency-Key or in the body`, fault)
		}
	}
	if len(raw) > wire.MaxIntentBytes {
		return nil, overLimit()
	}
	return raw, nil
}

// headerKey is empty if the request has no Idempotency-Key.
func (c call) headerKey() (string, *problem) {
	key, err := agents.KeyInHeader(c.Header)
	if err != nil {
		return "", fail(badRequest, "%v", err)
	}
	return key, nil
}

var preferWait = regexp.MustCompile(`(?i)(?:^|,)\s*wait\s*=\s*"?([0-9]+)"?\s*(?:$|[,;])`)

// wait is what Prefer asks for, within the limit. A malformed preference is ignored, as RFC 7240 requires.
func (c call) wait() time.Duration {
	m := preferWait.FindStringSubmatch(strings.Join(c.Header.Values("Prefer"), ","))
	if m == nil {
		return 0
	}
	seconds, _ := strconv.Atoi(m[1]) // too large a number gives the largest
	return time.Duration(min(seconds, int(maxWait.Seconds()))) * time.Second
}
