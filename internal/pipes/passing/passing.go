// Package passing does with sockets what package net leaves out: passing open files, and peeking.
package passing

import (
	"errors"
	"net"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// Socket is a Unix connection whose bytes can take three pipes along, or a socket. A run's
// streams and a service's connections go through those, since a second gRPC hop would halve their rate.
type Socket struct {
	*net.UnixConn

	mu       sync.Mutex
	outgoing []*os.File
	incoming []int
	control  []byte // for Read alone
}

// Offer sends the pipes with the next write. They are the Socket's to close from now on:
// one that the caller closed during the write could be sent as whatever file got its number.
func (s *Socket) Offer(pipes ...*os.File) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.outgoing = pipes
}

func (s *Socket) takeOutgoing() (pipes []*os.File) {
	s.mu.Lock()
	defer s.mu.Unlock()
	pipes, s.outgoing = s.outgoing, nil
	return pipes
}

func (s *Socket) Write(data []byte) (int, error) {
	pipes := s.takeOutgoing()
	if pipes == nil {
		return s.UnixConn.Write(data)
	}
	var fds []int
	for _, pipe := range pipes {
		defer pipe.Close()
		fds = append(fds, int(pipe.Fd()))
	}
	n, _, err := s.WriteMsgUnix(data, unix.UnixRights(fds...), nil)
	if err != nil || n == len(data) {
		return n, err
	}
	m, err := s.UnixConn.Write(data[n:])
	return n + m, err
}

func (s *Socket) Read(data []byte) (int, error) {
	if s.control == nil {
		s.control = make([]byte, unix.CmsgSpace(3*4))
	}
	n, controls, _, _, err := s.ReadMsgUnix(data, s.control)
	messages, _ := unix.ParseSocketControlMessage(s.control[:max(controls, 0)]) // the kernel wrote them
	for _, m := range messages {
		if fds, err := unix.ParseUnixRights(&m); err == nil {
			closeAll(s.swap(fds))
		}
	}
	return max(n, 0), err
}

func (s *Socket) swap(fds []int) (old []int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old, s.incoming = s.incoming, fds
	return old
}

func closeAll(fds []int) {
	for _, fd := range fds {
		_ = unix.Close(fd)
	}
}

// Take returns the pipes that were last offered. Closing one interrupts its use.
func (s *Socket) Take() (pipes [3]*os.File, err error) {
	fds := s.swap(nil)
	usable := len(fds) == len(pipes)
	for _, fd := range fds {
		var st unix.Stat_t
		usable = usable && unix.Fstat(fd, &st) == nil && st.Mode&unix.S_IFMT == unix.S_IFIFO && unix.SetNonblock(fd, true) == nil
	}
	if !usable {
		closeAll(fds)
		return pipes, errors.New("the command's pipes did not reach the node; raise its limit on open files")
	}
	for i, fd := range fds {
		pipes[i] = os.NewFile(uintptr(fd), "client's pipe")
	}
	return pipes, nil
}

// Duplex is a connection whose two directions can end apart.
type Duplex interface {
	net.Conn
	CloseWrite() error
}

// TakeConn returns the socket that was last offered.
func (s *Socket) TakeConn() (Duplex, error) {
	fds := s.swap(nil)
	if len(fds) != 1 {
		closeAll(fds)
		return nil, errors.New("the connection did not reach the node; raise its limit on open files")
	}
	file := os.NewFile(uintptr(fds[0]), "client's socket")
	defer file.Close()
	conn, err := net.FileConn(file)
	if duplex, ok := conn.(Duplex); ok || err != nil {
		return duplex, err
	}
	conn.Close()
	return nil, errors.New("the connection is not a stream")
}

// Close also closes the pipes that were never sent, and those that nobody took.
func (s *Socket) Close() error {
	for _, pipe := range s.takeOutgoing() {
		pipe.Close()
	}
	defer func() { closeAll(s.swap(nil)) }()
	return s.UnixConn.Close()
}
