package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"sync"

	"github.com/lullpool/lull/internal/pipes"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Piped runs a request with streams of the caller's, and leaves this process's
// own streams and signals alone. A nil stream is the null device.
type Piped struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Notice         func(line string)

	task attachment
}

// Run returns the task's exit code, or Lull's failure. It closes c. No write
// outlasts it, but a read of Stdin may, since nothing can interrupt one.
func (p *Piped) Run(ctx context.Context, c *Client, r *pb.Request) (code int, err error) {
	var (
		ours, theirs [3]*os.File
		outputs      sync.WaitGroup
	)
	hangUp := sync.OnceFunc(func() {
		c.Close()
		for _, pipe := range ours {
			pipe.Close()
		}
	})
	defer outputs.Wait()
	defer hangUp()
	theirs[0], ours[0], err = os.Pipe()
	for fd := 1; fd <= 2 && err == nil; fd++ {
		ours[fd], theirs[fd], err = os.Pipe()
	}
	if err != nil {
		for _, pipe := range theirs {
			pipe.Close()
		}
		return 0, fmt.Errorf("make the task's pipes: %w; raise the limit on open files, or run fewer at once", err)
	}
	noteWithheld(r, p.Notice)
	c.socket.Offer(theirs[:]...)
	r.Command.Streams = &pb.Streams{NoInput: p.Stdin == nil, Merged: reflect.ValueOf(p.Stdout).Comparable() && p.Stdout != nil && p.Stdout == p.Stderr}
	if p.task.stream, err = c.Work.Run(ctx); err != nil {
		return 0, err
	}
	if err := p.task.stream.Send(&pb.RunInput{Body: &pb.RunInput_Request{Request: r}}); err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	defer context.AfterFunc(ctx, hangUp)()
	outputs.Go(func() { p.drain(1, p.Stdout, ours[1]) })
	outputs.Go(func() { p.drain(2, p.Stderr, ours[2]) })
	for {
		out, err := p.task.stream.Recv()
		if err != nil {
			return 0, err
		}
		switch body := out.GetBody().(type) {
		case *pb.RunOutput_Frame:
			if !p.task.started.Swap(true) && p.Stdin != nil { // a run that never starts takes no input
				go p.feed(ours[0])
			}
		case *pb.RunOutput_Notice:
			p.Notice(body.Notice)
		case *pb.RunOutput_Aside:
			p.Notice(body.Aside)
		case *pb.RunOutput_Exit:
			outputs.Wait()
			if out.GetFailure() != "" {
				return 0, errors.New(out.GetFailure())
			}
			if p.task.started.Load() {
				noteFailure(r, int(body.Exit), p.Notice)
			}
			return int(body.Exit), ctx.Err() // the end of ctx may have cut the output short
		}
	}
}

// Err returns the first error of one of the caller's streams.
func (p *Piped) Err() error {
	if err := p.task.failed.Load(); err != nil {
		return *err
	}
	return nil
}

func (p *Piped) drain(fd int, to io.Writer, from *os.File) {
	defer from.Close()
	reader := pipes.Reader{From: from}
	for {
		data, end := reader.Next()
		if len(data) > 0 && to != nil {
			if _, err := to.Write(data); err != nil {
				p.task.failed.CompareAndSwap(nil, new(fmt.Errorf("the task's output was lost: %w", err)))
				p.task.send(&pb.Frame{Body: &pb.Frame_ReaderGone{ReaderGone: uint32(fd)}})
				return
			}
		}
		if end != nil {
			return
		}
	}
}

func (p *Piped) feed(to *os.File) {
	defer to.Close()
	for buffer := make([]byte, 64<<10); ; {
		n, err := p.Stdin.Read(buffer)
		if _, gone := to.Write(buffer[:n]); gone != nil || errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			p.task.failed.CompareAndSwap(nil, new(fmt.Errorf("the task's input was cut short: %w", err)))
			return
		}
	}
}
