// Package deliver owns the way back of a task's writes. On the host, a Packer lists
// them. SplitHeld separates those beyond the job's reach, and Apply puts the rest in the
// user's files. A Merger joins what several tasks added to one file, and a Forecast
// says what the files will be, without touching them.
//
// It writes with the user's rights, treats every manifest as untrusted, and replaces
// or deletes only the very version that the task saw.
package deliver

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/cas"
	"github.com/lullpool/lull/internal/files/manifest"
	"github.com/lullpool/lull/internal/files/userfs"
	"github.com/lullpool/lull/internal/files/view"
)

// Delivery is a task's changes, and where they go.
type Delivery struct {
	Actor     userfs.Actor
	Workspace model.Workspace
	Private   []string                              // nothing is written at or below these
	Base      func(path string) (model.Entry, bool) // its input there, unless Changes says what it saw; nil for none
	Changes   model.Manifest
	From      *cas.Cache // has the contents that aren't inline
	Tag       string     // goes in the name of a task's version that is kept beside the user's
	Sync      bool       // data is durable before the rename, and the rename before any deletion
	// Since is when the run began. A file that is older, and has the size and
	// time that the task saw, need not be read. If zero, all are.
	Since time.Time
	// Ended is when the task ended, by the clock of the job's home. If zero, that is now.
	Ended time.Time
	// Dates bounds the files' times. Sources gives it.
	Dates Dates
	// Once says that the delivery is never repeated. Then what the task added to
	// a file is added to it here, even if others have added to it meanwhile.
	Once bool
}

// Tag returns the Delivery.Tag of one of a batch's tasks.
func Tag(job model.JobID, index int64) string { return fmt.Sprintf("%s-%d", job, index) }

// Report says what a delivery did.
type Report struct {
	Written   int // files and symbolic links, those kept beside the user's included
	Removed   int
	Conflicts []Conflict
	Contested []string // files that the task wrote and someone else had too, even with the same content
	Alike     []string // those of them that had the task's content already, although it may have meant to add to them
}

// Conflict is a path where the user's version was left alone.
type Conflict struct {
	Path string
	Kept string // where the task's version is; "" for a deletion that was not carried out

	Ignored string // what the task never saw in the directory that it deleted
	Unsent  bool   // Path is older than the run, and was not among its inputs
	InUse   bool   // a program here has Path open for writing
	Unsure  bool   // the task may have meant to add to Path, or to replace it
	Stays   bool   // Path keeps a failure's part, whose place in it is not certain
}

// PartStays is in the line for a Conflict that Stays.
const PartStays = "still has what a failed task added"

// Fails reports whether the command must fail: the user has changed nothing, yet would find an old version.
func (c Conflict) Fails() bool { return c.Unsent || c.InUse || c.Unsure || c.Stays }

func (c Conflict) String() string {
	switch {
	case c.Unsent:
		return fmt.Sprintf("the task never saw %q, so it was left alone; the task's version is %q; add --in for a file that it should replace or add to", c.Path, c.Kept)
	case c.InUse:
		return fmt.Sprintf("a program here has %q open for writing, so it was left alone; the task's version is %q; close it before you run the command again", c.Path, c.Kept)
	case c.Unsure:
		return fmt.Sprintf("%q was written meanwhile, and its host can't tell whether the task added to it or replaced it, so it was left alone; the task's version is %q", c.Path, c.Kept)
	case c.Stays:
		return fmt.Sprintf("%q %s, since those bytes are in it more than once; take that part out by hand, or submit with --append, which adds nothing of a task that fails", c.Path, PartStays)
	case c.Ignored != "":
		return fmt.Sprintf("the task moved or deleted %q, but %q is ignored, so it never went and is still there; move it by hand if need be, and add the line !%s to %s to send it along",
			c.Path, c.Ignored, path.Base(c.Ignored), view.IgnoreFile)
	case c.Kept == "":
		return fmt.Sprintf("%q is not as the task saw it, or is being written here, so it was not deleted; delete it by hand if you don't need it", c.Path)
	}
	return fmt.Sprintf("%q is not as the task saw it, so it was left alone; the task's version is %q", c.Path, c.Kept)
}

// Apply applies a task's changes to the user's files. It replaces or deletes
// only the very versions that the task saw. It writes everything to temporary
// files first, so a full disk or a bad path changes nothing. Unless d.Once is
// set, repeating it is safe, also after a crash, and finishes what is left.
func Apply(d Delivery) (Report, error) {
	if len(d.Changes.Entries) == 0 {
		return Report{}, nil
	}
	if err := Check(d.Workspace, d.Changes); err != nil {
		return Report{}, err
	}
	p := newPlan(d)
	r, _ := reachOf(&d.Workspace, d.Changes.Reach) // Check has parsed the patterns
	p.ignored = r.ignores
	for _, e := range d.Changes.Entries {
		if userfs.WithinAny(e.Path, p.private) {
			return Report{}, Refused(fmt.Errorf("path %q is in Lull's own directory", e.Path))
		}
	}
	defer delivering.hold(d.Changes.Entries)()
	defer p.finish()
	err := d.Actor.Do(func() error {
		err := p.stage()
		if err == nil {
			err = p.commit()
		} else {
			p.report = Report{}
		}
		if err != nil {
			p.discard()
		}
		return cmp.Or(err, p.setModes())
	})
	if err != nil && !errors.Is(err, ErrRefused) {
		if err = cas.DiskError(p.current, err); !errors.Is(err, cas.ErrNoSpace) {
			err = fmt.Errorf("%w; check that you can write in %s", err, p.current)
		}
		err = fmt.Errorf("can't deliver the task's files: %w", err)
	}
	return p.report, err
}

// Flush puts on disk what was delivered to those places without Sync.
func Flush(a userfs.Actor, places []string) error {
	return a.Do(func() error {
		for _, place := range places {
			for ; place != "/"; place = userfs.Parent(place) { // an --out may be a file, or missing
				dir, err := userfs.Open(place, unix.O_RDONLY|unix.O_DIRECTORY)
				if err != nil {
					continue
				}
				if err := errors.Join(syncFileSystem(dir), dir.Close()); err != nil {
					return cas.DiskError(place, err)
				}
				break
			}
		}
		return nil
	})
}

// KeepProduct checks a build's product, and writes it to the real path to.
// None of the build's other changes is delivered.
func KeepProduct(p view.Product, d Delivery, to string) error {
	if err := p.Check(d.From, d.Workspace.Dir, d.Changes); err != nil {
		return err
	}
	if !path.IsAbs(to) {
		return errors.New("the request names no place for the build")
	}
	e, _ := manifest.Lookup(d.Changes)(p.Path)
	e.Path, e.Mode = to, 0o755
	d.Workspace, d.Base, d.Sync = model.Workspace{Dir: userfs.Parent(to), Returns: []string{userfs.Parent(to)}}, nil, true
	d.Changes = model.Manifest{Entries: []model.Entry{e}}
	_, err := Apply(d)
	return err
}
