package enroll

import (
	"bufio"
	"context"
	_ "embed" // for the script
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lullpool/lull/internal/enroll/install"
	"github.com/lullpool/lull/internal/wire"
)

//go:embed bootstrap.sh
var bootstrap string

// hello begins the line with which a host's sh says that it is listening, and what it runs on.
const hello = "lull-add-on "

// remoteCommand goes through the user's login shell, and means the same to sh, csh and fish.
const remoteCommand = `exec sh -c 'echo ` + hello + `$(uname -sm); exec sh'`

const (
	// loginPatience is how long a login may take to reach sh, while nobody is being asked anything.
	loginPatience = 2 * time.Minute
	// longestLine bounds what a host can make this process hold.
	longestLine = 1 << 20
	// mostNotices bounds what a host can make it print.
	mostNotices = 100
)

var errInterrupted = errors.New("interrupted")

// session is the talk with one host.
type session struct {
	*Plan
	host string

	ssh       *ssh
	program   program
	connected atomic.Bool  // sh has said hello
	ordered   atomic.Bool  // the installer may have changed something
	passwords int          // that sudo has been given
	notices   int          // that the host has sent
	withdraw  func() error // nil until it is invited
}

func (s *session) run(ctx context.Context) (_ install.Report, err error) {
	if ctx.Err() != nil {
		return install.Report{}, errInterrupted
	}
	if s.ssh, err = s.dial(); err != nil {
		return install.Report{}, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go s.watch(ctx, cancel)

	report, err := s.talk(ctx)
	complaint := s.ssh.close()
	if s.withdraw != nil {
		if err := s.withdraw(); err != nil {
			s.Say(s.host, fmt.Sprintf("its invitation could not be withdrawn (%v), and expires within %s", err, InvitationLife(s.Order.Drain)))
		}
	}
	switch {
	case report != nil:
		return *report, nil
	case s.ordered.Load():
		return install.Report{}, fmt.Errorf("lost touch with it (%s); it either finishes or puts itself back as it was, so run this again to see", complaint)
	case ctx.Err() != nil && !errors.Is(context.Cause(ctx), errSilent):
		return install.Report{}, errInterrupted
	case ctx.Err() != nil:
		return install.Report{}, context.Cause(ctx)
	case err != nil:
		return install.Report{}, err
	case !s.connected.Load():
		return install.Report{}, s.explainLogin(complaint)
	}
	return install.Report{}, s.explainStart(complaint)
}

var errSilent = errors.New("its login never ran the command; see that nothing in the shell's start-up files waits for input, or starts another shell, when there is no terminal")

// watch calls the work off when ctx ends, or when a login hangs.
func (s *session) watch(ctx context.Context, cancel context.CancelCauseFunc) {
	const tick = time.Second
	for waited := time.Duration(0); ctx.Err() == nil; {
		select {
		case <-ctx.Done():
		case <-time.After(tick):
			if !s.connected.Load() && !s.Terminal.asking() {
				waited += tick
			}
			if waited >= loginPatience {
				cancel(errSilent)
			}
		}
	}
	s.ssh.input.Close()
	if !s.connected.Load() {
		s.ssh.kill()
	}
}

// talk returns neither a report nor an error if the host just stops answering.
func (s *session) talk(ctx context.Context) (*install.Report, error) {
	lines := bufio.NewScanner(s.ssh.output)
	lines.Buffer(nil, longestLine)
	for lines.Scan() {
		line := lines.Text()
		if _, uname, found := strings.Cut(line, hello); found && !s.connected.Swap(true) {
			if err := s.begin(uname); err != nil {
				return nil, err
			}
			continue
		}
		var event install.Event
		if _, text, found := strings.Cut(line, install.Mark); !found || json.Unmarshal([]byte(text), &event) != nil {
			fmt.Fprintln(&s.ssh.said, line)
		} else if event.Report != nil {
			return printable(event.Report), nil
		} else if err := s.answer(ctx, event); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

func (s *session) begin(uname string) (err error) {
	s.ssh.said.reset() // the login's banner explains nothing that follows
	if s.program, err = s.Binaries.pick(wire.Text(strings.TrimSpace(uname))); err != nil {
		return err
	}
	sudo := ""
	if s.Sudo {
		sudo = "yes"
	}
	s.send(fmt.Appendf(nil, "sum=%s size=%d sudo=%s\n%s", s.program.sum, s.program.size, sudo, bootstrap))
	return nil
}

func (s *session) answer(ctx context.Context, event install.Event) error {
	switch {
	case event.Step == "no-sudo":
		return errors.New("it has no sudo; leave out --sudo, or log in as root")
	case event.Step == "no-room":
		return fmt.Errorf("none of /tmp, /var/tmp, the home directory and /dev/shm there has %d MiB free and lets programs run; make room in one that isn't mounted noexec", s.program.size>>20+1)
	case event.Step == "send":
		if sent, _ := io.Copy(s.ssh.input, s.program.reader()); sent < s.program.size {
			s.ssh.input.Close() // the host must not wait for the rest, and its output says why
		}
	case event.Step == "password" && s.Sudo:
		password, err := s.Terminal.sudoPassword(ctx, s.host, s.passwords)
		if err != nil {
			return err
		}
		s.passwords++
		s.send([]byte(password + "\n"))
	case event.Step == "ready":
		s.ordered.Store(ctx.Err() == nil)
		s.sendJSON(s.Order)
	case event.Invite && s.withdraw == nil:
		s.sendJSON(s.invite(ctx))
	case event.Say != "" && s.notices < mostNotices:
		s.notices++
		s.Say(s.host, wire.Text(event.Say))
	}
	return nil
}

func (s *session) invite(ctx context.Context) install.Invitation {
	// A call that was cut short might leave an invitation whose token nobody has.
	token, withdraw, err := s.Invite(context.WithoutCancel(ctx))
	if err != nil {
		return install.Invitation{Error: err.Error()}
	}
	s.withdraw = sync.OnceValue(withdraw)
	context.AfterFunc(ctx, func() { _ = s.withdraw() }) // at once, in case the user won't wait; run reports the error
	return install.Invitation{Token: token}
}

// send ignores errors: if the host has stopped reading, the end of its output says why.
func (s *session) send(data []byte) { _, _ = s.ssh.input.Write(data) }

func (s *session) sendJSON(message any) {
	line, _ := json.Marshal(message) // it holds only text and numbers
	s.send(append(line, '\n'))
}

// printable keeps a host from writing control characters to the user's terminal.
func printable(r *install.Report) *install.Report {
	r.Error = strings.ReplaceAll(r.Error, "\n", "; ")
	for _, text := range []*string{(*string)(&r.Result), &r.Node, &r.Owner, &r.Version, &r.Program, &r.Boot, &r.Error} {
		*text = wire.Text(*text)
	}
	return r
}

func (s *session) explainLogin(complaint string) error {
	remedy := fmt.Sprintf("see that `ssh %s true` works", s.host)
	switch {
	case strings.Contains(complaint, "Host key verification failed") && s.Terminal == nil:
		remedy = fmt.Sprintf("run `ssh %s` once to check its key, or run this on a terminal", s.host)
	case strings.Contains(complaint, "Permission denied") && s.Terminal == nil:
		remedy = fmt.Sprintf("run `ssh-copy-id %s`, or run this on a terminal to give a password", s.host)
	}
	return fmt.Errorf("can't log in (%s); %s", complaint, remedy)
}

func (s *session) explainStart(complaint string) error {
	if strings.Contains(complaint, "sudo") {
		return fmt.Errorf("sudo refused (%s); leave out --sudo for a node of the user's own, or log in as root", complaint)
	}
	return fmt.Errorf("the binary could not be copied and run there (%s); see that there is room, and that it was built with CGO_ENABLED=0", complaint)
}
