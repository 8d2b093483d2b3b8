//go:build linux

package sandbox

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/lullpool/lull/internal/core/model"
)

// Changes visits what the last task created, changed or deleted, in any order,
// leaving out scratch. A path whose kind changed has one entry, of its new kind.
func (r *Runner) Changes(visit func(Change) error) (err error) {
	r.files.Lock()
	switch {
	case r.closed.Load():
		err = errClosed
	case r.busy.Load():
		err = errors.New("the task has not been waited for")
	}
	found := &scan{}
	if err == nil && r.used {
		found = r.scanned()
		err = found.err
	}
	r.files.Unlock()
	if err != nil {
		return fmt.Errorf("collect the task's changes: %w", err)
	}
	for _, c := range found.changes {
		if err := visit(c); err != nil {
			return err
		}
	}
	return nil
}

// Fifos returns those that Changes has left out of the last task's, less any in scratch.
func (r *Runner) Fifos() []string {
	r.files.Lock()
	defer r.files.Unlock()
	if r.last == nil {
		return nil
	}
	return r.last.fifos
}

func (s *scan) returned(path string) bool { return withinAny(path, s.spec.Workspace.Returns) }

// isDelivered reports whether anything at or below path is delivered to the user.
func (s *scan) isDelivered(path string) bool {
	return slices.ContainsFunc(s.spec.Workspace.Returns, func(dir string) bool {
		return model.Within(path, dir) || model.Within(dir, path)
	})
}

// report files a change as the task's work or as scratch.
func (s *scan) report(c Change) {
	path := c.Entry.Path
	input := s.input(path)
	dir := c.Entry.Kind == model.Dir || c.Entry.Kind == model.Deleted && input != nil && input.kind() == model.Dir
	switch {
	case s.isScratch(path, dir):
		if c.Entry.Kind != model.Deleted {
			s.scratch = append(s.scratch, c)
		}
	case dir && !s.returned(path) && s.wasDir(path) && (input == nil || input.entry == nil):
		// It only stands in for a directory of the user's, so its mode means nothing.
	case s.onlyRestated(c, input):
	default:
		s.changes = append(s.changes, c)
	}
}

// reportDeleted covers the inputs at and below path. It names only what was
// shipped, since a parent that the manifest leaves out holds more at home.
func (s *scan) reportDeleted(path string) {
	n := s.input(path)
	if n == nil {
		return
	}
	if n.entry != nil {
		s.report(Change{Entry: model.Entry{Path: path, Kind: model.Deleted}})
		if s.returned(path) || !s.isDelivered(path) {
			return
		}
	}
	for _, name := range s.inputsIn(path) {
		s.reportDeleted(join(path, name))
	}
}

// reportMoved covers the inputs at and below from, which now lie at path.
func (s *scan) reportMoved(path, from string) {
	n := s.input(from)
	if n == nil { // it could not be had from the origin, which the view reports
		return
	} else if n.kind() == model.Dir {
		if s.reportDir(path, s.inputMode(from, n), 0) {
			s.compare(path, from, nil)
		}
		return
	}
	e := *n.entry
	e.Path, e.Content.Data = path, nil
	if e.Version != 0 { // no one has stored it
		e.Content.Hash = model.Hash{}
	}
	s.reportInput(e, n.entry)
}

// reportInput covers a file or symlink e with the content of input.
func (s *scan) reportInput(e model.Entry, input *model.Entry) {
	if old := s.input(e.Path); old != nil && old.entry != nil && old.kind() == e.Kind && old.entry.Target == e.Target &&
		(e.Kind == model.Symlink || old.entry.Version == e.Version && (e.Version != 0 || old.entry.Content.Hash == e.Content.Hash)) &&
		old.entry.Mode&0o777 == e.Mode&0o777 && old.entry.MTime == e.MTime {
		return // moved back, say
	}
	c := Change{Entry: e}
	if e.Kind == model.File {
		c.Open = func() (*os.File, error) { return s.openInput(input) }
	}
	s.report(c)
}

// reportDir covers a directory itself, and says whether what is in it matters.
func (s *scan) reportDir(path string, mode uint32, mtime int64) bool {
	existed := s.wasDir(path)
	if !existed || mode&0o1777 != s.inputMode(path, s.input(path))&0o1777 {
		s.report(Change{Entry: model.Entry{Path: path, Kind: model.Dir, Mode: mode & 0o1777, MTime: mtime}})
	}
	return existed || s.thorough || !s.isScratch(path, true)
}

// compare covers a directory that took the place of path. It shows the inputs
// of from, if any, under the entries in covered.
func (s *scan) compare(path, from string, covered map[string]bool) {
	for _, name := range s.inputsIn(from) {
		if !covered[name] {
			s.reportMoved(join(path, name), join(from, name))
		}
	}
	for _, name := range s.inputsIn(path) {
		if !covered[name] && (from == "" || s.input(join(from, name)) == nil) {
			s.spoiled = true
			s.reportDeleted(join(path, name))
		}
	}
}
