//go:build linux

package test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/lullpool/lull/internal/statedir"
)

// node is a user at a machine: a state directory, a home and a working directory.
type node struct {
	t                 testing.TB
	name              string
	state, home, work string
	listen            string              // for its first `up`; "" for the default
	user              *syscall.Credential // nil for whoever runs the tests
	wrap              []string            // a command that its commands run under
	env               []string
	program           string // the lull that it has, if not the tests' own
}

// newNode makes a node that isn't running yet. Its daemon is stopped when the
// test ends, and fails the test if it logged a race or a panic.
func newNode(t testing.TB, name string) *node {
	t.Helper()
	dir := tempDir(t)
	n := &node{t: t, name: name, state: filepath.Join(dir, "state"), home: filepath.Join(dir, "home"), listen: "127.0.0.1:0"}
	n.work = filepath.Join(n.home, "work")
	must(t, os.MkdirAll(n.work, 0o755))
	must(t, os.Mkdir(n.state, 0o711))
	t.Cleanup(n.retire)
	return n
}

func (n *node) retire() {
	if pid := n.pid(); pid != 0 {
		_ = unix.Kill(pid, unix.SIGCONT) // a test may have left it stopped
		_ = unix.Kill(pid, unix.SIGTERM)
		eventually(n.t, n.name+" exits", func() bool { return processState(pid) == "" })
	}
	if text := n.log(); strings.Contains(text, "DATA RACE") || strings.Contains(text, "\ngoroutine ") {
		n.t.Errorf("%s raced or crashed:\n%s", n.name, text)
	} else if n.t.Failed() {
		n.t.Logf("%s's log:\n%s", n.name, text)
	}
}

// nobody is the ordinary user of the tests.
const nobody = 65534

// ordinary gives the node to an ordinary user, if the tests don't run as one.
func (n *node) ordinary() *node {
	n.t.Helper()
	if os.Geteuid() == 0 {
		n.user = &syscall.Credential{Uid: nobody, Gid: nobody}
		n.own(n.state)
		n.own(n.home)
	}
	return n
}

// own gives a tree to the node's user.
func (n *node) own(root string) {
	n.t.Helper()
	if n.user != nil {
		must(n.t, filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
			return errors.Join(err, os.Lchown(path, int(n.user.Uid), int(n.user.Gid)))
		}))
	}
}

// in returns the same node with a new home and working directory, so that
// subtests can share a pool.
func (n *node) in(t testing.TB) *node {
	t.Helper()
	other := *n
	other.t, other.home, other.env = t, filepath.Join(tempDir(t), "home"), slices.Clone(n.env)
	other.work = filepath.Join(other.home, "work")
	must(t, os.MkdirAll(other.work, 0o755))
	other.own(other.home)
	return &other
}

// configure writes config.toml.
func (n *node) configure(text string) *node {
	n.t.Helper()
	must(n.t, os.WriteFile(filepath.Join(n.state, "config.toml"), []byte(text), 0o644))
	return n
}

// mark is in the environment of this user's commands, and so of their tasks.
func (n *node) mark() string { return "TEST_USER=" + filepath.Base(filepath.Dir(n.home)) }

// command prepares a program to run as the node's user, with lull on PATH.
func (n *node) command(argv ...string) *exec.Cmd {
	argv = slices.Concat(n.wrap, argv)
	command := exec.Command(argv[0], argv[1:]...)
	command.Dir, command.SysProcAttr = n.work, &syscall.SysProcAttr{Credential: n.user}
	command.Env = append([]string{
		"PATH=" + systemPath + ":" + filepath.Dir(binary()), "HOME=" + n.home, "LULL_DIR=" + n.state, n.mark(),
		"LANG=C.UTF-8", "TERM=xterm", "GORACE=atexit_sleep_ms=0",
	}, n.env...)
	return command
}

func (n *node) lullCommand(args ...string) *exec.Cmd {
	return n.command(append([]string{cmp.Or(n.program, binary())}, args...)...)
}

// lull runs the binary with no input, and waits for it.
func (n *node) lull(args ...string) result {
	n.t.Helper()
	return launch(n.t, n.lullCommand(args...)).wait()
}

// run is `lull run`.
func (n *node) run(args ...string) result {
	n.t.Helper()
	return n.lull(append([]string{"run"}, args...)...)
}

// sh runs a bash script here, not through Lull.
func (n *node) sh(script string) result {
	n.t.Helper()
	return launch(n.t, n.command(needProgram(n.t, "bash"), "-c", script)).wait()
}

// start runs the binary in the background, with a pipe as its input.
func (n *node) start(args ...string) *process {
	n.t.Helper()
	command := n.lullCommand(args...)
	stdin, err := command.StdinPipe()
	must(n.t, err)
	p := launch(n.t, command)
	p.stdin = stdin
	return p
}

// The tests' nodes have ports from here up. The kernel never chooses one so low, so no other test can get it while a node restarts.
const firstPort = 21000

var portsGiven atomic.Int32

// tryUp is `lull up`, with the node's name and, unless it has one, an address.
func (n *node) tryUp(flags ...string) result {
	n.t.Helper()
	if n.listen == "127.0.0.1:0" && contained { // or else the machine's own programs may have any port
		n.listen = fmt.Sprint("127.0.0.1:", firstPort+portsGiven.Add(1))
	}
	args := []string{"up", "--name", n.name}
	if n.listen != "" {
		args = append(args, "--listen", n.listen)
	}
	return n.lull(append(args, flags...)...)
}

// up starts the node, or starts it again at the same address.
func (n *node) up(flags ...string) *node {
	n.t.Helper()
	n.tryUp(flags...).ok()
	if n.listen != "" {
		n.listen = n.nodes()[n.name].Address
	}
	return n
}

// pid returns the daemon's, or 0 if there is none.
func (n *node) pid() (pid int) {
	_ = statedir.Dir(n.state).WithSocket(func(name string) error {
		conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: name})
		if err != nil {
			return err
		}
		defer conn.Close()
		raw, err := conn.SyscallConn()
		if err != nil {
			return err
		}
		return raw.Control(func(fd uintptr) {
			if peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
				pid = int(peer.Pid)
			}
		})
	})
	return pid
}

// signal sends the daemon a signal, and returns its pid.
func (n *node) signal(s syscall.Signal) int {
	n.t.Helper()
	pid := n.pid()
	if pid == 0 {
		n.t.Fatalf("%s is not running", n.name)
	}
	must(n.t, unix.Kill(pid, s))
	return pid
}

// kill is kill -9 of the daemon.
func (n *node) kill() {
	n.t.Helper()
	pid := n.signal(unix.SIGKILL)
	eventually(n.t, n.name+" is dead", func() bool { return processState(pid) == "" && n.pid() == 0 })
}

// guests returns the processes of the tasks that this user has running anywhere.
func (n *node) guests() []int {
	return processesWith(n.mark()+"\x00", "\x00LULL_JOB=")
}

// path returns the path of a file in the working directory.
func (n *node) path(name string) string { return filepath.Join(n.work, name) }

// write makes a file in the working directory. One that starts with #! can be run.
func (n *node) write(name, text string) {
	n.t.Helper()
	mode := os.FileMode(0o644)
	if strings.HasPrefix(text, "#!") {
		mode = 0o755
	}
	must(n.t, os.MkdirAll(filepath.Dir(n.path(name)), 0o755))
	must(n.t, os.WriteFile(n.path(name), []byte(text), mode))
	n.own(n.home)
}

func (n *node) read(name string) string {
	n.t.Helper()
	data, err := os.ReadFile(n.path(name))
	must(n.t, err)
	return string(data)
}

// list returns the names in the working directory, with spaces between.
func (n *node) list() string {
	n.t.Helper()
	return strings.Join(strings.Fields(n.sh("LC_ALL=C ls -A").ok()), " ")
}

// decode reads what a command printed with --json.
func decode[T any](r result) (value T) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.stdout), &value); err != nil {
		r.t.Fatalf("%s: %v\nstdout: %s\nstderr: %s", r.command, err, r.stdout, r.stderr)
	}
	return value
}

// log is empty if the node never ran.
func (n *node) log() string {
	log, _ := os.ReadFile(statedir.Dir(n.state).Log())
	return string(log)
}
