package store

import (
	"database/sql"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Task is a stored record, without its changes. Its claim doesn't name the home.
type Task struct {
	model.TaskRecord
	At    int64 // Unix nanoseconds, when it reached its state
	Ended bool  // some attempt has ended, so there is an Outcome
}

// pageBytes bounds what one call reads, however large the logs and results are.
const pageBytes = 1 << 20

const selectTask = `SELECT task, state, tries, failures, losses, host, host_name, claim, granted, attempt, at, outcome FROM tasks `

func scanTask(row scanner) (t Task, err error) {
	var (
		claim, leaseID, attempt int64
		encoded                 []byte
		outcome                 pb.Outcome
	)
	if err := row.Scan(&t.Task, &t.State, &t.Tries, &t.Failures, &t.Losses, &t.Host, &t.HostName, &claim, &leaseID, &attempt, &t.At, &encoded); err != nil {
		return t, err
	}
	err = proto.Unmarshal(encoded, &outcome)
	t.Attempt.Claim.Serial, t.LeaseID, t.Attempt.N = model.Serial(claim), model.Serial(leaseID), uint64(attempt)
	if claim == 0 { // it was another home's
		t.Attempt.Claim.Serial = model.Inherited(t.Host, t.LeaseID)
	}
	t.Outcome, t.Ended = wire.Outcome(&outcome), encoded != nil
	return t, err
}

// Tasks returns the records from task first up to before next, which is at most end.
func (s *Store) Tasks(key Key, first, end int) (tasks []Task, next int, err error) {
	next, size := end, 0
	err = each(s.reader, func(row scanner) (bool, error) {
		t, err := scanTask(row)
		tasks = append(tasks, t)
		size += 256 + len(t.Outcome.Stdout.Data) + len(t.Outcome.Stderr.Data)
		if size >= pageBytes {
			next = t.Task + 1
		}
		return size < pageBytes, err
	}, selectTask+`WHERE job = ? AND task >= ? AND task < ? ORDER BY task`, key, first, end)
	return tasks, next, err
}

// Finish is where and when a task got its result.
type Finish struct {
	Task           int
	State          model.State
	Host           string
	Started, Ended int64 // Unix nanoseconds
}

// Finishes visits the tasks from first up to before end that have succeeded or failed, or else that were
// cancelled on a host, for as long as visit wants more.
func (s *Store) Finishes(key Key, first, end int, cancelled bool, visit func(Finish) (more bool)) error {
	var outcome pb.Outcome
	return each(s.reader, func(row scanner) (bool, error) {
		var (
			f       Finish
			state   int64
			encoded sql.RawBytes
		)
		if err := row.Scan(&f.Task, &state, &f.Host, &f.Ended, &encoded); err != nil {
			return false, err
		}
		if err := proto.Unmarshal(encoded, &outcome); err != nil {
			return false, err
		}
		f.State, f.Started = model.State(state), f.Ended-min(max(outcome.GetRan(), 0), f.Ended)
		return visit(f), nil
	}, `SELECT task, state, host_name, at, outcome FROM tasks WHERE job = ? AND task >= ? AND task < ? AND state >= ? AND (state = ?) = ? AND (state != ?5 OR host != '') ORDER BY task`,
		key, first, end, model.Succeeded, model.Cancelled, cancelled)
}

// Progress calls done for each of a job's tasks that has a result, and returns
// the records of the others, each with its age.
func (s *Store) Progress(key Key, done func(task int)) (begun []model.TaskRecord, err error) {
	err = each(s.reader, func(row scanner) (bool, error) {
		task, err := column[int](row)
		done(task)
		return true, err
	}, `SELECT task FROM tasks WHERE job = ? AND state >= ?`, key, model.Succeeded)
	if err != nil {
		return nil, err
	}
	checkpoints, err := s.checkpoints(key)
	if err != nil {
		return nil, err
	}
	return all(s.reader, func(row scanner) (model.TaskRecord, error) {
		t, err := scanTask(row)
		t.Outcome, t.Checkpoint = model.Outcome{Age: max(time.Since(time.Unix(0, t.At)), 0)}, checkpoints[t.Task]
		return t.TaskRecord, err
	}, selectTask+`WHERE job = ? AND state < ? ORDER BY task`, key, model.Succeeded)
}

// Results returns some of a job's results, in order, from after one serial
// through another. The same arguments give the same page once it is full. Each
// has its task's position for an index.
func (s *Store) Results(key Key, after, through uint64) (results []*pb.Result, err error) {
	size := 0
	err = each(s.reader, func(row scanner) (bool, error) {
		var (
			r               pb.Result
			serial          uint64
			task            int64
			result, earlier []byte
		)
		if err := row.Scan(&serial, &task, &result, &earlier); err != nil {
			return false, err
		}
		if err := proto.Unmarshal(result, &r); err != nil {
			return false, err
		}
		r.Serial, r.Index, r.Earlier = serial, task, &pb.Content{}
		results = append(results, &r)
		size += 1024 + len(result) + len(earlier)
		return size < pageBytes, proto.Unmarshal(earlier, r.Earlier)
	}, `SELECT `+resultNumber+` AS n, task, result, earlier FROM results WHERE job = ?1 AND n > ?2 AND (?3 = 0 OR n <= ?3) ORDER BY n`,
		key, int64(after), int64(through))
	return results, err
}
