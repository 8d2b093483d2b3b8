package attach

import (
	"context"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"
)

// killedBy is a signal that came before there was a task to pass it to, or during a question.
type killedBy syscall.Signal

func (k killedBy) Error() string { return syscall.Signal(k).String() }

func catchSignals() chan os.Signal {
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, slices.DeleteFunc([]os.Signal{
		syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM,
		syscall.SIGTSTP, syscall.SIGCONT, syscall.SIGWINCH, syscall.SIGPIPE,
	}, signal.Ignored)...) // some are, under nohup
	return signals
}

func (a *Attachment) forwardSignals(ctx context.Context, signals chan os.Signal, cancel context.CancelCauseFunc) {
	pass := func(s syscall.Signal) {
		if a.started.Load() {
			a.call.Send(Event{Kind: Signal, Number: int64(s)})
		}
	}
	for {
		var s syscall.Signal
		select {
		case <-ctx.Done():
			return
		case caught := <-signals:
			s = caught.(syscall.Signal)
		}
		if s == syscall.SIGINT {
			a.interrupted.Store(true)
		}
		switch {
		case s == syscall.SIGPIPE: // caught so that the write fails instead
		case s == syscall.SIGWINCH:
			if a.terminal != nil && a.started.Load() {
				rows, cols := a.terminal.window()
				a.call.Send(Event{Kind: Resized, Number: int64(rows)<<16 | int64(cols)})
			}
		case s == syscall.SIGTSTP:
			pass(syscall.SIGSTOP)
			a.terminal.cooked(suspend)
		case a.pipes.console.asking.Load() && slices.Contains([]syscall.Signal{syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGHUP}, s):
			cancel(killedBy(s))
		case s == syscall.SIGCONT || a.started.Load():
			pass(s)
		default:
			cancel(killedBy(s))
		}
	}
}

// suspend stops this process until it is continued.
func suspend() {
	time.Sleep(20 * time.Millisecond)              // for the task's own stop signal to leave: Send may only queue it
	_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP) // a process may always signal itself
}

// passOnInterrupt ends this process by SIGINT if a shell at a terminal is
// waiting for it. An exit code of 130 would tell that shell that the command
// dealt with Ctrl-C, and its script or loop would go on.
func passOnInterrupt() {
	tty, err := os.Open("/dev/tty")
	if err != nil {
		return
	}
	defer tty.Close()
	if !leadsSession() && foreground(int(tty.Fd())) {
		signal.Reset(syscall.SIGINT)
		_ = syscall.Kill(os.Getpid(), syscall.SIGINT)
		time.Sleep(time.Second) // another thread may take the signal
	}
}
