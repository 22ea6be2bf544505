// Package backup copies the store to a file, restores it, and repairs a store that has lost records.
// After a restore or a repair, no unfinished task is sent until it has been looked for.
package backup

import (
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"time"

	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/task"
)

// A file is gzipped JSON Lines: a head, the messages part by part, and an end.
const (
	magic = "writeproof backup"
	// maxLine holds the largest message that a server can be made to take.
	maxLine = 128 << 20
)

type head struct {
	Is     string `json:"is"`
	Format int    `json:"format"`
	// Began is a time before anything was read.
	Began time.Time `json:"began"`
}

// line is one stored message.
type line = kv.Exported

// end is the part of a file's last line, whose Seq is the highest that any stream had given out.
const end kv.Part = "end"

func damaged(cause error) error {
	return fmt.Errorf("the backup is damaged or cut short (%w): use another", cause)
}

// open reads a file from its start. Its lines end with an error unless the file is whole.
func open(file io.ReadSeeker) (h head, lines iter.Seq2[line, error], err error) {
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return h, nil, fmt.Errorf("a backup is read more than once, so it must be a file: %w", err)
	}
	notOurs := errors.New(`this is not a file that "worker backup" wrote`)
	unzipped, err := gzip.NewReader(file)
	if err != nil {
		return h, nil, notOurs
	}
	bounded := &io.LimitedReader{R: unzipped, N: maxLine}
	decoder := json.NewDecoder(bounded)
	switch err := decoder.Decode(&h); {
	case h.Is == magic && h.Format > task.Format:
		return h, nil, fmt.Errorf("the backup has format %d, from a newer release of Writeproof: upgrade this one", h.Format)
	case err != nil || h.Is != magic || h.Format < 1:
		return h, nil, notOurs
	}
	return h, func(yield func(line, error) bool) {
		for ended := false; ; {
			var l line
			bounded.N = maxLine
			switch err := decoder.Decode(&l); {
			case errors.Is(err, io.EOF) && ended:
				return
			case err != nil:
				yield(l, damaged(err))
				return
			case !yield(l, nil):
				return
			}
			ended = l.Part == end
		}
	}, nil
}
