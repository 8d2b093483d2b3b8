//go:build linux

package sandbox

import (
	"bytes"
	"cmp"
	"errors"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lullpool/lull/internal/files/userfs"
)

// listing is what a directory of a layer holds. Any change to that changes the directory's ctime, which no guest can set.
type listing struct {
	status         userfs.Status
	moved, foreign bool // as dirAttrs says
	names          []string
}

// read lists the directory whose status is st. Those that stay from task to task, such as the ones above
// the working directory, are seldom written to, and are read again only once their status has changed.
func (s *scan) read(at string, st *unix.Stat_t, stays bool) (found listing, err error) {
	found.status = userfs.StatusOf(st)
	if known, ok := s.listings[at]; ok && known.status == found.status {
		return known, nil
	}
	var noPatience time.Duration
	keep := stays && s.listings != nil && len(s.listings) < maxKeptDirs && found.status.Settle(&noPatience)
	found.moved, found.foreign = s.dirAttrs(at)
	found.names, err = s.list(at)
	if keep && err == nil && len(found.names) <= maxKeptDirs {
		s.listings[at] = found
	}
	return found, err
}

// dirAttrs says whether the overlay has marked a directory as replaced or
// renamed, and whether a guest has given it attributes such as an ACL.
func (s *scan) dirAttrs(at string) (moved, foreign bool) {
	n, err := unix.Llistxattr(at, s.buf)
	if err != nil {
		return !errors.Is(err, unix.ENOTSUP), !errors.Is(err, unix.ENOTSUP)
	}
	for name := range bytes.SplitSeq(s.buf[:n], []byte{0}) {
		switch own, ok := strings.CutPrefix(string(name), s.sandbox.overlayAttr("")); {
		case ok && !s.copied && !strings.HasPrefix(own, "overlay."):
			moved = moved || own == "opaque" || own == "redirect"
		case len(name) > 0 && !bytes.HasPrefix(name, []byte("security.")):
			foreign = true
		}
	}
	return moved, foreign
}

// list is os.ReadDir at a third of the system calls.
func (s *scan) list(at string) (names []string, err error) {
	fd, err := openDirectly(at, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	for {
		n, err := unix.Getdents(fd, s.buf)
		if err != nil || n == 0 {
			return names, err
		}
		_, n, names = unix.ParseDirent(s.buf[:n], -1, names)
		if s.paths += n; s.paths > cmp.Or(s.maxScanned, maxScanned) {
			s.err = errors.New("it left more than 3,000,000 files, with those in scratch; have it remove them, or pack them into an archive")
			return nil, s.err
		}
	}
}
