package srun

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/launch"
	"github.com/lullpool/lull/internal/launch/environ"
	"github.com/lullpool/lull/internal/launch/proc"
)

// killTime is how long a step has between TERM and KILL.
const killTime = 2 * time.Second

// running is a task of a step, or the mpirun of all of them.
type running struct {
	task    stepTask
	args    []string  // of lull-step,
	command *exec.Cmd // or else this

	stdin          io.Reader
	stdout, stderr io.Writer
	finish         []func() // once it has ended
	signal         func(syscall.Signal)
	code           int
	err            error
}

// supervise runs a step's tasks to their ends, and returns the highest exit code.
func (s *step) supervise(all []*running) (code int, err error) {
	if err := s.connect(all); err != nil {
		return 0, err
	}
	signals, ended, live := make(chan os.Signal, 8), make(chan *running, len(all)), map[*running]bool{}
	signal.Notify(signals, proc.Signals...)
	deafen, err := receiveSignals(s.g, signals)
	if err != nil {
		return 0, err
	}
	defer deafen()
	for _, r := range all {
		wait, err := s.start(r)
		if err != nil {
			return 0, err // the others end with this process
		}
		live[r] = true
		go func() {
			r.code, r.err = wait()
			for _, finish := range r.finish {
				finish()
			}
			ended <- r
		}()
	}
	tell := func(sig syscall.Signal) {
		for r := range live {
			r.signal(sig)
		}
	}
	if !s.g.Batch.Warning.Script {
		defer s.g.AtWarning(func(sig syscall.Signal) { signals <- sig })()
	}
	var limit, kill <-chan time.Time
	if s.Time > 0 {
		limit = time.After(s.Time)
	}
	stop := func() {
		if kill == nil {
			tell(syscall.SIGTERM)
			kill = time.After(killTime)
		}
	}
	for len(live) > 0 {
		select {
		case sig := <-signals:
			if sig != syscall.SIGPIPE { // that is srun's own, from feeding a task that has ended
				tell(sig.(syscall.Signal))
			}
		case <-limit:
			proc.Warn("srun: the step was stopped at its time limit of %s", model.Brief(s.Time))
			stop()
		case <-kill:
			tell(syscall.SIGKILL)
		case r := <-ended:
			delete(live, r)
			code, err = max(code, r.code), cmp.Or(err, r.err)
			if r.code != 0 && !s.Quiet {
				fmt.Fprintf(os.Stderr, "srun: error: %s: task %d: Exited with exit code %d\n", s.g.Members[r.task.Host].Node, r.task.Rank, r.code)
			}
			if r.err != nil || r.code != 0 && s.KillOnBad {
				stop()
			}
		}
	}
	if code != 0 && !s.order.MPI && s.namedInit.Load() {
		proc.Warn("srun: if this step runs an MPI program, start it with srun --mpi=pmix")
	}
	return code, err
}

// start runs a task as a child if its host is this one, and otherwise through that host's agent.
func (s *step) start(r *running) (wait func() (int, error), err error) {
	if member := s.g.Members[r.task.Host]; r.command == nil && member.Node != environ.Get(s.g.Env, "LULL_NODE") {
		remote, err := s.g.StartStep(member, r.args)
		if err != nil {
			return nil, err
		}
		r.signal = func(sig syscall.Signal) { remote.Signal(sig, killTime) }
		return func() (int, error) { return remote.Wait(r.stdin, r.stdout, r.stderr) }, nil
	}
	command := r.command
	if command == nil {
		command = exec.Command(filepath.Join(s.g.Tools, launch.StepName), r.args...)
	}
	command.Stdin, command.Stdout, command.Stderr = r.stdin, r.stdout, r.stderr
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL} // so each signal comes once, from here
	r.signal = func(sig syscall.Signal) { _ = syscall.Kill(-command.Process.Pid, sig) }   // it may have ended
	return func() (int, error) {
		if err := command.Wait(); command.ProcessState == nil {
			return 0, err
		}
		return proc.ExitCode(command.ProcessState.Sys().(syscall.WaitStatus)), nil
	}, command.Start()
}
