package export

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/manifest"
	"github.com/lullpool/lull/internal/files/userfs"
	"github.com/lullpool/lull/internal/files/view"
	"github.com/lullpool/lull/internal/wire/filespb"
)

// machineState begins the names in /tmp under which programs keep what belongs to one machine, as their locks there do.
var machineState = []string{".", "hsperfdata_", "ompi.", "pmix.", "pytest-of-", "torchinductor_", "systemd-private-", "snap-private-tmp", "ssh-", "tmux-", "krb5cc", "x509up_"}

// machineDirs are for one machine's services. The C library looks in them whenever a program asks who its user is.
var machineDirs = []string{"/run", "/var/lib/sss", "/var/cache/nscd", "/var/db/nscd"}

// place is a path as one host may know it.
type place struct {
	path, real string // differ in an image
	status     userfs.Status
	access     filespb.Access
	passage    bool  // it would look absent, but for something below it
	err        error // that says nothing about the path, such as a failing disk's

	// These hold for all below it, unless a root there says otherwise.
	why     root
	secret  bool
	unshown bool // it belongs to the machine, not to the user
	closed  bool // some users can't get here
}

// visible reports whether a host may ask for what is in the place.
func (p *place) visible() bool {
	return p.status.IsDir() && (p.passage || p.access != filespb.Access_ABSENT && p.access != filespb.Access_WITHHELD)
}

// place judges a path that a host has named.
func (l *look) place(p string) place {
	if at, known := l.places[p]; known {
		return at
	}
	at := place{path: p, access: filespb.Access_ABSENT}
	if p == "/" {
		at.real = "/"
		at.status, at.err = userfs.Lstat("/")
		at.access = l.access(&at)
		at.passage = at.access == filespb.Access_ABSENT
	} else if at.err = manifest.CheckPath(p); at.err == nil {
		if above := l.place(userfs.Parent(p)); above.visible() {
			at = l.lookAt(&above, p, userfs.Lstat)
		} else {
			at.err = above.err
		}
	}
	l.places[p] = at
	return at
}

// lookAt judges a path in a visible directory.
func (l *look) lookAt(above *place, p string, lstat func(real string) (userfs.Status, error)) place {
	at := place{path: p, real: l.image.locate(p), access: filespb.Access_ABSENT}
	st, err := lstat(at.real)
	switch {
	case errors.Is(err, fs.ErrPermission):
		if above.access != filespb.Access_WITHHELD && above.access != filespb.Access_ABSENT {
			at.access = filespb.Access_UNREADABLE
		}
		return at
	case err != nil && !userfs.Gone(err) && !errors.Is(err, unix.ENAMETOOLONG):
		at.err = err
		return at
	case !st.IsFile() && !st.IsDir() && !st.IsLink():
		return at
	case userfs.InKernelDir(p) || slices.Contains(l.reach.never, p) || strings.HasPrefix(path.Base(p), manifest.TempPrefix):
		return at
	}
	why, passage := l.reach.at(p)
	at.status, at.why = st, above.why|why
	at.closed = above.closed || st.IsDir() && st.Mode&0o001 == 0
	at.unshown = (above.unshown || isMachineState(above.path, p)) && why&(named|software) == 0 && p != "/run/media"
	at.secret = at.real == p && p != l.ws.Dir && !slices.Contains(l.scope.Given, p) && (above.secret && why&software == 0 || l.isSecret(p, st))
	at.access = l.access(&at)
	if at.access == filespb.Access_WITHHELD || at.access == filespb.Access_ABSENT {
		at.passage = st.IsDir() && (passage || p == "/run")
	}
	l.refused = l.refused || at.access == filespb.Access_BEYOND || at.access == filespb.Access_WITHHELD
	return at
}

func isMachineState(above, p string) bool {
	if above != "/tmp" && above != "/var/tmp" {
		return slices.Contains(machineDirs, p)
	}
	name := path.Base(p)
	return path.Ext(name) == ".lock" || slices.ContainsFunc(machineState, func(start string) bool { return strings.HasPrefix(name, start) })
}

func (l *look) isSecret(p string, st userfs.Status) bool {
	switch {
	case view.SecretName(&l.ws, p, st.IsDir()):
		return true
	case path.Base(p) == ".env" && !st.IsDir():
		return l.reach.ignored(p, false)
	}
	return view.SecretMode(&l.ws, p, st) && !view.Opened(&l.ws, l.scope.Given, p) && !l.reach.inSoftware(p)
}

// access is the table under "Reach" in docs/reference/files.md.
func (l *look) access(at *place) filespb.Access {
	switch p := at.path; {
	case at.real != p: // an image holds nothing of the user's
		return filespb.Access_OPEN
	case at.unshown:
		return filespb.Access_ABSENT
	case at.secret:
		return filespb.Access_WITHHELD
	case l.level == model.FullReach && !l.scope.Only, at.why&software != 0:
		return filespb.Access_OPEN
	case l.reach.scratch(p, at.status.IsDir()):
		return filespb.Access_WITHHELD
	case at.why&named != 0, at.why&public != 0 && !at.closed && (at.status.Mode&0o004 != 0 || at.status.IsLink()):
		return filespb.Access_OPEN
	case l.scope.Only:
		return filespb.Access_ABSENT
	case l.ws.HiddenRoot(p) != "":
		return filespb.Access_WITHHELD
	}
	return filespb.Access_BEYOND
}

// stat says of a place in that directory as much as the host may know.
func (l *look) stat(above, at *place) *filespb.Stat {
	l.answered++
	st, s := at.status, &filespb.Stat{Name: []byte(path.Base(at.path)), Access: at.access}
	switch {
	case at.access == filespb.Access_ABSENT && !at.passage:
		return s
	case at.passage, at.access == filespb.Access_BEYOND && st.IsDir():
		s.Access, s.Mode, s.Version = filespb.Access_OPEN, st.Mode&(unix.S_IFMT|userfs.ModeBits), uint64(st.Mode)
		return s
	case at.access == filespb.Access_OPEN, at.access == filespb.Access_BEYOND && above.access == filespb.Access_OPEN:
	default:
		s.Version = uint64(at.access)
		return s
	}
	s.Mode, s.Size, s.Mtime = st.Mode&(unix.S_IFMT|userfs.ModeBits), st.Size, st.MTime
	if st.IsLink() {
		target, _ := userfs.Readlink(at.real) // if it has just gone, it leads nowhere
		s.Target = []byte(target)
		if l.level < model.FullReach && at.real == at.path && at.access == filespb.Access_OPEN {
			l.reach.addTarget(at.path, target, at.why)
		}
	} else {
		s.ReadOnly = at.real != at.path || !l.may(at, unix.W_OK)
		if st.IsFile() && !l.may(at, unix.R_OK) {
			s.Access = filespb.Access_UNREADABLE
		}
	}
	s.Version = st.Version() + uint64(s.Access)
	return s
}

// may reports whether the user has a right to a place. Its mode tells as a rule, and else the kernel, which knows of ACLs.
func (l *look) may(at *place, right uint32) bool {
	st, bits := at.status, at.status.Mode
	if st.UID == l.actor.UID {
		bits >>= 6
	} else if st.GID == l.actor.GID || slices.Contains(l.actor.Groups, st.GID) {
		bits >>= 3
	}
	return bits&right != 0 || l.actor.UID == 0 || (right == unix.R_OK || !model.InPackages(at.path)) && userfs.Access(at.real, right) == nil
}
