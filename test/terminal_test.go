//go:build linux

package test

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// terminal is an interactive shell in a real pty. Its screen is its stdout.
type terminal struct {
	*process
	keys, device *os.File
}

func (n *node) terminal() *terminal {
	n.t.Helper()
	keys, device, err := pty.Open()
	must(n.t, err)
	n.t.Cleanup(func() { keys.Close(); device.Close() })
	term := &terminal{keys: keys, device: device}
	term.resize(31, 97)
	shell := n.command(needProgram(n.t, "bash"), "--norc", "--noediting", "-i")
	shell.Env = append(shell.Env, "PS1=<$?>", "HISTFILE=")
	shell.Stdin, shell.Stdout, shell.Stderr, shell.SysProcAttr.Setctty = device, device, device, true
	term.process = launch(n.t, shell)
	go func() { _, _ = io.Copy(&term.stdout, keys) }() // ends when the pty is closed
	term.await("<0>")
	return term
}

func (term *terminal) resize(rows, cols uint16) {
	_ = unix.IoctlSetWinsize(int(term.device.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: rows, Col: cols}) // tests check the size
}

// press types, and waits for each of the texts to appear anew.
func (term *terminal) press(keys string, texts ...string) {
	term.t.Helper()
	before := len(term.stdout.String())
	_, err := term.keys.WriteString(keys)
	must(term.t, err)
	shown := false
	defer func() {
		if !shown {
			term.t.Logf("the screen: %q", term.stdout.String())
		}
	}()
	for _, text := range texts {
		eventually(term.t, fmt.Sprintf("%q shows %q", keys, text), func() bool { return strings.Contains(term.stdout.String()[before:], text) })
	}
	shown = true
}

func (term *terminal) mode() unix.Termios {
	mode, err := unix.IoctlGetTermios(int(term.device.Fd()), unix.TCGETS)
	must(term.t, err)
	return *mode
}

// The typed lines are echoed, so tasks print what isn't in them: $((6*7)) is 42.

func TestTerminal(t *testing.T) {
	t.Parallel()
	ada, bob := newPair(t)
	bob.needNamespaces()
	term := ada.terminal()
	before := term.mode()
	term.press(`lull run -t -c 'trap "stty size; exit 5" WINCH; test -t 0 -a -t 1 -a -t 2 || exit; sleep 600 & stty size; wait'`+"\n", "31 97")
	term.resize(40, 120)
	term.await("40 120").await("<5>")
	equal(t, "the terminal's mode", term.mode(), before)

	term.press(`lull run -t -c 'echo $((6*7)); exec cat'`+"\n", "42")
	term.press("\x03", "<130>")
	equal(t, "the terminal's mode", term.mode(), before)

	term.press(`lull run -t -c 'echo a; echo $((6*7)) >&2' >out`+"\n", "42", "<0>")
	equal(t, "a redirected stream", ada.read("out"), "a\n")
	contains(t, ada.run("-t", "tty").ok(), "/dev/pts/")
}

func TestVimAndTop(t *testing.T) {
	t.Parallel()
	needProgram(t, "vim")
	needProgram(t, "top")
	ada, bob := newPair(t)
	bob.needNamespaces()
	ada.write("notes", "first line\n")
	term := ada.terminal()
	term.press("lull run -t vim -u NONE notes\n", "first line")
	term.press("osecond\x1b:wq\r", "<0>")
	equal(t, "the edited file", ada.read("notes"), "first line\nsecond\n")
	equal(t, "files", ada.list(), "notes")
	term.press("lull run -t top\n", "load average", "COMMAND")
	term.press("q", "<0>")
}

func TestJobControl(t *testing.T) {
	t.Parallel()
	ada, _ := newPair(t)
	term := ada.terminal()
	term.press(`lull run -c 'echo $((6*7)); exec tr a-z A-Z'`+"\n", "42")
	term.press("\x1a", "Stopped")
	eventually(t, "the task is stopped", func() bool {
		return slices.ContainsFunc(ada.guests(), func(pid int) bool { return processState(pid) == "T" })
	})
	term.press("fg\n", "exec tr")
	term.press("hello\n\x04", "HELLO", "<0>")

	// Typing at the shell must not stop a job in the background.
	term.press(`lull run -c 'echo $((6*7)); exec sleep 600' &`+"\n", "42")
	term.press("echo $((7*7))\n", "49")
	term.press("jobs\n", "Running")
	term.press("kill %%; wait $!\n", "<143>")
}

func TestTerminalJobBroughtToTheForeground(t *testing.T) {
	t.Parallel()
	ada, bob := newPair(t)
	bob.needNamespaces()
	term := ada.terminal()
	term.press(`lull run -t -c 'stty raw; echo $((6*7)); head -c1 >key' &`+"\n", "42")
	term.press("fg\n", "head -c1")
	eventually(t, "the terminal is raw", func() bool { return term.mode().Lflag&unix.ICANON == 0 })
	term.press("k", "<0>")
	equal(t, "the key", ada.read("key"), "k")
}

func TestInterruptEndsAShellLoop(t *testing.T) {
	t.Parallel()
	ada, _ := newPair(t)
	ada.write("loop", "#!/bin/bash\nlull run -c 'echo $((6*7)); exec cat'\ntouch went-on\n")
	term := ada.terminal()
	term.press("./loop\n", "42")
	term.press("\x03", ">")
	equal(t, "files", ada.list(), "loop")
}
