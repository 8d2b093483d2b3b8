package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// conns are connections to the database. With a store, their use waits while
// that is rebuilt, and an error that shows damage has it rebuilt.
type conns struct {
	*sql.DB
	store *Store
}

// use runs begin while the database can't be swapped, and then any rest, which may use the store again.
func (c *conns) use(begin, rest func() error) error {
	s := c.store
	if s == nil {
		return inTurn(begin, rest)
	}
	var seen uint32
	err := inTurn(func() error {
		s.swapping.RLock()
		defer s.swapping.RUnlock()
		seen = s.rebuilt.Load()
		if s.broken != nil {
			return s.broken
		}
		return begin()
	}, rest)
	return s.recoverFrom(err, seen)
}

func inTurn(first, second func() error) error {
	if err := first(); err != nil || second == nil {
		return err
	}
	return second()
}

// retried runs something that can safely be repeated, and again if the store was rebuilt meanwhile.
func retried(try func() error) error {
	if err := try(); !errors.Is(err, errRebuilt) {
		return err
	}
	return try()
}

// Durability says when a write is safe from a power cut. Any is safe at once from a crash of the daemon.
type Durability uint8

// The log is written in order, so a power cut loses only writes that came after the last sync, and each of those whole.
const (
	Synced   Durability = iota // when the call returns
	WithNext                   // with the next write that is Synced
)

// write runs a transaction, which is on disk when it returns nil.
func (s *Store) write(do func(*sql.Tx) error) error { return s.transact(do, Synced, false) }

// transact runs a transaction. Only a removal may use the room that is kept for a full disk.
func (s *Store) transact(do func(*sql.Tx) error, when Durability, removal bool) error {
	transact := func() error {
		if err := s.room.keep(); err != nil && !removal {
			return err
		} else if err != nil {
			// If all of the log fits in the database, the removal starts it from the top.
			_, _ = s.writer.Exec(`PRAGMA wal_checkpoint(RESTART)`)
		}
		tx, err := s.writer.BeginTx(context.WithValue(context.Background(), durabilityKey{}, when), nil)
		if err != nil {
			return err
		}
		if err := do(tx); err != nil {
			_ = tx.Rollback() // a full disk has rolled it back already
			return err
		}
		return tx.Commit()
	}
	return s.explain(retried(func() error { return s.writer.use(transact, nil) }))
}

func (s *Store) explain(err error) error {
	if e, ok := errors.AsType[*sqlite.Error](err); ok && (e.Code() == sqlite3.SQLITE_FULL || e.Code() == sqlite3.SQLITE_IOERR_SHMSIZE) {
		return fmt.Errorf("%w; make room for %s", ErrFull, s.dir)
	}
	return err
}

type scanner interface{ Scan(...any) error }

// all runs a query and scans each of its rows.
func all[T any](db *conns, scan func(scanner) (T, error), query string, args ...any) (list []T, err error) {
	err = retried(func() error {
		list = nil
		return each(db, func(row scanner) (bool, error) {
			value, err := scan(row)
			list = append(list, value)
			return true, err
		}, query, args...)
	})
	return list, err
}

// each visits a query's rows for as long as visit wants more.
func each(db *conns, visit func(scanner) (more bool, err error), query string, args ...any) error {
	var rows *sql.Rows
	return db.use(func() (err error) {
		rows, err = db.Query(query, args...)
		return err
	}, func() error {
		defer rows.Close()
		for rows.Next() {
			if more, err := visit(rows); err != nil || !more {
				return err
			}
		}
		return rows.Err()
	})
}

// one returns the first row of a query about one job, or ErrNotFound.
func one[T any](db *conns, scan func(scanner) (T, error), query string, args ...any) (value T, err error) {
	found := false
	err = retried(func() error {
		found = false
		return each(db, func(row scanner) (_ bool, err error) {
			found = true
			value, err = scan(row)
			return false, err
		}, query, args...)
	})
	if err == nil && !found {
		err = ErrNotFound
	}
	return value, err
}

func column[T any](row scanner) (value T, err error) {
	err = row.Scan(&value)
	return value, err
}
