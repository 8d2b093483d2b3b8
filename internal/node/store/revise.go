package store

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Revision takes the place of a job that has ended, before its retry.
type Revision struct {
	Batch    *pb.Batch
	Released *pb.Job // nil if it is yet to be
	Contents []model.Blob
	// Trim, unless nil, returns a result's changes without the paths that are inputs from now on.
	// What it returns is on disk.
	Trim func(changes model.Blob) (model.Blob, error)
}

// Revise stores a revision.
func (s *Store) Revise(key Key, r Revision) error {
	spec, err := proto.Marshal(r.Batch)
	var released []byte
	if err == nil && r.Released != nil {
		released, err = proto.Marshal(r.Released)
	}
	if err != nil {
		return err
	}
	return s.alter(func(tx *sql.Tx) error {
		job := r.Batch.GetJob()
		if _, err := tx.Exec(`UPDATE specs SET batch = ?2, released = ?3 WHERE job = ?1;
			UPDATE jobs SET facts = json_patch(facts, ?6) WHERE key = ?1 AND ?6 != 'null';
			UPDATE jobs SET title = ?4, priority = ?5 WHERE key = ?1`,
			key, spec, released, wire.Text(r.Batch.GetTitle()), job.GetPriority(), encodeFacts(wire.Texts(job.GetFacts()))); err != nil {
			return err
		}
		t := trimmer{tx: tx, key: key, trim: r.Trim, contents: r.Contents}
		if r.Trim != nil {
			var result pb.Result
			var earlier pb.Content
			if err := errors.Join(
				t.column("results", "serial", "result", &result, result.GetChanges),
				t.column("results", "serial", "earlier", &earlier, func() *pb.Content { return &earlier }),
				t.column("tasks", "task", "earlier", &earlier, func() *pb.Content { return &earlier })); err != nil {
				return err
			}
		}
		return need(tx, key, t.contents)
	}, key)
}

type trimmer struct {
	tx       *sql.Tx
	key      Key
	trim     func(model.Blob) (model.Blob, error)
	contents []model.Blob
}

// column trims the changes in one column of the job's rows. Each is decoded into message, where changes finds them.
func (t *trimmer) column(table, id, column string, message proto.Message, changes func() *pb.Content) error {
	next, err := t.tx.Prepare(fmt.Sprintf(`SELECT %s, %s FROM %s WHERE job = ? AND %[1]s > ? AND length(%[2]s) > 0 ORDER BY %[1]s LIMIT 1`, id, column, table))
	for row := int64(-1); err == nil; {
		var encoded []byte
		if err = next.QueryRow(t.key, row).Scan(&row, &encoded); errors.Is(err, sql.ErrNoRows) {
			return nil
		} else if err = cmp.Or(err, proto.Unmarshal(encoded, message)); err != nil {
			break
		}
		was := wire.Blob(changes())
		var is model.Blob
		if is, err = t.trim(was); err != nil || is.Hash == was.Hash {
			continue
		}
		t.contents = append(t.contents, is)
		proto.Reset(changes())
		proto.Merge(changes(), wire.FromBlob(is))
		if encoded, err = (proto.MarshalOptions{}).MarshalAppend([]byte{}, message); err == nil {
			_, err = t.tx.Exec(fmt.Sprintf(`UPDATE %s SET %s = ? WHERE job = ? AND %s = ?`, table, column, id), encoded, t.key, row)
		}
	}
	return err
}
