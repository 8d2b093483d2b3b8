package early

import (
	"errors"
	"os"
	"sync"
	"syscall"

	"github.com/lullpool/lull/internal/attach"
	"github.com/lullpool/lull/internal/pipes"
	"github.com/lullpool/lull/internal/statedir/locate"
)

// codeLull is model.CodeLull, which this package can't import.
const codeLull = 125

func init() {
	if len(os.Args) < 3 || os.Args[1] != "run" || !isLull(os.Args[0]) {
		return
	}
	attachment, call, err := start(os.Args[2:])
	if err != nil {
		return
	}
	code, err := attachment.Run(call)
	if err != nil {
		new(attach.StatusLine).Notice(err.Error())
		code = codeLull
	}
	os.Exit(code)
}

// isLull tells the binary from its links, such as sbatch.
func isLull(program string) bool {
	const name = "/lull"
	program = "/" + program
	return len(program) >= len(name) && program[len(program)-len(name):] == name
}

var errDeclined = errors.New("the node has not taken the command line")

// start returns once the node has accepted the run. If it fails, nothing has been run, read or changed.
func start(args []string) (_ *attach.Attachment, _ *call, err error) {
	line := attach.CommandLine{Args: args, Env: os.Environ(), Umask: syscall.Umask(0o022)}
	syscall.Umask(line.Umask)
	if line.Dir, err = syscall.Getwd(); err != nil {
		return nil, nil, err
	}
	dir, _ := locate.Dir()
	if dir == "" {
		return nil, nil, errDeclined
	}
	fd, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	c := &call{fd: fd, socket: os.NewFile(uintptr(fd), "the node's socket")}
	defer func() {
		if err != nil {
			c.socket.Close()
		}
	}()
	if err := syscall.Connect(fd, &syscall.SockaddrUnix{Name: dir + "/" + locate.Socket}); err != nil {
		return nil, nil, err
	}
	attachment, err := attach.New(attach.Options{})
	if err != nil {
		return nil, nil, err
	}
	line.Streams = attachment.Streams
	_ = syscall.Exec("", nil, nil) // as ulimit.Restore does, since the node reads this process's limits
	if err = c.offer(line.Event(), attachment.Pipes()); err != nil {
		attachment.Discard()
	}
	return attachment, c, err
}

// call is an attach.Call over the node's socket. Its reads and writes block, which spares the process a poller.
type call struct {
	fd      int
	socket  *os.File
	sending sync.Mutex
}

// offer sends the command line with the node's ends of the pipes, and waits for the node to accept it.
func (c *call) offer(line attach.Event, theirs []*os.File) error {
	frame := line.Frame()
	err := errDeclined
	var sent int
	if len(line.Text) <= attach.MaxText {
		sent, err = syscall.SendmsgN(c.fd, frame, syscall.UnixRights(int(theirs[0].Fd()), int(theirs[1].Fd()), int(theirs[2].Fd())), nil, syscall.MSG_NOSIGNAL)
	}
	pipes.Close(theirs...)
	if err == nil && sent < len(frame) {
		_, err = c.socket.Write(frame[sent:])
	}
	if err != nil {
		return err
	}
	if answer, err := c.Recv(); err != nil || answer.Kind != attach.Accepted {
		return errDeclined
	}
	return nil
}

func (c *call) Send(e attach.Event) {
	c.sending.Lock()
	defer c.sending.Unlock()
	_, _ = c.socket.Write(e.Frame())
}

func (c *call) Recv() (attach.Event, error) {
	e, err := attach.ReadEvent(c.socket)
	if err != nil {
		return e, attach.ErrNodeStopped
	}
	return e, nil
}

func (c *call) HangUp() { _ = syscall.Shutdown(c.fd, syscall.SHUT_RDWR) }
