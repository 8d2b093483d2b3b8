package store

import (
	"cmp"
	"database/sql"

	"google.golang.org/protobuf/proto"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Change is one task's new record, or a job's new facts, or else its end.
type Change struct {
	Key        Key
	At         int64 // Unix nanoseconds
	Task       *model.TaskRecord
	HeldWrites []model.HeldWrite // among the task's changes
	Facts      map[string]string
	End        End
	// Repeats says that a retry may run the task again even if it succeeded.
	Repeats bool
	// Retried says that an earlier result of the task may have left files to take back.
	Retried bool
	// Checkpoints says that the task may have a checkpoint.
	Checkpoints bool
	// Service says that the task is a service.
	Service bool

	serial uint64 // of its result, once that is committed
	number uint64 // the same on the job's last home
}

// End is how a job ended.
type End struct {
	State  model.State
	Reason string
	Cause  model.JobID
}

// Ends reports whether the change is the end of a job.
func (c *Change) Ends() bool { return c.Task == nil && c.Facts == nil }

// HasResult reports whether the change gives the job's origin something to deliver.
func (c *Change) HasResult() bool {
	return c.Task != nil && (c.Task.Interim() || c.Task.State.Final() && (c.Retried || c.Task.Outcome.Changes.Size > 0))
}

// The last clause keeps a promise: a task has one result. A task's row holds
// the changes of its latest result in `earlier`, for the next round.
const upsertTask = `INSERT INTO tasks (job, task, state, tries, failures, losses, host, host_name, claim, granted, attempt, at, outcome, earlier)
	VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
	ON CONFLICT DO UPDATE SET state = excluded.state, tries = excluded.tries, failures = excluded.failures, losses = excluded.losses,
		host = excluded.host, host_name = excluded.host_name, claim = excluded.claim, granted = excluded.granted, attempt = excluded.attempt,
		at = excluded.at, outcome = coalesce(excluded.outcome, outcome), earlier = coalesce(excluded.earlier, earlier)
	WHERE state < 2`

const insertResult = `INSERT INTO results (job, task, result, earlier, number)
	SELECT ?1, ?2, ?3, (SELECT earlier FROM tasks WHERE job = ?1 AND task = ?2), nullif(?4, 0)
	WHERE NOT EXISTS (SELECT 1 FROM tasks WHERE job = ?1 AND task = ?2 AND state >= 2)`

type tally struct {
	succeeded, failed  int
	cutLogs, unvouched int
	tasks              int // at least: an elastic group makes more as it goes
	started            int64
}

// Commit stores changes, all or none, at the price of one sync.
func (s *Store) Commit(changes []Change) error {
	s.ordering.Lock()
	defer s.ordering.Unlock()
	var stored []Change
	err := s.write(func(tx *sql.Tx) (err error) {
		if stored, err = s.stillStored(tx, changes); err != nil {
			return err
		}
		return commit(tx, stored)
	})
	if err == nil {
		for i := range stored {
			s.graph.changed(stored[i].Key)
		}
		s.committed(stored)
	}
	return err
}

func commit(tx *sql.Tx, changes []Change) error {
	if len(changes) == 0 {
		return nil
	}
	// The transaction closes its statements.
	tasks, err := tx.Prepare(upsertTask)
	if err != nil {
		return err
	}
	results, err := tx.Prepare(insertResult)
	if err != nil {
		return err
	}
	tallies := map[Key]*tally{}
	for i := range changes {
		c := &changes[i]
		if c.Facts != nil {
			_, err = tx.Exec(`UPDATE jobs SET facts = ? WHERE key = ?`, encodeFacts(c.Facts), c.Key)
		} else if c.Ends() {
			_, err = tx.Exec(`UPDATE jobs SET state = ?, reason = ?, cause = ?, ended = ? WHERE key = ?`, c.End.State, c.End.Reason, c.End.Cause, c.At, c.Key)
		} else {
			if tallies[c.Key] == nil {
				tallies[c.Key] = &tally{}
			}
			if t, began := tallies[c.Key], c.At-int64(c.Task.Outcome.Ran); c.Task.Tries > 0 || c.Task.State != model.Cancelled {
				t.started = min(cmp.Or(t.started, began), began)
			}
			err = commitTask(tasks, results, c, tallies[c.Key])
		}
		if err == nil && c.Checkpoints && c.Task.State == model.Cancelled {
			err = keepCheckpoint(tx, c.Key, c.Task.Task) // it may be the task's result
		}
		if err == nil && c.HasResult() {
			err = commitHeldWrites(tx, c.Key, c.HeldWrites)
		}
		if err == nil && c.Service {
			err = commitService(tx, c.Key, c.Task)
		}
		if err == nil && c.Supersedes() {
			err = commitCheckpoint(tx, c.Key, c.Task)
		}
		if err != nil {
			return err
		}
	}
	for key, t := range tallies {
		_, err := tx.Exec(`UPDATE jobs SET succeeded = succeeded + ?1, failed = failed + ?2, tasks = max(tasks, ?3), started = iif(started AND ?4, min(started, ?4), max(started, ?4)) WHERE key = ?5`,
			t.succeeded, t.failed, t.tasks, t.started, key)
		if err == nil && t.cutLogs+t.unvouched > 0 {
			_, err = tx.Exec(`UPDATE jobs SET cut_logs = cut_logs + ?, unvouched = unvouched + ? WHERE key = ?`, t.cutLogs, t.unvouched, key)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func commitTask(tasks, results *sql.Stmt, c *Change, t *tally) (err error) {
	r := c.Task
	t.tasks = max(t.tasks, r.Task+1)
	var outcome, earlier []byte
	if c.HasResult() {
		changes := wire.FromBlob(r.Outcome.Changes)
		result, err := proto.Marshal(&pb.Result{Succeeded: r.State == model.Succeeded || r.Interim(), Changes: changes, Ended: c.At, Grown: wire.Each(r.Outcome.Grown, wire.FromGrowth)})
		if err != nil {
			return err
		}
		added, err := results.Exec(int64(c.Key), int64(r.Task), result, int64(c.number))
		if err != nil {
			return err
		}
		serial, _ := added.LastInsertId() // if none was added here, none is in a copy
		c.serial = uint64(serial)
		if r.Interim() { // the task builds on these, so they are never taken back
			earlier = []byte{}
		} else if r.State != model.Succeeded || c.Repeats {
			if earlier, err = (proto.MarshalOptions{}).MarshalAppend([]byte{}, changes); err != nil {
				return err
			}
		}
	}
	if r.State != model.Running {
		kept := r.Outcome
		kept.Changes, kept.Age, kept.Grown = model.Blob{}, 0, nil
		if outcome, err = proto.Marshal(wire.FromOutcome(kept)); err != nil {
			return err
		}
	}
	done, err := tasks.Exec(int64(c.Key), int64(r.Task), int64(r.State), int64(r.Tries), int64(r.Failures), int64(r.Losses), string(r.Host), r.HostName,
		int64(r.Attempt.Claim.Serial), int64(r.LeaseID), int64(r.Attempt.N), c.At, outcome, earlier)
	if err != nil {
		return err
	}
	stored, err := done.RowsAffected()
	if r.Outcome.Unvouched {
		t.unvouched += int(stored)
	}
	switch r.State {
	case model.Succeeded:
		t.succeeded += int(stored)
		if r.Outcome.Cut != (model.Cuts{}) {
			t.cutLogs += int(stored)
		}
	case model.Failed:
		t.failed += int(stored)
	}
	return err
}
