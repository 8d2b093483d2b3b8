// Package statedir owns a node's state directory: where it is, its socket and locks,
// writing its small files even on a full disk, and its reports of damage.
package statedir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/lullpool/lull/internal/statedir/locate"
)

// Dir is a node's state directory, as an absolute path.
type Dir string

// System belongs to the machine's daemon, which runs as root and serves all users.
const System Dir = locate.System

// Find returns LULL_DIR, else the system daemon's directory if there is one,
// else the user's own.
func Find() (Dir, error) {
	chosen, own := locate.Dir()
	if chosen == "" {
		return "", errors.New("there is nowhere to keep the node's state: HOME is not set; set it, or LULL_DIR")
	}
	dir, err := filepath.Abs(chosen)
	if err != nil || chosen != own && dir != own { // LULL_DIR may name the user's own, as in the packaged user unit
		return Dir(dir), err
	}
	return Dir(own).onThisMachine()
}

// Make creates the directory. Root's lets other users through to the socket;
// all else in it is private either way.
func (d Dir) Make() error {
	mode := os.FileMode(0o700)
	if os.Geteuid() == 0 {
		mode = 0o711
	}
	if err := makeAll(string(d), mode); err != nil {
		return fmt.Errorf("make the node's state directory: %w; choose another LULL_DIR", err)
	}
	return nil
}

// makeAll is os.MkdirAll, but the umask has no say.
func makeAll(dir string, mode os.FileMode) error {
	if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
		return os.MkdirAll(dir, mode) // says so if it is no directory
	}
	if err := makeAll(filepath.Dir(dir), mode); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, mode); err != nil {
		return err
	}
	return os.Chmod(dir, mode)
}

// Path returns the path of something in the directory.
func (d Dir) Path(name string) string { return filepath.Join(string(d), name) }

// Socket is where the daemon listens for its clients.
func (d Dir) Socket() string { return d.Path(socket) }

// Log is where a daemon in the background writes.
func (d Dir) Log() string { return d.Path("daemon.log") }

const socket = locate.Socket

// WithSocket calls f with a name for the socket that fits in a socket address,
// however long the directory's is.
func (d Dir) WithSocket(f func(name string) error) error {
	const longest = 103
	if len(d.Socket()) <= longest {
		return f(d.Socket())
	}
	dir, err := os.Open(string(d))
	if err != nil {
		return err
	}
	defer dir.Close()
	return f(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), socket))
}
