package starter

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/launch/environ"
	"github.com/lullpool/lull/internal/launch/proc"
	"github.com/lullpool/lull/internal/sandbox/runner"
	"github.com/lullpool/lull/internal/spec/condor"
)

// job runs the executable, again as often as Reruns allows, and returns its last status. It sets held if HTCondor would hold the job.
func (s *starter) job() (status int, err error) {
	began := time.Now()
	for {
		s.held = nil
		status, err = s.execute()
		if errors.Is(err, errSaved) {
			return 0, err
		} else if s.held = err; err != nil {
			status = cmp.Or(s.failure(status), notStarted)
		}
		if status == s.Success || slices.Contains(s.Final, strconv.Itoa(status)) || s.rerun >= s.Reruns || s.stopping.Err() != nil || s.disputes.check() != nil {
			return status, s.writeLog(began, status)
		}
		s.rerun, s.resumed = s.rerun+1, false
		proc.Warn("%s; retry %d of %d", s.ending(status), s.rerun, s.Reruns)
	}
}

// ending says how the job ended.
func (s *starter) ending(status int) string {
	switch {
	case s.held != nil:
		return strings.ReplaceAll(s.held.Error(), "\n", "; ")
	case status < 0:
		return fmt.Sprintf("the job was killed by signal %d", -status)
	case s.Success != 0:
		return fmt.Sprintf("the job exited with %d, and its success_exit_code is %d", status, s.Success)
	}
	return fmt.Sprintf("the job exited with %d", status)
}

// failure returns status, or 0 if that is the one of success.
func (s *starter) failure(status int) int {
	if status == s.Success {
		return 0
	}
	return status
}

// execute runs the executable once, with its files.
func (s *starter) execute() (status int, err error) {
	scratch, err := os.MkdirTemp("", "condor-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(scratch)
	command := &exec.Cmd{Path: s.Executable, Dir: s.Dir, WaitDelay: time.Second}
	var before stamps
	if s.Scratch {
		command.Dir = scratch
		if before, err = s.transferIn(scratch); err != nil {
			return 0, err
		}
	}
	if err := s.disputes.check(); err != nil {
		return 0, err
	}
	if s.SendExecutable {
		if command.Path, err = s.placeExecutable(scratch); err != nil {
			return model.CodeNotFound, err
		}
	}
	dir, err := filepath.Abs(command.Dir)
	if err != nil {
		return 0, err
	}
	command.Args = append([]string{command.Path}, s.Arguments...)
	command.Env = environ.Set(s.environment(s.Environment), "_CONDOR_SCRATCH_DIR="+scratch, "_CONDOR_JOB_IWD="+dir, "_CONDOR_SLOT=slot1")
	command.Env = environ.Suggest(command.Env, "TMPDIR="+scratch, "TMP="+scratch, "TEMP="+scratch, "BATCH_SYSTEM=HTCondor")
	files, err := s.openStreams(command)
	for _, f := range files {
		defer f.Close()
	}
	if err != nil {
		return 0, err
	}
	status, err = run(command)
	switch {
	case err != nil:
	case s.Checkpoints && status == s.CheckpointCode:
		err = s.save(scratch, before)
	case s.Checkpoints && s.stopping.Err() != nil: // it will go on from its last checkpoint
	case s.Scratch && (!s.OnSuccess || status == s.Success):
		if err = s.transferOut(scratch, before); err != nil {
			err = fmt.Errorf("%w (%s)", err, s.ending(status))
		}
	}
	return status, err
}

// placeExecutable returns the path by which to run it. As with HTCondor, a copy needs no execute bit.
func (s *starter) placeExecutable(scratch string) (string, error) {
	if !s.Scratch && syscall.Access(s.Executable, 1) == nil {
		return filepath.Abs(s.Executable)
	}
	path := filepath.Join(scratch, filepath.Base(s.Executable))
	if err := copyPath(s.Executable, path); err != nil {
		return "", fmt.Errorf("executable: %w", err)
	}
	return path, os.Chmod(path, 0o755)
}

// openStreams gives a command its input, output and error. What it writes also goes to the task's logs.
func (s *starter) openStreams(command *exec.Cmd) (files []*os.File, err error) {
	if s.Input != "" {
		f, err := os.Open(s.at(s.Input))
		if err != nil {
			return nil, fmt.Errorf("input: %w", err)
		}
		command.Stdin, files = f, append(files, f)
	}
	mode := os.O_TRUNC
	if s.resumed {
		mode = os.O_APPEND
	}
	open := func(name string, log *os.File) (io.Writer, error) {
		if name == "" {
			return log, nil
		}
		f, err := create(s.at(name), mode, 0o666)
		if err != nil {
			return nil, err
		}
		files = append(files, f)
		return io.MultiWriter(f, log), nil
	}
	if command.Stdout, err = open(s.Output, os.Stdout); err != nil {
		return files, fmt.Errorf("output: %w", err)
	}
	if s.Error != "" && filepath.Clean(s.Error) == filepath.Clean(s.Output) {
		command.Stderr = command.Stdout
	} else if command.Stderr, err = open(s.Error, os.Stderr); err != nil {
		return files, fmt.Errorf("error: %w", err)
	}
	return files, nil
}

// run runs a command, whose Path may be a name in its directory or on its PATH, and returns its status.
func run(command *exec.Cmd) (status int, err error) {
	if _, err := os.Stat(condor.Join(command.Dir, command.Path)); err == nil && !strings.Contains(command.Path, "/") {
		command.Args[0] = "./" + command.Path
	}
	var started *exec.Cmd
	_, code, why := runner.Launch(func(path string, argv []string, _ *syscall.ProcAttr) (int, error) {
		started = &exec.Cmd{
			Path: path, Args: argv, Dir: command.Dir, Env: command.Env, Stdin: command.Stdin, Stdout: command.Stdout, Stderr: command.Stderr, WaitDelay: command.WaitDelay,
		}
		err := started.Start()
		if failed, ok := errors.AsType[*fs.PathError](err); ok {
			err = failed.Err
		}
		return 0, err
	}, command.Args, &syscall.ProcAttr{Dir: cmp.Or(command.Dir, "."), Env: command.Env})
	if code != 0 {
		return code, errors.New(why)
	}
	err = started.Wait()
	if _, failed := errors.AsType[*exec.ExitError](err); failed || errors.Is(err, exec.ErrWaitDelay) { // a child that it left has the pipe
		err = nil
	}
	wait := started.ProcessState.Sys().(syscall.WaitStatus)
	if wait.Signaled() {
		return -int(wait.Signal()), err
	}
	return wait.ExitStatus(), err
}

// at returns a path that starts from initialdir.
func (s *starter) at(path string) string { return condor.Join(s.Dir, path) }

// writeLog adds the job's events to its log, all at once, so that they stay together when the tasks' parts are merged.
func (s *starter) writeLog(began time.Time, status int) error {
	if s.Log == "" {
		return nil
	}
	f, err := create(s.at(s.Log), os.O_APPEND, 0o666)
	if err != nil {
		return fmt.Errorf("log: %w", err)
	}
	events := s.Events(os.Getenv("LULL_NODE"), began, time.Now(), status)
	if s.held != nil {
		events = s.HeldEvents(os.Getenv("LULL_NODE"), began, time.Now(), s.ending(status))
	}
	_, err = f.WriteString(events)
	return errors.Join(err, f.Close())
}
