package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/lullpool/lull/internal/attach"
	"github.com/lullpool/lull/internal/pipes"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Piped runs a request with streams of the caller's, and leaves this process's
// own streams and signals alone. A nil stream is the null device.
type Piped struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Notice         func(line string)

	call    *runCall
	started atomic.Bool
	failed  atomic.Pointer[error]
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
	streams := attach.Streams{NoInput: p.Stdin == nil, Merged: reflect.ValueOf(p.Stdout).Comparable() && p.Stdout != nil && p.Stdout == p.Stderr}
	if p.call, err = c.startRun(ctx, r, streams, theirs[:]); err != nil {
		return 0, err
	}
	defer p.call.HangUp()
	defer context.AfterFunc(ctx, hangUp)()
	outputs.Go(func() { p.drain(1, p.Stdout, ours[1]) })
	outputs.Go(func() { p.drain(2, p.Stderr, ours[2]) })
	for {
		e, err := p.call.Recv()
		if err != nil {
			return 0, err
		}
		switch e.Kind {
		case attach.Started:
			p.started.Store(true)
			if p.Stdin != nil { // a run that never starts takes no input
				go p.feed(ours[0])
			}
		case attach.Notice, attach.Aside:
			p.Notice(e.Text)
		case attach.Exit:
			outputs.Wait()
			if p.call.failure != "" {
				return 0, errors.New(p.call.failure)
			}
			return int(e.Number), ctx.Err() // the end of ctx may have cut the output short
		}
	}
}

// Err returns the first error of one of the caller's streams.
func (p *Piped) Err() error {
	if err := p.failed.Load(); err != nil {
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
				p.failed.CompareAndSwap(nil, new(fmt.Errorf("the task's output was lost: %w", err)))
				p.call.Send(attach.Event{Kind: attach.ReaderGone, Number: int64(fd)})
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
			p.failed.CompareAndSwap(nil, new(fmt.Errorf("the task's input was cut short: %w", err)))
			return
		}
	}
}
