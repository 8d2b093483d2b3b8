//go:build linux

package runner

import (
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// This file is `lull exec`: commands that run beside the task. Only the spawning thread is inside the sandbox, and that
// waits for its children. So it is woken by one more, which ends at once.

// execs are those of the running task. runner.mu guards them.
type execs struct {
	wakers  []int // process IDs
	waiting []*execution
	running map[int]*execution // by process ID
}

type execution struct {
	Task
	fds      []int
	terminal int // the slave side, or else the null device
	pid      int
	result   chan Result
}

// serveExec runs one command beside the task with that Seq.
func (r *runner) serveExec(seq uint64, conn *Conn) {
	defer conn.Close()
	e := &execution{terminal: r.null, result: make(chan Result, 1)}
	var err error
	if e.fds, err = conn.Receive(&e.Task); err == nil && e.Terminal {
		var master int
		err = r.privileged(func() (err error) {
			master, e.terminal, err = r.openTerminal(e.Rows, e.Cols)
			return err
		})
		if err == nil {
			defer unix.Close(e.terminal)
			err = conn.Send(&Reply{}, master)
			_ = unix.Close(master)
		}
	}
	if err != nil {
		e.closeStreams()
		return
	}
	r.askToStart(seq, e)
	go r.signalExec(e, conn)
	_ = conn.Send(new(<-e.result)) // the daemon may have hung up
}

func (e *execution) closeStreams() {
	for _, fd := range e.fds {
		_ = unix.Close(fd)
	}
	e.fds = nil
}

func (e *execution) refuse(why string) {
	e.closeStreams()
	e.result <- Result{Err: why}
}

const taskEnded = "the task has ended"

func (r *runner) askToStart(seq uint64, e *execution) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.seq < seq && !lapsed() { // its Task comes by another socket
		r.mu.Unlock()
		_ = unix.Nanosleep(&unix.Timespec{Nsec: 1e6}, nil)
		r.mu.Lock()
	}
	if r.seq != seq || r.current == nil {
		e.refuse(taskEnded)
	} else if pid, errno := forkAndExit(); errno != 0 {
		e.refuse("fork: " + errno.Error())
	} else {
		r.execs.wakers, r.execs.waiting = append(r.execs.wakers, pid), append(r.execs.waiting, e)
	}
}

//go:nosplit
//go:norace
func forkAndExit() (pid int, errno syscall.Errno) {
	child, _, errno := syscall.RawSyscall(syscall.SYS_CLONE, uintptr(syscall.SIGCHLD), 0, 0)
	if child == 0 && errno == 0 {
		_, _, _ = syscall.RawSyscall(syscall.SYS_EXIT_GROUP, 0, 0, 0)
	}
	return int(child), errno
}

// signalExec passes signals on. When the daemon hangs up, the command gets what a closed terminal would bring, and is then killed.
func (r *runner) signalExec(e *execution, conn *Conn) {
	send := func(signal unix.Signal) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if i := slices.Index(r.execs.waiting, e); i >= 0 && signal == unix.SIGHUP {
			r.execs.waiting = slices.Delete(r.execs.waiting, i, i+1)
			e.refuse("it was hung up")
		} else if r.execs.running[e.pid] == e {
			_ = unix.Kill(-e.pid, signal)
		}
	}
	for {
		var s Signal
		if _, err := conn.Receive(&s); err != nil {
			send(unix.SIGHUP)
			time.AfterFunc(grace, func() { send(unix.SIGKILL) })
			return
		}
		send(unix.Signal(s.Number))
	}
}

// reaped is told by the spawning thread of each child other than the task. It reports whether that was only there to wake it.
func (r *runner) reaped(pid int, status unix.WaitStatus) (waker bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if e := r.execs.running[pid]; e != nil {
		delete(r.execs.running, pid)
		var result Result
		result.ended(status)
		e.result <- result
	}
	i := slices.Index(r.execs.wakers, pid)
	if i < 0 {
		return false
	}
	r.execs.wakers = slices.Delete(r.execs.wakers, i, i+1)
	for _, e := range r.execs.waiting {
		r.startExec(e)
	}
	r.execs.waiting = nil
	return true
}

// startExec needs r.mu.
func (r *runner) startExec(e *execution) {
	r.page.set(Forking, 1)
	defer r.page.set(Forking, 0)
	if r.page.held() {
		e.refuse("the task is frozen")
		return
	}
	defer e.closeStreams()
	defer lend(e.Ulimits)()
	attr, _ := r.attributes(&e.Task, e.fds, e.terminal)
	var result Result
	if e.pid, result.Code, result.StartError = Launch(syscall.ForkExec, e.Argv, attr); result.StartError != "" {
		e.result <- result
		return
	}
	if r.execs.running == nil {
		r.execs.running = map[int]*execution{}
	}
	r.execs.running[e.pid] = e
}

// endExecs is for when the task has ended, and all other guests are about to be killed. It needs r.mu.
func (r *runner) endExecs() {
	for _, e := range r.execs.waiting {
		e.refuse(taskEnded)
	}
	for _, e := range r.execs.running {
		e.refuse(taskEnded)
	}
	r.execs = execs{}
}
