package deliver

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/manifest"
	"github.com/lullpool/lull/internal/files/sparse"
	"github.com/lullpool/lull/internal/files/userfs"
)

// plan is a delivery under way. stage decides and writes temporary files;
// commit puts them in place and deletes. Both run with the user's rights.
type plan struct {
	Delivery
	ignored  func(string, bool) bool
	private  []string
	asDaemon func(func())

	dirs          map[string]string // a directory of the changes, to where its contents go
	diverted      bool              // some directory goes elsewhere than its own path
	made          []string
	steps         []step
	removals      []removal
	modes         map[string]uint32 // of directories, set last since they may forbid writing
	unlocked      map[string]uint32 // read-only directories, with the modes to give back
	current       string            // the directory last worked in, for messages
	ignoredInside string            // an ignored path that removable came upon
	serial        int64             // in the journal; 0 until it has a record there
	report        Report
}

func newPlan(d Delivery) *plan {
	return &plan{
		Delivery: d, private: userfs.WithRealPaths(d.Private), asDaemon: d.Actor.DaemonRights(),
		dirs: map[string]string{"/": "/"}, modes: map[string]uint32{}, unlocked: map[string]uint32{},
	}
}

// step puts one entry at dest.
type step struct {
	entry model.Entry
	dest  string
	was   userfs.Status // what is expected at dest
	temp  string        // "" if dest is changed in place
	file  *os.File      // has the content, as long as it has no name
	adds  bool          // the content from the next offset on is added to dest
	from  int64
	added int64     // how many bytes have been added
	touch bool      // it gets a new time
	clear []removal // what must go first, for a file to replace a directory or the reverse
}

type removal struct {
	path string
	was  userfs.Status
}

func (p *plan) stage() error {
	for _, e := range p.Changes.Entries {
		e.Mode &= userfs.ModeBits
		var err error
		switch e.Kind {
		case model.Deleted:
			err = p.stageDeletion(e.Path)
		case model.Dir:
			_, err = p.stageDir(e, true)
		default:
			err = p.stageLeaf(e)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// locate returns where a path of the changes goes, and what is there. Its directory is made if need be.
func (p *plan) locate(entry string) (place string, st userfs.Status, err error) {
	above := userfs.Parent(entry)
	dir, ok := p.dirs[above]
	if !ok {
		if st, _ := userfs.Lstat(above); st.IsDir() && !p.diverted {
			dir, p.dirs[above] = above, above
		} else if dir, err = p.stageDir(model.Entry{Path: above, Kind: model.Dir, Mode: 0o777 &^ (p.Workspace.Umask | 0o002)}, false); err != nil {
			return "", userfs.Status{}, err
		}
	}
	place = userfs.Child(dir, path.Base(entry))
	err = p.inside(dir, func() (err error) { st, err = userfs.Lstat(place); return err })
	return place, st, err
}

// stageDir returns where e's contents go. An entry that isn't listed is only implied by its contents.
func (p *plan) stageDir(e model.Entry, listed bool) (string, error) {
	if e.Path == "/" {
		return "/", nil
	}
	place, st, err := p.locate(e.Path)
	if err != nil {
		return "", err
	}
	base, seen := p.base(e.Path, place)
	switch {
	case st.IsDir():
		if listed && seen && base.Kind == model.Dir && base.Mode != e.Mode && st.Perm() == base.Mode {
			p.modes[place] = e.Mode
		}
	case !st.Exists():
		err = p.mkdir(place, e.Mode)
	case st.IsLink() && !listed:
		return "", Refused(fmt.Errorf("a path leads through %q, which is a symbolic link", place))
	case listed && seen && p.asShipped(place, st, base):
		temp := p.tempName(place)
		s := step{entry: e, dest: place, temp: temp, clear: []removal{{place, st}}}
		p.steps = append(p.steps, s)
		p.recordTemp(s)
		place, p.diverted = temp, true
		err = p.mkdir(place, e.Mode)
	default:
		beside, there, nameErr := p.conflictName(place, e)
		if err = nameErr; err == nil && !there {
			p.conflict(place, beside)
			err = p.mkdir(beside, e.Mode)
		}
		place, p.diverted = beside, true
	}
	p.dirs[e.Path] = place
	return place, err
}

func (p *plan) mkdir(dir string, mode uint32) error {
	err := p.write("make directory", dir, func(fd int, name string) error { return unix.Mkdirat(fd, name, mode|0o700) })
	if errors.Is(err, unix.EEXIST) {
		return nil // another delivery made it just now
	}
	if err == nil {
		p.made, p.modes[dir] = append(p.made, dir), mode
	}
	return err
}

func (p *plan) stageLeaf(e model.Entry) error {
	place, st, err := p.locate(e.Path)
	if err != nil {
		return err
	}
	s := step{entry: e, dest: place, was: st, touch: true}
	if !st.Exists() {
		return p.writeTemp(s)
	}
	base, seen := p.base(e.Path, place)
	intact := seen && p.asShipped(place, st, base)
	if intact && e.Kind == model.File && base.Kind == model.File && e.Mode&0o777 == base.Mode&0o777 {
		s.entry.Mode = st.Perm() // the user may have changed it meanwhile
	}
	if !intact {
		p.report.Contested = append(p.report.Contested, e.Path)
	}
	// A program that has the file open would go on writing to the version that was replaced.
	inUse := intact && st.IsFile() && !manifest.SameLeaf(base, e) && beingWritten(place)
	replace := intact && !inUse
	adds := p.Once && place == e.Path && !replace && p.canAdd(base, e)
	same := !adds && !intact && isLeaf(place, st, e)
	// Even the same bytes as another's may have been meant as an addition.
	doubted := !adds && !intact && st.IsFile() && !p.isOld(st) && p.mayHaveAdded(base, e)
	unsure := p.Once && doubted
	if same && doubted && !unsure {
		p.report.Alike = append(p.report.Alike, e.Path)
	}
	switch {
	case unsure:
	case adds:
		s.adds, s.from = true, base.Content.Size
		p.steps = append(p.steps, s)
		return nil
	case intact && manifest.SameLeaf(base, e), same:
		return p.stageRestamp(s, base, seen)
	case st.IsDir() && place == e.Path:
		s.was = userfs.Status{}
		s.clear, _, replace = p.removable(place, st)
	}
	if replace {
		return p.writeTemp(s)
	}
	s = step{entry: e, dest: manifest.ConflictName(place, p.Tag, e, 0), touch: true}
	// A retry's base is what its failure wrote, which may have been kept beside the user's too.
	if own, _ := userfs.Lstat(s.dest); seen && !manifest.SameLeaf(base, e) && isLeaf(s.dest, own, base) {
		s.was = own
	} else {
		var there bool
		if s.dest, there, err = p.conflictName(place, e); err != nil || there {
			return err
		}
	}
	p.report.Conflicts = append(p.report.Conflicts, Conflict{Path: place, Kept: s.dest, InUse: inUse, Unsure: unsure, Unsent: !seen && !st.IsDir() && p.isOld(st)})
	return p.writeTemp(s)
}

// canAdd reports whether the task only added to base, and so did whoever else changed it.
func (p *plan) canAdd(base, e model.Entry) (ok bool) {
	if !grew(base, e) {
		return false
	}
	p.asDaemon(func() { ok, _ = isAddition(p.From, e, base) }) // writing it tells of any trouble
	base.Path = e.Path
	return ok && p.relationAt(base) >= longer
}

// mayHaveAdded reports whether e is base and then more, though its host can't say that the task appended that.
func (p *plan) mayHaveAdded(base, e model.Entry) (ok bool) {
	if e.Writing != model.Unsure && e.Writing != model.InPlace || e.Content.Size <= base.Content.Size || IsCompiled(e.Path) {
		return false
	}
	p.asDaemon(func() { ok, _ = extends(p.From, e.Content, base.Content, false) }) // writing it tells of any trouble
	return ok
}

// stageRestamp is for a file that already has the right content: from a touch,
// a chmod or a rebuild, or because this delivery has been made before.
func (p *plan) stageRestamp(s step, base model.Entry, seen bool) error {
	st := s.was
	if st.IsLink() {
		return nil
	}
	untouched := p.isOld(st) || seen && st.MTime == base.MTime
	s.touch = untouched && (!seen || s.entry.MTime != base.MTime)
	if !seen || st.Perm() != base.Mode || s.entry.Mode&0o777 == base.Mode&0o777 {
		s.entry.Mode = st.Perm()
	}
	switch {
	case !s.touch && s.entry.Mode == st.Perm():
	case st.UID != p.Actor.UID && p.Actor.UID != 0: // only its owner may set its time or mode
		s.touch = true
		return p.writeTemp(s)
	default:
		p.steps = append(p.steps, s)
	}
	return nil
}

func (p *plan) stageDeletion(target string) error {
	if p.diverted {
		for dir := userfs.Parent(target); dir != "/"; dir = userfs.Parent(dir) {
			if where, ok := p.dirs[dir]; ok && where != dir {
				return nil
			}
		}
	}
	p.current = userfs.Parent(target)
	st, err := userfs.Lstat(target)
	switch {
	case errors.Is(err, unix.ELOOP):
		return Refused(fmt.Errorf("path %q leads through a symbolic link", target))
	case userfs.Gone(err) || err == nil && !st.Exists():
		return nil
	case err != nil:
		return err
	}
	p.ignoredInside = ""
	removals, changed, all := p.removable(target, st)
	if _, seen := p.base(target, target); p.ignoredInside != "" && p.ignoredInside != target {
		p.report.Conflicts = append(p.report.Conflicts, Conflict{Path: target, Ignored: p.ignoredInside})
	} else if !all && len(changed) == 0 && (seen || len(removals) > 0) {
		changed = []string{target} // it holds something new
	}
	for _, kept := range changed {
		p.conflict(kept, "")
	}
	p.removals = append(p.removals, removals...)
	return nil
}

func (p *plan) fill(f *os.File, b model.Blob) error {
	if b.Inline() {
		_, err := f.Write(b.Data)
		return err
	}
	if p.From == nil || !p.From.Has(b) {
		return fmt.Errorf("the content of %s has not been fetched", f.Name())
	}
	var r io.ReadCloser
	var err error
	p.asDaemon(func() { r, err = p.From.Read(b) })
	if err != nil {
		return err
	}
	defer r.Close()
	return sparse.Copy(f, r, b.Size)
}

// conflictName returns a name beside place for the task's version, and whether that is there already.
func (p *plan) conflictName(place string, e model.Entry) (name string, there bool, err error) {
	for try := 0; ; try++ {
		name = manifest.ConflictName(place, p.Tag, e, try)
		st, err := userfs.Lstat(name)
		if err != nil || !st.Exists() {
			return name, false, err
		}
		if e.Kind == model.Dir && st.IsDir() || isLeaf(name, st, e) {
			return name, true, nil
		}
	}
}

func (p *plan) conflict(at, kept string) {
	p.report.Conflicts = append(p.report.Conflicts, Conflict{Path: at, Kept: kept})
}

// ignoreUnsupported lets files reach a file system that has no modes, such as FAT.
func ignoreUnsupported(err error) error {
	if errors.Is(err, unix.EPERM) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}
