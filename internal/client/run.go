package client

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"

	"github.com/lullpool/lull/internal/attach"
	"github.com/lullpool/lull/internal/attach/translate"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Watcher is told what Lull itself has to say during a call.
type Watcher interface {
	Notice(line string)
	Progress(*pb.Progress)
}

// Run runs a request as if it were this process, with its streams and signals, and
// returns the exit code.
func (c *Client) Run(ctx context.Context, r *pb.Request, how attach.Options) (code int, err error) {
	attachment, err := attach.New(how)
	if err != nil {
		return 0, err
	}
	call, err := c.startRun(ctx, r, attachment.Streams, attachment.Pipes())
	if err != nil {
		return 0, err
	}
	defer call.HangUp()
	return attachment.Run(call)
}

// runCall is an attach.Call over gRPC.
type runCall struct {
	translate.Run
	stream  pb.Work_RunClient
	hangUp  context.CancelFunc
	sending sync.Mutex
	pending []attach.Event
	failure string // why the exit code is Lull's own, if it is
}

// startRun sends a request with the node's ends of its pipes, which it closes.
func (c *Client) startRun(ctx context.Context, r *pb.Request, streams attach.Streams, theirs []*os.File) (_ *runCall, err error) {
	call := &runCall{Run: translate.Run{Request: r, Env: os.Environ()}}
	call.Describe(streams)
	call.pending = call.Opening()
	c.socket.Offer(theirs...)
	ctx, call.hangUp = context.WithCancel(ctx)
	if call.stream, err = c.Work.Run(ctx); err == nil {
		err = call.stream.Send(&pb.RunInput{Body: &pb.RunInput_Request{Request: r}})
	}
	if err != nil && !errors.Is(err, io.EOF) {
		call.hangUp()
		return nil, err
	}
	return call, nil
}

func (c *runCall) HangUp() { c.hangUp() }

func (c *runCall) Send(e attach.Event) {
	c.sending.Lock()
	defer c.sending.Unlock()
	_ = c.stream.Send(translate.Input(e))
}

func (c *runCall) Recv() (attach.Event, error) {
	for len(c.pending) == 0 {
		out, err := c.stream.Recv()
		if err != nil {
			return attach.Event{}, err
		}
		c.pending, c.failure = c.Events(out), out.GetFailure()
	}
	e := c.pending[0]
	c.pending = c.pending[1:]
	return e, nil
}
