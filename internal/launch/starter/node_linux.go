package starter

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/launch/environ"
	"github.com/lullpool/lull/internal/launch/proc"
	"github.com/lullpool/lull/internal/spec/condor"
)

// A status is an exit code, minus the number of a signal, or one of DAGMan's codes for a job that has neither.
const (
	notStarted = -1001
	removed    = -1002
)

// starter runs one task.
type starter struct {
	*condor.Task
	stopping context.Context // ends when the task has to stop, so that nothing more is started
	progress
}

// Run takes the path of the words that a job's tasks share, and returns the task's exit code.
func Run(args []string) (int, error) {
	if len(args) != 1 {
		return 0, errors.New("the starter is started by the daemon; use `lull submit -f`")
	}
	shared, err := os.ReadFile(args[0])
	if err != nil {
		return 0, err
	}
	proc.OutliveSignals()
	stopping, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	s := &starter{stopping: stopping}
	words := string(shared) + " " + os.Getenv("LULL_ITEM")
	s.restore()
	for {
		if s.Task, err = condor.ParseTask(words); err != nil {
			return 0, err
		}
		s.SetRetry(s.retry)
		status, err := s.attempt()
		if errors.Is(err, errSaved) {
			return model.CodeCheckpoint, nil
		}
		if err == nil && status != 0 && status != s.UnlessExit && s.retry < s.Retries && stopping.Err() == nil {
			s.progress = progress{retry: s.retry + 1}
			proc.Warn("node %s failed with %d; retry %d of %d", s.Name, status, s.retry, s.Retries)
			continue
		}
		if stopping.Err() == nil {
			err = errors.Join(err, s.dropCheckpoint())
		}
		return s.exitCode(status), err
	}
}

func (s *starter) exitCode(status int) int {
	switch {
	case status <= notStarted, status == model.CodeCheckpoint && s.Checkpoints: // the host would take that for a checkpoint
		return 1
	case status < 0:
		return 128 - status
	}
	return status
}

// attempt runs the node once, and returns its status.
func (s *starter) attempt() (status int, err error) {
	preStatus := -1
	if s.Pre != nil {
		if preStatus = 0; !s.resumed {
			preStatus = s.script("PRE", s.Pre, s.PreDefer, nil)
		}
		if preStatus != 0 && preStatus == s.PreSkip {
			return 0, nil
		} else if preStatus != 0 {
			return preStatus, nil
		}
	}
	if err := s.checkUnchanged(); err != nil {
		return 1, err
	}
	returned, process := 0, 0
	if s.Recorded > 0 {
		returned, process = s.readRecords(), s.Recorded-1
		status = s.verdict(returned)
	} else if s.Executable != "" {
		if returned, err = s.job(); err != nil {
			return 1, err
		}
		status = s.verdict(returned)
		if err := s.record(returned); err != nil {
			return 1, err
		}
	}
	if s.Post == nil || s.stopping.Err() != nil {
		return status, nil
	}
	status = s.script("POST", s.Post, s.PostDefer, map[string]string{
		"$RETURN": strconv.Itoa(returned), "$PRE_SCRIPT_RETURN": strconv.Itoa(preStatus),
		"$JOBID": fmt.Sprintf("%d.%d", s.Cluster, process), "$SUCCESS": map[bool]string{true: "True", false: "False"}[status == 0],
	})
	if status == 0 && s.Recorded > 0 {
		err = os.RemoveAll(s.Records)
	}
	return status, err
}

// verdict turns what a job returned into a status, in which 0 is success.
func (s *starter) verdict(returned int) int {
	switch returned {
	case s.Success:
		return 0
	case 0:
		return 1
	}
	return returned
}

// script runs a PRE or POST script, with values in place of the arguments that name them.
func (s *starter) script(kind string, argv, deferral []string, values map[string]string) int {
	argv = slices.Clone(argv)
	for i, word := range argv {
		if value, ok := values[strings.ToUpper(word)]; ok {
			argv[i] = value
		}
	}
	for {
		command := &exec.Cmd{
			Path: argv[0], Args: argv, Dir: s.ScriptDir, Env: s.environment(s.ScriptEnvironment), Stdout: os.Stdout, Stderr: os.Stderr,
		}
		status, err := run(command)
		if err != nil {
			proc.Warn("the %s script of node %s: %v", kind, s.Name, err)
			return status
		}
		if len(deferral) != 2 || deferral[0] != strconv.Itoa(status) {
			if status != 0 && (kind != "PRE" || status != s.PreSkip) {
				proc.Warn("the %s script of node %s ended with %d", kind, s.Name, status)
			}
			return status
		}
		seconds, _ := strconv.Atoi(deferral[1]) // submit has checked it
		select {
		case <-time.After(time.Duration(max(seconds, 1)) * time.Second):
		case <-s.stopping.Done():
			return status
		}
	}
}

// environment returns this process's variables, with those on top that --env has not set.
func (s *starter) environment(more []string) []string {
	env := environ.Unset(os.Environ(), "PWD")
	for _, pair := range more {
		if name, _, _ := strings.Cut(pair, "="); !slices.Contains(s.Fixed, name) {
			env = environ.Set(env, pair)
		}
	}
	return env
}

// checkUnchanged refuses to go on if an earlier step has rewritten a file that DAGMan would read only now.
func (s *starter) checkUnchanged() error {
	for pair := range slices.Chunk(s.Unchanged, 2) {
		text, err := condor.ReadFile(pair[0])
		if err == nil && condor.Digest(text) != pair[len(pair)-1] {
			return fmt.Errorf("%s has changed since the DAG was submitted, and node %s was made from the old one; submit this part of the DAG by itself now", pair[0], s.Name)
		}
	}
	return nil
}

func (s *starter) record(returned int) error {
	if s.Records == "" {
		return nil
	}
	return errors.Join(os.MkdirAll(s.Records, 0o777), os.WriteFile(filepath.Join(s.Records, strconv.Itoa(s.Process)), fmt.Appendln(nil, returned), 0o666))
}

// readRecords returns what the first of the node's tasks that failed returned.
func (s *starter) readRecords() int {
	for process := range s.Recorded {
		data, _ := os.ReadFile(filepath.Join(s.Records, strconv.Itoa(process)))
		returned, err := strconv.Atoi(strings.TrimSpace(string(data)))
		if err != nil { // it was cancelled, or stopped by its host
			return removed
		} else if returned != s.Success {
			return returned
		}
	}
	return s.Success
}
