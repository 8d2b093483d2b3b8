//go:build linux

package sandbox

import (
	"bytes"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/zeebo/blake3"
	"golang.org/x/sys/unix"

	"github.com/lullpool/lull/internal/core/model"
)

// rescue finds inputs that the task moved into scratch, and counts those files
// among its changes. Throwing them away would carry out half of the move.
func (s *scan) rescue() {
	lost := s.lostInputs()
	if lost.sizes == nil {
		return
	}
	seen := map[string]bool{}
	for _, c := range s.allScratch() {
		if !seen[c.Entry.Path] && lost.mayBeIn(c) {
			seen[c.Entry.Path] = true
			if was := strings.TrimPrefix(c.Entry.Path, rescuedDir); was != c.Entry.Path && s.restoredPath(model.Entry{Path: was}) == c.Entry.Path {
				c.Entry.Path = was
			}
			s.changes = append(s.changes, c)
		}
	}
}

// allScratch lists what the task left in scratch, /dev/shm and its --cache directories.
func (s *scan) allScratch() []Change {
	found := s.scratch
	if slices.ContainsFunc(found, func(c Change) bool { return c.Entry.Kind == model.Dir }) {
		again := s.newScan()
		again.thorough, again.unlocked = true, s.unlocked
		again.visit("/", "/", false)
		found = again.scratch
	}
	if s.sharedMemory() > 0 {
		found = append(found, writtenSince(s.began, "/proc/self/fd/"+strconv.Itoa(int(s.shm.Fd())), sharedMemoryDir)...)
	}
	for _, path := range s.spec.Workspace.Caches {
		if dir, err := s.sandbox.cache(s.spec.User, path); err == nil {
			found = append(found, writtenSince(s.began, s.sandbox.path(dir), path)...)
		}
	}
	return found
}

// writtenSince lists the files in the host's directory dir that were put there
// after a time, under the path that the task knows dir by. Other guests of the
// same user may be changing it, so nothing is opened but through an os.Root.
func writtenSince(since time.Time, dir, seenAs string) (found []Change) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil
	}
	defer root.Close()
	since = since.Add(-time.Second) // file systems read a coarser clock
	_ = fs.WalkDir(root.FS(), ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil || !d.Type().IsRegular() {
			return nil //nolint:nilerr // what has vanished or is closed can't be rescued, but the rest can
		}
		if info, err := d.Info(); err == nil && changeTime(info).After(since) {
			e := model.Entry{Path: join(seenAs, name), Mode: uint32(info.Mode().Perm()), MTime: info.ModTime().UnixNano()}
			e.Content.Size = info.Size()
			found = append(found, Change{Entry: e, Open: func() (*os.File, error) { return openIn(dir, name) }})
		}
		return nil
	})
	return found
}

func changeTime(info fs.FileInfo) time.Time {
	return time.Unix(info.Sys().(*syscall.Stat_t).Ctim.Unix())
}

func openIn(dir, name string) (*os.File, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return root.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0) // it may be a FIFO by now
}

// losses are the inputs that a task deleted or overwrote.
type losses struct {
	*scan
	sizes map[int64][]int64 // for each size of a lost file, how much of its start has a known hash
	// places has, for each lost content, the files that now stand where it did; nil for a deletion.
	places   map[model.Hash][]*Change
	deleted  map[string]bool // by name
	replaced map[string]bool // likewise
}

func (s *scan) lostInputs() losses {
	l := losses{scan: s}
	for i, c := range s.changes {
		n := s.input(c.Entry.Path)
		if n == nil || n.kind() == model.Dir && c.Entry.Kind == model.Dir {
			continue
		}
		if l.sizes == nil {
			l.sizes, l.places = map[int64][]int64{}, map[model.Hash][]*Change{}
			l.deleted, l.replaced = map[string]bool{}, map[string]bool{}
		}
		if n.kind() == model.File && c.Entry.Kind == model.File {
			l.add(n.entry, &s.changes[i], l.replaced)
			continue
		}
		s.eachInput(c.Entry.Path, func(e *model.Entry) { l.add(e, nil, l.deleted) })
	}
	return l
}

func (l losses) add(input *model.Entry, now *Change, names map[string]bool) {
	if size, start := input.Content.Size, l.startOf(input); start.Size > 0 { // what a task has not read, it can't have copied
		if !slices.Contains(l.sizes[size], start.Size) {
			l.sizes[size] = append(l.sizes[size], start.Size)
		}
		l.places[start.Hash] = append(l.places[start.Hash], now)
		names[filepath.Base(input.Path)] = true
	}
}

// mayBeIn reports whether a scratch file holds a lost input. A copy does. Outside
// caches so may a file named after a deleted one, and an archive.
func (l losses) mayBeIn(c Change) bool {
	if c.Entry.Kind != model.File || c.Entry.Content.Size == 0 {
		return false
	} else if c.Entry.Version != 0 { // it has come with its directory, unread
		return true
	}
	size := c.Entry.Content.Size
	for _, start := range l.sizes[size] {
		hash := hashOfStart(&c, start)
		// An input that was only touched or added to is still there.
		gone := func(now *Change) bool {
			if now == nil || start == size {
				return now == nil || hashOfStart(now, size) != hash
			}
			return hashOfStart(now, size) != hashOfStart(&c, size)
		}
		if slices.ContainsFunc(l.places[hash], gone) {
			return true
		}
	}
	if l.inToolCache(c.Entry.Path) {
		return false
	}
	name := filepath.Base(c.Entry.Path)
	stem := strings.TrimSuffix(name, filepath.Ext(name))
	if withinAny(c.Entry.Path, l.spec.Workspace.Caches) { // full of archives
		return (l.deleted[stem] || l.replaced[stem]) && isArchive(c)
	}
	return l.deleted[name] || l.deleted[stem] || (len(l.deleted) > 0 || l.replaced[stem] || !l.returned(c.Entry.Path)) && isArchive(c)
}

// hashOfStart hashes a file's first n bytes. It is zero if they can't be read.
func hashOfStart(c *Change, n int64) (hash model.Hash) {
	if known := c.Entry.Content; known.Hash != hash && known.Size == n {
		return known.Hash
	}
	f, err := c.Open()
	if err != nil {
		return hash
	}
	defer f.Close()
	hasher := blake3.New()
	if _, err := io.CopyN(hasher, f, n); err == nil {
		hasher.Sum(hash[:0])
	}
	return hash
}

// isArchive knows gzip, bzip2, xz, zstd, zip and tar files by their first bytes.
func isArchive(c Change) bool {
	f, err := c.Open()
	if err != nil {
		return false
	}
	defer f.Close()
	start, _ := io.ReadAll(io.LimitReader(f, 512))
	return len(start) > 257 && bytes.HasPrefix(start[257:], []byte("ustar")) ||
		slices.ContainsFunc([]string{"\x1f\x8b", "BZh", "\xfd7zXZ", "\x28\xb5\x2f\xfd", "PK\x03\x04"}, func(magic string) bool {
			return bytes.HasPrefix(start, []byte(magic))
		})
}
