package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/task"
)

// An approval covers what its approver was shown. "review show" and "review approve" are two processes, so
// the first leaves the digests of what it showed in the user's cache folder, and the second takes them up.

// keepShownFor is how long such a file is kept. Without it, an approval covers what the task began to wait with.
const keepShownFor = 30 * 24 * time.Hour

// shownFile is the file for the task's present wait.
func shownFile(item service.Item) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	return filepath.Join(cache, "writeproof", "shown", item.WaitID()), nil
}

func rememberShown(item service.Item, text string) error {
	file, err := shownFile(item)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	removeOldFiles(filepath.Dir(file))
	return os.WriteFile(file, []byte(text), 0o600)
}

// removeOldFiles leaves what it cannot remove for the next time.
func removeOldFiles(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		info, err := entry.Info()
		if err == nil && time.Since(info.ModTime()) > keepShownFor {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}

// recallShown is empty if this user has not been shown the task during its present wait.
func recallShown(item service.Item) (task.Shown, error) {
	file, err := shownFile(item)
	if err != nil {
		return task.Shown{}, nil //nolint:nilerr // a user without a cache folder has nothing in it
	}
	text, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return task.Shown{}, nil
	} else if err != nil {
		return task.Shown{}, fmt.Errorf("read what \"review show\" has shown: %w", err)
	}
	return task.ParseShown(string(text))
}
