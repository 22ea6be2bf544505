package broker

import (
	"cmp"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// NATS keeps a stream's messages in files that it calls blocks: 1.blk, 2.blk and so on.

// streamFolders lists the folders with the blocks of the streams whose names match a pattern.
func streamFolders(data, pattern string) ([]string, error) {
	store := filepath.Join(data, storeFolder)
	folders, err := fs.Glob(os.DirFS(store), path.Join("*", "streams", pattern, "msgs"))
	for i := range folders {
		folders[i] = filepath.Join(store, folders[i])
	}
	return folders, err
}

// blocksIn lists the blocks in a folder, oldest first.
func blocksIn(folder string) ([]string, error) {
	entries, err := os.ReadDir(folder)
	var blocks []string
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".blk") {
			blocks = append(blocks, filepath.Join(folder, entry.Name()))
		}
	}
	slices.SortFunc(blocks, func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) })
	return blocks, err
}
