package kv

import (
	"context"
	"time"
)

// The retention in force is the verdict stream's maximum age, which all workers can read. A task is
// never removed before its verdict.

// maxDuplicateWindow is how long the verdict stream drops a message whose id it has seen.
const maxDuplicateWindow = time.Minute

// Retention returns the retention in force. It may be longer than this worker's own setting.
func (s *Store) Retention(ctx context.Context) (time.Duration, error) {
	stream, err := s.Verdicts.fresh(ctx)
	if err != nil {
		return 0, err
	}
	return stream.CachedInfo().Config.MaxAge, nil
}

// AgreeOnRetention puts in force the longest retention of any registered worker. It does not shorten
// the retention while a worker whose setting is unknown may be running.
func (s *Store) AgreeOnRetention(ctx context.Context) error {
	// A worker registers before it lengthens the retention. So whoever sees its retention here also
	// sees its entry below.
	stream, err := s.Verdicts.fresh(ctx)
	if err == nil {
		err = s.syncWorkers(ctx)
	}
	if err != nil {
		return err
	}
	config := stream.CachedInfo().Config
	own, peers := s.registry.snapshot()
	longest, complete := own.Retention, true
	for _, p := range peers {
		longest = max(longest, p.Retention)
		complete = complete && !p.Unreadable
	}
	before := config.MaxAge
	if longest == before || longest < before && !complete {
		return nil
	}
	config.MaxAge, config.Duplicates = longest, min(maxDuplicateWindow, longest)
	if _, err := s.JS.UpdateStream(ctx, config); err != nil {
		return s.Verdicts.failed("change the retention of", err)
	}
	why := "a running worker asks for a longer retention, which now applies"
	if longest < before {
		why = "all running workers agree on a shorter retention, which now applies"
	}
	s.log.Info().Stringer("from", before).Stringer("to", longest).Msg(why)
	return nil
}
