// Package store owns a node's job database: SQLite, with a write-ahead log
// that is synced at every commit.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// ErrNotFound says that there is no such job.
var ErrNotFound = errors.New("no such job")

// ErrFull says that the store's disk is.
var ErrFull = errors.New("the disk is full")

// Store is safe for concurrent use. Readers never wait for the one writer.
type Store struct {
	dir            string
	writer, reader *sql.DB
}

// Open opens the database in dir, and makes or migrates it if need be.
func Open(dir string) (*Store, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	path := filepath.Join(dir, "jobs.db")
	open := func(connections int, pragmas ...string) (*sql.DB, error) {
		query := url.Values{"_pragma": append([]string{"busy_timeout(10000)", "temp_store(MEMORY)"}, pragmas...)}
		db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path, RawQuery: query.Encode()}).String())
		if err == nil {
			db.SetMaxOpenConns(connections)
		}
		return db, err
	}
	s := &Store{dir: dir}
	var err error
	if s.writer, err = open(1, "foreign_keys(1)", "synchronous(FULL)", "journal_size_limit(8388608)"); err != nil {
		return nil, err
	}
	if s.reader, err = open(4, "query_only(1)"); err == nil {
		err = s.migrate(migrations)
	}
	if err != nil {
		s.writer.Close()
		return nil, fmt.Errorf("open the job store %s: %w", path, err)
	}
	return s, nil
}

// Close ends all use of the store.
func (s *Store) Close() error { return errors.Join(s.reader.Close(), s.writer.Close()) }

// write runs a transaction, which is on disk when it returns nil.
func (s *Store) write(do func(*sql.Tx) error) error {
	tx, err := s.writer.BeginTx(context.Background(), nil)
	if err != nil {
		return s.explain(err)
	}
	if err := do(tx); err != nil {
		_ = tx.Rollback() // a full disk has rolled it back already
		return s.explain(err)
	}
	return s.explain(tx.Commit())
}

func (s *Store) explain(err error) error {
	if e, ok := errors.AsType[*sqlite.Error](err); ok && (e.Code() == sqlite3.SQLITE_FULL || e.Code() == sqlite3.SQLITE_IOERR_SHMSIZE) {
		return fmt.Errorf("%w; make room for %s", ErrFull, s.dir)
	}
	return err
}

type scanner interface{ Scan(...any) error }

// all runs a query and scans each of its rows.
func all[T any](db *sql.DB, scan func(scanner) (T, error), query string, args ...any) ([]T, error) {
	var list []T
	err := each(db, func(row scanner) (bool, error) {
		value, err := scan(row)
		list = append(list, value)
		return true, err
	}, query, args...)
	return list, err
}

// each visits a query's rows for as long as visit wants more.
func each(db *sql.DB, visit func(scanner) (more bool, err error), query string, args ...any) error {
	rows, err := db.Query(query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if more, err := visit(rows); err != nil || !more {
			return err
		}
	}
	return rows.Err()
}

// one is all for a query about one job.
func one[T any](db *sql.DB, scan func(scanner) (T, error), query string, args ...any) (T, error) {
	value, err := scan(db.QueryRow(query, args...))
	if errors.Is(err, sql.ErrNoRows) {
		err = ErrNotFound
	}
	return value, err
}

func column[T any](row scanner) (value T, err error) {
	err = row.Scan(&value)
	return value, err
}
