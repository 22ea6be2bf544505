package broker

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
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

// blocksOf lists the blocks of the streams whose names match a pattern. With an error, it has those that it could list.
func blocksOf(data, pattern string) (blocks []string, err error) {
	folders, err := streamFolders(data, pattern)
	for _, folder := range folders {
		found, folderErr := blocksIn(folder)
		blocks = append(blocks, found...)
		err = errors.Join(err, folderErr)
	}
	return blocks, err
}

// soundLength is how many bytes at the start of a block's records are whole records that match their checksums.
func soundLength(block string, records []byte) (sound int) {
	stream := filepath.Base(filepath.Dir(filepath.Dir(block)))
	key := sha256.Sum256([]byte(stream + "-" + strings.TrimSuffix(filepath.Base(block), ".blk")))
	checksum, _ := highwayhash.New64(key[:]) // it fails only for a key of another size
	for len(records)-sound >= recordHeaderSize {
		record := records[sound:]
		lengthAndFlag := binary.LittleEndian.Uint32(record)
		length := int(lengthAndFlag &^ hasHeaders)
		subjectEnd := recordHeaderSize + int(binary.LittleEndian.Uint16(record[20:]))
		contentStart, contentEnd := subjectEnd, length-checksumSize
		if lengthAndFlag&hasHeaders != 0 {
			contentStart += 4
		}
		if length > len(record) || contentStart > contentEnd {
			break
		}
		checksum.Reset()
		checksum.Write(record[4:20])
		checksum.Write(record[recordHeaderSize:subjectEnd])
		checksum.Write(record[contentStart:contentEnd])
		if checksum.Sum64() != binary.LittleEndian.Uint64(record[contentEnd:]) {
			break
		}
		sound += length
	}
	return sound
}
