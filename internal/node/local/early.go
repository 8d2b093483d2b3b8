package local

import (
	"context"
	"net"
	"os"
	"strconv"
	"time"

	"google.golang.org/grpc/peer"

	"github.com/lullpool/lull/internal/attach"
)

const (
	// maxEarly bounds the command lines that one user has the node read at once. Further ones come by gRPC.
	maxEarly = 64
	// earlyPatience is how long a command may take to send its line.
	earlyPatience = 10 * time.Second
)

// EarlyHandler serves a `lull run` that has sent its command line, as package early does. If it
// returns without a word, the command calls again by gRPC. Caller and Pipes work with its context.
type EarlyHandler func(ctx context.Context, line *attach.CommandLine, conn net.Conn)

func (k kernel) serveEarly(id identity, conn net.Conn) {
	defer conn.Close()
	ctx, cancel := context.WithCancel(peer.NewContext(context.Background(), &peer.Peer{AuthInfo: id}))
	defer cancel()
	if id.extra || k.limits.calls.Admit(ctx, account{uid: id.UID}, "this user") != nil {
		return
	}
	if line := k.readLine(id, conn); line != nil && runsThisBinary(id.pid) {
		k.early(ctx, line, conn)
	}
}

func (k kernel) readLine(id identity, conn net.Conn) *attach.CommandLine {
	release := k.limits.early.Take(id.UID)
	if release == nil {
		return nil
	}
	defer release()
	// A deadline would not do, as gRPC clears that when it has let go of the connection.
	defer time.AfterFunc(earlyPatience, func() { id.socket.Close() }).Stop()
	first, err := attach.ReadEvent(conn)
	if err != nil {
		return nil
	}
	line, _ := attach.ParseCommandLine(first)
	return line
}

// runsThisBinary reports whether a process is sure to mean by a command line what this one takes it for.
func runsThisBinary(pid int) bool {
	ours, _ := os.Stat("/proc/self/exe")
	theirs, _ := os.Stat("/proc/" + strconv.Itoa(pid) + "/exe")
	return os.SameFile(ours, theirs) // false if either is nil
}
