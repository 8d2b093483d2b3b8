package passing

import (
	"errors"
	"io"
	"net"
	"syscall"
)

// Peek waits for a socket's next byte, and leaves it there.
func Peek(conn net.Conn) (byte, error) {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return 0, errors.ErrUnsupported
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0, err
	}
	var next [1]byte
	var size int
	var failure error
	err = raw.Read(func(fd uintptr) bool {
		size, _, failure = syscall.Recvfrom(int(fd), next[:], syscall.MSG_PEEK)
		return !errors.Is(failure, syscall.EAGAIN)
	})
	if err = errors.Join(err, failure); err == nil && size == 0 {
		err = io.EOF
	}
	return next[0], err
}
