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

	"github.com/lullpool/lull/internal/atomicfile"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/sandbox/runner"
	"github.com/lullpool/lull/internal/statedir"
)

// The tools mount is a directory that the daemon writes and a runner's tasks only read.
const (
	programName = "lull"
	programCopy = runDir + "/" + programName // shared by all tools mounts
)

func (r *Runner) toolsDir() string { return r.sandbox.path(r.dir + "/tools") }

func (r *Runner) toolsAsSeen() string {
	if r.sandbox.tier == Basic {
		return r.toolsDir()
	}
	return model.ToolsDir
}

func (l *layout) addTools(setup *runner.Setup) error {
	if !l.spec.Tools {
		return nil
	}
	l.skeleton.dir(model.ToolsDir)
	l.binds = append(l.binds, runner.Bind{Source: l.dir + "/tools", Target: model.ToolsDir})
	if exists(hostsFile) && !l.touched(hostsFile) {
		l.binds = append(l.binds, runner.Bind{Source: l.dir + "/hosts", Target: hostsFile})
	}
	if err := errors.Join(l.writeHosts(nil), makeDir(l.toolsDir(), plainDirMode, owner{})); err != nil || !l.spec.Links {
		return err
	}
	for _, path := range l.spec.Covers {
		if !l.hasFile(path) || slices.ContainsFunc(l.own, func(own string) bool { return model.Within(path, own) }) {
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
	for _, link := range append(links, net.Interface{Name: model.GuestInterface}) { // which of them are there is not yet known
		err = errors.Join(err, os.Symlink("../../devices/virtual/net/"+link.Name, dir+"/"+link.Name))
	}
	return err
}

// WriteTool puts a file in the tools mount, atomically, and returns the path by which tasks find it.
// atomicfile.Write would wait for the disk, and so delay the start of every rank.
func (r *Runner) WriteTool(name string, data []byte) (string, error) {
	draft := r.sandbox.path(r.dir + "/draft")
	if err := errors.Join(os.WriteFile(draft, data, 0o644), os.Chmod(draft, 0o644)); err != nil {
		return "", err
	}
	return r.toolsAsSeen() + "/" + name, atomicfile.Move(draft, r.toolsDir()+"/"+name)
}

// ListenInTools opens a socket in the tools mount, under the name that a node's has in its state directory.
func (r *Runner) ListenInTools() (listener *net.UnixListener, err error) {
	dir := statedir.Dir(r.toolsDir())
	_ = os.Remove(dir.Socket()) // the last task's
	err = dir.WithSocket(func(name string) (err error) {
		listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: name})
		return err
	})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false) // by then the name may mean something else
	if err := errors.Join(os.Chmod(dir.Socket(), 0o600), r.give(dir.Socket())); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// InstallProgram puts this program in the tools mount, also under those names, and returns the path by which
// tasks find the mount.
func (r *Runner) InstallProgram(aliases ...string) (string, error) {
	if err := r.sandbox.copyProgram(); err != nil {
		return "", fmt.Errorf("copy lull into the sandbox: %w", err)
	}
	for _, name := range append([]string{programName}, aliases...) {
		if err := os.Link(r.sandbox.path(programCopy), r.toolsDir()+"/"+name); err != nil && !errors.Is(err, fs.ErrExist) {
			return "", err
		}
	}
	return r.toolsAsSeen(), nil
}

// copyProgram copies this program into the state directory, once. The installed file may be closed to guests, or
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
