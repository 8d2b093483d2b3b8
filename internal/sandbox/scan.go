//go:build linux

package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/manifest"
	"github.com/lullpool/lull/internal/sandbox/runner"
)

// Past these, a fresh layer is cheaper than undoing a task or looking again.
const (
	maxRemovals = 64
	maxKeptDirs = 32
)

// maxScanned bounds the memory of a scan. It has room for the most inputs, the most changes, and as much scratch.
const maxScanned = 3_000_000

// scan is one walk over the upper layer, or in the basic tier over the copy.
// It finds both what a task changed and how to undo that.
type scan struct {
	*Runner
	root     string
	copied   bool
	thorough bool
	buf      []byte
	dirs     int
	paths    int
	asked    string // of input, last
	answer   *node
	listings map[string]listing // if not nil, what it may reuse, and add to
	// If not nil, the task will go on, and these are the modes to give back.
	unlocked map[string]uint32

	opened    map[string]runner.Opened
	allOpened bool

	changes []Change
	scratch []Change // of a new directory there, only the directory unless the scan is thorough
	fifos   []string // that are no scratch
	err     error

	spoiled bool // remove and touch won't give a clean state
	remove  []string
	touch   []runner.Touch
}

// scanned walks the last task's files, once. It needs r.files.
func (r *Runner) scanned() *scan {
	if r.last == nil {
		r.last = r.newScan()
		if !r.last.copied {
			r.last.listings = r.listings
		}
		r.last.walk()
	}
	return r.last
}

func (r *Runner) newScan() *scan {
	return &scan{Runner: r, root: r.writtenRoot(), copied: r.sandbox.tier == Basic, buf: r.scanBuf[:]}
}

func (s *scan) walk() {
	s.opened, s.allOpened = s.page.Opened()
	s.visit("/", "/", false)
	s.rescue()
	if s.err != nil || !s.copied && (len(s.remove) > maxRemovals || s.dirs > maxKeptDirs) {
		s.spoiled = true
	}
	if s.copied && !s.spoiled {
		s.checkSkeleton()
	}
}

// checkSkeleton stands in for the whiteouts that a copy doesn't have.
func (s *scan) checkSkeleton() {
	for path := range s.skeleton.paths {
		var st unix.Stat_t
		if unix.Lstat(s.root+path, &st) != nil {
			s.spoiled = true
		}
	}
}

// input remembers its last answer, since each path is asked about many times in a row.
func (s *scan) input(path string) *node {
	if path != s.asked {
		s.asked, s.answer = path, s.Runner.input(path)
	}
	return s.answer
}

func (s *scan) existed(path string) bool {
	_, ok := s.skeleton.paths[path]
	return ok || s.input(path) != nil
}

func (s *scan) wasDir(path string) bool {
	if n := s.input(path); n != nil {
		return n.kind() == model.Dir
	}
	return s.skeleton.paths[path] == fs.ModeDir
}

// fail notes an error, which matters only where results could be lost.
func (s *scan) fail(op, path string, err error) {
	s.spoiled = true
	if s.err == nil && !s.isScratch(path, false) {
		s.err = pathError(op, path, err)
		if errors.Is(err, unix.ENAMETOOLONG) { // a whole one would crowd out the cause
			s.err = fmt.Errorf("path %.80q... is too long, at %d bytes; pack such files into an archive", path, len(path))
		}
	}
}

// visit looks at one path. from is the path in the inputs that it covers, or
// "" if none; fresh says that its parent is new.
func (s *scan) visit(path, from string, fresh bool) {
	var st unix.Stat_t
	if err := unix.Lstat(s.root+path, &st); err != nil {
		s.fail("stat", path, err)
		return
	}
	kind, existed := st.Mode&unix.S_IFMT, s.existed(path)
	switch {
	case !existed && !fresh:
		s.remove = append(s.remove, path)
	case existed && s.copied && kind != unix.S_IFDIR && s.stamps[path] == stampOf(&st):
		return
	case existed && (kind != unix.S_IFDIR || !s.wasDir(path)):
		s.spoiled = true
	}
	if n := s.input(path); n != nil && kind == unix.S_IFREG && !s.returned(path) && s.isDelivered(path) {
		s.compare(path, "", nil) // a file replaced a parent of the working directory
	}
	e := model.Entry{Path: path, Mode: st.Mode & 0o777, MTime: st.Mtim.Nano()}
	switch kind {
	case unix.S_IFDIR:
		if s.reportDir(path, st.Mode, e.MTime) {
			s.visitDir(path, from, &st)
		}
	case unix.S_IFREG:
		e.Content.Size = st.Size
		s.visitFile(e, from)
	case unix.S_IFLNK:
		target, err := os.Readlink(s.root + path)
		if err != nil {
			s.fail("read", path, errors.Unwrap(err))
			return
		}
		e.Kind, e.Target = model.Symlink, target
		s.reportInput(e, nil)
	default: // a whiteout, or something that can't go home
		if kind == unix.S_IFIFO && !s.isScratch(path, false) && (s.returned(path) || s.spec.Workspace.HiddenRoot(path) == "") {
			s.fifos = append(s.fifos, path)
		}
		s.reportDeleted(path)
	}
}

func (s *scan) visitFile(e model.Entry, from string) {
	at := s.root + e.Path
	if s.sandbox.tier == System && s.spec.Tree != nil {
		if _, stub := s.attr(at, "metacopy"); stub { // renamed or chmodded: the data stayed below
			input := s.input(s.redirect(at, from))
			if input == nil || input.kind() != model.File {
				s.fail("find the content of", e.Path, unix.ENOENT)
				return
			}
			e.Content.Hash = input.entry.Content.Hash
			s.reportInput(e, input.entry)
			return
		}
	}
	e.Writing = s.writing(e)
	s.report(Change{Entry: e, Open: func() (*os.File, error) { return s.openOutput(at) }})
}

// writing says how the task wrote a file. It has only added to one that the runner marked while it was as given, and that still has its mark.
func (s *scan) writing(e model.Entry) model.Writing {
	given, restored := manifest.Lookup(s.resumed)(e.Path)
	if !restored {
		if n := s.input(e.Path); n != nil && n.entry != nil {
			given = *n.entry
		}
		given.Writing = model.Appended
	}
	o, opened := s.opened[e.Path]
	switch {
	case restored && e.Content.Size == given.Content.Size && e.MTime == given.MTime: // this attempt has left it alone
		return given.Writing
	case !opened && !s.allOpened:
		return model.Unsure
	case !opened:
		return model.Rewritten
	case !o.Appended && e.Content.Size != o.Size && o.Size == 0: // else it may have gone to the end, as Fortran does
		return model.Rewritten
	case o.Size != given.Content.Size, o.Made != (given.Path == ""), !o.Made && o.MTime != given.MTime:
		return model.Rewritten
	}
	f, err := s.openOutput(s.root + e.Path)
	if err != nil { // so will reading it
		return model.Unsure
	}
	defer f.Close()
	switch intact, sure := o.Intact(int(f.Fd())); {
	case sure && !intact, given.Writing == model.Rewritten:
		return model.Rewritten
	case !sure:
		return model.Unsure
	case given.Writing == model.Appended && (o.Seeks || !o.Appended) && e.Content.Size != o.Size:
		return model.InPlace
	}
	return given.Writing
}

func (s *scan) visitDir(path, from string, st *unix.Stat_t) {
	at, wasDir := s.root+path, s.wasDir(path)
	if st.Mode&0o500 != 0o500 {
		s.spoiled = true
		s.unlock(at, 0o700) // if it fails, so will the listing
	}
	found, err := s.read(at, st, wasDir)
	switch {
	case s.copied:
		from = ""
	case found.moved:
		s.spoiled = s.spoiled || wasDir
		from = s.redirect(at, from)
		if s.opaque(at) {
			from = ""
		}
	}
	if wasDir {
		s.dirs++
		if found.foreign || st.Mode&0o7777 != s.inputMode(path, s.input(path)) {
			s.spoiled = true
		}
		if n := s.input(path); n != nil && n.entry != nil && n.entry.MTime != st.Mtim.Nano() {
			s.touch = append(s.touch, runner.Touch{Path: path, MTime: n.entry.MTime})
		}
	}
	if err != nil {
		s.fail("list", path, err)
		return
	}
	names := found.names
	var covered map[string]bool
	if from != path {
		covered = make(map[string]bool, len(names))
	}
	for _, name := range names {
		if covered != nil {
			covered[name] = true
		}
		below := ""
		if from != "" {
			below = join(from, name)
		}
		s.visit(join(path, name), below, !wasDir)
	}
	if from != path {
		s.compare(path, from, covered)
	}
	s.dropIfEmpty(path, len(names) == 0)
}

func (s *scan) attr(at, name string) (string, bool) {
	n, err := unix.Lgetxattr(at, s.sandbox.overlayAttr(name), s.buf)
	return string(s.buf[:max(n, 0)]), err == nil
}

func (s *scan) opaque(at string) bool {
	value, _ := s.attr(at, "opaque")
	return value == "y"
}

// redirect follows a rename. The result is only ever looked up in the manifest.
func (s *scan) redirect(at, from string) string {
	switch to, ok := s.attr(at, "redirect"); {
	case !ok || s.sandbox.tier != System:
		return from
	case filepath.IsAbs(to):
		return to
	case from == "":
		return ""
	default:
		return join(filepath.Dir(from), to)
	}
}
