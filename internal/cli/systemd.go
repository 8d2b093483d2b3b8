package cli

import (
	"context"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"github.com/lullpool/lull/internal/statedir"
)

// unit is a lull.service from packaging/systemd, as the flag that selects its manager.
type unit string

const (
	noUnit     unit = ""
	systemUnit unit = "--system"
	userUnit   unit = "--user"
)

// unitOf returns the unit that would run the node in dir, if this user may start it.
func unitOf(dir statedir.Dir) unit {
	if _, err := os.Stat("/run/systemd/system"); err != nil {
		return noUnit
	}
	switch {
	case dir == statedir.System && os.Geteuid() == 0:
		return systemUnit
	case slices.Contains(statedir.DefaultsOf(os.Getenv("HOME"), strconv.Itoa(os.Geteuid())), dir):
		return userUnit
	}
	return noUnit
}

// is says whether the unit is "enabled", or "active".
func (u unit) is(ctx context.Context, state string) bool {
	return u != noUnit && u.command(ctx, "is-"+state).Run() == nil
}

// start returns when the node is up. If the unit fails, the caller starts a daemon
// itself, since new flags or a new invitation may be what the node needs.
func (u unit) start(ctx context.Context) {
	// To systemd, the last daemon may still be running.
	if said, err := u.command(ctx, "restart").CombinedOutput(); err != nil {
		notice("starting the node without systemd, which failed (%v): %s", err, strings.Join(strings.Fields(string(said)), " "))
	}
}

func (u unit) command(ctx context.Context, verb string) *exec.Cmd {
	return exec.CommandContext(ctx, "systemctl", string(u), verb, "lull.service")
}

// readiness returns a function that tells systemd, if that is waiting, that the node is up.
// It takes the address out of the environment, since it isn't for the daemon's children.
func readiness() func() error {
	const variable = "NOTIFY_SOCKET"
	address := os.Getenv(variable)
	os.Unsetenv(variable)
	return func() error {
		if address == "" {
			return nil
		}
		conn, err := net.Dial("unixgram", address)
		if err != nil {
			return err
		}
		defer conn.Close()
		_, err = conn.Write([]byte("READY=1"))
		return err
	}
}
