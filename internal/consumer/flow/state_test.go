package flow

import (
	"encoding/json"
	"testing"

	"github.com/writeproof/writeproof/internal/kv"
)

func TestUnreadableStatePausesTheTarget(t *testing.T) {
	for data, paused := range map[string]bool{`{"format": 1}`: false, `{"format": 2}`: true, `{"form`: true} {
		if s := decodeState(kv.FlowValue{Data: []byte(data), Revision: 1}); s.paused() != paused {
			t.Errorf("%s gives %+v", data, s)
		}
	}
}

func TestStateKeepsItsStoredForm(t *testing.T) {
	for _, data := range []string{
		`{"format":1}`,
		`{"format":1,"pause":{"by":"ops","at":"2026-01-05T00:00:00Z"},"outage":{"since":"2026-01-05T00:00:00Z","class":"unknown",` +
			`"cause":"503","writes":true,"trials":2,"costly":1,"next_trial":"2026-01-05T00:00:09Z"},"until":"2026-01-05T00:01:00Z"}`,
	} {
		if got, err := json.Marshal(decodeState(kv.FlowValue{Data: []byte(data)})); err != nil || string(got) != data {
			t.Errorf("%s is stored again as %s, %v", data, got, err)
		}
	}
}
