package kv

import (
	"encoding/json"
	"testing"
)

func TestEncodeDoesNotGrowParams(t *testing.T) {
	params := json.RawMessage("{\"x\":\"<&>\u2028\u2029\"}")
	encoded, err := Encode(params)
	if err != nil || string(encoded) != string(params) {
		t.Errorf("the params are encoded as %s: %v", encoded, err)
	}
}
