package store

import (
	"encoding/json"
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/lullpool/lull/internal/wire/pb"
)

// table is what checking and salvage know of one. It comes from the schema, so a new table needs no code here.
type table struct {
	name     string
	root     uint32
	hasRowID bool
	columns  []tableColumn // in the order in which they are stored
}

type tableColumn struct {
	name, kind string
	required   bool
	isRowID    bool
}

// messages names the columns that hold protobufs. SQLite has no checksums, so decoding is the only check of those.
var messages = map[string]proto.Message{
	"specs.batch": (*pb.Batch)(nil), "specs.released": (*pb.Job)(nil),
	"tasks.outcome": (*pb.Outcome)(nil), "tasks.earlier": (*pb.Content)(nil),
	"results.result": (*pb.Result)(nil), "results.earlier": (*pb.Content)(nil),
	"submissions.submission": (*pb.Submission)(nil), "requests.request": (*pb.BatchRequest)(nil),
	"checkpoints.checkpoint": (*pb.Checkpoint)(nil),
	"instances.outcome":      (*pb.Outcome)(nil), "successions.succession": (*pb.Succession)(nil),
}

// tablesOf lists a database's tables in the order of their making, so that jobs comes first.
func tablesOf(db *conns) ([]table, error) {
	tables, err := all(db, func(row scanner) (t table, err error) {
		err = row.Scan(&t.name, &t.root, &t.hasRowID)
		return t, err
	}, `SELECT name, rootpage, sql NOT LIKE '%) WITHOUT ROWID' FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%' ORDER BY rootpage`)
	for i := 0; i < len(tables) && err == nil; i++ {
		// A table without a rowid stores its key first. In another, a key that is one integer is the rowid.
		tables[i].columns, err = all(db, func(row scanner) (c tableColumn, err error) {
			err = row.Scan(&c.name, &c.kind, &c.required, &c.isRowID)
			return c, err
		}, `SELECT name, type, "notnull", ?2 AND type = 'INTEGER' AND pk = 1 AND max(pk) OVER () = 1
			FROM pragma_table_info(?1) ORDER BY iif(pk AND NOT ?2, pk - 1000, cid)`, tables[i].name, tables[i].hasRowID)
	}
	return tables, err
}

// names returns those of the first columns, for a statement.
func (t table) names(first int) (list string) {
	for _, c := range t.columns[:first] {
		list += `,"` + c.name + `"`
	}
	return list[1:]
}

// check says why a row can't be used. It may lack the columns that were added since it was written.
func (t table) check(values []any) error {
	if len(values) > len(t.columns) {
		return errors.New("it has too many columns")
	}
	for i, value := range values {
		c := t.columns[i]
		if !c.accepts(t.name, value) {
			return fmt.Errorf("its %s can't be read", c.name)
		}
	}
	return nil
}

func (c tableColumn) accepts(table string, value any) bool {
	data, isBlob := value.([]byte)
	switch message := messages[table+"."+c.name]; {
	case value == nil:
		return !c.required
	case message != nil:
		return isBlob && proto.Unmarshal(data, message.ProtoReflect().Type().New().Interface()) == nil
	case table == "jobs" && c.name == "facts":
		text, _ := value.(string)
		return json.Unmarshal([]byte(text), new(map[string]string)) == nil
	case c.kind == "INTEGER":
		_, ok := value.(int64)
		return ok
	}
	return true
}
