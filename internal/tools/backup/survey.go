package backup

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// Backup is a file that has been read to its end and found whole.
type Backup struct {
	Contents
	// Messages is how often a restore calls its step.
	Messages int

	file    io.ReadSeeker
	lastSeq uint64
	// finished holds the ids under which a final verdict is stored.
	finished map[string]bool
	// waiting holds the stored decisions by their task's id.
	waiting map[string][]task.StoredDecision
	// queued holds, by record key, the fingerprint of the stored intents, or contested if they differ.
	queued map[string]string
}

const contested = "contested"

// Open checks a backup, and notes what a restore must know ahead. The file must stay open.
func Open(file io.ReadSeeker) (*Backup, error) {
	h, lines, err := open(file)
	if err != nil {
		return nil, err
	}
	b := &Backup{
		Contents: Contents{Began: h.Began}, file: file,
		finished: map[string]bool{}, waiting: map[string][]task.StoredDecision{}, queued: map[string]string{},
	}
	for l, err := range lines {
		if err == nil {
			err = b.note(l)
		}
		if err != nil {
			return nil, err
		}
	}
	return b, nil
}

func (b *Backup) note(l line) (err error) {
	b.count(l)
	b.lastSeq = max(b.lastSeq, l.Seq)
	switch l.Part {
	case end:
		return nil
	case kv.IntentPart:
		if q, ok := queuedIntent(l.Work()); ok {
			if known, seen := b.queued[q.key]; seen && known != q.fingerprint {
				q.fingerprint = contested
			}
			b.queued[q.key] = q.fingerprint
		}
	case kv.DecisionPart:
		d := task.StoredDecision{Seq: l.Seq}
		err = task.Unmarshal(l.Data, l.Seq, &d.Decision, &d.Format)
		if err == nil {
			b.waiting[d.Task] = append(b.waiting[d.Task], d)
		}
	case kv.VerdictPart:
		var v wire.Verdict
		if json.Unmarshal(l.Data, &v) == nil && v.Final && (!v.Repeat || v.Reason == wire.KeyReused || v.Erased) {
			b.finished[v.Task] = true
		}
	case kv.BucketPart:
		if key, isTask := l.RecordKey(); isTask {
			_, err = task.Decode(key, l.Seq, l.Data)
		}
	case kv.ReviewPart, kv.DeadLetterPart:
	default:
		return damaged(fmt.Errorf("it has a part named %.32q", l.Part))
	}
	b.Messages++
	if errors.Is(err, task.ErrNewerFormat) {
		return fmt.Errorf("in the backup, %w", err)
	}
	return nil
}

// queued is a stored intent that could make a task.
type queued struct {
	task.Message
	// key is its record key.
	key, fingerprint string
}

func queuedIntent(w *kv.Work) (q queued, ok bool) {
	in, err := intent.Parse(w.Data)
	q.Message = task.Message{Agent: w.Agent, Target: w.Target, Seq: w.Seq, StoredAt: w.StoredAt, Intent: in}
	if err != nil || !wire.ValidName(w.Agent) || !wire.ValidName(w.Target) {
		return q, false
	}
	q.key, q.fingerprint = q.RecordKey(), in.Fingerprint(w.Target)
	return q, true
}
