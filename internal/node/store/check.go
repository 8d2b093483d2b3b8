package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"google.golang.org/protobuf/proto"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// quickSize is the most that is checked whole at every start. Damage to a larger store is found when it is read.
const quickSize = 2 << 20

// fault says what is wrong with the database's file, after its name.
type fault string

func (f fault) Error() string { return dbName + " " + string(f) }

// faultOf returns the damage that an error proves, if any.
func faultOf(err error) fault {
	if f, ok := errors.AsType[fault](err); ok {
		return f
	}
	e, ok := errors.AsType[*sqlite.Error](err)
	switch {
	case !ok:
		return ""
	case e.Code() == sqlite3.SQLITE_NOTADB:
		return "had lost its header"
	case e.Code()&0xff == sqlite3.SQLITE_CORRUPT:
		return "was cut short, or had a bad page"
	case e.Code() == sqlite3.SQLITE_IOERR_CORRUPTFS:
		return "had a page that the disk could not read"
	}
	return ""
}

// undecodable reports whether an error came from the values of a row.
func undecodable(err error) bool {
	_, badJSON := errors.AsType[*json.SyntaxError](err)
	return badJSON || errors.Is(err, proto.Error) || strings.HasPrefix(err.Error(), "sql: Scan error")
}

// checkFile finds what SQLite would take for a new database, or would not notice in an open one.
func (s *Store) checkFile() error {
	info, err := os.Stat(s.path())
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fault("was missing")
	case err != nil:
		return err
	case info.Size() == 0:
		return fault("was empty")
	case s.file == nil:
		return nil
	}
	open, err := s.file.Stat()
	if err == nil && !os.SameFile(info, open) {
		return fault("was replaced while it was in use")
	}
	return err
}

// fileFault is checkFile for a caller that doesn't hold the lock.
func (s *Store) fileFault() fault {
	s.swapping.RLock()
	defer s.swapping.RUnlock()
	return faultOf(s.checkFile())
}

// checkWhole reads every page and decodes every row.
func checkWhole(db *conns) error {
	finding, err := one(db, column[string], `PRAGMA integrity_check(1)`)
	if err != nil {
		return err
	}
	if finding != "ok" {
		lines := strings.Split(finding, "\n")
		return fault(fmt.Sprintf("had a bad page (%.200s)", lines[len(lines)-1]))
	}
	tables, err := tablesOf(db)
	for i := 0; i < len(tables) && err == nil; i++ {
		err = checkRows(db, tables[i])
	}
	return err
}

func checkRows(db *conns, t table) error {
	values, places := make([]any, len(t.columns)), make([]any, len(t.columns))
	for i := range values {
		places[i] = &values[i]
	}
	return each(db, func(row scanner) (bool, error) {
		if err := row.Scan(places...); err != nil {
			return false, err
		}
		if err := t.check(values); err != nil {
			return false, fault(fmt.Sprintf("had a bad row in its table %s (%v)", t.name, err))
		}
		return true, nil
	}, `SELECT `+t.names(len(t.columns))+` FROM `+t.name)
}

// examine checks the whole store on a connection of its own, since the others may have cached a page from before the damage.
func (s *Store) examine() error {
	s.swapping.RLock()
	defer s.swapping.RUnlock()
	if err := s.checkFile(); err != nil {
		return err
	}
	db := connect(s.path(), readOnly, 1)
	defer db.Close()
	return checkWhole(&conns{DB: db})
}

// Check reads the whole store, and rebuilds it if it is damaged. Damage then says so.
func (s *Store) Check() error {
	seen := s.rebuilt.Load()
	err := s.examine()
	if f := faultOf(err); f != "" {
		return s.mend(f, seen)
	}
	return err
}
