package node

import (
	"context"
	"net"
	"sync"

	"github.com/lullpool/lull/internal/attach"
	"github.com/lullpool/lull/internal/attach/translate"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/node/local"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Interpreter makes the request of a `lull run` from its command line.
type Interpreter func(*attach.CommandLine) (*pb.Request, error)

// earlyRuns are those that came as a command line, and that gRPC's server so knows nothing of.
type earlyRuns struct {
	interpret Interpreter
	life      context.Context
	hangUp    context.CancelFunc
	open      sync.RWMutex // each holds it for reading
}

// runEarly is a local.EarlyHandler. It leaves to gRPC all that would need explaining.
func (n *node) runEarly(ctx context.Context, line *attach.CommandLine, conn net.Conn) {
	if !n.early.open.TryRLock() {
		return
	}
	defer n.early.open.RUnlock()
	user, err := local.Caller(ctx)
	if err != nil {
		return
	}
	var request *pb.Request
	err = user.Do(func() (err error) {
		request, err = n.early.interpret(line)
		return err
	})
	if err != nil || n.state.Stopping() || n.pool.CutOff() != nil {
		return
	}
	call := &earlyCall{Run: translate.Run{Request: request, Env: line.Env}, node: n, conn: conn}
	call.ctx, call.cancel = context.WithCancel(ctx)
	defer call.cancel()
	defer context.AfterFunc(n.early.life, func() { conn.Close() })()
	call.Describe(line.Streams)
	if call.write(append([]attach.Event{{Kind: attach.Accepted}}, call.Opening()...)) != nil {
		return
	}
	if err := (work{node: n}).run(call); err != nil {
		_ = call.write([]attach.Event{{Kind: attach.Notice, Text: err.Error()}, {Kind: attach.Exit, Number: model.CodeLull}})
	}
}

// earlyCall is an origin.RunStream that speaks in events.
type earlyCall struct {
	translate.Run
	node    *node
	conn    net.Conn
	ctx     context.Context
	cancel  context.CancelFunc
	begun   bool
	trouble string // the last that was told
}

func (c *earlyCall) Context() context.Context { return c.ctx }

func (c *earlyCall) Recv() (*pb.RunInput, error) {
	if !c.begun {
		c.begun = true
		return &pb.RunInput{Body: &pb.RunInput_Request{Request: c.Request}}, nil
	}
	e, err := attach.ReadEvent(c.conn)
	if err != nil {
		c.cancel()
		return nil, err
	}
	return translate.Input(e), nil
}

func (c *earlyCall) Send(out *pb.RunOutput) error {
	var events []attach.Event
	if err := c.node.pool.Trouble(); err != nil && err.Error() != c.trouble {
		c.trouble = err.Error()
		events = append(events, attach.Event{Kind: attach.Aside, Number: attach.Always, Text: wire.Text(c.trouble)})
	}
	return c.write(append(events, c.Events(out)...))
}

func (c *earlyCall) write(events []attach.Event) error {
	var frames []byte
	for _, e := range events {
		e.Text = e.Text[:min(len(e.Text), attach.MaxText)] // only a terminal could say more, and those come by gRPC
		frames = append(frames, e.Frame()...)
	}
	if len(frames) == 0 {
		return nil
	}
	_, err := c.conn.Write(frames)
	return err
}
