//go:build linux

package sandbox

import (
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/lullpool/lull/internal/core/model"
)

// A runner's tasks find their files in a Tree or in a view. This file hides which.

// input returns what tasks find at a path beneath their own writes, or nil. The path may be "".
func (r *Runner) input(path string) *node {
	if r.spec.View == nil {
		return r.spec.Tree.node(path)
	}
	if kind, covered := r.skeleton.paths[path]; covered && kind == fs.ModeDir {
		return &node{}
	} else if covered || path == "" {
		return nil
	}
	if e, exists := r.spec.View.Lookup(path); exists {
		return &node{entry: e}
	}
	return nil
}

// Has reports whether tasks find something at a path before they write it.
func (r *Runner) Has(path string) bool { return r.input(path) != nil }

// inputsIn returns the names in a directory of the inputs.
func (r *Runner) inputsIn(dir string) []string {
	n := r.input(dir)
	switch {
	case n == nil || n.kind() != model.Dir:
		return nil
	case r.spec.View != nil:
		return r.spec.View.Children(dir)
	}
	return n.children
}

// inputMode is the mode with which a task finds a directory. n is the input there, or nil.
func (r *Runner) inputMode(path string, n *node) uint32 {
	if r.spec.View == nil {
		return r.spec.Tree.dirMode(path)
	}
	if _, covered := r.skeleton.paths[path]; covered || n == nil {
		return dirMode(path)
	}
	return r.spec.View.Mode(path)
}

// eachInput visits the input files at and below path.
func (r *Runner) eachInput(path string, visit func(*model.Entry)) {
	if n := r.input(path); n != nil && n.kind() == model.File {
		visit(n.entry)
	}
	for _, name := range r.inputsIn(path) {
		r.eachInput(join(path, name), visit)
	}
}

// startOf returns the content of an input file, or as much of its start as has a known hash.
func (r *Runner) startOf(input *model.Entry) model.Blob {
	if r.spec.View == nil {
		return input.Content
	}
	return r.spec.View.Start(input.Path)
}

// openInput gives an input file's content.
func (r *Runner) openInput(input *model.Entry) (*os.File, error) {
	if r.spec.View == nil {
		return r.spec.Tree.open(input)
	}
	f, err := os.OpenFile(r.sandbox.path(r.dir), os.O_RDWR|unix.O_TMPFILE, 0o600)
	if err != nil {
		return nil, err
	}
	if err = r.spec.View.Copy(f, input.Path); err == nil {
		_, err = f.Seek(0, 0)
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}
