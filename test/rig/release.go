package rig

import (
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// Release names a release by the stored format that it writes.
type Release int

// The releases whose commits .ci/release-source has.
const (
	FirstRelease Release = iota + 1
	SecondRelease
)

func (r Release) String() string { return "release-" + strconv.Itoa(int(r)) }

// Source is a folder with the release's source, taken from the git history.
func (r Release) Source(t testing.TB) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.Command(filepath.Join(Root(), ".ci", "release-source"), strconv.Itoa(int(r)))
	cmd.Stderr = &stderr
	folder, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	return strings.TrimSpace(string(folder))
}

// Released is the same rig, whose workers and commands are those of a release.
func (r *Rig) Released(release Release) *Rig {
	r.T.Helper()
	path, err := build(release.Source(r.T), "./cmd/worker", "worker-"+release.String())
	r.Check(err)
	return r.WithBinary(path)
}
