package store

import (
	"database/sql"

	"google.golang.org/protobuf/proto"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// NeedFor records the contents of a task's checkpoint, already on disk. They stay
// until a later checkpoint, or the task's success, is committed.
func (s *Store) NeedFor(key Key, task int, c *model.Checkpoint, contents []model.Blob) error {
	return s.write(func(tx *sql.Tx) error { return needFor(tx, key, task, c, contents) })
}

func needFor(tx *sql.Tx, key Key, task int, c *model.Checkpoint, contents []model.Blob) error {
	for _, b := range contents {
		if b.Inline() {
			continue
		}
		if _, err := tx.Exec(`INSERT OR IGNORE INTO checkpoint_contents VALUES (?, ?, ?, ?, ?)`, key, task, c.Try, int64(c.Ran), b.Hash[:]); err != nil {
			return err
		}
	}
	return nil
}

// Supersedes reports whether the change may leave a checkpoint's contents with no use.
func (c *Change) Supersedes() bool {
	return c.Task != nil && (c.Task.Checkpoint != nil || c.Checkpoints && c.Task.State == model.Succeeded)
}

// keepCheckpoint makes the contents of a task's checkpoint stay as long as the job, as a result's must.
func keepCheckpoint(tx *sql.Tx, key Key, task int) error {
	_, err := tx.Exec(`INSERT OR IGNORE INTO contents SELECT job, hash FROM checkpoint_contents WHERE job = ? AND task = ?`, key, task)
	return err
}

func commitCheckpoint(tx *sql.Tx, key Key, r *model.TaskRecord) error {
	if r.State == model.Succeeded {
		_, err := tx.Exec(`DELETE FROM checkpoints WHERE job = ?1 AND task = ?2; DELETE FROM checkpoint_contents WHERE job = ?1 AND task = ?2`, key, r.Task)
		return err
	}
	encoded, err := proto.Marshal(wire.FromCheckpoint(r.Checkpoint))
	if err != nil {
		return err
	}
	if _, err := tx.Exec(`INSERT OR REPLACE INTO checkpoints VALUES (?, ?, ?)`, key, r.Task, encoded); err != nil {
		return err
	}
	_, err = tx.Exec(`DELETE FROM checkpoint_contents WHERE job = ? AND task = ? AND (try, ran) < (?, ?)`, key, r.Task, r.Checkpoint.Try, int64(r.Checkpoint.Ran))
	return err
}

func (s *Store) checkpoints(key Key) (map[int]*model.Checkpoint, error) {
	found := map[int]*model.Checkpoint{}
	return found, each(s.reader, func(row scanner) (bool, error) {
		var (
			task    int
			encoded []byte
			c       pb.Checkpoint
		)
		if err := row.Scan(&task, &encoded); err != nil {
			return false, err
		}
		err := proto.Unmarshal(encoded, &c)
		found[task] = wire.Checkpoint(&c)
		return true, err
	}, `SELECT task, checkpoint FROM checkpoints WHERE job = ?`, key)
}
