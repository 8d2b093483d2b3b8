//go:build linux

package sandbox

import (
	"errors"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/lullpool/lull/internal/launch/environ"
	"github.com/lullpool/lull/internal/sandbox/runner"
)

// Beside is a command that runs beside a task. It has the task's files, network and limits, and ends with it at the latest.
type Beside struct {
	conn *runner.Conn
	pty  *os.File
}

// Exec starts one. Of t it takes the command, the streams, and variables to add to the task's.
func (p *Process) Exec(t Task) (*Beside, error) {
	if len(t.Argv) == 0 {
		return nil, errors.New("there is no command")
	}
	r := p.runner
	conn, theirs, err := socketPair(unix.SOCK_STREAM)
	if err != nil {
		return nil, err
	}
	r.entering.Lock()
	err = r.control.Send(&runner.Signal{Seq: p.seq, Exec: true}, int(theirs.Fd()))
	r.entering.Unlock()
	theirs.Close()

	t.Ulimits = p.ulimits
	t.Env = environ.Set(p.env, t.Env...)
	m := runner.Task{Dir: r.workDir, Argv: t.Argv, Env: t.Env}
	if fds := r.describe(&m, &t); err == nil {
		err = conn.Send(&m, fds...)
	}
	runtime.KeepAlive(t)
	b := &Beside{conn: conn}
	if err == nil && m.Terminal {
		var fds []int
		if fds, err = conn.Receive(&runner.Reply{}); len(fds) == 1 {
			b.pty = os.NewFile(uintptr(fds[0]), "pty")
		}
	}
	if err != nil {
		b.HangUp()
		return nil, died(err)
	}
	return b, nil
}

// PTY is as for a Process.
func (b *Beside) PTY() *os.File { return b.pty }

// Signal goes to the command's process group.
func (b *Beside) Signal(sig syscall.Signal) { b.conn.Post(&runner.Signal{Number: int(sig)}) }

// HangUp ends the command, if it is still running, and frees b.
func (b *Beside) HangUp() { _ = b.conn.Close() }

// Wait returns when the command's main process has ended. What that left running goes on until the task ends.
func (b *Beside) Wait() (Exit, error) {
	var m runner.Result
	if _, err := b.conn.Receive(&m); err != nil {
		return Exit{}, errors.New("the task was stopped")
	} else if m.Err != "" {
		return Exit{}, errors.New(m.Err)
	}
	return Exit{Code: m.Code, Signal: m.Signal, StartError: m.StartError}, nil
}
