package srun

import (
	"context"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/lullpool/lull/internal/launch/gang"
	"github.com/lullpool/lull/internal/statedir"
	"github.com/lullpool/lull/internal/wire/pb"
)

// The signals of scancel come from the host to the script's launcher, and from there to each srun through a FIFO.

// listen tells the host of the script. The signals for its steps are passed on from then on, and those for its shell are returned.
func listen(g *gang.Gang, listener *pb.Listener) (<-chan syscall.Signal, error) {
	conn, err := grpc.NewClient("passthrough:///lull", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(context.Context, string) (conn net.Conn, err error) {
			err = statedir.Dir(g.Tools).WithSocket(func(name string) (err error) {
				conn, err = net.Dial("unix", name)
				return err
			})
			return conn, err
		}))
	if err != nil {
		return nil, err
	}
	call, err := pb.NewLauncherClient(conn).Listen(context.Background(), listener)
	if err == nil {
		_, err = call.Recv()
	}
	if err != nil {
		return nil, fmt.Errorf("reach the script's host: %w", err)
	}
	shell := make(chan syscall.Signal)
	go func() {
		for signal, err := call.Recv(); err == nil; signal, err = call.Recv() {
			if signal.GetSteps() {
				tellSteps(g.Scratch(), unix.SignalNum(signal.GetName()))
			}
			if signal.GetShell() {
				shell <- unix.SignalNum(signal.GetName())
			}
		}
	}()
	return shell, nil
}

// describeOutputs names the script's output files for its host. One that is no plain file has no path.
func describeOutputs(files ...*os.File) *pb.Listener {
	listener := &pb.Listener{}
	for _, file := range slices.Compact(files) {
		described := &pb.OutputFile{}
		path, err := os.Readlink(fmt.Sprint("/proc/self/fd/", file.Fd()))
		if info, statErr := file.Stat(); err == nil && statErr == nil && info.Mode().IsRegular() {
			described.Path, described.Size = []byte(path), info.Size()
		}
		listener.Outputs = append(listener.Outputs, described)
	}
	return listener
}

const fifoPrefix = "signals-"

func tellSteps(scratch string, sig syscall.Signal) {
	paths, _ := fs.Glob(os.DirFS(scratch), fifoPrefix+"*") // the pattern is good
	for _, name := range paths {
		if fifo, err := os.OpenFile(filepath.Join(scratch, name), os.O_WRONLY|syscall.O_NONBLOCK, 0); err == nil { // else its step has ended
			_, _ = fifo.Write([]byte{byte(sig)})
			fifo.Close()
		}
	}
}

// receiveSignals passes on those that the user sends to the script's steps, until stop.
func receiveSignals(g *gang.Gang, to chan<- os.Signal) (stop func(), err error) {
	path := filepath.Join(g.Scratch(), fifoPrefix+strconv.Itoa(os.Getpid()))
	_ = os.Remove(path) // of an srun that was killed
	if err := unix.Mkfifo(path, 0o600); err != nil {
		return nil, err
	}
	fifo, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	go func() {
		for number := make([]byte, 1); ; to <- syscall.Signal(number[0]) {
			if _, err := fifo.Read(number); err != nil {
				return
			}
		}
	}()
	return func() { os.Remove(path); fifo.Close() }, nil
}
