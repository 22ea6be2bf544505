package broker

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/klauspost/compress/s2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"
)

// NATS can compress each block of a stream once it is full. Version 2.15.3 then has three ways to lose the stream:
//
//   - At its start it drops a last block that a crash has left empty, and appends plain records to the compressed one before.
//   - It refuses to load a stream with a damaged compressed block, where it would cut any other block short.
//   - A replica that rolls back after a restart cuts a compressed block as if it were plain.
//
// A lone embedded server avoids the first two by expanding such blocks before NATS starts, and has no replicas.
// It says so in its name, which every client sees. No other server is asked to compress.

const (
	compressingName = "writeproof-embedded-"

	// How NATS lays out a compressed block: a header, the compressed records, and the last record's checksum.
	longestBlockHeader = 14
	blockChecksumSize  = 8
)

// CompressesSafely reports whether a connection's server may be asked to compress a stream.
func CompressesSafely(nc *nats.Conn) bool {
	return strings.HasPrefix(nc.ConnectedServerName(), compressingName)
}

// offerCompression names a server that stands alone, unless it has a name or encrypts its blocks.
func offerCompression(opts *server.Options) {
	alone := opts.Cluster.Port == 0 && opts.Gateway.Port == 0 && opts.LeafNode.Port == 0 && len(opts.LeafNode.Remotes) == 0
	encrypts := opts.JetStreamKey != "" || opts.JetStreamTpm.KeysFile != ""
	if alone && !encrypts && opts.ServerName == "" {
		opts.ServerName = compressingName + rand.Text()
	}
}

// expandRiskyBlocks expands each compressed block that is damaged, or that could become the last of its stream.
func expandRiskyBlocks(ctx context.Context, data string, log zerolog.Logger) error {
	streams, err := streamFolders(data, "*")
	if err != nil {
		return err
	}
	checks, ctx := errgroup.WithContext(ctx)
	checks.SetLimit(runtime.NumCPU())
	for _, stream := range streams {
		blocks, err := blocksIn(stream)
		if err != nil {
			return errors.Join(err, checks.Wait())
		}
		for i, block := range blocks {
			// Only the last block can have been torn by a crash, so at most that one is dropped.
			nearEnd := i >= len(blocks)-2
			checks.Go(func() error {
				if err := ctx.Err(); err != nil {
					return err
				}
				return expandIfRisky(block, nearEnd, log)
			})
		}
	}
	if err := checks.Wait(); err != nil {
		return fmt.Errorf("cannot check the store's compressed files: %w", err)
	}
	return nil
}

func expandIfRisky(path string, nearEnd bool, log zerolog.Logger) error {
	packed, checksum, err := readCompressed(path)
	if err != nil || packed == nil {
		return err
	}
	_, damage := io.Copy(io.Discard, s2.NewReader(bytes.NewReader(packed)))
	if damage == nil && !nearEnd {
		return nil
	}
	records, _ := io.ReadAll(s2.NewReader(bytes.NewReader(packed))) // it ends with the same damage
	if damage == nil {
		return replaceFile(path, append(records, checksum...))
	}
	log.Error().Err(damage).Str("file", path).Msg("a file of the store is damaged, and its messages from that point on are lost")
	// The index goes first. It would list the lost messages, and NATS makes it anew.
	err = os.Remove(filepath.Join(filepath.Dir(path), "index.db"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return replaceFile(path, records)
}

// readCompressed returns the parts of a block, or nil if it is not compressed.
func readCompressed(path string) (packed, checksum []byte, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	header, err := io.ReadAll(io.LimitReader(file, longestBlockHeader))
	if err != nil {
		return nil, nil, err
	}
	var info server.CompressionInfo
	start, _ := info.UnmarshalMetadata(header) // after an error the start is 0, where the data shows as damaged
	if info.Algorithm == server.NoCompression {
		return nil, nil, nil
	}
	block, err := os.ReadFile(path)
	end := len(block) - blockChecksumSize
	if err != nil || end <= start {
		return block, nil, err
	}
	return block[start:end], block[end:], nil
}
