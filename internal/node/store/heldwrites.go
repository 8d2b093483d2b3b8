package store

import (
	"database/sql"
	"path"
	"strings"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// commitHeldWrites follows the insertion of the result that has these writes.
func commitHeldWrites(tx *sql.Tx, key Key, held []model.HeldWrite) error {
	for _, w := range held {
		if _, err := tx.Exec(`INSERT OR REPLACE INTO held_writes VALUES (?1, ?2, ?3, (SELECT max(`+resultNumber+`) FROM results WHERE job = ?1))`,
			key, w.Hidden, []byte(w.Path)); err != nil {
			return err
		}
	}
	return nil
}

// HeldWrites sums up a job's held writes that its user has yet to take. It is nil if there are none.
func (s *Store) HeldWrites(key Key) (*pb.HeldWrites, error) {
	const shown = 3
	if some, err := one(s.reader, column[bool], `SELECT EXISTS (SELECT 1 FROM held_writes WHERE job = ?)`, key); !some {
		return nil, err
	}
	const first = `SELECT path FROM held_writes WHERE job = ? AND hidden = ? ORDER BY path LIMIT ?`
	hidden, err := all(s.reader, column[string], first, key, true, shown)
	if err != nil {
		return nil, err
	}
	paths, err := all(s.reader, column[string], first, key, false, shown+1)
	held := &pb.HeldWrites{Paths: wire.Raw(paths[:min(len(paths), shown)]), Hidden: wire.Raw(hidden)}
	if len(paths) <= shown {
		return held, err
	}
	// What contains the first and the last in order contains those between.
	last, err := one(s.reader, column[string], `SELECT max(path) FROM held_writes WHERE job = ? AND NOT hidden`, key)
	dir := path.Dir(paths[0])
	for dir != "/" && !model.Within(last, dir) {
		dir = path.Dir(dir)
	}
	held.AllIn = []byte(dir)
	return held, err
}

// Take forgets the held writes at and below some paths, in the results up to
// one. Naming a directory above a hidden path doesn't take that.
func (s *Store) Take(key Key, paths []string, through uint64) error {
	return s.alter(func(tx *sql.Tx) error {
		for _, p := range paths {
			below := strings.TrimSuffix(p, "/") + "/"
			if _, err := tx.Exec(`DELETE FROM held_writes WHERE job = ?1 AND result <= ?2 AND (path = ?3 OR NOT hidden AND substr(path, 1, ?4) = ?5)`,
				key, int64(through), []byte(p), len(below), []byte(below)); err != nil {
				return err
			}
		}
		return nil
	}, key)
}

// HasHeldWrites reports whether removing a job might lose writes that its user has yet to take.
func (s *Store) HasHeldWrites(key Key) bool {
	held, err := s.HeldWrites(key)
	return err != nil || len(held.GetPaths()) > 0
}
