package enroll

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/lullpool/lull/internal/wire"
)

// AskpassName is the name under which ssh runs this binary to ask something.
const AskpassName = "lull-askpass"

// Terminal puts the questions of many ssh sessions to the user, one at a time. Each ssh
// has this binary for its SSH_ASKPASS, which passes the question on through a socket.
type Terminal struct {
	tty      *os.File
	dir      string // holds the socket, and the link that ssh runs
	listener net.Listener
	screen   sync.Locker // held while a question is open
	waiting  atomic.Int32

	sudo   sync.Mutex
	common *string // the sudo password that each host is given first
}

// question is what ssh wants to know.
type question struct {
	Prompt string
	Kind   string // SSH_ASKPASS_PROMPT: "confirm", "none" for a notice, or empty
}

// OpenTerminal returns nil if the process has none. Questions fail once ctx has ended.
func OpenTerminal(ctx context.Context, screen sync.Locker) (_ *Terminal, err error) {
	t := &Terminal{screen: screen}
	if t.tty, err = os.OpenFile("/dev/tty", os.O_RDWR, 0); err != nil {
		return nil, nil
	}
	if err := t.listen(); err != nil {
		t.Close()
		return nil, fmt.Errorf("prepare for ssh's questions: %w; set TMPDIR to a short path with room", err)
	}
	go func() {
		for {
			conn, err := t.listener.Accept()
			if err != nil {
				return
			}
			go t.serve(ctx, conn)
		}
	}()
	return t, nil
}

func (t *Terminal) listen() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if t.dir, err = os.MkdirTemp("", "lull-add"); err != nil {
		return err
	}
	if err := os.Symlink(self, filepath.Join(t.dir, AskpassName)); err != nil {
		return err
	}
	t.listener, err = net.Listen("unix", filepath.Join(t.dir, "socket"))
	return err
}

// Close waits for an open question to put the terminal back, so its context must have ended.
func (t *Terminal) Close() {
	if t == nil {
		return
	}
	if t.listener != nil {
		t.listener.Close()
	}
	t.screen.Lock()
	defer t.screen.Unlock()
	os.RemoveAll(t.dir)
}

func (t *Terminal) askpassVariables() []string {
	variables := []string{"SSH_ASKPASS=" + filepath.Join(t.dir, AskpassName), "SSH_ASKPASS_REQUIRE=force"}
	if os.Getenv("DISPLAY") == "" { // OpenSSH before 8.4 goes by this
		variables = append(variables, "DISPLAY=none")
	}
	return variables
}

// asking reports whether some session is waiting for the user.
func (t *Terminal) asking() bool { return t != nil && t.waiting.Load() > 0 }

func (t *Terminal) serve(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	var q question
	if json.NewDecoder(conn).Decode(&q) != nil {
		return
	}
	if q.Kind == "none" { // such as to touch a security key
		t.screen.Lock()
		defer t.screen.Unlock()
		fmt.Fprintln(t.tty, wire.Lines(q.Prompt))
		return
	}
	if q.Kind == "confirm" {
		q.Prompt += " (yes/no) "
	}
	aboutKey := strings.Contains(q.Prompt, "(yes/no") || strings.HasPrefix(q.Prompt, "Please type 'yes'")
	if answer, err := t.ask(ctx, wire.Lines(strings.ReplaceAll(q.Prompt, "\r", "")), aboutKey); err == nil {
		if q.Kind == "confirm" && answer == "" { // which ssh would take for yes
			answer = "no"
		}
		_ = json.NewEncoder(conn).Encode(answer) // ssh may have given up
	}
}

// ask reads one line from the user.
func (t *Terminal) ask(ctx context.Context, prompt string, echo bool) (string, error) {
	t.waiting.Add(1)
	defer t.waiting.Add(-1)
	t.screen.Lock()
	defer t.screen.Unlock()
	if ctx.Err() != nil {
		return "", errInterrupted
	}
	if !echo {
		restore, err := hideTyping(t.tty)
		if err != nil {
			return "", err
		}
		defer fmt.Fprintln(t.tty)
		defer restore()
	}
	fmt.Fprint(t.tty, prompt)
	typed := make(chan string, 1)
	go func() {
		defer close(typed)
		if line, err := bufio.NewReader(t.tty).ReadString('\n'); err == nil { // a terminal gives a line at a time
			typed <- strings.TrimSuffix(line, "\n")
		}
	}()
	select {
	case <-ctx.Done():
		return "", errInterrupted
	case line, ok := <-typed:
		if !ok {
			return "", errors.New("no password was given")
		}
		return line, nil
	}
}

// sudoPassword asks once for all hosts, and again for each that has refused that answer.
func (t *Terminal) sudoPassword(ctx context.Context, host string, refused int) (string, error) {
	if t == nil {
		return "", errors.New("sudo wants a password there; run this on a terminal, or log in as root")
	}
	if refused > 0 {
		return t.ask(ctx, fmt.Sprintf("%s refused that; sudo password for it alone: ", host), false)
	}
	t.sudo.Lock()
	defer t.sudo.Unlock()
	if t.common == nil {
		password, err := t.ask(ctx, "sudo password, for every host that asks: ", false)
		if err != nil {
			return "", err
		}
		t.common = &password
	}
	return *t.common, nil
}

// Askpass is the whole of a process that ssh has run as link, to ask something. It returns the exit code.
func Askpass(link string, args []string) int {
	conn, err := net.Dial("unix", filepath.Join(filepath.Dir(link), "socket"))
	if err != nil {
		return 1
	}
	defer conn.Close()
	var answer string
	q := question{Prompt: strings.Join(args, " "), Kind: os.Getenv("SSH_ASKPASS_PROMPT")}
	if json.NewEncoder(conn).Encode(q) != nil || json.NewDecoder(conn).Decode(&answer) != nil {
		return 1
	}
	fmt.Println(answer)
	return 0
}
