//go:build linux

package sandbox

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"slices"
	"syscall"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/sandbox/runner"
)

// A kit is a directory that the daemon writes and a runner's tasks only read.
const (
	kitPath     = "/run/lull" // where tasks find it, with namespaces
	programName = "lull"
	programCopy = runDir + "/" + programName // that all kits share
)

func (r *Runner) kitDir() string { return r.sandbox.path(r.dir + "/kit") }

func (r *Runner) kitAsSeen() string {
	if r.sandbox.tier == Basic {
		return r.kitDir()
	}
	return kitPath
}

func (l *layout) addKit(setup *runner.Setup) error {
	if !l.spec.Kit {
		return nil
	}
	l.skeleton.dir(kitPath)
	l.binds = append(l.binds, runner.Bind{Source: l.dir + "/kit", Target: kitPath})
	if err := makeDir(l.kitDir(), plainDirMode, owner{}); err != nil || !l.spec.Links {
		return err
	}
	for _, path := range l.spec.Covers {
		if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() || slices.ContainsFunc(l.own, func(own string) bool { return model.Within(path, own) }) {
			continue
		}
		if err := l.sandbox.copyProgram(); err != nil {
			return fmt.Errorf("copy lull into the sandbox: %w", err)
		}
		l.binds = append(l.binds, runner.Bind{Source: programCopy, Target: path})
	}
	setup.Links = l.dir + "/links"
	return listLinks(l.sandbox.path(setup.Links))
}

// listLinks makes a stand-in for runner.LinksDir. UCX, which MPICH talks through,
// uses only the interfaces that have a symlink there, and can do without their details.
func listLinks(dir string) error {
	links, err := net.Interfaces()
	err = errors.Join(err, makeDir(dir, plainDirMode, owner{}))
	for _, link := range links {
		err = errors.Join(err, os.Symlink("../../devices/virtual/net/"+link.Name, dir+"/"+link.Name))
	}
	return err
}

// Post puts a file in the kit, in one step, and returns the path by which tasks find it.
func (r *Runner) Post(name string, data []byte) (string, error) {
	draft := r.sandbox.path(r.dir + "/draft")
	if err := errors.Join(os.WriteFile(draft, data, 0o644), os.Chmod(draft, 0o644)); err != nil {
		return "", err
	}
	return r.kitAsSeen() + "/" + name, os.Rename(draft, r.kitDir()+"/"+name)
}

// Equip puts this program in the kit, under those names too, and returns the path
// by which tasks find the kit.
func (r *Runner) Equip(aliases ...string) (string, error) {
	if err := r.sandbox.copyProgram(); err != nil {
		return "", fmt.Errorf("copy lull into the sandbox: %w", err)
	}
	for _, name := range append([]string{programName}, aliases...) {
		if err := os.Link(r.sandbox.path(programCopy), r.kitDir()+"/"+name); err != nil && !errors.Is(err, fs.ErrExist) {
			return "", err
		}
	}
	return r.kitAsSeen(), nil
}

// copyProgram does so once. The installed file may be closed to guests, or
// replaced by another version.
func (s *Sandbox) copyProgram() error {
	s.copying.Lock()
	defer s.copying.Unlock()
	path := s.path(programCopy)
	if !exists(path) {
		// A fork would inherit the descriptor, and until its exec nobody could run the file.
		syscall.ForkLock.RLock()
		defer syscall.ForkLock.RUnlock()
		if err := copySelf(path); err != nil {
			_ = os.Remove(path) // it may not have been made
			return err
		}
	}
	return os.Chmod(path, 0o555)
}

func copySelf(path string) error {
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer self.Close()
	to, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, self)
	return errors.Join(err, to.Close())
}
