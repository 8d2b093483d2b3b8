//go:build linux

package sandbox

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/view"
)

// sharedMemoryDir is a file system of its own, which each task finds empty.
const sharedMemoryDir = "/dev/shm"

var temporaryDirs = []string{"/tmp", "/var/tmp"}

// homeCaches are the places in $HOME where tools keep what they can fetch or
// make again, under names that don't say so.
var homeCaches = []string{
	".cargo/.global-cache", ".cargo/.package-cache", ".cargo/git", ".cargo/registry", ".conda/pkgs", ".config/go/telemetry",
	".gradle", ".julia/compiled", ".m2/repository", ".npm", ".nuget", ".nv", ".triton", "go/pkg",
}

// isScratch reports whether a write to path may be thrown away.
func (s *scan) isScratch(path string, dir bool) bool {
	switch {
	case withinAny(path, s.spec.Workspace.Caches), model.Within(path, rescuedDir):
		return true
	case s.returned(path):
		return s.spec.Scratch != nil && s.spec.Scratch(path, dir)
	case s.isDelivered(path):
		return false
	}
	return s.inToolCache(path) || s.isTemporary(path)
}

// isTemporary is true of what a task has newly made in a temporary directory.
// A directory there that holds the user's files, or that they name, is theirs.
func (s *scan) isTemporary(path string) bool {
	for _, dir := range temporaryDirs {
		if rest, ok := strings.CutPrefix(path, dir+"/"); ok {
			name, _, _ := strings.Cut(rest, "/")
			top := join(dir, name)
			return !s.existed(top) && !s.named(top)
		}
	}
	return false
}

// inToolCache looks only at the names that path doesn't share with the working directory.
func (s *scan) inToolCache(path string) bool {
	ws := &s.spec.Workspace
	relative, _ := filepath.Rel(ws.Dir, path) // both are absolute
	if slices.ContainsFunc(strings.Split(relative, "/"), view.IsToolCache) {
		return true
	}
	return slices.ContainsFunc(homeCaches, func(name string) bool {
		cache := join(ws.Home, name)
		return model.Within(path, cache) && !model.Within(ws.Dir, cache)
	})
}

// named reports whether the command line names path, its directory or something
// below it, as in `cc -o ../bin/prog` or `cp a /tmp`. Its user then expects to
// find it, scratch or not. In a shell line only a path that climbs out of the
// working directory counts, since lines also make temporary files.
func (s *scan) named(path string) bool {
	dir := s.spec.Workspace.Dir
	relative, _ := filepath.Rel(dir, path) // both are absolute
	return slices.ContainsFunc(s.argv, func(arg string) bool {
		for _, word := range strings.FieldsFunc(arg, func(r rune) bool { return strings.ContainsRune(" \t\n=<>;&|()'\"", r) }) {
			if word = filepath.Clean(word); model.Within(word, relative) || word == filepath.Dir(relative) {
				return true
			}
		}
		if arg = arg[strings.IndexByte(arg, '=')+1:]; !filepath.IsAbs(arg) {
			arg = filepath.Join(dir, arg)
		}
		arg = filepath.Clean(arg)
		return model.Within(arg, path) || arg == filepath.Dir(path)
	})
}

// dropIfEmpty takes back a directory outside what is delivered, if it is the
// last change and so holds no others: a tool made it for its cache, or for state
// that it never wrote. An empty one in plain sight is the user's.
func (s *scan) dropIfEmpty(path string, empty bool) {
	n := len(s.changes)
	if n == 0 || s.changes[n-1].Entry.Path != path || s.returned(path) || s.existed(path) {
		return
	}
	if !empty || s.spec.Workspace.HiddenRoot(path) != "" {
		s.changes = s.changes[:n-1]
	}
}
