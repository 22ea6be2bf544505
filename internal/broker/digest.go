package broker

import (
	"context"
	"crypto/sha256"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
)

// Digest sums up the files in which the server keeps a stream's messages, by their names and their contents.
//
// After a clean stop, NATS trusts its index, and reads such a file only when it is first needed. It then drops what
// it cannot read, and tells nobody. A file's size and time do not show that it has decayed, so every byte is read.
// That is many times faster than having the server deliver the messages, and takes no memory.
func (e *Embedded) Digest(ctx context.Context, stream string) (string, error) {
	blocks, err := blocksOf(e.data, stream)
	if err != nil {
		return "", err
	}
	if len(blocks) == 0 {
		return "", fmt.Errorf("found no files of %s in %s", stream, e.data)
	}
	digest := sha256.New()
	for _, block := range blocks {
		if err := ctx.Err(); err != nil {
			return "", err
		}
		size, sum, err := checksum(block)
		if err != nil {
			return "", err
		}
		fmt.Fprintln(digest, filepath.Base(block), size, sum)
	}
	return fmt.Sprintf("%x", digest.Sum(nil)), nil
}

func checksum(path string) (size int64, sum uint32, err error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, 0, err
	}
	defer file.Close()
	crc := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	size, err = io.Copy(crc, file)
	return size, crc.Sum32(), err
}
