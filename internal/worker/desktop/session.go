package desktop

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/uuid"
)

// A process shows that it runs by a lock on a file that is named after its session. A ping over NATS would not do:
// just after the folder has changed hands, a process that has not connected again would seem to have gone.

const (
	sessionsFolder = "sessions"
	// lockingTime is far more than passes between making a session's file and locking it.
	lockingTime = time.Minute
)

// session is this process, among those that share a data folder.
type session struct {
	id     string
	folder string
	lock   *flock.Flock
}

func beginSession(data string) (*session, error) {
	s := &session{id: uuid.NewString(), folder: filepath.Join(data, sessionsFolder)}
	s.lock = flock.New(filepath.Join(s.folder, s.id))
	err := os.MkdirAll(s.folder, 0o700)
	if err == nil {
		err = s.lock.Lock()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the data folder: %w. Name another with --data", err)
	}
	s.removeLeftovers()
	return s, nil
}

// runsElsewhere reports whether a session is that of another process, which still runs.
func (s *session) runsElsewhere(id string) bool {
	if id == s.id || uuid.Validate(id) != nil {
		return false
	}
	lock := flock.New(filepath.Join(s.folder, id), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	free, err := lock.TryRLock()
	return err == nil && !free
}

// removeLeftovers removes the files of processes that were killed. What it misses, the next start removes.
func (s *session) removeLeftovers() {
	files, _ := os.ReadDir(s.folder)
	for _, file := range files {
		info, err := file.Info()
		if err == nil && time.Since(info.ModTime()) > lockingTime && file.Name() != s.id && !s.runsElsewhere(file.Name()) {
			_ = os.Remove(filepath.Join(s.folder, file.Name()))
		}
	}
}

func (s *session) end() {
	_ = s.lock.Unlock() // the lock ends with the process in any case
	_ = os.Remove(s.lock.Path())
}
