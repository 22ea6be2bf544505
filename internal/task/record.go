package task

import (
	"bytes"
	"errors"
	"slices"
	"sync"

	jsonv2 "github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// Format is the version of all that this release stores: tasks, locks, decisions and backups. It
// reads every earlier version too, and leaves alone what has a later one.
const Format = 3

// What a store can say of a record.
var (
	ErrMissing     = errors.New("there is no such record")
	ErrConflict    = errors.New("the record has changed since it was read")
	ErrNewerFormat = errors.New("the record was written by a newer release of Writeproof: upgrade this one")
)

// DamagedError means that a record is there and cannot be read. It never counts as missing.
type DamagedError struct {
	// KVRevision is the store's sequence of the record.
	KVRevision uint64
	Cause      error
}

func (e *DamagedError) Error() string { return "the record is damaged: " + e.Cause.Error() }

// Unreadable reports whether an error is about the record itself, so that trying again will not help.
func Unreadable(err error) bool {
	_, damaged := errors.AsType[*DamagedError](err)
	return damaged || errors.Is(err, ErrNewerFormat)
}

// Encode gives the stored form: one line of JSON, then the intent's own bytes. Kept apart like
// this, the largest intent fits a message and is never escaped. A finished task's line is compressed.
func (t *Task) Encode() ([]byte, error) {
	if t.Format != Format {
		stored := *t
		stored.Format = Format
		t = &stored
	}
	head := heads.Get().(*bytes.Buffer)
	defer heads.Put(head)
	head.Reset()
	if err := jsonv2.MarshalWrite(head, t, likeEncodingJSON); err != nil {
		return nil, err
	}
	if t.Status.Final() {
		return pack(head.Bytes(), t.Intent.Raw), nil
	}
	return slices.Concat(head.Bytes(), []byte("\n"), t.Intent.Raw), nil
}

var heads = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// likeEncodingJSON makes package jsonv2, which allocates far less, read and write as encoding/json does.
var likeEncodingJSON = jsonv1.DefaultOptionsV1()

// Decode reads the record that the store holds under a record key, at that sequence. The error can
// be a *CancelledKey.
func Decode(recordKey string, stored uint64, data []byte) (*Task, error) {
	head, raw, err := split(data)
	if err != nil {
		return nil, &DamagedError{stored, err}
	}
	if len(raw) == 0 {
		if cancelled := decodeCancelledKey(stored, head); cancelled != nil {
			return nil, cancelled
		}
	}
	t := &Task{KVRevision: stored}
	if err := Unmarshal(head, stored, t, &t.Format); err != nil {
		return nil, err
	}
	t.Intent, err = intent.ParseStored(raw)
	if err != nil && !t.Erased { // an erased intent lacks its key
		// The cause is not quoted: it would put a part of the body into logs.
		return nil, &DamagedError{stored, errors.New("its intent cannot be read")}
	}
	if err := t.check(recordKey); err != nil {
		return nil, &DamagedError{stored, err}
	}
	if len(t.Values) > 0 && len(t.OpenDependencies()) == 0 {
		_ = t.FillIntent() // an intent that its values make invalid stays as it was written
	}
	for i := range t.Sends {
		t.Sends[i].Response.deriveFromStatus()
	}
	return t, nil
}

// deriveFromStatus fills in what the first release did not store, because it read it off the HTTP status.
func (r *Response) deriveFromStatus() {
	const created, notFound = 201, 404
	r.NotFound = r.NotFound || r.HTTPStatus == notFound
	if r.Class == OK && r.Created == nil {
		r.Created = new(r.HTTPStatus == created)
	}
}

func (t *Task) check(recordKey string) error {
	switch {
	case t.Erased && !t.Status.Final():
		return errors.New("it is erased, and has not ended")
	case !t.Erased && t.Owner().RecordKey(t.Intent.Key) != recordKey || t.ID != NewID(recordKey, t.IntentSeq):
		return errors.New("it belongs to another key")
	case !wire.ValidName(t.Target) || t.Revision < 1 || !slices.Contains(wire.Statuses(), t.Status):
		return errors.New("it lacks a target, a revision or a status")
	case t.Sent > 0 && len(t.Sends) == 0:
		return errors.New("it has lost its sends")
	case !t.Status.Final() && !t.BodyLost && t.Intent.Fingerprint(t.Target) != t.Fingerprint:
		return errors.New("its intent does not fit its fingerprint")
	}
	return nil
}

// Unmarshal reads a stored value whose version lands in format. The version is judged first,
// because a newer format may have fields of other types.
func Unmarshal[T Task | Lock | Decision | DuplicateList | CallRecord](data []byte, stored uint64, into *T, format *int) error {
	err := jsonv2.Unmarshal(data, into, likeEncodingJSON)
	switch {
	case *format > Format:
		return ErrNewerFormat
	case err != nil:
		return &DamagedError{stored, err}
	case *format < 1:
		return &DamagedError{stored, errors.New("it has no format version")}
	}
	return nil
}
