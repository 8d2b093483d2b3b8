package deliver

import (
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/manifest"
	"github.com/lullpool/lull/internal/files/userfs"
)

const (
	// coarsestTime is the step of file times on FAT. Outputs are dated this much before an edit, if the inputs leave room.
	coarsestTime = int64(2 * time.Second)
	// restRatio is how many times as long as a look at the sources took must pass before the next.
	restRatio = 20
)

// Sources watches the user's copies of the files that were fixed for a batch, at submission or when a task first read them.
// An output that is
// made from an old version must not look newer than the edit, or make would keep it.
// Which files a task has read is not known here, so an edit of any counts.
type Sources struct {
	inputs model.Manifest
	since  int64
	known  map[string]int64 // the times of later versions that are no edits

	before   int64 // no file had been edited until then
	edited   bool
	nextLook time.Time
}

// NewSources watches inputs that were fixed at since.
func NewSources(inputs model.Manifest, since time.Time) *Sources {
	return &Sources{inputs: inputs, since: since.UnixNano(), known: map[string]int64{}}
}

// Before returns the Delivery.Before of tasks that have ended by now. read is what they may have read on demand.
func (s *Sources) Before(a userfs.Actor, read []model.Entry) int64 {
	began := time.Now()
	if s.edited || began.Before(s.nextLook) {
		return s.before
	}
	s.before = userfs.FileClock()
	_ = a.Do(func() error { s.look(read); return nil }) // delivering fails too
	s.nextLook = time.Now().Add(restRatio * time.Since(began))
	if s.edited {
		return s.before
	}
	return 0
}

// look finds the first edit, if there has been one.
func (s *Sources) look(read []model.Entry) {
	var edit int64
	var unedited []int64 // the times of inputs that came after the submission, such as an ancestor's outputs
	for _, e := range slices.Concat(s.inputs.Entries, read) {
		if e.Kind != model.File {
			continue
		}
		st, _ := userfs.Lstat(e.Path)
		switch {
		case !st.IsFile() || st.MTime < s.since-clockSlack:
		case st.MTime == e.MTime || st.MTime == s.known[e.Path] || isLeaf(e.Path, st, e):
			s.known[e.Path] = st.MTime
			unedited = append(unedited, st.MTime)
		case !s.edited || st.MTime < edit:
			s.edited, edit = true, st.MTime
		}
	}
	if !s.edited {
		return
	}
	// Outputs stay newer than the other inputs, so that an edit of some other file gives make nothing to do.
	newest := s.since
	for _, mtime := range unedited {
		if mtime < edit {
			newest = max(newest, mtime)
		}
	}
	s.before = min(s.before, edit, max(edit-coarsestTime, newest+clockSlack))
}

// Delivered says that the job itself has just made these changes, so they are no edits.
func (s *Sources) Delivered(a userfs.Actor, changes model.Manifest) {
	for _, e := range changes.Entries {
		if _, given := manifest.Seen(s.inputs, changes, e.Path); !given || e.Kind != model.File || s.edited {
			continue
		}
		_ = a.Do(func() error { // at worst, outputs are dated too early
			st, err := userfs.Lstat(e.Path)
			s.known[e.Path] = st.MTime
			return err
		})
	}
}
