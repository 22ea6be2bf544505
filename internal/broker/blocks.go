package broker

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/minio/highwayhash"
)

// NATS keeps a stream's messages in files that it calls blocks: 1.blk, 2.blk and so on. A block is a row of records:
//
//	length (4 bytes), sequence (8), time (8), length of the subject (2), subject, [length of the headers (4), headers], data, checksum

const (
	recordHeaderSize = 22
	checksumSize     = 8
	// hasHeaders is a bit in a record's length.
	hasHeaders = 1 << 31
)

// streamFolders lists the folders with the blocks of the streams whose names match a pattern.
func streamFolders(data, pattern string) ([]string, error) {
	store := filepath.Join(data, storeFolder)
	folders, err := fs.Glob(os.DirFS(store), path.Join("*", "streams", pattern, "msgs"))
	for i := range folders {
		folders[i] = filepath.Join(store, folders[i])
	}
	return folders, err
}

// blocksIn lists the blocks in a folder, oldest first.
func blocksIn(folder string) ([]string, error) {
	entries, err := os.ReadDir(folder)
	var blocks []string
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".blk") {
			blocks = append(blocks, filepath.Join(folder, entry.Name()))
		}
	}
	slices.SortFunc(blocks, func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) })
	return blocks, err
}

// firstRecord returns nil unless the data begins with a whole record.
func firstRecord(data []byte) []byte {
	if len(data) < recordHeaderSize {
		return nil
	}
	length := int(binary.LittleEndian.Uint32(data) &^ hasHeaders)
	if length < recordHeaderSize+checksumSize || length > len(data) {
		return nil
	}
	return data[:length]
}

// lastRecord returns nil unless the data is a row of whole records.
func lastRecord(data []byte) []byte {
	for {
		record := firstRecord(data)
		if record == nil || len(record) == len(data) {
			return record
		}
		data = data[len(record):]
	}
}

// isSound reports whether a record of a block, which may be nil, matches its checksum.
func isSound(block string, record []byte) bool {
	if record == nil {
		return false
	}
	subjectEnd := recordHeaderSize + int(binary.LittleEndian.Uint16(record[20:]))
	restStart, restEnd := subjectEnd, len(record)-checksumSize
	if binary.LittleEndian.Uint32(record)&hasHeaders != 0 {
		restStart += 4
	}
	if restStart > restEnd {
		return false
	}
	stream := filepath.Base(filepath.Dir(filepath.Dir(block)))
	key := sha256.Sum256([]byte(stream + "-" + strings.TrimSuffix(filepath.Base(block), ".blk")))
	hash, _ := highwayhash.New64(key[:]) // it fails only for a key of another size
	hash.Write(slices.Concat(record[4:20], record[recordHeaderSize:subjectEnd], record[restStart:restEnd]))
	return bytes.Equal(hash.Sum(nil), record[restEnd:])
}
