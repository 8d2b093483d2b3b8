package userfs

import (
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/lullpool/lull/internal/core/model"
)

// Route is where a path leads, and through which symbolic links.
type Route struct {
	Real    string
	Status  Status // zero if nothing is there, or if stopped
	Links   []model.Entry
	Stopped bool // by Resolve's stop
}

// Resolve follows p from the real directory dir as the kernel would. It goes no
// further than a missing name, or one for which stop (if not nil) is true, and
// joins the rest on as it is.
func Resolve(dir, p string, stop func(string) bool) (Route, error) {
	r := Route{Real: dir}
	if path.IsAbs(p) {
		r.Real = "/"
	}
	for rest := p; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		if name == "" || name == "." {
			continue
		}
		if name == ".." {
			r.Real, r.Status = Parent(r.Real), Status{}
			continue
		}
		next := Child(r.Real, name)
		if stop != nil && stop(next) {
			return Route{Real: path.Join(next, rest), Links: r.Links, Stopped: true}, nil
		}
		st, err := Lstat(next)
		if err != nil || !st.Exists() {
			return Route{Real: path.Join(next, rest), Links: r.Links}, err
		}
		if !st.IsLink() {
			r.Real, r.Status = next, st
			continue
		}
		target, err := Readlink(next)
		if err == nil && len(r.Links) == 40 {
			err = &fs.PathError{Op: "stat", Path: p, Err: unix.ELOOP}
		}
		if err != nil {
			return Route{Real: path.Join(next, rest), Links: r.Links}, err
		}
		r.Links = append(r.Links, model.Entry{Path: next, Kind: model.Symlink, Mode: 0o777, MTime: st.MTime, Target: target})
		if path.IsAbs(target) {
			r.Real = "/"
		}
		rest, r.Status = target+"/"+rest, Status{}
	}
	var err error
	if !r.Status.Exists() {
		r.Status, err = Lstat(r.Real)
	}
	return r, err
}

// WithRealPaths returns each of the daemon's own directories twice: as given, and as a real path.
func WithRealPaths(dirs []string) []string {
	var all []string
	for _, dir := range dirs {
		if !path.IsAbs(dir) {
			cwd, _ := os.Getwd()
			dir = cwd + "/" + dir
		}
		all = append(all, path.Clean(dir), realDir(dir))
	}
	return all
}

// realDir is on the way of every task's files, and most paths are real already, which the kernel can tell in one step.
func realDir(dir string) string {
	if dir == path.Clean(dir) {
		if fd, err := openNoLinks(dir, searchOnly); err == nil {
			_ = unix.Close(fd)
			return dir
		}
	}
	r, _ := Resolve("/", dir, nil) // what can't be resolved, no user can reach either
	return r.Real
}
