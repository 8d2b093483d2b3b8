package store

import (
	"database/sql"
	"time"

	"github.com/lullpool/lull/internal/core/model"
)

// Cancelled counts the tasks of a job that are stored as cancelled.
func (s *Store) Cancelled(key Key) (int, error) {
	return one(s.reader, column[int], `SELECT count(*) FROM tasks WHERE job = ? AND state = ?`, key, model.Cancelled)
}

// cancelRest gives the state that they seem to have to the unfinished tasks of a job that has ended.
const cancelRest = `UPDATE tasks SET state = ?2 WHERE job = ?1 AND state < 2;
	WITH RECURSIVE every(task) AS (SELECT 0 UNION ALL SELECT task + 1 FROM every WHERE task + 1 < (SELECT tasks FROM jobs WHERE key = ?1))
	INSERT OR IGNORE INTO tasks (job, task, state, tries, failures, losses, host, host_name, claim, granted, attempt, at)
	SELECT ?1, task, ?2, 0, 0, 0, '', '', 0, 0, 0, ?3 FROM every`

// Requeue queues tasks again that have ended, and gives them their checkpoints. If the job has ended too, that begins another round.
// With live, what the tasks had written is not taken back.
func (s *Store) Requeue(j Job, tasks []model.TaskRecord, live bool) error {
	checkpoints, err := s.checkpoints(j.Key)
	if err != nil {
		return err
	}
	return s.alter(func(tx *sql.Tx) error {
		now := time.Now().UnixNano()
		if j.State.Final() {
			if _, err := tx.Exec(cancelRest+`; UPDATE jobs SET state = ?4, reason = '', cause = '', ended = 0, round = round + 1,
				held = held AND started = 0 WHERE key = ?1`, j.Key, model.Cancelled, now, model.Queued); err != nil {
				return err
			}
		}
		queue, err := tx.Prepare(`UPDATE tasks SET state = ?3, failures = 0, losses = 0, earlier = iif(?4, NULL, earlier) WHERE job = ?1 AND task = ?2`)
		if err != nil {
			return err
		}
		for i, t := range tasks {
			tasks[i].Checkpoint = checkpoints[t.Task]
			if _, err := queue.Exec(j.Key, t.Task, model.Queued, live); err != nil {
				return err
			}
		}
		_, err = tx.Exec(`UPDATE jobs SET succeeded = (SELECT count(*) FROM tasks WHERE job = ?1 AND state = ?2),
				failed = (SELECT count(*) FROM tasks WHERE job = ?1 AND state = ?3) WHERE key = ?1;
			UPDATE jobs SET resumed = ?4, done_before = succeeded + failed WHERE key = ?1`, j.Key, model.Succeeded, model.Failed, now)
		return err
	}, j.Key)
}
