//go:build linux

package sandbox

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/lullpool/lull/internal/sandbox/runner"
)

// Process is a started task.
type Process struct {
	runner    *Runner
	seq       uint64
	env       []string
	ulimits   map[string]uint64
	pty       *os.File
	limits    Limits
	limitHits limitHits // the runner's, before this task

	// The watcher's.
	memoryMeter          memoryMeter
	cpus                 cpuMask
	held, peak           atomic.Int64
	outOfMemory, hitPids atomic.Bool

	killed atomic.Bool
	dying  sync.Mutex
	ended  bool
	lower  func() // undoes what hurries its death

	waiting sync.Once
	exit    Exit
	err     error
}

// PTY is the master side of the task's Terminal, or nil. The caller closes it.
// Once the task has ended and its output is read, reading fails with EIO.
func (p *Process) PTY() *os.File { return p.pty }

// Signal goes to the task's process group.
func (p *Process) Signal(sig syscall.Signal) {
	p.runner.control.Post(&runner.Signal{Seq: p.seq, Number: int(sig)})
}

// Kill ends all of the task's processes.
func (p *Process) Kill() {
	p.kill()
	if view := p.runner.spec.View; view != nil && p.runner.current.Load() == p {
		view.Abort() // even the runner may be waiting for a file, and can't take the signal before
	}
}

func (p *Process) kill() {
	p.runner.control.Post(&runner.Signal{Seq: p.seq, Number: int(syscall.SIGKILL), All: true})
	p.dying.Lock()
	defer p.dying.Unlock()
	if !p.killed.Swap(true) && !p.ended {
		p.lower = p.runner.cgroup.guestsCgroup.liftIfSlow(killLift)
	}
}

// Wait returns when the task's main process has ended and all others are dead.
// After an error the Runner is of no more use.
func (p *Process) Wait() (Exit, error) {
	p.waiting.Do(func() {
		p.exit, p.err = p.result()
		p.runner.current.CompareAndSwap(p, nil)
		p.dying.Lock()
		defer p.dying.Unlock()
		p.ended = true
		if p.lower != nil {
			p.lower()
		}
	})
	return p.exit, p.err
}

func (p *Process) result() (Exit, error) {
	r := p.runner
	var m runner.Result
	if _, err := r.tasks.Receive(&m); err != nil {
		return Exit{}, died(err)
	}
	if m.Err != "" {
		return Exit{}, errors.New(m.Err)
	}
	r.cpu.add(m.CPU)
	r.discardStale()
	exit := Exit{Code: m.Code, Signal: m.Signal, TimedOut: m.TimedOut, Expired: m.Expired,
		StartError: m.StartError, CPU: m.CPU, PeakMemory: m.PeakMemory}
	p.judge(&exit)
	r.busy.Store(false)
	return exit, nil
}

// discardStale removes the layer that the runner has just unmounted, if any.
func (r *Runner) discardStale() {
	if r.stale != "" {
		r.sandbox.mu.Lock()
		defer r.sandbox.mu.Unlock()
		r.sandbox.discard(r.stale)
		r.stale = ""
	}
}
