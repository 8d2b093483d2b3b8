// Package tunnel joins a TCP connection to a call between nodes. Each end runs Join.
package tunnel

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/lullpool/lull/internal/pipes/passing"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/codec"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Call is either end of a Node.Tunnel.
type Call interface {
	Send(*pb.Piece) error
	RecvMsg(any) error
}

const (
	dataField = 1 // of a Piece
	// lookInterval is how often a client that nobody is reading is checked for a reset.
	lookInterval = 500 * time.Millisecond
)

// Join copies both ways until both have ended, or one breaks, and closes conn.
// At the service's end, gone is closed when the service has exited; Join then only
// passes on what it had sent. At the client's end gone is nil, and a reset ends the
// tunnel even if data is still on its way.
func Join(ctx context.Context, conn passing.Duplex, call Call, gone <-chan struct{}) (writeErr error) {
	defer conn.Close()
	sent, received := make(chan error, 1), make(chan error, 2)
	from := &reader{Reader: conn}
	var look <-chan time.Time
	if gone == nil {
		look = time.Tick(lookInterval)
	}
	go func() { sent <- send(from, call) }()
	go func() { received <- receive(conn, call, received) }()
	for sending, receiving := true, true; sending || receiving; {
		var err error
		select {
		case <-ctx.Done():
			err = ctx.Err()
		case <-look:
			if from.neglected() {
				err = cmp.Or(writeErr, pendingError(conn))
			}
		case <-gone:
			receiving, gone = false, nil
		case err = <-sent:
			// A call that has ended refuses a Send, and may yet have more to give.
			sending = false
			if errors.Is(err, io.EOF) {
				err = nil
			}
		case err = <-received:
			if _, writing := errors.AsType[*net.OpError](err); writing && sending { // a server may answer without reading all
				writeErr, err = err, nil
			} else if !receiving { // it has had its whole answer, which a reset could cut short
				return err
			}
			receiving = false
		}
		if err != nil {
			Reset(conn)
			return err
		}
	}
	return writeErr
}

// reader knows whether it is being read. While it is not, a reset goes unseen.
type reader struct {
	io.Reader
	turns atomic.Uint64 // odd during a Read
	seen  uint64
}

func (r *reader) Read(p []byte) (int, error) {
	r.turns.Add(1)
	defer r.turns.Add(1)
	return r.Reader.Read(p)
}

// neglected reports whether there has been no Read since it was last asked.
func (r *reader) neglected() bool {
	before := r.seen
	r.seen = r.turns.Load()
	return r.seen == before && r.seen%2 == 0
}

// pendingError takes the error that a socket holds for its next use, if any.
// POLLHUP would not do, as that also follows an orderly end of both sides.
func pendingError(conn net.Conn) (pending error) {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return nil
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	err = raw.Control(func(fd uintptr) {
		if code, _ := unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_ERROR); code > 0 {
			pending = unix.Errno(code)
		}
	})
	return cmp.Or(err, pending)
}

// Reset closes a connection so that its other end sees an error, and not an orderly end.
func Reset(conn net.Conn) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // fails only once it is closed
	}
	conn.Close()
}

// send has a small buffer, as most connections are idle, until there is much to carry.
func send(conn io.Reader, call Call) error {
	for buffer := make([]byte, 4<<10); ; {
		n, err := conn.Read(buffer)
		if n > 0 {
			if err := call.Send(&pb.Piece{Data: buffer[:n]}); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return call.Send(&pb.Piece{End: true})
		} else if err != nil {
			return err
		}
		if n == len(buffer) && n < wire.Chunk {
			buffer = make([]byte, min(4*n, wire.Chunk))
		}
	}
}

// receive tells of the other end's last piece, and goes on listening in case the call breaks.
func receive(conn passing.Duplex, call Call, ended chan<- error) error {
	var piece pb.Piece
	in := codec.Borrowed{Fields: []protowire.Number{dataField}, Message: &piece}
	defer in.Release()
	for open := true; ; {
		if err := call.RecvMsg(&in); err != nil {
			return err
		}
		if in.Field == dataField {
			if _, err := conn.Write(in.Data); err != nil {
				return err
			}
		} else if piece.GetEnd() && open {
			open = false
			_ = conn.CloseWrite() // if it has gone, reading says so
			ended <- nil
		}
	}
}
