package export

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/userfs"
	"github.com/lullpool/lull/internal/files/viewrpc"
	"github.com/lullpool/lull/internal/wire/filespb"
)

// smallDir is the most entries that are all given stats unasked. That costs less than another round trip.
const smallDir = 256

// listing is a directory that is being answered for.
type listing struct {
	*look
	at     place
	file   *os.File // nil unless it can be listed
	answer *filespb.DirAnswer
	names  []string // that the host may see, once it has been listed
}

// dir answers for one directory. checking says that the host wants no more than it asks for.
func (l *look) dir(q *filespb.DirQuery, checking bool) (*filespb.DirAnswer, error) {
	d := listing{look: l, at: l.place(string(q.GetPath())), answer: &filespb.DirAnswer{Path: q.GetPath(), Stamp: 1}}
	err := d.open()
	if d.file != nil {
		defer d.file.Close()
	}
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", d.at.path, userfs.Cause(err))
	}
	fresh := d.answer.Stamp != q.GetStamp()
	d.answer.Listed = fresh && d.file != nil || d.answer.Access == filespb.Access_ABSENT
	if d.file != nil && (fresh || q.GetAll()) {
		if err := d.list(fresh); err != nil {
			return nil, fmt.Errorf("list %s: %w", d.at.path, userfs.Cause(err))
		}
	}
	var names []string
	if q.GetAll() || len(d.names) <= smallDir && (!checking || q.GetStamp() == 0) {
		names = d.names
	}
	listed := len(names)
	for _, name := range q.GetNames() {
		l.noteShown(userfs.Child(d.at.path, string(name)))
		if _, has := slices.BinarySearch(names[:listed], string(name)); !has {
			names = append(names, string(name))
		}
	}
	return d.answer, d.stats(names, q.GetDigest())
}

// open says whether the host may have a listing, and stamps that.
func (d *listing) open() (err error) {
	at, a := &d.at, d.answer
	switch {
	case !at.visible():
		a.Access = filespb.Access_ABSENT
		return at.err
	case at.access == filespb.Access_BEYOND:
		a.Access = filespb.Access_BEYOND
	default:
		d.file, err = userfs.Open(at.real, unix.O_RDONLY|unix.O_DIRECTORY)
	}
	a.ReadOnly = at.real != at.path || userfs.Access(at.real, unix.W_OK) != nil
	switch {
	case errors.Is(err, fs.ErrPermission):
		a.Access = filespb.Access_UNREADABLE
	case userfs.Gone(err):
		a.Access, at.status = filespb.Access_ABSENT, userfs.Status{}
	case err != nil:
		return err
	}
	if d.file == nil {
		a.Stamp = uint64(a.Access)
	} else if at.status.Settle(new(time.Duration)) {
		a.Stamp = at.status.Version() ^ d.policy()
	} else { // it may change again without a trace
		a.Stamp = rand.Uint64()
	}
	return nil
}

// policy is a digest of what, beside a directory's entries, decides its listing. A host keeps listings from one job to the next.
func (d *listing) policy() uint64 {
	words := slices.Concat([]string{fmt.Sprint(d.level, d.scope.Only), d.scope.Image}, d.scope.Given, d.reach.never)
	if !model.InPackages(d.at.path) || d.image != nil {
		words = slices.Concat(words, []string{d.ws.Home, d.ws.Dir, fmt.Sprint(d.roots)}, d.scope.Ignore)
	}
	return model.PathKey(strings.Join(words, "\x00"))
}

// list finds the names that the host may see, and with send adds them to the answer.
func (d *listing) list(send bool) error {
	entries, err := d.file.ReadDir(maxAnswered + 1) // so that a longer listing is refused, not cut short
	if err != nil && len(entries) == 0 && !errors.Is(err, io.EOF) {
		return err
	}
	mixed := d.image.mixes(d.at.path)
	if mixed {
		entries = d.image.entries(d.at.path)
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	entries = slices.CompactFunc(entries, func(a, b fs.DirEntry) bool { return a.Name() == b.Name() })
	d.answered += len(entries)
	// Elsewhere no mode keeps an entry out of a listing, so its type will do.
	byMode := mixed || d.at.passage || model.Within(d.at.path, "/etc") || d.ws.HiddenRoot(d.at.path) != ""
	for _, entry := range entries {
		name, lstat := entry.Name(), d.lstat
		if !byMode && name[0] != '.' {
			lstat = func(string) (userfs.Status, error) { return userfs.Status{Mode: typeBits(entry.Type()) | 0o777}, nil }
		}
		at := d.lookAt(&d.at, userfs.Child(d.at.path, name), lstat)
		switch {
		case at.err != nil || at.passage || at.access != filespb.Access_ABSENT && at.access != filespb.Access_WITHHELD:
			d.names = append(d.names, name)
			if send {
				d.answer.Names = append(append(d.answer.Names, name...), 0)
				d.answer.Kinds = append(d.answer.Kinds, byte(kindOf(at.status)))
			}
		case at.access == filespb.Access_WITHHELD && send:
			d.answer.Withheld = append(d.answer.Withheld, model.PathKey(at.path))
		}
	}
	return nil
}

// lstat spares the walk from the root, for an entry of the open directory.
func (d *listing) lstat(real string) (userfs.Status, error) {
	if d.file == nil || userfs.Parent(real) != d.at.real {
		return userfs.Lstat(real)
	}
	return userfs.LstatAt(int(d.file.Fd()), real[strings.LastIndexByte(real, '/')+1:])
}

// stats adds those of some names to the answer, unless the host has the very same.
func (d *listing) stats(names []string, digest uint64) error {
	var sum uint64
	for _, name := range names {
		at := place{path: userfs.Child(d.at.path, name), access: filespb.Access_ABSENT}
		if name == "" || name == "." || name == ".." || strings.ContainsAny(name, "/\x00") {
			return fmt.Errorf("%.80q is not the name of a file", name)
		} else if d.at.visible() {
			at = d.lookAt(&d.at, at.path, d.lstat)
		}
		s := d.stat(&d.at, &at)
		// One broken entry, such as a stale mount, must not spoil the directory. It is asked for again if it is needed.
		if at.err != nil && len(names) == 1 {
			return fmt.Errorf("look at %s: %w", at.path, userfs.Cause(at.err))
		} else if at.err == nil {
			sum += viewrpc.Digest(name, s.GetVersion())
			d.answer.Stats = append(d.answer.Stats, s)
		}
	}
	if digest != 0 && sum == digest {
		d.answer.Stats, d.answer.Same = nil, true
	}
	return nil
}

func typeBits(mode fs.FileMode) uint32 {
	switch mode {
	case 0:
		return unix.S_IFREG
	case fs.ModeDir:
		return unix.S_IFDIR
	case fs.ModeSymlink:
		return unix.S_IFLNK
	}
	return unix.S_IFIFO
}

func kindOf(st userfs.Status) model.Kind {
	switch {
	case st.IsDir():
		return model.Dir
	case st.IsLink():
		return model.Symlink
	}
	return model.File
}
