package desktop

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"github.com/writeproof/writeproof/internal/broker"
)

// markFile is in a data folder that a wrap has made. Commands start a server and a worker only on such a folder.
// On that of "worker run" they would be in its way, and would not have its settings.
const markFile = "desktop"

const folderName = "writeproof"

// Folder is the data folder that all of a user's wraps share.
func Folder() (string, error) {
	state, err := stateFolder()
	if err != nil {
		return "", fmt.Errorf("cannot find a place for the store: %w. Name one with --data", err)
	}
	return filepath.Join(state, folderName), nil
}

// Find returns the folder in which the user's wraps have made a store, if they have. Many hosts do not pass
// XDG_STATE_HOME on to their servers, so a shell that sets it must also look where they store without it.
func Find() (folder string, found bool) {
	for _, locate := range []func() (string, error){stateFolder, defaultStateFolder} {
		state, err := locate()
		folder := filepath.Join(state, folderName)
		if err == nil && Owns(folder) {
			return folder, true
		}
	}
	return "", false
}

// stateFolder is where programs keep what must last, and must not be copied to the user's other machines.
func stateFolder() (string, error) {
	// The XDG specification says to ignore a relative path. It would give each working folder a store of its own.
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return state, nil
	}
	return defaultStateFolder()
}

func defaultStateFolder() (string, error) {
	switch runtime.GOOS {
	case "windows":
		return os.UserCacheDir() // %LocalAppData%
	case "darwin":
		return os.UserConfigDir() // ~/Library/Application Support
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".local", "state"), err
}

// Owns reports whether a wrap has made a data folder.
func Owns(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, markFile))
	return err == nil
}

// prepareFolder gives the absolute path of the folder that was named, or else of the user's. It makes it if need be.
func prepareFolder(named string) (string, error) {
	own, err := Folder()
	if named == "" && err != nil {
		return "", err
	}
	dir, err := filepath.Abs(cmp.Or(named, own))
	if err != nil {
		return "", err
	}
	if err := broker.MakeFolder(dir); err != nil {
		return "", err
	}
	if dir != own && broker.HasStore(dir) {
		return dir, nil
	}
	if err := os.WriteFile(filepath.Join(dir, markFile), nil, 0o600); err != nil {
		return "", fmt.Errorf("cannot write to the data folder: %w. Name another with --data", err)
	}
	return dir, nil
}
