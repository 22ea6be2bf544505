package broker

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/s2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/rs/zerolog"
)

// After a clean stop, NATS trusts its index and reads a file of messages only when it is first needed. If the
// file has been damaged meanwhile, the server then drops what it cannot read, and tells nobody. So the embedded
// server notes the sizes and times of those files when it stops, and compares them when it starts.

const (
	// lineageFile holds the lineage and the stamp of the files, from a clean stop until the next start.
	lineageFile = "nats-lineage"

	// How NATS names the files of a stream.
	blockSuffix = ".blk"
	indexFile   = "index.db"
)

// Lineage is a name that stays the same from one server on this folder to the next, for as long as each stops
// cleanly and nothing touches the files in between.
func (e *Embedded) Lineage() string { return e.lineage }

// inherit sets the lineage before the server starts. Unless the files are as they were left, or in any case if
// thorough is true, it also mends those that would keep a stream from loading.
func (e *Embedded) inherit(thorough bool, log zerolog.Logger) error {
	lineage, left, _ := strings.Cut(readNote(e.data, lineageFile), " ")
	if err := os.RemoveAll(filepath.Join(e.data, lineageFile)); err != nil {
		return fmt.Errorf("cannot write to the data folder: %w", err)
	}
	found, err := stamp(e.data)
	if err != nil {
		return err
	}
	if found != left {
		lineage = rand.Text()
	}
	if found != left || thorough {
		err = eachBlock(e.data, func(path string, _ fs.FileInfo) error { return mendBlock(path, log) })
	}
	if err == nil {
		e.lineage = lineage
	}
	return err
}

// bequeath notes the files of a server that has stopped. If it fails, the next start only checks more.
func (e *Embedded) bequeath() {
	left, err := stamp(e.data)
	if err == nil && e.lineage != "" {
		_ = writeNote(e.data, lineageFile, e.lineage+" "+left)
	}
}

// stamp is a digest of the names, sizes and times of a store's files of messages.
func stamp(dir string) (string, error) {
	digest := sha256.New()
	err := eachBlock(dir, func(path string, info fs.FileInfo) error {
		_, err := fmt.Fprintln(digest, strings.TrimPrefix(path, dir), info.Size(), info.ModTime().UnixNano())
		return err
	})
	return fmt.Sprintf("%x", digest.Sum(nil)), err
}

func eachBlock(dir string, visit func(path string, info fs.FileInfo) error) error {
	if !HasStore(dir) {
		return nil
	}
	// With the separator at its end, a store that is a link to another folder is followed.
	root := filepath.Join(dir, storeFolder) + string(filepath.Separator)
	err := filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if !strings.HasSuffix(path, blockSuffix) {
			return nil // even with an error, as for an index that has just been removed, or for lost+found
		}
		if err != nil {
			return err
		}
		return visit(path, info)
	})
	if err != nil {
		return fmt.Errorf("cannot check the store's files: %w", err)
	}
	return nil
}

// mendBlock cuts a compressed block off where it is damaged, as NATS does with any other. Left to itself,
// NATS refuses to load a stream that has such a block.
func mendBlock(path string, log zerolog.Logger) error {
	compressed, err := compressedPart(path)
	if err != nil || compressed == nil {
		return err
	}
	_, damage := io.Copy(io.Discard, s2.NewReader(bytes.NewReader(compressed)))
	if damage == nil {
		return nil
	}
	log.Error().Err(damage).Str("file", path).Msg("a file of the store is damaged, and its messages from that point on are lost")
	// The index goes first. It would list the lost messages, and the server makes it anew.
	if err := os.RemoveAll(filepath.Join(filepath.Dir(path), indexFile)); err != nil {
		return err
	}
	readable, _ := io.ReadAll(s2.NewReader(bytes.NewReader(compressed))) // it ends with the same error
	return os.WriteFile(path, readable, 0o600)
}

// compressedPart returns what is between a block's header and its checksum, or nil if it is not compressed.
func compressedPart(path string) ([]byte, error) {
	const longestHeader, checksumSize = 14, 8
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	header := make([]byte, longestHeader)
	n, err := file.Read(header)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	var info server.CompressionInfo
	start, _ := info.UnmarshalMetadata(header[:n]) // after an error the start is 0, where nothing can be decompressed
	if info.Algorithm == server.NoCompression {
		return nil, nil
	}
	block, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if len(block) <= start+checksumSize {
		return block, nil
	}
	return block[start : len(block)-checksumSize], nil
}
