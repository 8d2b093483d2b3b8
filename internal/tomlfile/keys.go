package tomlfile

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/pelletier/go-toml/v2/unstable"
)

// The decoder looks for each key among all that came after its table's own, so its time grows with the square of their number.
const (
	maxKeys      = 100_000
	maxTables    = 20_000
	maxTableKeys = 5_000
)

var (
	errKeys      = errors.New("the file has more than 100,000 keys, which is the limit; put its data in another file")
	errTables    = errors.New("the file has more than 20,000 tables, which is the limit; put its data in another file")
	errTableKeys = errors.New("this table has more than 5,000 keys, which is the limit; put its data in another file")
)

// CheckSize refuses TOML that has too many keys to be decoded quickly. It leaves mistakes of syntax to the decoder.
func CheckSize(data []byte) error {
	var (
		parser  unstable.Parser
		count   keyCount
		tables  int
		inTable = new(int)
	)
	for parser.Reset(data); parser.NextExpression(); {
		var err error
		if node := parser.Expression(); node.Kind == unstable.KeyValue {
			err = count.pair(node, inTable)
		} else {
			err, inTable = count.key(node, new(int)), new(int)
			tables++
		}
		if tables > maxTables {
			err = errTables
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", 1+bytes.Count(data[:count.offset], []byte("\n")), err)
		}
	}
	return nil
}

type keyCount struct {
	total  int
	offset uint32 // of the latest key
}

// key counts a key towards its table, and each part of a dotted one towards the total.
func (c *keyCount) key(node *unstable.Node, inTable *int) error {
	for parts := node.Key(); parts.Next(); c.total++ {
		c.offset = parts.Node().Raw.Offset
	}
	*inTable++
	switch {
	case *inTable > maxTableKeys:
		return errTableKeys
	case c.total > maxKeys:
		return errKeys
	}
	return nil
}

func (c *keyCount) pair(node *unstable.Node, inTable *int) error {
	if err := c.key(node, inTable); err != nil {
		return err
	}
	return c.value(node.Value())
}

// value counts the keys of inline tables, also within lists.
func (c *keyCount) value(node *unstable.Node) (err error) {
	inTable := 0
	for children := node.Children(); err == nil && children.Next(); {
		if node.Kind == unstable.InlineTable {
			err = c.pair(children.Node(), &inTable)
		} else {
			err = c.value(children.Node())
		}
	}
	return err
}
