package enroll

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/lullpool/lull/internal/wire"
)

// sshOptions follow the user's own, since ssh takes the first value that it gets.
var sshOptions = []string{
	"-T", "-x", // a terminal would mangle the binary
	"-o", "RemoteCommand=none", "-o", "ClearAllForwardings=yes", // settings that are meant for logging in by hand
	"-o", "ConnectTimeout=30", "-o", "ServerAliveInterval=15", "-o", "ServerAliveCountMax=8",
}

// closePatience is how long a host gets to delete its temporary copy and hang up.
const closePatience = 10 * time.Second

// ssh is a running ssh.
type ssh struct {
	command *exec.Cmd
	input   io.WriteCloser
	output  io.Reader
	said    tail // all but the host's events
}

func (s *session) dial() (_ *ssh, err error) {
	args, env := slices.Concat(s.SSH, sshOptions), os.Environ()
	if s.Terminal != nil {
		env = append(env, s.Terminal.askpassVariables()...)
	} else if os.Getenv("SSH_ASKPASS") == "" {
		args = append(args, "-o", "BatchMode=yes")
	}
	c := &ssh{command: exec.Command("ssh", append(args, "--", s.host, remoteCommand)...)}
	// Away from the terminal, ssh asks its questions through Terminal, and outlasts Ctrl-C to bring the host's last word.
	c.command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	c.command.Env, c.command.Stderr = env, &c.said
	c.command.WaitDelay = time.Second // a ControlPersist master may keep stderr open
	if c.input, err = c.command.StdinPipe(); err != nil {
		return nil, err
	}
	if c.output, err = c.command.StdoutPipe(); err != nil {
		return nil, err
	}
	if err := c.command.Start(); err != nil {
		return nil, fmt.Errorf("can't run ssh: %w; install OpenSSH's client", err)
	}
	return c, nil
}

// kill ends ssh, which takes its ProxyCommand with it. It does nothing once ssh has been waited for.
func (c *ssh) kill() { _ = c.command.Process.Signal(syscall.SIGTERM) }

// close waits for ssh to exit, and returns the last that it or the host said.
func (c *ssh) close() string {
	c.input.Close()
	defer time.AfterFunc(closePatience, func() { _ = c.command.Process.Kill() }).Stop()
	err := c.command.Wait()
	if err == nil {
		return cmp.Or(c.said.last(), "it hung up")
	}
	return cmp.Or(c.said.last(), "ssh ended with "+err.Error())
}

// tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	data []byte
}

func (t *tail) Write(p []byte) (int, error) {
	const kept = 4096
	t.mu.Lock()
	defer t.mu.Unlock()
	t.data = append(t.data, p...)
	t.data = t.data[max(len(t.data)-kept, 0):]
	return len(p), nil
}

func (t *tail) reset() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.data = nil
}

// last returns the last two lines as one: ssh often gives the cause in one, and its effect in the next.
func (t *tail) last() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	lines := strings.FieldsFunc(string(t.data), func(r rune) bool { return r == '\n' || r == '\r' })
	lines = slices.DeleteFunc(lines, func(line string) bool { // these follow a jump host's word on the cause
		return len(lines) > 2 && (strings.HasPrefix(line, "kex_exchange_identification") || strings.HasPrefix(line, "Connection closed by UNKNOWN"))
	})
	lines = lines[max(len(lines)-2, 0):]
	return wire.Text(strings.TrimSuffix(strings.Join(lines, " "), "."))
}
