// Package locate chooses a node's state directory. It is apart from statedir so that package early can import it.
package locate

import (
	"os"
	"path"
)

const (
	// System belongs to the machine's daemon, which runs as root and serves all users.
	System = "/var/lib/lull"
	// Socket is the name of the one in a state directory.
	Socket = "lull.sock"
)

// Dir returns LULL_DIR, which may be relative; else the system daemon's directory if there is one; else the user's own,
// which is "" if there is no HOME. It returns the user's own beside that.
func Dir() (chosen, own string) {
	if state := os.Getenv("XDG_STATE_HOME"); path.IsAbs(state) {
		own = path.Join(state, "lull")
	} else if home, err := os.UserHomeDir(); err == nil {
		own = path.Join(home, ".local", "state", "lull")
	}
	if given := os.Getenv("LULL_DIR"); given != "" {
		return given, own
	}
	if exists(path.Join(System, Socket)) || os.Geteuid() == 0 && exists(System) { // only root can start it when it is down
		return System, own
	}
	return own, own
}

func exists(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}
