package task

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/writeproof/writeproof/client/wire"
)

func TestDictionaryNeverChanges(t *testing.T) {
	if sum := fmt.Sprintf("%x", sha256.Sum256(dictionary)); sum != "857f94bdbee43bb1874b07188e4f0862e9f42466ad052c93832ad9a1bedbe48d" {
		t.Error("the records that are stored cannot be read with this dictionary")
	}
}

func TestFinishedRecordIsItsJSONCompressed(t *testing.T) {
	task := sent(t, bare, Response{Class: OK, HTTPStatus: 201, ID: "<7>"})
	must(t, task.Finish(wire.Confirmed, wire.Written, "The write was accepted."))
	want, err := json.Marshal(task)
	must(t, err)
	record, err := task.Encode()
	must(t, err)
	head, raw, err := split(record)
	if err != nil || !bytes.Equal(head, want) || !bytes.Equal(raw, task.Intent.Raw) || len(record)-len(raw) > len(want)/2 {
		t.Fatalf("%d bytes hold %s and %s (%v), want %s", len(record), head, raw, err, want)
	}
	for size := range len(record) {
		if _, err := Decode(task.RecordKey(), 1, record[:size]); !Unreadable(err) {
			t.Fatalf("cut to %d bytes: %v", size, err)
		}
	}
}
