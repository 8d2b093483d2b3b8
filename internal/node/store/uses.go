package store

import (
	"database/sql"

	"google.golang.org/protobuf/proto"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// EachUse visits each content of each job, and says whether a checkpoint has it.
func (s *Store) EachUse(visit func(job Key, hash model.Hash, checkpoint bool)) error {
	return each(s.reader, func(row scanner) (bool, error) {
		var (
			job        Key
			raw        sql.RawBytes
			hash       model.Hash
			checkpoint bool
		)
		if err := row.Scan(&job, &raw, &checkpoint); err != nil {
			return false, err
		}
		copy(hash[:], raw)
		visit(job, hash, checkpoint)
		return true, nil
	}, `SELECT job, hash, 0 FROM contents UNION ALL SELECT job, hash, 1 FROM checkpoint_contents`)
}

// EachLog visits the stored logs of a job's tasks, or of a service's instances.
func (s *Store) EachLog(key Key, visit func(model.Blob)) error {
	var outcome pb.Outcome
	return each(s.reader, func(row scanner) (bool, error) {
		var encoded sql.RawBytes
		if err := row.Scan(&encoded); err != nil {
			return false, err
		}
		err := proto.Unmarshal(encoded, &outcome)
		visit(wire.Blob(outcome.GetStdout()))
		visit(wire.Blob(outcome.GetStderr()))
		return true, err
	}, `SELECT outcome FROM tasks WHERE job = ?1 AND outcome IS NOT NULL UNION ALL SELECT outcome FROM instances WHERE job = ?1`, key)
}

// LastResult returns the serial of a job's latest result, or 0.
func (s *Store) LastResult(key Key) (uint64, error) {
	return one(s.reader, column[uint64], `SELECT coalesce(max(`+resultNumber+`), 0) FROM results WHERE job = ?`, key)
}
