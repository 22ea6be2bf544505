package rpc_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/writeproof/writeproof/internal/api/wrap/rpc"
)

func TestSetChangesNoOtherByte(t *testing.T) {
	for object, want := range map[string]string{
		``:                                  `{"a":{"b":true}}`,
		`{ }`:                               `{ "a":{"b":true}}`,
		`{"n": 1.10, "s": "}\ud800" }`:      `{"n": 1.10, "s": "}\ud800" ,"a":{"b":true}}`,
		`{"a": null, "A": 1}`:               `{"a": {"b":true}, "A": 1}`,
		`{"a": 1, "\u0061": {"b" : [ 1 ]}}`: `{"a": 1, "\u0061": {"b" : true}}`,
	} {
		if got := string(rpc.Set(json.RawMessage(object), json.RawMessage("true"), "a", "b")); got != want {
			t.Errorf("%s became %s, want %s", object, got, want)
		}
	}
}

func TestOnlyOneWholeMessageIsTaken(t *testing.T) {
	for line, want := range map[string]bool{
		`{"method": "a"}`:                          true,
		`{"id": 1, "result": null, "error": null}`: true,
		`{"jsonrpc": "2.0", "error": {}}`:          true,
		`{"error": "a log line"}`:                  false,
		`{"Method": "a"}`:                          false,
		`{"method": "a"} {"method": "b"}`:          false,
		`[{"method": "a"}, 1]`:                     false,
		`[]`:                                       false,
	} {
		if _, _, err := rpc.ParseAll([]byte(line)); (err == nil) != want {
			t.Errorf("%s: %v", line, err)
		}
	}
}

func TestLinesMayComeInAnyPieces(t *testing.T) {
	var got []string
	err := rpc.ReadLines(iotest.OneByteReader(strings.NewReader("\uFEFFone\r\n\n two \nthree")), func(line []byte) { got = append(got, string(line)) })
	if err != nil || !slices.Equal(got, []string{"one", "two", "three"}) {
		t.Errorf("got %q, %v", got, err)
	}
}
