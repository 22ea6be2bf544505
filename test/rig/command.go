package rig

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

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

// Command prepares a command of the binary, in the rig's folder and against its NATS. It is killed
// when the context ends.
func (r *Rig) Command(ctx context.Context, args ...string) *exec.Cmd {
	r.T.Helper()
	cmd := exec.CommandContext(ctx, r.binary(), args...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = r.Dir, Environ("XDG_CACHE_HOME="+filepath.Join(r.Dir, ".cache")), diesWithTests()
	if r.URL != "" {
		cmd.Env = append(cmd.Env, "NATS_URL="+r.URL)
	}
	cmd.Env = append(cmd.Env, r.env...)
	return cmd
}

// Run runs one command to its end.
func (r *Rig) Run(args ...string) Result {
	r.T.Helper()
	ctx, cancel := context.WithTimeout(r.T.Context(), Patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := r.Command(ctx, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); ctx.Err() != nil || (err != nil && !exited) || crashed(stderr.String()) {
		r.T.Fatalf("worker %q did not end in order: %v\n%s%s", args, err, &stdout, &stderr)
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Code: cmd.ProcessState.ExitCode()}
}

// MustRun runs a command that has to succeed, and returns its standard output.
func (r *Rig) MustRun(args ...string) string {
	r.T.Helper()
	result := r.Run(args...)
	if result.Code != 0 {
		r.T.Fatalf("worker %q exited with %d:\n%s%s", args, result.Code, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

// ExpectExit runs a command that must end with a code and print a text. It returns all that was printed.
func (r *Rig) ExpectExit(code int, text string, args ...string) string {
	r.T.Helper()
	result := r.Run(args...)
	printed := result.Stdout + result.Stderr
	if result.Code != code || !strings.Contains(printed, text) {
		r.T.Fatalf("worker %q exited with %d, want %d and %q:\n%s", args, result.Code, code, text, printed)
	}
	return printed
}

func (r *Rig) binary() string {
	r.T.Helper()
	if r.program != "" {
		return r.program
	}
	return Binary(r.T)
}

// crashed also sees a panic that was recovered and logged.
func crashed(output string) bool {
	return strings.Contains(output, "WARNING: DATA RACE") || strings.Contains(output, " [running]:")
}
