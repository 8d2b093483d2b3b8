package install

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lullpool/lull/internal/atomicfile"
	"github.com/lullpool/lull/internal/statedir"
	"github.com/lullpool/lull/packaging/systemd"
)

const (
	unitName = "lull.service"
	// unitMark begins a unit that Lull may write again.
	unitMark = "# Written by lull add, which will write it again. Make changes with `systemctl edit`.\n"
)

var errForeignUnit = errors.New("it has a unit of its own, for another lull")

// unit is the node's lull.service. It is first tried from systemd's runtime directory, which no
// reboot keeps and no other machine shares, and written for good only when the node has joined.
type unit struct {
	kind    string
	manager string // --system or --user
	text    string // empty if the file is the package's or the admin's
	trial   string // its path until then, if it needs one
	path    string
	enabled bool // for good, already
}

// tryUnit lets systemd run the node until the next boot, or says why it can't.
func (i *installer) tryUnit(ctx context.Context) (*unit, error) {
	if !exists("/run/systemd/system") {
		return nil, errors.New("it doesn't run systemd")
	}
	if err := i.checkPaths(); err != nil {
		return nil, err
	}
	u := &unit{kind: bySystemUnit, manager: "--system", text: i.unitText(),
		trial: "/run/systemd/system/" + unitName, path: "/etc/systemd/system/" + unitName}
	if n := i.node; !n.system() {
		if !slices.Contains(statedir.DefaultsOf(n.home, strconv.Itoa(os.Geteuid())), n.dir) {
			return nil, errors.New("the user unit is only for the default state directory")
		}
		runtime, err := i.linger(ctx)
		if err != nil {
			return nil, err
		}
		u.kind, u.manager = byUserUnit, "--user"
		u.trial, u.path = filepath.Join(runtime, "systemd/user", unitName), filepath.Join(n.home, ".config/systemd/user", unitName)
	}
	switch present, err := os.ReadFile(u.path); {
	case errors.Is(err, fs.ErrNotExist) && i.program != packaged:
		if err := i.create(u.trial, strings.NewReader(u.text), 0o644); err != nil {
			return nil, err
		}
	case err == nil && strings.HasPrefix(string(present), unitMark):
		u.trial = ""
	case err == nil && len(present) == 0:
		return nil, errors.New("its " + unitName + " is masked")
	case err == nil && !strings.Contains(strings.ReplaceAll(string(present), "%h", i.node.home), i.program):
		return nil, fmt.Errorf("%w; have %s run %s, or delete it", errForeignUnit, u.path, i.program)
	default:
		u.text, u.trial = "", ""
	}
	// The first of these to be noted is the last to be done, when the trial's file has gone.
	i.undo = slices.Insert(i.undo, 0, func() error {
		_, _ = u.control(context.Background(), "daemon-reload") // a user's manager may have stopped
		return nil
	})
	if _, err := u.control(ctx, "daemon-reload"); err != nil {
		return nil, err
	}
	if _, err := u.control(ctx, "is-active", unitName); err != nil {
		i.node.supervisor = u
	}
	state, _ := u.control(ctx, "is-enabled", unitName) // it fails for each state but the enabled ones
	if u.enabled = state == "enabled"; u.enabled {
		return u, nil
	}
	if _, err := u.control(ctx, "enable", "--runtime", unitName); err != nil {
		return nil, err
	}
	i.undo = append(i.undo, func() error {
		_, err := u.control(context.Background(), "disable", "--runtime", unitName)
		return err
	})
	return u, nil
}

// unitText is the packaged unit, for the node's program.
func (i *installer) unitText() string {
	text := systemd.User
	if i.node.system() {
		text = systemd.System
	}
	text = strings.ReplaceAll(text, "="+packaged, `="`+i.program+`"`)
	if i.node.sharedHome() { // all the machines that share the home read this unit
		text = strings.Replace(text, "[Unit]\n", "[Unit]\nConditionPathExists="+i.program+"\n", 1)
	}
	return unitMark + text
}

// linger has the user's service manager run from boot, and returns its runtime directory.
// Without that, it would stop the node when this login ends.
func (i *installer) linger(ctx context.Context) (runtime string, err error) {
	uid := strconv.Itoa(os.Geteuid())
	if state, _ := output(ctx, "", "loginctl", "show-user", uid, "--property=Linger"); strings.TrimSpace(state) != "Linger=yes" {
		if _, err := output(ctx, "", "loginctl", "--no-ask-password", "enable-linger", uid); err != nil {
			return "", fmt.Errorf("%w, which --sudo would not need", err)
		}
		i.undo = append(i.undo, func() error {
			_, err := output(context.Background(), "", "loginctl", "--no-ask-password", "disable-linger", uid)
			return err
		})
	}
	// A login that PAM didn't register has no manager until now.
	runtime = "/run/user/" + uid
	for began := time.Now(); !exists(filepath.Join(runtime, "systemd/private")); time.Sleep(50 * time.Millisecond) {
		if ctx.Err() != nil || time.Since(began) > askPatience {
			return "", errors.New("the user's service manager has not started")
		}
	}
	return runtime, os.Setenv("XDG_RUNTIME_DIR", runtime)
}

// keep makes the unit outlast a reboot.
func (u *unit) keep(ctx context.Context) error {
	if u.text != "" {
		if err := os.MkdirAll(filepath.Dir(u.path), 0o755); err != nil {
			return err
		}
		if err := atomicfile.Write(u.path, []byte(u.text), 0o644); err != nil {
			return err
		}
	}
	if !u.enabled {
		if _, err := u.control(ctx, "disable", "--runtime", "--no-reload", unitName); err != nil {
			return err
		}
	}
	if u.trial != "" {
		if err := os.Remove(u.trial); err != nil {
			return err
		}
	}
	if _, err := u.control(ctx, "daemon-reload"); err != nil {
		return err
	}
	if u.enabled {
		return nil
	}
	_, err := u.control(ctx, "enable", unitName)
	if err != nil { // another machine with the same home may have just made the link
		_, err = u.control(ctx, "enable", unitName)
	}
	return err
}

// stop leaves the unit idle, and forgets that it failed.
func (u *unit) stop() error {
	_, err := u.control(context.Background(), "stop", unitName)
	_, _ = u.control(context.Background(), "reset-failed", unitName) // it fails if there is nothing to forget
	return err
}

func (u *unit) control(ctx context.Context, args ...string) (string, error) {
	said, err := output(ctx, "", append([]string{"systemctl", u.manager}, args...)...)
	return strings.TrimSpace(said), err
}
