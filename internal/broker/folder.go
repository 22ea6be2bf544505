package broker

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// DefaultData is the data folder of writeproof.yaml.
const DefaultData = "writeproof-data"

// What a data folder holds. The process that has the lock leaves its addresses there, for others to join it.
const (
	storeFolder    = "jetstream"
	lockFile       = "lock"
	tokenFile      = "nats-token"
	natsURLFile    = "nats-url"
	serverIDFile   = "nats-id"
	consoleURLFile = "console-url"
)

const (
	lockPollEvery = 200 * time.Millisecond
	// lockPatience outlasts another process that only tests the lock, as Served does.
	lockPatience = 250 * time.Millisecond
)

// ErrDataInUse means that another process holds the lock on a data folder.
var ErrDataInUse = errors.New("another worker holds its lock")

// DataBeside gives the absolute path of the data folder for a worker's configuration: NAME-data beside the first
// NAME.yaml, or beside the folder NAME. It does not depend on the working folder, because a second store would know
// no key, and so would make every repeated write again.
func DataBeside(configs []string) (string, error) { return dataBeside(configs, DefaultData) }

// dataBeside also takes a relative store_dir from a NATS configuration, which then starts beside the configuration.
func dataBeside(configs []string, storeDir string) (string, error) {
	if info, err := os.Stat(configs[0]); err == nil && !info.IsDir() && !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s is not a file that a data folder can be beside. Name one with --data", configs[0])
	}
	first, err := filepath.Abs(configs[0])
	if err != nil {
		return "", err
	}
	data := folderOf(first, storeDir)
	if exists(data) {
		return data, nil
	}
	// Earlier releases kept the store in the working folder. And the same files may have been named in another
	// order, or without a link.
	others := []string{filepath.Clean(storeDir)}
	for _, config := range configs {
		path, _ := filepath.Abs(config) // it has worked for the first
		others = append(others, folderOf(path, storeDir))
		if linked, err := filepath.EvalSymlinks(path); err == nil {
			others = append(others, folderOf(linked, storeDir))
		}
	}
	if i := slices.IndexFunc(others, exists); i >= 0 {
		return "", fmt.Errorf("the data folder of %s is %s, which does not exist, but %s does.\n"+
			"If that is its store, move it there or give --data %[3]s: a new store would know no key, and would write again.\n"+
			"To start a new store, give --data %[2]s", configs[0], data, others[i])
	}
	return data, nil
}

func folderOf(config, storeDir string) string {
	if filepath.Clean(storeDir) != DefaultData {
		return filepath.Join(filepath.Dir(config), storeDir)
	}
	return strings.TrimSuffix(config, filepath.Ext(config)) + "-data"
}

// dataFolder picks the embedded server's folder, given the store_dir of its NATS configuration.
func (o EmbedOptions) dataFolder(storeDir string) (string, error) {
	storeDir = cmp.Or(storeDir, DefaultData)
	if o.Data == "" && len(o.Beside) > 0 && !filepath.IsAbs(storeDir) {
		return dataBeside(o.Beside, storeDir)
	}
	return filepath.Abs(cmp.Or(o.Data, storeDir))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// HasStore reports whether a server has ever run on a data folder.
func HasStore(dir string) bool { return exists(filepath.Join(dir, storeFolder)) }

// URLFile is the file in a data folder that holds its server's URL, token included.
func URLFile(dir string) string { return filepath.Join(dir, natsURLFile) }

// MakeFolder makes a data folder, unless it is there.
func MakeFolder(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("cannot make the data folder: %w. Name another with --data", err)
	}
	return nil
}

// lockData locks the store's folder, which NATS does not. Two servers on one folder would both grant the same claim.
func lockData(ctx context.Context, dir string) (*flock.Flock, error) {
	if err := MakeFolder(dir); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lockPatience)
	defer cancel()
	lock := flock.New(filepath.Join(dir, lockFile))
	_, err := lock.TryLockContext(ctx, lockPatience/10)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return nil, fmt.Errorf("the data folder %s is in use: %w.\n"+
			"To add a worker, set NATS_URL to the text of %s. For a separate system, name another folder with --data", dir, ErrDataInUse, URLFile(dir))
	case err != nil:
		return nil, fmt.Errorf("cannot lock the data folder %s: %w", dir, err)
	}
	return lock, nil
}

// takeOver readies a folder whose lock has just been won.
func takeOver(dir string) error {
	// With the id gone, nobody dials the address of the last holder.
	if err := os.RemoveAll(filepath.Join(dir, serverIDFile)); err != nil {
		return fmt.Errorf("cannot write to the data folder: %w", err)
	}
	// A store that was copied here may be open to all. The folder itself may be the user's, and have other uses.
	// This fails where there is no store yet, or on a volume that has no modes.
	_ = os.Chmod(filepath.Join(dir, storeFolder), 0o700)
	return nil
}

// folderToken gives the token of a data folder, which is made once and then kept.
func folderToken(dir string) (string, error) {
	kept, err := os.ReadFile(filepath.Join(dir, tokenFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("cannot read the embedded server's token: %w", err)
	}
	token := cmp.Or(strings.TrimSpace(string(kept)), rand.Text())
	return token, writeNote(dir, tokenFile, token)
}

// writeNote leaves a line in a data folder that only the owner can read. A reader never sees a part of it.
func writeNote(dir, name, text string) error {
	path := filepath.Join(dir, name)
	info, err := os.Stat(path)
	if err == nil && info.Mode().Perm() == 0o600 && readNote(dir, name) == text {
		return nil
	}
	return replaceFile(path, []byte(text+"\n"))
}

// replaceFile writes a file of a data folder whose lock is held. After a crash it has the old content or the new.
func replaceFile(path string, content []byte) error {
	// The name is fixed, so that a copy which a crash has left does not outlast the next try.
	draft := path + ".new"
	_ = os.Remove(draft) // if it stays, the next line fails
	file, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return fmt.Errorf("cannot write to the data folder: %w", err)
	}
	defer os.Remove(draft)
	_, err = file.Write(content)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return fmt.Errorf("cannot write to the data folder: %w", err)
	}
	if err := os.Rename(draft, path); err != nil {
		return err
	}
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	_ = folder.Sync() // Windows cannot sync a folder
	return folder.Close()
}

// readNote gives what the folder's last holder wrote to one of its files, or nothing.
func readNote(dir, name string) string {
	text, _ := os.ReadFile(filepath.Join(dir, name))
	return strings.TrimSpace(string(text))
}

// AdvertiseConsole writes the address of a worker's console into its data folder.
func AdvertiseConsole(dir, consoleURL string) error {
	return writeNote(dir, consoleURLFile, consoleURL)
}

// ConsoleURL is the address of the console of the process that holds a data folder, or empty.
func ConsoleURL(dir string) string { return readNote(dir, consoleURLFile) }

// Served reports whether a running process holds a data folder, and has said where its server listens.
func Served(dir string) bool {
	if readNote(dir, serverIDFile) == "" {
		return false
	}
	lock := flock.New(filepath.Join(dir, lockFile))
	defer lock.Close()
	free, err := lock.TryRLock()
	return err == nil && !free
}

// AwaitFree waits until no process holds a data folder. Another may still take it before the caller does.
func AwaitFree(ctx context.Context, dir string) error {
	lock := flock.New(filepath.Join(dir, lockFile))
	if _, err := lock.TryLockContext(ctx, lockPollEvery); err != nil {
		return err
	}
	return lock.Unlock()
}
