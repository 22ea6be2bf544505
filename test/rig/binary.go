package rig

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// parallel replaces the default of -parallel, which is the number of cores: these tests mostly wait.
const parallel = 40

var built struct {
	root, path string
	watch      sync.Once
}

// Main builds the binary, with the race detector if the tests have it, and runs the tests.
// A package that uses the rig calls it from TestMain.
func Main(m *testing.M) {
	code, err := buildAndRun(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func buildAndRun(m *testing.M) (int, error) {
	if err := flag.Set("test.parallel", strconv.Itoa(parallel)); err != nil {
		return 0, err
	}
	flag.Parse()

	gomod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return 0, fmt.Errorf("find the module: %w", err)
	}
	dir, err := os.MkdirTemp("", "writeproof-rig-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)
	built.root, built.path = filepath.Dir(strings.TrimSpace(string(gomod))), filepath.Join(dir, "worker")

	build := exec.Command("go", "build", "-race="+strconv.FormatBool(RaceDetector), "-buildvcs=false", "-ldflags=-w", "-o", built.path, "./cmd/worker")
	build.Dir = built.root
	if output, err := build.CombinedOutput(); err != nil {
		return 0, fmt.Errorf("build the worker: %w\n%s", err, output)
	}
	return m.Run(), nil
}

// Root is the top folder of the module.
func Root() string { return built.root }

// Binary is the path of the worker that Main built.
func Binary(t testing.TB) string {
	t.Helper()
	if built.path == "" {
		t.Fatal("there is no binary: call rig.Main from TestMain")
	}
	built.watch.Do(func() {
		if err := watchSources(); err != nil {
			t.Error(err)
		}
	})
	return built.path
}

// watchSources opens the module's folders. The test cache knows nothing of the binary, but it does
// notice a change to any entry of a folder that a test opened.
func watchSources() error {
	return filepath.WalkDir(built.root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != built.root && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return err
	})
}

// Environ is the environment for the binary: this process's, less any NATS settings, plus extra.
func Environ(extra ...string) []string {
	env := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "NATS_") })
	// Left alone, a binary with the race detector carries on after a race and sleeps for a second at exit.
	return slices.Concat(env, []string{"GORACE=halt_on_error=1 atexit_sleep_ms=0"}, extra)
}

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Run runs one command of the binary to its end, in the rig's folder and against its NATS.
func (r *Rig) Run(args ...string) Result {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), Patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, Binary(r.t), args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = r.Dir, Environ("NATS_URL="+r.URL), &stdout, &stderr
	err := cmd.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); ctx.Err() != nil || (err != nil && !exited) || crashed(stderr.String()) {
		r.t.Fatalf("worker %q did not end in order: %v\n%s%s", args, err, &stdout, &stderr)
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Code: cmd.ProcessState.ExitCode()}
}

// Must runs a command that has to succeed, and returns its standard output.
func (r *Rig) Must(args ...string) string {
	r.t.Helper()
	result := r.Run(args...)
	if result.Code != 0 {
		r.t.Fatalf("worker %q exited with %d:\n%s%s", args, result.Code, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

func crashed(output string) bool {
	return strings.Contains(output, "WARNING: DATA RACE") || strings.Contains(output, " [running]:\n")
}
