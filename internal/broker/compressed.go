package broker

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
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

	// A compressed block has a header of at most this size, the compressed records, and the last record's checksum.
	longestBlockHeader = 14
	usualBlockSize     = 4 << 20
)

// CompressesSafely reports whether a connection's server may be asked to compress a stream.
func CompressesSafely(nc *nats.Conn) bool {
	return strings.HasPrefix(nc.ConnectedServerName(), compressingName)
}

// offerCompression names a server that stands alone, unless it has a name or encrypts its blocks.
func offerCompression(opts *server.Options) {
	alone := opts.Cluster.Port == 0 && opts.Gateway.Port == 0 && opts.LeafNode.Port == 0 && len(opts.LeafNode.Remotes) == 0
	if alone && !encrypts(opts) && opts.ServerName == "" {
		opts.ServerName = compressingName + rand.Text()
	}
}

func encrypts(opts *server.Options) bool {
	return opts.JetStreamKey != "" || opts.JetStreamTpm.KeysFile != ""
}

// expandRiskyBlocks expands each compressed block that is damaged, or that would become the last of its stream.
func expandRiskyBlocks(ctx context.Context, data string, log zerolog.Logger) error {
	folders, err := streamFolders(data, "*")
	if err != nil {
		return err
	}
	for _, folder := range folders {
		if err := expandRiskyBlocksIn(ctx, folder, log); err != nil {
			return fmt.Errorf("cannot check the compressed files in %s: %w", folder, err)
		}
	}
	return nil
}

func expandRiskyBlocksIn(ctx context.Context, folder string, log zerolog.Logger) error {
	blocks, err := blocksIn(folder)
	if err != nil {
		return err
	}
	checks, ctx := errgroup.WithContext(ctx)
	checks.SetLimit(runtime.NumCPU())
	for _, block := range blocks {
		checks.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			// A crash while NATS compresses a block leaves this copy, which NATS would keep beyond any retention.
			if err := os.RemoveAll(block + ".tmp"); err != nil {
				return err
			}
			return expandIfDamaged(block, log)
		})
	}
	if err := checks.Wait(); err != nil {
		return err
	}
	// NATS goes on writing in the last block that has a record.
	for _, block := range slices.Backward(blocks) {
		if err := expand(block); err != nil {
			return err
		}
		records, err := os.ReadFile(block)
		if err != nil || soundLength(block, records) > 0 {
			return err
		}
	}
	return nil
}

func expand(block string) error {
	records, compressed, err := decompress(block)
	if err != nil || !compressed {
		return err
	}
	return replaceFile(block, records)
}

func expandIfDamaged(block string, log zerolog.Logger) error {
	records, compressed, err := decompress(block)
	// The compression's own checksums miss damage from before it, and in the last record's checksum.
	if !compressed || err == nil && soundLength(block, records) == len(records) {
		return err
	}
	log.Error().Err(err).Str("file", block).Msg("a file of the store is damaged, and its messages from that point on are lost")
	// The index goes first. It would list the lost messages, and NATS makes it anew.
	if err := os.RemoveAll(filepath.Join(filepath.Dir(block), "index.db")); err != nil {
		return err
	}
	return replaceFile(block, records)
}

// decompress returns the records of a compressed block. If that is damaged, it returns those before the damage, and an error.
func decompress(block string) (records []byte, compressed bool, err error) {
	packed, checksum, err := readCompressed(block)
	if err != nil || packed == nil {
		return nil, false, err
	}
	expanded := bytes.NewBuffer(make([]byte, 0, usualBlockSize+bytes.MinRead))
	if _, err := expanded.ReadFrom(s2.NewReader(bytes.NewReader(packed))); err != nil {
		return expanded.Bytes(), true, err
	}
	return append(expanded.Bytes(), checksum...), true, nil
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
	end := len(block) - checksumSize
	if err != nil || end <= start {
		return block, nil, err
	}
	return block[start:end], block[end:], nil
}
