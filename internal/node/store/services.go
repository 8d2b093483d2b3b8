package store

import (
	"bytes"
	"database/sql"
	"errors"

	"google.golang.org/protobuf/proto"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// keptInstances is how many of a service's instances are remembered, with their output.
const keptInstances = 20

// Instance is one run of a service that has ended.
type Instance struct {
	HostName string
	model.Outcome
}

// Rename gives a service another name, and says why.
func (s *Store) Rename(key Key, name, why string) error {
	return s.alter(func(tx *sql.Tx) error {
		_, err := tx.Exec(`UPDATE jobs SET name = ?, reason = ? WHERE key = ?`, name, why, key)
		return err
	}, key)
}

// Instances returns a service's ended instances from one try on, in order.
func (s *Store) Instances(key Key, from int) ([]Instance, error) {
	return all(s.reader, func(row scanner) (i Instance, err error) {
		var encoded []byte
		var o pb.Outcome
		if err = row.Scan(&i.HostName, &encoded); err == nil {
			err = proto.Unmarshal(encoded, &o)
		}
		i.Outcome = wire.Outcome(&o)
		return i, err
	}, `SELECT host_name, outcome FROM instances WHERE job = ? AND try >= ? ORDER BY try`, key, from)
}

// Publish makes a result of a service's latest files, to take the place of those that it last published.
func (s *Store) Publish(key Key, heldOf func(changes model.Blob) []model.HeldWrite) error {
	return s.alter(func(tx *sql.Tx) error {
		var encoded, earlier []byte
		err := tx.QueryRow(`SELECT checkpoint, earlier FROM checkpoints JOIN tasks USING (job, task) WHERE job = ?`, key).Scan(&encoded, &earlier)
		if errors.Is(err, sql.ErrNoRows) { // it has never run, or has been removed
			return nil
		} else if err != nil {
			return err
		}
		var saved pb.Checkpoint
		if err := proto.Unmarshal(encoded, &saved); err != nil {
			return err
		}
		changes, err := proto.MarshalOptions{}.MarshalAppend([]byte{}, saved.GetChanges())
		if err != nil || bytes.Equal(changes, earlier) {
			return err
		}
		result, err := proto.Marshal(&pb.Result{Changes: saved.GetChanges()})
		if err != nil {
			return err
		}
		if _, err := tx.Exec(insertResult, key, 0, result, 0); err != nil {
			return err
		}
		if err := commitHeldWrites(tx, key, heldOf(wire.Blob(saved.GetChanges()))); err != nil {
			return err
		}
		if _, err := tx.Exec(`UPDATE tasks SET earlier = ? WHERE job = ?`, changes, key); err != nil {
			return err
		}
		return keepCheckpoint(tx, key, 0)
	}, key)
}

// commitService keeps an instance that has ended. A service's last state is its job's
// result, and so must outlast its checkpoint.
func commitService(tx *sql.Tx, key Key, r *model.TaskRecord) error {
	if r.State.Final() {
		return keepCheckpoint(tx, key, r.Task)
	}
	if r.State == model.Running || r.Outcome.Ending == model.Returned {
		return nil
	}
	encoded, err := proto.Marshal(wire.FromOutcome(r.Outcome))
	if err == nil {
		_, err = tx.Exec(`INSERT OR REPLACE INTO instances VALUES (?, ?, ?, ?)`, key, r.Outcome.Try, r.HostName, encoded)
	}
	if err == nil {
		_, err = tx.Exec(`DELETE FROM instances WHERE job = ? AND try <= ?`, key, r.Outcome.Try-keptInstances)
	}
	return err
}
