package origin

import (
	"context"
	"errors"
	"fmt"

	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/node/origin/delivery"
	"github.com/lullpool/lull/internal/pipes"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// exec serves `lull exec`. Its frames pass through the job's home, which alone knows the host, and is trusted there.
func (c *runCall) exec(ctx context.Context) (code int, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	entry := c.request.GetInside()
	t, err := c.s.Forwarder.find(ctx, &pb.JobRef{Id: entry.GetJob()})
	if err != nil {
		return 0, errors.New(delivery.Message(err))
	}
	if t.delivery != nil && t.delivery.Actor.UID != c.user.UID {
		return 0, fmt.Errorf("job %s is %s's, and only its user may enter its tasks", t.ref.GetId(), t.delivery.User)
	}
	entry.Job, entry.User, entry.Command = t.ref.GetId(), t.ref.GetUser(), c.request.GetCommand()
	call, err := pb.NewHomeClient(c.s.Pool.Conn(t.home, rpc.Tunnels)).Exec(ctx)
	var exit *pb.Outcome
	if err == nil {
		_ = call.Send(&pb.Frame{Body: &pb.Frame_Entry{Entry: entry}}) // receiving says why it failed
		r := c.newRelay(ctx)
		c.inside.Store(r)
		go func() { r.link.Close(r.link.Carry(ctx, call, nil)) }()
		exit, err = r.fromHost(!entry.GetCommand().GetStreams().GetNoInput())
	}
	if err != nil {
		return 0, errors.New(delivery.Message(c.s.Deliveries.Explain(t.home, err)))
	}
	outcome := wire.Outcome(exit)
	if outcome.Text != "" {
		pipes.Close(c.pipes[1:]...)
		c.client.Notice("%s", outcome.Text)
	}
	return outcome.Code, nil
}
