package mcptarget

import (
	"context"
	"os"
	"os/exec"
	"sync"
	"unsafe"

	"golang.org/x/sys/windows"
)

// inheritedVariables are the only variables of the worker that a command gets. Besides PATH and HOME,
// they are those without which few Windows programs start.
var inheritedVariables = []string{"PATH", "HOME", "PATHEXT", "SYSTEMROOT", "COMSPEC", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "TEMP"}

// ProcessGroup is a job object. Windows kills its processes when its handle is closed, which happens
// however the worker ends.
type ProcessGroup struct {
	job    windows.Handle
	closed sync.Once
}

// lockForWatchdogs has nothing to wait for, since a worker's jobs end with it.
func lockForWatchdogs(context.Context, *os.File) error { return nil }

// StartInGroup starts a command so that it cannot outlive this process. The lock, if there is one, lasts until the group has gone.
func StartInGroup(cmd *exec.Cmd, _ *os.File) (*ProcessGroup, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	g := &ProcessGroup{job: job}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err == nil {
		err = cmd.Start()
	}
	if err == nil {
		_ = cmd.Process.WithHandle(func(handle uintptr) { err = windows.AssignProcessToJobObject(job, windows.Handle(handle)) }) // Windows always has a handle
		if err != nil {
			_ = cmd.Process.Kill()
			_ = cmd.Wait()
		}
	}
	if err != nil {
		g.Kill()
		return nil, err
	}
	return g, nil
}

// Terminate is Kill, since Windows has no gentler signal for a job.
func (g *ProcessGroup) Terminate() { g.Kill() }

// Kill ends every process at once.
func (g *ProcessGroup) Kill() { g.closed.Do(func() { _ = windows.CloseHandle(g.job) }) }
