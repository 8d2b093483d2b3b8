package wire

import (
	"errors"
	"io"
)

// Receive visits all that a stream has, unless opening it failed with err.
func Receive[T any](stream interface{ Recv() (*T, error) }, err error, visit func(*T) error) error {
	for err == nil {
		var message *T
		if message, err = stream.Recv(); err == nil {
			err = visit(message)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
