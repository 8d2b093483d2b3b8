package store

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/node/store/sqlitefile"
	"github.com/lullpool/lull/internal/statedir"
)

// A rebuilt database has one name while it is written, and another from when it is to take the damaged one's place.
const (
	writingName = dbName + ".salvaging"
	readyName   = dbName + ".salvaged"
)

// ErrDamaged says that the store is damaged and could not be rebuilt. It then refuses all use until it is opened again.
var ErrDamaged = errors.New("the job store is damaged")

// errRebuilt fails a read that was under way when the store was rebuilt.
var errRebuilt = errors.New("the job store was damaged, and has just been rebuilt; try again")

// Damage returns a line for each damage that the node's owner has yet to acknowledge.
func (s *Store) Damage() []string {
	notices := statedir.Dir(s.dir).Damage()
	s.swapping.RLock()
	defer s.swapping.RUnlock()
	if s.broken != nil {
		notices = append(notices, s.broken.Error())
	}
	return notices
}

// DamageNote is the latest of Damage as the end of an error about a missing job, or else empty.
func (s *Store) DamageNote() string {
	notices := s.Damage()
	if len(notices) == 0 {
		return ""
	}
	return ". Note that " + notices[len(notices)-1]
}

// recoverFrom rebuilds the store if an error shows it to be damaged, and then returns errRebuilt.
// seen is how often it had been rebuilt before the error.
func (s *Store) recoverFrom(err error, seen uint32) error {
	if err == nil || errors.Is(err, ErrDamaged) || errors.Is(err, errRebuilt) {
		return err
	}
	f := cmp.Or(s.fileFault(), faultOf(err))
	if f == "" && undecodable(err) {
		f = faultOf(s.examine())
	}
	if s.rebuilt.Load() != seen {
		return errRebuilt
	} else if f == "" {
		return err
	}
	if err := s.mend(f, seen); err != nil {
		return err
	}
	return errRebuilt
}

// mend puts a rebuilt database in the damaged one's place, unless another caller has just done so.
func (s *Store) mend(f fault, seen uint32) error {
	s.swapping.Lock()
	defer s.swapping.Unlock()
	if s.broken != nil || s.closed || s.rebuilt.Load() != seen {
		return s.broken
	}
	err := s.rebuild(f)
	if err == nil {
		// Only now: SQLite writes the log into a database as it closes it, unless the file has been moved.
		s.disconnect()
		s.connect()
	}
	if err != nil {
		s.broken = fmt.Errorf("%w: %s %s, and could not be rebuilt (%v); the node lends, but can't keep jobs until that is mended and `lull restart` is run",
			ErrDamaged, s.path(), string(f), err) //nolint:errorlint // callers must not take it for a transient error
		return s.broken
	}
	s.keepOpen()
	s.rebuilt.Add(1)
	if s.options.Rebuilt != nil {
		s.options.Rebuilt()
	}
	return nil
}

// rebuild leaves either the damaged database in place or the new one, whenever it is interrupted.
func (s *Store) rebuild(f fault) error {
	// Its own directory may have gone too. A node's whole state that was deleted must not come back.
	if err := os.Mkdir(s.dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	writing := filepath.Join(s.dir, writingName)
	discard := func() error { return remove(writing, writing+"-wal", writing+"-shm") }
	if err := discard(); err != nil {
		return err
	}
	defer discard() //nolint:errcheck // the next rebuild tries again
	s.keepOpen()
	log, err := os.Open(s.path() + "-wal")
	if err == nil {
		defer log.Close()
	} else {
		log = s.log
	}
	result, err := salvageInto(writing, sqlitefile.New(whole(s.file), whole(log)), s.options.Contents)
	if err != nil {
		return err
	}
	aside, err := statedir.Dir(s.dir).ReportDamage(result.report(f))
	if err != nil {
		return err
	}
	if err := s.setAside(aside); err != nil {
		return errors.Join(err, os.RemoveAll(string(aside)))
	}
	if err := os.Rename(writing, filepath.Join(s.dir, readyName)); err != nil {
		return err
	}
	return s.install()
}

// whole reads all of a file, which may be nil.
func whole(f *os.File) *io.SectionReader {
	info, err := f.Stat()
	if err != nil {
		return io.NewSectionReader(strings.NewReader(""), 0, 0)
	}
	return io.NewSectionReader(f, 0, info.Size())
}

// setAside gives the damaged files second names, which takes no room. The contents
// go too, as the sweep would delete those of lost jobs, which a backup may bring back.
func (s *Store) setAside(to statedir.Dir) error {
	for _, name := range []string{dbName, dbName + "-wal"} {
		if err := os.Link(filepath.Join(s.dir, name), to.Path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	entries, _ := os.ReadDir(s.options.Contents) // it may have gone with the database
	if len(entries) > 0 {
		if err := os.Mkdir(to.Path("blobs"), 0o700); err != nil {
			return err
		}
	}
	for _, entry := range entries {
		err := os.Link(filepath.Join(s.options.Contents, entry.Name()), to.Path("blobs/"+entry.Name()))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return to.Sync()
}

// install moves a rebuilt database into place, if there is one. The old log must not be applied to it.
func (s *Store) install() error {
	ready, dir := filepath.Join(s.dir, readyName), statedir.Dir(s.dir)
	if _, err := os.Stat(ready); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := errors.Join(dir.Sync(), remove(s.path()+"-wal", s.path()+"-shm"), dir.Sync()); err != nil {
		return err
	}
	return errors.Join(os.Rename(ready, s.path()), dir.Sync())
}

func remove(paths ...string) error {
	for _, path := range paths {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// report is for the node's owner. Its first line goes to all users, so it names no job.
func (o outcome) report(f fault) string {
	text := fmt.Sprintf("the job store was damaged: %s; it was rebuilt with %s", f.Error(), model.Count(o.saved, "job"))
	if len(o.failed) > 0 {
		text += fmt.Sprintf(", %d of which lost records and so failed", len(o.failed))
	}
	switch {
	case len(o.incomplete) == 0:
		text += ", and nothing was lost"
	case slices.Contains(o.incomplete, "jobs") || len(o.lost) > 0:
		text += ", and any others are lost"
	}
	if slices.Contains(o.incomplete, "submissions") {
		text += "; some jobs' outputs may no longer come home by themselves"
	}
	text += "\n"
	section := func(title string, lines []string) {
		if len(lines) > 0 {
			text += "\n" + title + "\n  " + strings.Join(lines, "\n  ") + "\n"
		}
	}
	section("These tables lost rows:", o.incomplete)
	section("These jobs are known to be lost. Submit them again:", o.lost)
	section("These jobs lost records of tasks. `lull retry JOB` runs those tasks again:", o.failed)
	if slices.Contains(o.incomplete, "submissions") {
		text += "\n`lull fetch JOB --to DIR` gets the outputs of a job that its home still has.\n"
	}
	return text + "\nBeside this report are the database and its log as they were found, and in blobs the files that jobs had then.\n"
}

// stillStored drops the changes that a daemon goes on making to a job which a rebuild has lost or ended.
func (s *Store) stillStored(tx *sql.Tx, changes []Change) ([]Change, error) {
	if s.rebuilt.Load() == 0 && !s.gaveUp.Load() {
		return changes, nil
	}
	var kept []Change
	states := map[Key]sql.Null[model.State]{}
	for _, c := range changes {
		state, known := states[c.Key]
		if !known {
			if err := tx.QueryRow(`SELECT (SELECT state FROM jobs WHERE key = ?)`, c.Key).Scan(&state); err != nil {
				return nil, err
			}
			states[c.Key] = state
		}
		if state.Valid && (!state.V.Final() || !c.Ends()) {
			kept = append(kept, c)
		}
	}
	return kept, nil
}
