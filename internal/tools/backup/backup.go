package backup

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"io"
	"time"

	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/task"
)

// Contents counts what a backup holds.
type Contents struct {
	Began     time.Time `json:"began"`
	Tasks     int       `json:"tasks"`
	Intents   int       `json:"intents"`
	Decisions int       `json:"decisions"`
	Verdicts  int       `json:"verdicts"`
}

func (c *Contents) count(l line) {
	switch _, isTask := l.RecordKey(); {
	case isTask:
		c.Tasks++
	case l.Part == kv.IntentPart:
		c.Intents++
	case l.Part == kv.DecisionPart:
		c.Decisions++
	case l.Part == kv.VerdictPart:
		c.Verdicts++
	}
}

// Write copies a store that may be in use, and calls step for each message.
func Write(ctx context.Context, store *kv.Store, to io.Writer, step func()) (Contents, error) {
	zipped, _ := gzip.NewWriterLevel(to, gzip.BestSpeed) // fails only on a level that does not exist
	contents, encoder := Contents{Began: time.Now().UTC()}, json.NewEncoder(zipped)
	if err := encoder.Encode(head{Is: magic, Format: task.Format, Began: contents.Began}); err != nil {
		return contents, err
	}
	lastSeq, err := store.Export(ctx, func(l line) error {
		contents.count(l)
		step()
		return encoder.Encode(l)
	})
	if err != nil {
		return contents, err
	}
	return contents, errors.Join(encoder.Encode(line{Part: end, Seq: lastSeq}), zipped.Close())
}
