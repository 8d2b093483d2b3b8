package client

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/lullpool/lull/internal/statedir"
)

// DaemonCommand is the hidden command that runs a daemon in the background. It
// writes Ready, or why it can't be, to descriptor ReadyFD and closes it.
const (
	DaemonCommand = "daemon"
	ReadyFD       = 3
	Ready         = "ready"
)

// Ensure connects to the node in dir, and starts it on demand if it is down.
func Ensure(dir statedir.Dir) (*Client, error) {
	if c, err := Dial(dir); !errors.Is(err, ErrNoDaemon) {
		return c, err
	}
	if err := dir.Make(); err != nil {
		return nil, err
	}
	lock, err := dir.Lock(statedir.StartLock, true)
	if err != nil {
		return nil, fmt.Errorf("start a node: %w; set LULL_DIR to a directory of your own", err)
	}
	defer lock.Close()
	if c, err := Dial(dir); !errors.Is(err, ErrNoDaemon) {
		return c, err // another client was first
	}
	if err := start(dir); err != nil {
		return nil, err
	}
	c, err := Dial(dir)
	if err == nil {
		c.Started = true
	}
	return c, err
}

func start(dir statedir.Dir) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if real, err := filepath.EvalSymlinks(self); err == nil { // on macOS it may be a link called sbatch
		self = real
	}
	log, err := os.OpenFile(dir.Log(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return fmt.Errorf("open the node's log: %w; make room there, or choose another LULL_DIR", err)
	}
	defer log.Close()
	answer, ready, err := os.Pipe()
	if err != nil {
		return err
	}
	defer answer.Close()
	// The daemon must hold nothing of the caller's: a shell waits for the pipe
	// of $(lull ...), and make for its jobserver's.
	inherited, _ := os.ReadDir("/dev/fd") // without it, only the standard three are dropped
	for _, entry := range inherited {
		if fd, _ := strconv.Atoi(entry.Name()); fd > 2 {
			syscall.CloseOnExec(fd)
		}
	}
	daemon := exec.Command(self, DaemonCommand)
	daemon.Env = append(os.Environ(), "LULL_DIR="+string(dir), "LULL_JOIN=")
	daemon.Dir, daemon.Stdout, daemon.Stderr, daemon.ExtraFiles = "/", log, log, []*os.File{ready}
	daemon.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	err = daemon.Start()
	ready.Close()
	if err != nil {
		return fmt.Errorf("start a node: %w", err)
	}
	go func() { _ = daemon.Wait() }() // only to reap it; it has told us how it fared
	switch said, _ := io.ReadAll(answer); string(said) {
	case Ready:
		return nil
	case "":
		return fmt.Errorf("the node died as it started; see %s", dir.Log())
	default:
		return errors.New(string(said))
	}
}
