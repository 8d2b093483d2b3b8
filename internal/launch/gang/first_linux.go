package gang

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/lullpool/lull/internal/launch/environ"
	"github.com/lullpool/lull/internal/launch/proc"
	"github.com/lullpool/lull/internal/spec/jobfile"
	"github.com/lullpool/lull/internal/spec/slurm"
)

// assembleTime is how long the first task tries to reach the others.
const assembleTime = time.Minute

// Assemble waits until every member's agent answers. The agents stay until dismiss, which must
// be called even after an error.
func (g *Gang) Assemble() (dismiss func(), err error) {
	held := make([]*conn, len(g.Members))
	dismiss = func() {
		for _, l := range held {
			if l != nil {
				l.Close()
			}
		}
	}
	var calls errgroup.Group
	for i, m := range g.Members {
		calls.Go(func() (err error) {
			held[i], err = g.hold(m)
			return err
		})
	}
	if err := calls.Wait(); err != nil {
		return dismiss, fmt.Errorf("%w; the hosts of an MPI job must reach each other on the pool's port, or on all TCP ports if they give guests their own network", err)
	}
	return dismiss, nil
}

// hold waits for a member's agent, which then stays until the connection is closed.
func (g *Gang) hold(m jobfile.Member) (l *conn, err error) {
	began := time.Now()
	for pause := time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		if l, err = g.dial(m); err == nil {
			if err = l.send(holdFrame, nil); err == nil {
				_, _, err = l.receive()
			}
			if err == nil {
				return l, nil
			}
			l.Close()
		}
		if time.Since(began) > assembleTime {
			return nil, err
		}
		time.Sleep(pause)
	}
}

// RunFirst runs the one command of the first host, and passes signals on to it.
func (g *Gang) RunFirst(argv []string, signals <-chan syscall.Signal, streams ...*os.File) (int, error) {
	proc.OutliveSignals()
	process, code, err := proc.Start(argv, g.Env, streams...)
	if err != nil {
		return code, err
	}
	go func() {
		for sig := range signals {
			_ = process.Signal(sig) // it may have ended
		}
	}()
	if b := g.Batch; b != nil && b.Warning.Script {
		defer g.AtWarning(func(sig syscall.Signal) { _ = process.Signal(sig) })() // it may have ended
	}
	return proc.Wait(process)
}

// AtWarning calls send at the time that --signal gives, unless that has passed.
func (g *Gang) AtWarning(send func(syscall.Signal)) (cancel func()) {
	w := g.Batch.Warning
	wait := time.Until(g.Began.Add(g.Batch.Time - w.Before))
	if w.Signal == "" || wait <= 0 {
		return func() {}
	}
	timer := time.AfterFunc(wait, func() { send(unix.SignalNum(w.Signal)) })
	return func() { timer.Stop() }
}

// Scratch is the task's own temporary directory.
func (g *Gang) Scratch() string { return filepath.Dir(environ.Get(g.Env, Variable)) }

// Symbols returns the values of %j and the like in a script's file names.
func (g *Gang) Symbols() slurm.Symbols {
	return slurm.SymbolsOf(func(name string) string { return environ.Get(g.Env, name) })
}
