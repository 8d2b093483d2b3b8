// Package store owns a node's job database: SQLite, with a write-ahead log
// that is synced at every commit which something depends on.
//
// Whenever it finds the database damaged, it sets that aside and goes on with
// a new one that has every row which could be read.
package store

import (
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/lullpool/lull/internal/core/depend"
)

// ErrNotFound says that there is no such job.
var ErrNotFound = depend.ErrRemoved

// ErrFull says that the store's disk is.
var ErrFull = errors.New("the disk is full")

const dbName = "jobs.db"

// Options say what a store needs to know of damage.
type Options struct {
	// Existed says that there has been a store here, so that a missing or empty database is not a new one.
	Existed bool
	// Contents is the directory that has jobs' files, named by their hashes.
	Contents string
	// Rebuilt is told when jobs may have been lost or ended. It must not block, or use the store.
	Rebuilt func()
}

// Store is safe for concurrent use. Readers never wait for the one writer.
type Store struct {
	dir            string
	options        Options
	writer, reader *conns
	rebuilt        atomic.Uint32 // how often
	gaveUp         atomic.Bool   // some job has gone to another home, though its changes may be under way
	tables         atomic.Pointer[[]table]

	ordering  sync.Mutex // held from a change to a job until the follower has heard of it
	committed func([]Change)
	altered   func(Key)
	graph     Graph

	swapping  sync.RWMutex // guards the connections, and the rest
	file, log *os.File     // the database and its log, to be read even if they are deleted
	room      walRoom
	broken    error // why it could not be rebuilt
	closed    bool
}

// Open opens the database in dir, and makes, migrates or rebuilds it if need be.
func Open(dir string, options Options) (*Store, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	s := &Store{dir: dir, options: options, committed: func([]Change) {}, altered: func(Key) {}}
	s.room.log, s.room.link = s.path()+"-wal", filepath.Join(dir, "room")
	s.writer, s.reader, s.graph.store = &conns{store: s}, &conns{store: s}, s
	if err := s.open(); err != nil && !errors.Is(err, ErrDamaged) {
		s.disconnect()
		return nil, fmt.Errorf("open the job store %s: %w", s.path(), err)
	}
	return s, nil
}

func (s *Store) open() error {
	err := s.install()
	s.connect()
	if err != nil {
		return err
	}
	err = s.checkFile()
	switch {
	case err == nil:
		s.room.reuse()
		err = s.checkQuickly()
	case faultOf(err) != "" && !s.options.Existed:
		err = nil
	}
	if f := faultOf(err); f != "" {
		return s.mend(f, 0)
	} else if err != nil {
		return s.explain(err)
	}
	err = s.migrate(migrations)
	s.swapping.Lock()
	defer s.swapping.Unlock()
	s.keepOpen()
	return err
}

// checkQuickly reads a small store whole, and a large one's schema. It changes nothing.
func (s *Store) checkQuickly() error {
	reader := &conns{DB: s.reader.DB}
	pages, err := one(reader, column[int64], `SELECT page_count * page_size FROM pragma_page_count, pragma_page_size`)
	if err != nil || pages > quickSize {
		return err
	}
	version, err := one(reader, column[int], `PRAGMA user_version`)
	switch {
	case err != nil || version > len(migrations): // which migrate refuses
		return err
	case version == 0 && s.options.Existed:
		return fault("had no tables")
	}
	return checkWhole(reader)
}

func (s *Store) path() string { return filepath.Join(s.dir, dbName) }

var (
	readOnly  = url.Values{"mode": {"ro"}, "_pragma": {"busy_timeout(10000)", "temp_store(MEMORY)"}}
	readWrite = url.Values{"_pragma": {"busy_timeout(10000)", "temp_store(MEMORY)", "foreign_keys(1)", "synchronous(FULL)", "journal_size_limit(8388608)"}}
)

// connect opens nothing before the first use.
func connect(path string, mode url.Values, connections int) *sql.DB {
	db := sql.OpenDB(connector((&url.URL{Scheme: "file", Path: path, RawQuery: mode.Encode()}).String()))
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections) // a new one must read the schema, and compile its statements
	return db
}

func (s *Store) connect() {
	writing, reading := readWrite, readOnly
	if isFull(s.dir) {
		writing, reading = withoutSharedMemory(), withoutSharedMemory("query_only(1)")
	}
	s.writer.DB, s.reader.DB = connect(s.path(), writing, 1), connect(s.path(), reading, 4)
}

// keepOpen opens the files that are there and not yet open.
func (s *Store) keepOpen() {
	if s.file == nil {
		s.file, _ = os.Open(s.path()) // a salvage makes do without
	}
	if s.log == nil {
		s.log, _ = os.Open(s.path() + "-wal")
	}
	s.room.hold()
}

// disconnect closes the writer after the readers, so that it can empty the log,
// and the files last, since closing one drops SQLite's locks on it.
func (s *Store) disconnect() {
	for _, db := range []*sql.DB{s.reader.DB, s.writer.DB} {
		if db != nil {
			db.Close()
		}
	}
	s.file.Close()
	s.log.Close()
	s.file, s.log = nil, nil
	s.room.release()
}

// Close ends all use of the store. One whose file has gone is rebuilt first, while its rows can still be read.
func (s *Store) Close() (err error) {
	seen := s.rebuilt.Load()
	if f := s.fileFault(); f != "" {
		err = s.mend(f, seen)
	}
	s.swapping.Lock()
	defer s.swapping.Unlock()
	s.closed = true
	s.disconnect()
	return err
}
