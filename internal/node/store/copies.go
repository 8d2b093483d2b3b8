package store

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// A job's copy is its rows at one moment, and then the Changes that were committed since.

// Schema is the version of the rows in a copy.
func Schema() uint32 { return uint32(len(migrations)) }

// Follow has a follower hear of all that happens to jobs, in order: of each commit, and of each job that is added, removed or
// otherwise altered. It must not block, or use the store.
func (s *Store) Follow(committed func([]Change), altered func(Key)) {
	s.ordering.Lock()
	defer s.ordering.Unlock()
	s.committed, s.altered = committed, altered
}

// Told returns when the follower has heard of all that could be read before.
func (s *Store) Told() {
	s.ordering.Lock()
	s.ordering.Unlock() //nolint:staticcheck // a barrier
}

// Rebuilds counts how often damage has changed jobs, of which the follower hears nothing.
func (s *Store) Rebuilds() uint32 { return s.rebuilt.Load() }

// alter is write for what changes some jobs in a way that no Change describes.
func (s *Store) alter(do func(*sql.Tx) error, keys ...Key) error {
	return s.telling(func() error { return s.write(do) }, keys)
}

func (s *Store) telling(write func() error, keys []Key) error {
	s.ordering.Lock()
	defer s.ordering.Unlock()
	err := write()
	for _, key := range keys {
		if err == nil {
			s.graph.changed(key)
			s.altered(key)
		}
	}
	return err
}

// jobTables lists those that have jobs' rows, jobs first.
func (s *Store) jobTables() ([]table, error) {
	if known := s.tables.Load(); known != nil {
		return *known, nil
	}
	tables, err := tablesOf(s.reader)
	if tables = slices.DeleteFunc(tables, func(t table) bool { return t.keyColumn() < 0 }); err == nil {
		s.tables.Store(&tables)
	}
	return tables, err
}

func (t table) keyColumn() int {
	return slices.IndexFunc(t.columns, func(c tableColumn) bool { return c.name == "job" || t.name == "jobs" && c.name == "key" })
}

// Dump visits a job's rows, and gives with each the content that it names, if any. They have all that the follower heard of before begun was called, and nothing later.
func (s *Store) Dump(key Key, begun func(), visit func(row *pb.StoredRow, content *model.Hash) error) error {
	tables, err := s.jobTables()
	if err != nil {
		return err
	}
	var tx *sql.Tx
	s.ordering.Lock()
	err = s.reader.use(func() (err error) {
		if tx, err = s.reader.Begin(); err == nil {
			err = tx.QueryRow(`SELECT key FROM jobs WHERE key = ?`, key).Scan(&key) // the first read fixes what the others see
		}
		return err
	}, nil)
	if errors.Is(err, sql.ErrNoRows) {
		err = ErrNotFound
	}
	begun()
	s.ordering.Unlock()
	if tx != nil {
		defer func() { _ = tx.Rollback() }() // it only read
	}
	for _, t := range tables {
		if err == nil {
			err = t.dump(tx, key, visit)
		}
	}
	return err
}

func (t table) dump(tx *sql.Tx, key Key, visit func(*pb.StoredRow, *model.Hash) error) error {
	rows, err := tx.Query(fmt.Sprintf(`SELECT %s FROM %s WHERE %s = ?`, t.names(len(t.columns)), t.name, t.columns[t.keyColumn()].name), key)
	if err != nil {
		return err
	}
	defer rows.Close()
	values, into := make([]any, len(t.columns)), make([]any, len(t.columns))
	for i := range values {
		into[i] = &values[i]
	}
	for rows.Next() {
		if err := rows.Scan(into...); err != nil {
			return err
		}
		var content *model.Hash
		if i := t.column("hash"); i >= 0 {
			raw, _ := values[i].([]byte)
			content = new(model.Hash)
			copy(content[:], raw)
		}
		if err := visit(&pb.StoredRow{Table: t.name, Values: wire.Each(values, encodeValue)}, content); err != nil {
			return err
		}
	}
	return rows.Err()
}

func (t table) column(name string) int {
	return slices.IndexFunc(t.columns, func(c tableColumn) bool { return c.name == name })
}

func encodeValue(value any) *pb.StoredValue {
	switch v := value.(type) {
	case int64:
		return &pb.StoredValue{Value: &pb.StoredValue_Integer{Integer: v}}
	case string:
		return &pb.StoredValue{Value: &pb.StoredValue_Text{Text: []byte(v)}}
	case []byte:
		return &pb.StoredValue{Value: &pb.StoredValue_Blob{Blob: v}}
	}
	return &pb.StoredValue{}
}

func decodeValue(value *pb.StoredValue) any {
	switch v := value.GetValue().(type) {
	case *pb.StoredValue_Integer:
		return v.Integer
	case *pb.StoredValue_Text:
		return strings.ToValidUTF8(string(v.Text), "?")
	case *pb.StoredValue_Blob:
		return append([]byte{}, v.Blob...)
	}
	return nil
}

// Encode returns a change that has been committed, for a copy.
func (c *Change) Encode() *pb.StoredChange {
	out := &pb.StoredChange{
		At: c.At, State: uint32(c.End.State), Reason: wire.Text(c.End.Reason), Cause: string(c.End.Cause),
		Repeats: c.Repeats, Retried: c.Retried, Checkpoints: c.Checkpoints, Service: c.Service, Result: c.serial,
	}
	for _, w := range c.HeldWrites {
		if w.Hidden {
			out.Hidden = append(out.Hidden, []byte(w.Path))
		} else {
			out.Held = append(out.Held, []byte(w.Path))
		}
	}
	if c.Facts != nil {
		out.Facts = []byte(encodeFacts(c.Facts))
	}
	if r := c.Task; r != nil {
		out.Task = &pb.StoredTask{
			Task: uint32(r.Task), State: uint32(r.State), Tries: uint32(r.Tries), Failures: uint32(r.Failures), Losses: uint32(r.Losses),
			Host: string(r.Host), HostName: r.HostName, LeaseId: uint64(r.LeaseID), Attempt: r.Attempt.N,
			Outcome: wire.FromOutcome(r.Outcome), Checkpoint: wire.FromCheckpoint(r.Checkpoint),
		}
	}
	return out
}

func decodeChange(key Key, in *pb.StoredChange) (c Change, err error) {
	c = Change{Key: key, At: in.GetAt(), End: End{model.State(in.GetState()), wire.Text(in.GetReason()), model.JobID(wire.Text(in.GetCause()))}, number: in.GetResult()}
	r := in.GetTask()
	if r == nil && len(in.GetFacts()) > 0 {
		return c, json.Unmarshal(in.GetFacts(), &c.Facts)
	} else if r == nil {
		return c, nil
	}
	c.Repeats, c.Retried, c.Checkpoints, c.Service = in.GetRepeats(), in.GetRetried(), in.GetCheckpoints(), in.GetService()
	for i, path := range slices.Concat(in.GetHeld(), in.GetHidden()) {
		c.HeldWrites = append(c.HeldWrites, model.HeldWrite{Path: string(path), Hidden: i >= len(in.GetHeld())})
	}
	c.Task = &model.TaskRecord{
		Task: int(r.GetTask()), State: model.State(r.GetState()), Tries: int(r.GetTries()), Failures: int(r.GetFailures()), Losses: int(r.GetLosses()),
		Host: model.NodeID(wire.Text(r.GetHost())), HostName: wire.Text(r.GetHostName()), LeaseID: model.Serial(r.GetLeaseId()), Attempt: model.AttemptID{N: r.GetAttempt()},
		Outcome: wire.Outcome(r.GetOutcome()), Checkpoint: wire.Checkpoint(r.GetCheckpoint()),
	}
	return c, nil
}
