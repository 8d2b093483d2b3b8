package store

import (
	"database/sql"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/node/store/sqlitefile"
	"github.com/lullpool/lull/internal/wire/pb"
)

// salvage copies what can be read of a damaged database into a new one, and
// sees to it that no job which lost a record passes for whole.
type salvage struct {
	from     *sqlitefile.File
	tx       *sql.Tx
	contents string

	gaps map[string]*gaps // by table
	outcome
}

// outcome is what a salvage has to tell.
type outcome struct {
	saved        int
	lost, failed []string // jobs
	incomplete   []string // tables
}

// gaps are the ranges of jobs' keys in which a b-tree has lost rows. Both ends may have lost some.
type gaps struct {
	spans []span
	last  Key  // of the latest row
	open  bool // no row has followed the latest gap
}

type span struct{ first, last Key }

func (g *gaps) gap(anywhere bool) {
	switch {
	case anywhere:
		g.spans, g.open = []span{{0, math.MaxInt64}}, false
	case !g.open:
		g.spans, g.open = append(g.spans, span{g.last, math.MaxInt64}), true
	}
}

func (g *gaps) row(job Key) {
	if g.open {
		g.spans[len(g.spans)-1].last = job
	}
	g.last, g.open = job, false
}

func (g *gaps) touch(job Key) bool {
	return g != nil && slices.ContainsFunc(g.spans, func(s span) bool { return s.first <= job && job <= s.last })
}

// salvageInto makes a database at path. It has the damaged one's version
// while rows are copied, so that each table's first page is in the same place.
func salvageInto(path string, from *sqlitefile.File, contents string) (outcome, error) {
	version, known := from.Version()
	if !known || version == 0 {
		version = len(migrations)
	} else if version > len(migrations) {
		return outcome{}, fmt.Errorf("it has schema version %d, and this Lull knows up to %d; upgrade Lull", version, len(migrations))
	}
	db := connect(path, readWrite, 1)
	defer db.Close() // which empties the log into it
	fresh := &Store{dir: path, writer: &conns{DB: db}}
	if err := fresh.migrate(migrations[:version]); err != nil {
		return outcome{}, err
	}
	tables, err := tablesOf(fresh.writer)
	if err != nil {
		return outcome{}, err
	}
	v := salvage{from: from, contents: contents, gaps: map[string]*gaps{}}
	err = fresh.write(func(tx *sql.Tx) error {
		v.tx = tx
		for _, t := range tables {
			if err := v.copy(t); err != nil {
				return err
			}
		}
		return v.reconcile()
	})
	if err == nil {
		err = fresh.migrate(migrations)
	}
	if err == nil { // Close would not say if this failed
		_, err = db.Exec(`PRAGMA wal_checkpoint(TRUNCATE)`)
	}
	return v.outcome, fresh.explain(err)
}

func (v *salvage) copy(t table) error {
	g, inserts := &gaps{}, map[int]*sql.Stmt{} // by the number of columns; the transaction closes them
	byJob := t.columns[0].name == "job" || t.name == "jobs"
	for row := range v.from.Rows(t.root, t.hasRowID) {
		for i := range min(len(row.Values), len(t.columns)) {
			if t.columns[i].isRowID {
				row.Values[i] = row.ID
			}
		}
		if row.Gap || t.check(row.Values) != nil {
			g.gap(row.Unordered || !byJob)
			continue
		}
		n := len(row.Values)
		var err error
		if inserts[n] == nil {
			if inserts[n], err = v.tx.Prepare(fmt.Sprintf(`INSERT INTO %s (%s) VALUES (?%s)`, t.name, t.names(n), strings.Repeat(",?", n-1))); err != nil {
				return err
			}
		}
		_, err = inserts[n].Exec(row.Values...)
		switch refusal, ok := errors.AsType[*sqlite.Error](err); {
		case err == nil:
			key, _ := row.Values[0].(int64)
			g.row(Key(key))
		case !ok || refusal.Code()&0xff != sqlite3.SQLITE_CONSTRAINT:
			return err
		case refusal.Code() != sqlite3.SQLITE_CONSTRAINT_FOREIGNKEY:
			g.gap(!byJob)
		case t.name == "specs": // its job's own row is lost
			var b pb.Batch
			spec, _ := row.Values[1].([]byte)
			_ = proto.Unmarshal(spec, &b) // it was checked
			v.lost = append(v.lost, label(b.GetJob().GetId(), b.GetName()))
		}
	}
	if len(g.spans) > 0 {
		v.gaps[t.name] = g
	}
	return nil
}

func label(id, name string) string { return strings.TrimSpace(id + " " + name) }

// savedJob is what decides how a job comes through.
type savedJob struct {
	key      Key
	label    string
	state    model.State
	finished int // tasks, by the job's own count
	spec     []byte
}

func (v *salvage) reconcile() error {
	v.incomplete = slices.Sorted(maps.Keys(v.gaps))
	lostResults, err := v.lostResults()
	if err != nil {
		return err
	}
	hashes, err := v.hashesOnDisk()
	if err != nil {
		return err
	}
	for after := Key(math.MinInt64); ; {
		var j savedJob
		var id, name string
		err := v.tx.QueryRow(`SELECT key, id, name, state, succeeded + failed, batch FROM jobs LEFT JOIN specs ON job = key WHERE key > ? ORDER BY key LIMIT 1`,
			after).Scan(&j.key, &id, &name, &j.state, &j.finished, &j.spec)
		if errors.Is(err, sql.ErrNoRows) {
			break
		}
		after, j.label = j.key, label(id, name)
		if err == nil {
			err = v.settle(j, lostResults.touch(j.key), hashes)
		}
		if err != nil {
			return err
		}
	}
	// Origins remember results' serials and this daemon remembers jobs' keys, so those of lost rows must not be reused.
	_, err = v.tx.Exec(`DELETE FROM sqlite_sequence WHERE name IN ('jobs', 'results'); INSERT INTO sqlite_sequence VALUES ('jobs', ?1), ('results', ?1)`,
		time.Now().UnixMicro())
	return err
}

// lostResults finds the jobs that have lost results. Those are stored by serial, but their index knows whose each was.
func (v *salvage) lostResults() (*gaps, error) {
	if v.gaps["results"] == nil {
		return nil, nil
	}
	var root uint32
	if err := v.tx.QueryRow(`SELECT rootpage FROM sqlite_schema WHERE name = 'results_by_job'`).Scan(&root); err != nil {
		return nil, err
	}
	var unknown gaps
	lost := map[Key]bool{}
	for row := range v.from.Rows(root, false) {
		var job int64
		ok := len(row.Values) > 1
		if ok {
			job, ok = row.Values[0].(int64)
		}
		if !ok {
			unknown.gap(row.Unordered)
			continue
		}
		unknown.row(Key(job))
		var saved bool
		if err := v.tx.QueryRow(`SELECT EXISTS (SELECT 1 FROM results WHERE serial = ?)`, row.Values[len(row.Values)-1]).Scan(&saved); err != nil {
			return nil, err
		}
		if !saved {
			lost[Key(job)] = true
		}
	}
	for job := range lost {
		unknown.spans = append(unknown.spans, span{job, job})
	}
	return &unknown, nil
}

// hashesOnDisk lists the contents, if some job may have lost its record of them.
func (v *salvage) hashesOnDisk() (hashes [][]byte, err error) {
	if v.gaps["contents"] == nil && v.gaps["checkpoint_contents"] == nil {
		return nil, nil
	}
	entries, err := os.ReadDir(v.contents)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if hash, err := hex.DecodeString(entry.Name()); err == nil {
			hashes = append(hashes, hash)
		}
	}
	return hashes, err
}

func (v *salvage) settle(j savedJob, lostResults bool, hashes [][]byte) error {
	if j.spec == nil { // nothing says what it runs, or where its files go
		v.lost = append(v.lost, j.label)
		_, err := v.tx.Exec(`DELETE FROM jobs WHERE key = ?`, j.key)
		return err
	}
	v.saved++
	if v.gaps["contents"].touch(j.key) || v.gaps["checkpoint_contents"].touch(j.key) {
		for _, hash := range hashes { // any of them may be its own
			if _, err := v.tx.Exec(`INSERT OR IGNORE INTO contents (job, hash) VALUES (?, ?)`, j.key, hash); err != nil {
				return err
			}
		}
	}
	whole, err := v.isWhole(j, lostResults)
	if whole || err != nil {
		return err
	}
	// To run its tasks again could repeat their effects, so that is for its user to ask.
	v.failed = append(v.failed, j.label)
	_, err = v.tx.Exec(`UPDATE jobs SET state = max(state, ?3), reason = ?4, ended = iif(ended, ended, ?5),
		succeeded = (SELECT count(*) FROM tasks WHERE job = ?1 AND state = ?2), failed = (SELECT count(*) FROM tasks WHERE job = ?1 AND state = ?3)
		WHERE key = ?1`, j.key, model.Succeeded, model.Failed,
		"the job store was damaged, and records of its tasks were lost; `lull retry` runs those tasks again", time.Now().UnixNano())
	return err
}

// isWhole reports whether all that a job's tasks have done is still known.
func (v *salvage) isWhole(j savedJob, lostResults bool) (bool, error) {
	if lostResults { // a task that has no result now may have had one
		done, err := v.tx.Exec(`UPDATE tasks SET state = ?3 WHERE job = ?1 AND state = ?2 AND task NOT IN (SELECT task FROM results WHERE job = ?1)`,
			j.key, model.Succeeded, model.Failed)
		if err != nil {
			return false, err
		}
		if changed, err := done.RowsAffected(); changed > 0 || err != nil {
			return false, err
		}
	}
	if !v.gaps["tasks"].touch(j.key) {
		return true, nil
	}
	var b pb.Batch
	if err := proto.Unmarshal(j.spec, &b); err != nil || b.GetJob().GetOnce() && !j.state.Final() {
		return false, err // the record of a start may be among the lost
	}
	var finished int
	err := v.tx.QueryRow(`SELECT count(*) FROM tasks WHERE job = ? AND state IN (?, ?)`, j.key, model.Succeeded, model.Failed).Scan(&finished)
	return finished >= j.finished, err
}
