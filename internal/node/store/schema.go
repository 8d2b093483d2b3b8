package store

import (
	"database/sql"
	"fmt"
)

// migrations[i] takes the schema from version i to i+1. One that has been
// released never changes: add another.
var migrations = []string{`
CREATE TABLE jobs (
	key       INTEGER PRIMARY KEY AUTOINCREMENT,
	id        TEXT NOT NULL UNIQUE,
	origin    TEXT NOT NULL,            -- the node where it was submitted
	owner     TEXT NOT NULL,            -- of that node
	user      TEXT NOT NULL,
	name      TEXT NOT NULL,
	title     TEXT NOT NULL,
	dir       TEXT NOT NULL,
	priority  INTEGER NOT NULL,
	after     TEXT NOT NULL,            -- IDs, with spaces between
	tasks     INTEGER NOT NULL,
	state     INTEGER NOT NULL DEFAULT 0,  -- model.State
	reason    TEXT NOT NULL DEFAULT '',
	cause     TEXT NOT NULL DEFAULT '', -- the ancestor whose failure cancelled it
	succeeded INTEGER NOT NULL DEFAULT 0,
	failed    INTEGER NOT NULL DEFAULT 0,
	round     INTEGER NOT NULL DEFAULT 1,
	submitted INTEGER NOT NULL,         -- Unix nanoseconds, or 0
	started   INTEGER NOT NULL DEFAULT 0,
	ended     INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX jobs_by_name ON jobs (name) WHERE name != '';

-- Apart from jobs, whose rows are rewritten at every commit.
CREATE TABLE specs (
	job      INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,
	batch    BLOB NOT NULL,  -- pb.Batch
	released BLOB            -- pb.Job with its ancestors' outputs among its inputs
);

-- A task with no row is queued, or cancelled if its job has ended.
CREATE TABLE tasks (
	job       INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
	task      INTEGER NOT NULL,
	state     INTEGER NOT NULL,
	tries     INTEGER NOT NULL,
	failures  INTEGER NOT NULL,
	losses    INTEGER NOT NULL,
	host      TEXT NOT NULL,
	host_name TEXT NOT NULL,
	claim     INTEGER NOT NULL,
	granted   INTEGER NOT NULL,
	attempt   INTEGER NOT NULL,
	at        INTEGER NOT NULL,  -- when it reached this state
	outcome   BLOB,              -- pb.Outcome
	earlier   BLOB,              -- pb.Content: the changes of its failure before a retry
	PRIMARY KEY (job, task)
) WITHOUT ROWID;

-- What origins have to deliver, in the order of acceptance.
CREATE TABLE results (
	serial  INTEGER PRIMARY KEY AUTOINCREMENT,
	job     INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
	task    INTEGER NOT NULL,
	result  BLOB NOT NULL,  -- pb.Result
	earlier BLOB
);
CREATE INDEX results_by_job ON results (job, serial);

-- The contents beside the database that a job needs.
CREATE TABLE contents (
	job  INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
	hash BLOB NOT NULL,
	PRIMARY KEY (job, hash)
) WITHOUT ROWID;

-- The jobs that were submitted here, whichever node is their home.
CREATE TABLE submissions (
	id         TEXT PRIMARY KEY,
	name       TEXT NOT NULL,
	user       TEXT NOT NULL,
	submitted  INTEGER NOT NULL,
	submission BLOB NOT NULL  -- pb.Submission
);
`, `
-- The latest checkpoint of each task that has not succeeded.
CREATE TABLE checkpoints (
	job        INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
	task       INTEGER NOT NULL,
	checkpoint BLOB NOT NULL,  -- pb.Checkpoint
	PRIMARY KEY (job, task)
) WITHOUT ROWID;

-- The contents of those, and of later ones that are on their way in.
CREATE TABLE checkpoint_contents (
	job  INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
	task INTEGER NOT NULL,
	try  INTEGER NOT NULL,
	ran  INTEGER NOT NULL,
	hash BLOB NOT NULL,
	PRIMARY KEY (job, task, try, ran, hash)
) WITHOUT ROWID;
CREATE INDEX checkpoint_contents_by_hash ON checkpoint_contents (job, hash);

ALTER TABLE jobs ADD COLUMN facts TEXT NOT NULL DEFAULT 'null';  -- a JSON object
ALTER TABLE jobs ADD COLUMN held INTEGER NOT NULL DEFAULT 0;
`, `
-- A service is a job whose name is in the pool's tree, until it ends.
ALTER TABLE jobs ADD COLUMN service INTEGER NOT NULL DEFAULT 0;
CREATE UNIQUE INDEX services_by_name ON jobs (name) WHERE service AND state < 2;

-- The latest instances of each service.
CREATE TABLE instances (
	job       INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
	try       INTEGER NOT NULL,
	host_name TEXT NOT NULL,
	outcome   BLOB NOT NULL,  -- pb.Outcome, with the end of its output
	PRIMARY KEY (job, try)
);
`, `
ALTER TABLE jobs ADD COLUMN cut_logs INTEGER NOT NULL DEFAULT 0;   -- tasks that succeeded, but whose logs are not whole
ALTER TABLE jobs ADD COLUMN unvouched INTEGER NOT NULL DEFAULT 0;  -- attempts that exited with 0 after the checkpoint signal

-- Where a job's results have writes that were not delivered, until its user takes them.
CREATE TABLE held_writes (
	job    INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
	hidden INTEGER NOT NULL,
	path   BLOB NOT NULL,
	result INTEGER NOT NULL,  -- the serial of the latest that wrote there
	PRIMARY KEY (job, hidden, path)
) WITHOUT ROWID;
`, `
ALTER TABLE jobs ADD COLUMN run INTEGER NOT NULL DEFAULT 0;          -- it was a lull run
ALTER TABLE jobs ADD COLUMN resumed INTEGER NOT NULL DEFAULT 0;      -- when it was last retried or let go,
ALTER TABLE jobs ADD COLUMN done_before INTEGER NOT NULL DEFAULT 0;  -- with so many tasks done
CREATE INDEX runs_by_user ON jobs (user, key) WHERE run;

-- What each submission was made from, so that a retry can take its files again.
CREATE TABLE requests (
	id      TEXT PRIMARY KEY,
	request BLOB NOT NULL  -- pb.BatchRequest
);
`, `
ALTER TABLE jobs ADD COLUMN secret BLOB;  -- the seed of its key

ALTER TABLE results ADD COLUMN number INTEGER;  -- its serial on the home that accepted it, if that was another
DROP INDEX results_by_job;
CREATE INDEX results_by_job ON results (job, coalesce(number, serial));

-- The home of each job that has come from another, or has gone to one.
CREATE TABLE successions (
	id         TEXT PRIMARY KEY,
	at         INTEGER NOT NULL,
	succession BLOB NOT NULL  -- pb.Succession
);

CREATE INDEX submissions_by_name ON submissions (name) WHERE name != '';

-- A removal asks whether any other job needs a content.
CREATE INDEX contents_by_hash ON contents (hash);
DROP INDEX checkpoint_contents_by_hash;
CREATE INDEX checkpoint_contents_by_hash ON checkpoint_contents (hash, job);
`}

// resultNumber is what origins know a result by.
const resultNumber = `coalesce(number, serial)`

func (s *Store) migrate(steps []string) error {
	var version int
	if err := s.writer.QueryRow(`PRAGMA user_version`).Scan(&version); err != nil {
		return err
	}
	if version > len(steps) {
		return fmt.Errorf("it has schema version %d, and this Lull knows up to %d; upgrade Lull", version, len(steps))
	}
	if version == 0 { // both settings persist, and the first must precede all else
		if _, err := s.writer.Exec(`PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL`); err != nil {
			return s.explain(err)
		}
	}
	for ; version < len(steps); version++ {
		if err := s.write(func(tx *sql.Tx) error {
			_, err := tx.Exec(fmt.Sprintf("%s; PRAGMA user_version = %d", steps[version], version+1))
			return err
		}); err != nil {
			return fmt.Errorf("migrate to schema version %d: %w", version+1, err)
		}
	}
	return nil
}
