package deliver

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"sync"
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
//
// An output that is made from an old version must look older than the edit, or make would keep it. Any other must look
// newer than all that was built here before it came, or make would keep that. An edit and such a build are both
// just a changed file, so only what the task opened tells them apart. Where that is not known, any change counts as an edit.
type Sources struct {
	inputs  model.Manifest
	since   int64
	known   map[string]int64 // the times of later versions that are no edits
	edits   map[string]int64 // and of those that are
	outputs map[string]bool

	byKey   map[uint32][]*model.Entry // made when it is first needed
	recipes []*model.Entry
	indexed int // how many of the files that were read on demand those have

	all      finding // of the last look at all the files
	looked   int64
	nextLook time.Time
}

// NewSources watches inputs that were fixed at since.
func NewSources(inputs model.Manifest, since time.Time) *Sources {
	return &Sources{inputs: inputs, since: since.UnixNano(), known: map[string]int64{}, edits: map[string]int64{}, outputs: map[string]bool{}}
}

// finding is what has become of some sources.
type finding struct {
	edit     int64   // the time of the first, or 0
	edited   string  // and its path
	unedited []int64 // the times of those that came after the submission, such as an ancestor's outputs
}

// Dates returns the Delivery.Dates of tasks that have ended by now. read is what they may have read on demand, and only grows.
func (s *Sources) Dates(a userfs.Actor, read []model.Entry, tasks []manifest.Opened) []Dates {
	dates := make([]Dates, len(tasks))
	_ = a.Do(func() error { // delivering fails too
		now, found := userfs.FileClock(), map[*model.Entry]userfs.Status{}
		add := func(f *finding, sources []*model.Entry) {
			for _, e := range sources {
				if _, ok := found[e]; !ok {
					found[e], _ = userfs.Lstat(e.Path)
				}
				s.judge(f, e, found[e])
			}
		}
		ofAll := sync.OnceValue(func() Dates { return s.datesOfAll(read) })
		ofRecipes := sync.OnceValue(func() (f finding) {
			s.index(read)
			add(&f, s.recipes)
			return f
		})
		for i, opened := range tasks {
			if opened == nil {
				dates[i] = ofAll()
				continue
			}
			f, watched := finding{edit: ofRecipes().edit, edited: ofRecipes().edited}, true
			for _, key := range opened {
				watched = watched && len(s.byKey[key]) > 0
				add(&f, s.byKey[key])
			}
			if dates[i] = s.datesOf(f, now); f.edit == 0 && watched { // the task would write the same now
				dates[i].After = now
			}
			dates[i].Edited = f.edited
		}
		return nil
	})
	return dates
}

// datesOfAll is for a task that may have read any of the files.
func (s *Sources) datesOfAll(read []model.Entry) Dates {
	if began := time.Now(); s.all.edit == 0 && !began.Before(s.nextLook) {
		s.all, s.looked = finding{}, userfs.FileClock()
		for _, e := range slices.Concat(s.inputs.Entries, read) {
			if e.Kind == model.File {
				st, _ := userfs.Lstat(e.Path)
				s.judge(&s.all, &e, st)
			}
		}
		s.nextLook = time.Now().Add(restRatio * time.Since(began))
		if s.all.edit == 0 {
			return Dates{After: s.datesOf(s.all, s.looked).After}
		}
	}
	return s.datesOf(s.all, s.looked)
}

// judge adds a source, as it is now, to a finding.
func (s *Sources) judge(f *finding, e *model.Entry, st userfs.Status) {
	switch {
	case !st.IsFile() || s.outputs[e.Path] || st.MTime < s.since-clockSlack:
	case st.MTime == e.MTime || st.MTime == s.known[e.Path] || st.MTime != s.edits[e.Path] && isLeaf(e.Path, st, *e):
		s.known[e.Path] = st.MTime
		f.unedited = append(f.unedited, st.MTime)
	default:
		s.edits[e.Path] = st.MTime
		if f.edit == 0 || st.MTime < f.edit {
			f.edit, f.edited = st.MTime, e.Path
		}
	}
}

// datesOf keeps outputs newer than the unedited sources, so that an edit of some other file gives make nothing to do.
func (s *Sources) datesOf(f finding, looked int64) Dates {
	newest := s.since
	for _, mtime := range f.unedited {
		if mtime < cmp.Or(f.edit, looked+clockSlack) {
			newest = max(newest, mtime)
		}
	}
	if f.edit == 0 {
		return Dates{After: newest + stampStep, Before: looked}
	}
	return Dates{Before: min(looked, f.edit, max(f.edit-coarsestTime, newest+clockSlack))}
}

func (s *Sources) index(read []model.Entry) {
	add := func(entries []model.Entry) {
		for i := range entries {
			if e := &entries[i]; e.Kind == model.File {
				key := manifest.OpenedKey(e.Path)
				if s.byKey[key] = append(s.byKey[key], e); isRecipe(e.Path) {
					s.recipes = append(s.recipes, e)
				}
			}
		}
	}
	if s.byKey == nil || len(read) < s.indexed {
		s.byKey, s.recipes, s.indexed = map[uint32][]*model.Entry{}, nil, 0
		add(s.inputs.Entries)
	}
	add(read[s.indexed:])
	s.indexed = len(read)
}

// isRecipe reports whether a file is a makefile. A task's command may have come from one, which the task then needn't open.
func isRecipe(file string) bool {
	name := strings.ToLower(path.Base(file))
	return strings.Contains(name, "makefile") || path.Ext(name) == ".mk"
}

// Note takes the files that a task has changed for outputs of the job, and so for no sources. A shared log
// would otherwise pass for an edit, since other tasks and jobs add to it.
func (s *Sources) Note(r Result) {
	for _, e := range r.Changes.Entries {
		if _, given := manifest.Seen(s.inputs, r.Changes, e.Path); given {
			s.outputs[e.Path] = true
		}
	}
	for _, g := range r.Grown {
		s.outputs[g.Path] = true
	}
	if s.outputs[s.all.edited] {
		s.all, s.nextLook = finding{}, time.Time{}
	}
}
