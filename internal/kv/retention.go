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

// SetRetention puts a retention in force for all workers.
func (s *Store) SetRetention(ctx context.Context, retention time.Duration) error {
	info, err := s.Verdicts.Describe(ctx)
	if err != nil {
		return err
	}
	config := info.Config
	config.MaxAge = retention
	config.Duplicates = min(maxDuplicateWindow, retention)
	_, err = s.JS.UpdateStream(ctx, config)
	return s.Verdicts.failed("change the retention of", err)
}
