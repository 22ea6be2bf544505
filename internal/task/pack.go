package task

import (
	"bytes"
	_ "embed"
	"encoding/binary"
	"errors"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// The record of a finished task stays for the whole retention, so its line of JSON is stored compressed: packedMark,
// the length of a Zstandard frame as four bytes, and that frame. The intent's bytes follow as they are.
//
// Having NATS compress the bucket would be simpler, and unsafe. One bad bit then makes a whole block unreadable,
// and the server answers a compare-and-set as if none of its keys existed. It also never compacts such a
// block, so the bodies in replaced revisions would stay on disk.

const (
	// packedMark starts no JSON text.
	packedMark = 1
	// packedPrefix is the size of the mark and the length.
	packedPrefix = 5
	// maxUnpacked is more than any record can have, and bounds what a damaged one costs.
	maxUnpacked = 16 << 20
)

// dictionary is a sample of records, from which a frame copies names and phrases. A field that it lacks only takes
// a few bytes more. Stored records cannot be read without it, so it must never change: add another, with the next id.
//
//go:embed dictionary.txt
var dictionary []byte

const dictionaryID = 1

// These fail only for a wrong option. NATS has a checksum on each message, so the frames need none.
var (
	packer = sync.OnceValue(func() *zstd.Encoder {
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderDictRaw(dictionaryID, dictionary), zstd.WithEncoderLevel(zstd.SpeedFastest),
			zstd.WithEncoderCRC(false), zstd.WithEncoderConcurrency(2), zstd.WithWindowSize(64<<10))
		return encoder
	})
	unpacker = sync.OnceValue(func() *zstd.Decoder {
		decoder, _ := zstd.NewReader(nil, zstd.WithDecoderDictRaw(dictionaryID, dictionary), zstd.WithDecoderMaxMemory(maxUnpacked))
		return decoder
	})
)

// pack gives the compressed form of a record, from its line of JSON and its intent.
func pack(head, raw []byte) []byte {
	record := make([]byte, packedPrefix, packedPrefix+len(head)/3+len(raw))
	record = packer().EncodeAll(head, record)
	record[0] = packedMark
	binary.BigEndian.PutUint32(record[1:], uint32(len(record)-packedPrefix))
	return append(record, raw...)
}

// split gives the line of JSON and the intent of a record in either form.
func split(record []byte) (head, raw []byte, err error) {
	if len(record) < packedPrefix || record[0] != packedMark {
		head, raw, _ = bytes.Cut(record, []byte("\n"))
		return head, raw, nil
	}
	size := binary.BigEndian.Uint32(record[1:])
	rest := record[packedPrefix:]
	if uint64(size) > uint64(len(rest)) {
		return nil, nil, errors.New("it is cut short")
	}
	head, err = unpacker().DecodeAll(rest[:size], nil)
	return head, rest[size:], err
}
