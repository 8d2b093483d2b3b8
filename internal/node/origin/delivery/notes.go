package delivery

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/deliver"
	"github.com/lullpool/lull/internal/files/manifest"
	"github.com/lullpool/lull/internal/shellsyntax"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// maxNotes is how many lines of each kind about a job's delivery are kept; the rest are counted.
const maxNotes = 4

func note(sub *record, line string) {
	if len(sub.Notes) < maxNotes {
		sub.Notes = append(sub.Notes, wire.Text(line))
	} else {
		sub.MoreNotes++
	}
}

// noteEdit says once that outputs are backdated, as nothing else shows that they come from an old version.
func noteEdit(sub *record, path string) {
	const backdated = "changed while the job ran with its old version, so the later outputs are dated before that change; make them again, and whatever you have built from them"
	if len(sub.Notes) < maxNotes && !sub.GetStatus().GetService() && !slices.ContainsFunc(sub.Notes, func(line string) bool { return strings.HasSuffix(line, backdated) }) {
		note(sub, fmt.Sprintf("%q %s", strings.TrimPrefix(path, sub.workspace().Dir+"/"), backdated))
	}
}

// notesOf returns all the lines about a job's delivery.
func notesOf(sub *record) []string {
	lines := slices.Concat(sub.GetShared(), wire.Each(sub.GetKept(), (*pb.FileNote).GetText), sub.GetNotes())
	if more := sub.GetMoreNotes() + sub.GetMoreKept(); more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more like those", more))
	}
	return lines
}

// noteReport keeps one line for each file, however many tasks collide there.
func noteReport(sub *record, subject string, report deliver.Report) {
	for _, c := range report.Conflicts {
		sub.Unseen = sub.Unseen || c.Fails()
		switch {
		case c.Kept == "":
			note(sub, subject+c.String())
		case keptAt(sub, c.Path) >= 0:
		case len(sub.Kept) < maxNotes:
			sub.Kept = append(sub.Kept, &pb.FileNote{Path: []byte(c.Path), Text: wire.Text(subject + c.String())})
		default:
			sub.MoreKept++
		}
	}
	for _, path := range report.Alike {
		ws := sub.workspace()
		if line := alikeLine(ws, path); sub.GetMerges() && !ws.InTurn && ws.HiddenRoot(path) == "" && !slices.Contains(sub.Notes, line) {
			sub.Unseen = true
			note(sub, line)
		}
	}
	if sub.GetStatus().GetTasks() > 1 && sub.GetMerges() && slices.ContainsFunc(report.Contested, func(path string) bool { return !deliver.IsCompiled(path) }) {
		sub.Contested = true
	}
}

// noteLeft is for the files that a failure's part could not be taken out of.
func noteLeft(sub *record, left []deliver.Conflict) {
	for _, c := range left {
		if sub.Unseen = sub.Unseen || c.Stays; c.Stays && len(sub.Notes) == maxNotes { // what fails the command must get a line
			sub.Notes = lasting(sub.Notes)
			sub.MoreNotes += uint32(maxNotes - len(sub.Notes))
		}
		note(sub, c.String())
	}
}

// lasting returns the notes that a retry doesn't outdate.
func lasting(notes []string) []string {
	return slices.DeleteFunc(slices.Clone(notes), func(line string) bool { return !strings.Contains(line, deliver.PartStays) })
}

func keptAt(sub *record, path string) int {
	return slices.IndexFunc(sub.GetKept(), func(n *pb.FileNote) bool { return string(n.GetPath()) == path })
}

func alikeLine(ws model.Workspace, path string) string {
	name := strings.TrimPrefix(path, ws.Dir+"/")
	return wire.Text(fmt.Sprintf("%q was just as a task left it, so it holds that once; its host can't tell whether the task added to the file, so if it does, submit with %s",
		name, shellsyntax.Line([]string{"--append", name})))
}

// writers counts the tasks that wrote one file.
type writers struct {
	tasks, differing int32  // how many wrote it, and how many of those wrote other bytes than the first
	whole, unsure    int32  // how many are not known to have only added to it, and of how many their hosts could not tell
	inPlace          int32  // how many are known to have added to it only if it is text
	first            uint64 // a hash of its content
	wasEmpty         bool   // or missing, for the first
	doubtful         bool   // it may lack what some added, which fails the command
}

// tally counts the writers of each file. It goes by hashes of paths, since there may be millions.
type tally struct {
	seed   maphash.Seed
	files  map[uint64]writers
	shared map[string]uint64 // the paths that have had several
}

func (t *tally) count(given, e model.Entry, by int32) {
	key, content := maphash.String(t.seed, e.Path), maphash.Bytes(t.seed, e.Content.Hash[:])
	w, known := t.files[key]
	if !known && len(t.files) == manifest.MaxEntries {
		return
	}
	if w.tasks > 0 && w.wasEmpty && given.Content.Size > 0 && e.Writing != model.Rewritten { // in a live job, it built on the first
		return
	}
	if w.tasks == 0 {
		w.first, w.wasEmpty = content, given.Content.Size == 0
	}
	if content != w.first {
		w.differing += by
	}
	if e.Writing == model.Rewritten || e.Writing == model.Unsure {
		w.whole += by
	}
	if e.Writing == model.Unsure {
		w.unsure += by
	}
	if e.Writing == model.InPlace || e.Writing == model.Unsaid {
		w.inPlace += by
	}
	w.tasks += by
	t.files[key] = w
	if w.tasks > 1 {
		t.shared[e.Path] = key
	}
}

// summarize says how many tasks wrote each file that several did, and that was not merged. It counts from
// the job's results, since a delivery that a crash had repeated would count twice.
func (j *Job) summarize(sub *record) error {
	ws := sub.workspace()
	t := tally{seed: maphash.MakeSeed(), files: map[uint64]writers{}, shared: map[string]uint64{}}
	err := j.eachResult(j.tracker.ctx, 0, func(r storedResult) error {
		count := func(changes model.Manifest, by int32) {
			for _, e := range changes.Entries {
				if e.Kind != model.File || e.Content.Size == 0 || deliver.IsCompiled(e.Path) || slices.Contains(ws.Append, e.Path) {
					continue
				}
				if given, _ := manifest.Seen(r.inputs, changes, e.Path); given.Content.Hash != e.Content.Hash {
					t.count(given, e, by)
				}
			}
		}
		count(r.earlier, -1)
		count(r.changes, 1)
		return nil
	})
	if err != nil {
		return err
	}
	var paths []string
	for path, key := range t.shared {
		w := t.files[key]
		w.doubtful = w.tasks > 1 && w.unsure > 0 && !ws.InTurn && ws.HiddenRoot(path) == ""
		t.files[key], sub.Unseen = w, sub.Unseen || w.doubtful
		if w.tasks > 1 && (w.whole > 0 || keptAt(sub, path) >= 0 || w.inPlace > 0 && !deliver.IsText(j.Actor, path)) {
			paths = append(paths, path)
		}
	}
	of := func(path string) writers { return t.files[t.shared[path]] }
	slices.SortFunc(paths, func(a, b string) int {
		switch { // what fails the command must be among the few that get a line
		case of(a).doubtful && !of(b).doubtful:
			return -1
		case of(b).doubtful && !of(a).doubtful:
			return 1
		}
		return cmp.Or(cmp.Compare(of(b).tasks, of(a).tasks), cmp.Compare(a, b))
	})
	sub.Shared = nil
	for i, path := range paths {
		w, kept := of(path), keptAt(sub, path)
		beside := kept >= 0 || w.differing > 0 && sub.MoreKept > 0
		if kept >= 0 {
			sub.Kept = slices.Delete(sub.Kept, kept, kept+1)
		} else {
			sub.MoreKept -= min(sub.MoreKept, uint32(max(w.differing, 0)))
		}
		if i < maxNotes {
			if w.doubtful { // its line says all of that
				sub.Notes = slices.DeleteFunc(sub.Notes, func(line string) bool { return line == alikeLine(ws, path) })
			}
			sub.Shared = append(sub.Shared, sharedLine(j.ID, ws, path, w, beside))
		}
	}
	if more := len(paths) - maxNotes; more > 0 {
		sub.Shared = append(sub.Shared, fmt.Sprintf("several tasks each wrote %s", model.Count(more, "other file")))
	}
	return nil
}

func sharedLine(id model.JobID, ws model.Workspace, path string, w writers, beside bool) string {
	name := strings.TrimPrefix(path, ws.Dir+"/")
	flag := shellsyntax.Line([]string{"--append", name})
	outcome := "all the same, and it holds that once"
	if beside {
		outcome = fmt.Sprintf("and the versions that differ from it are beside it as %s.lull-%s-*", filepath.Base(name), id)
	} else if w.differing > 0 {
		outcome = "some at the same time, and what those wrote alike counts once"
	}
	line := fmt.Sprintf("%d tasks wrote %q, %s", w.tasks, name, outcome)
	if w.doubtful {
		line += "; a host can't tell whether its tasks added to the file, so if they do, submit with " + flag
	} else if w.wasEmpty {
		line += "; if they each add lines to it, submit with " + flag
	}
	return wire.Text(line)
}
