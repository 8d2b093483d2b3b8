package store

import (
	"context"
	"database/sql/driver"
	"strings"

	"modernc.org/sqlite"
)

// maxStatements is how many compiled statements a connection keeps.
const maxStatements = 64

// connector opens connections to the database with that name.
type connector string

func (connector) Driver() driver.Driver { return &sqlite.Driver{} }

func (name connector) Connect(context.Context) (driver.Conn, error) {
	c, err := name.Driver().Open(string(name))
	if err != nil {
		return nil, err
	}
	return &connection{Conn: c, idle: map[string]*statement{}}, nil
}

// connection keeps its statements, since SQLite takes longer to compile most than to run them.
// It hides the driver's Query and Exec, so database/sql prepares everything. One goroutine uses it at a time.
type connection struct {
	driver.Conn
	idle     map[string]*statement // by their text
	unsynced bool                  // as its latest transaction was
}

type statement struct {
	driver.Stmt
	conn *connection
	text string
}

func (c *connection) Prepare(text string) (driver.Stmt, error) {
	if s := c.idle[text]; s != nil {
		delete(c.idle, text)
		return s, nil
	}
	s, err := c.Conn.Prepare(text)
	if err != nil || strings.HasPrefix(text, "PRAGMA") { // some of those act while they are compiled
		return s, err
	}
	return &statement{s, c, text}, nil
}

func (s *statement) Close() error {
	idle := s.conn.idle
	if idle == nil || idle[s.text] != nil {
		return s.Stmt.Close()
	}
	for text, other := range idle { // any one makes room
		if len(idle) < maxStatements {
			break
		}
		delete(idle, text)
		_ = other.Stmt.Close() // that only repeats the error of its last run
	}
	idle[s.text] = s
	return nil
}

func (c *connection) Close() error {
	for _, s := range c.idle {
		_ = s.Stmt.Close() // likewise
	}
	c.idle = nil
	return c.Conn.Close()
}

// durabilityKey has a transaction's Durability in its context.
type durabilityKey struct{}

// BeginTx implements driver.ConnBeginTx. SQLite must be told before a transaction whether to sync it.
func (c *connection) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	if unsynced := ctx.Value(durabilityKey{}) == WithNext; unsynced != c.unsynced {
		pragma := `PRAGMA synchronous = FULL`
		if unsynced {
			pragma = `PRAGMA synchronous = NORMAL`
		}
		if _, err := c.Conn.(driver.ExecerContext).ExecContext(ctx, pragma, nil); err != nil {
			return nil, err
		}
		c.unsynced = unsynced
	}
	return c.Conn.(driver.ConnBeginTx).BeginTx(ctx, options)
}
