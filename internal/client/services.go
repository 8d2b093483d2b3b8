package client

import (
	"context"
	"fmt"
	"os"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Connect hands the node a socket, which it closes here, and returns once a service or a run has
// taken that connection. It lasts until wait returns, or ctx or the client ends. A client can make only one.
func (c *Client) Connect(ctx context.Context, call *pb.Call, socket *os.File) (at *pb.Endpoint, wait func(), err error) {
	c.socket.Offer(socket)
	stream, err := pb.NewConnectionsClient(c.conn).Connect(ctx, call)
	if err == nil {
		at, err = stream.Recv()
	}
	if err != nil {
		return nil, nil, err
	}
	return at, func() { _, _ = stream.Recv() }, nil
}

// Shortfall says how much less than it wants a service was granted, or nothing.
func Shortfall(at *pb.Endpoint) string {
	granted, wanted := wire.Resources(at.GetGranted()), wire.Resources(at.GetWanted())
	if granted.CPUs >= wanted.CPUs && granted.Memory >= wanted.Memory && granted.GPUs >= wanted.GPUs {
		return ""
	}
	wanted.Memory = max(wanted.Memory, granted.Memory)
	return fmt.Sprintf("%s granted it %s, of the %s that it wants", wire.Text(at.GetHostName()), granted, wanted)
}

// Steer stops or moves a service.
func (c *Client) Steer(ctx context.Context, name string, move bool, to string) (*pb.Named, error) {
	job, err := c.service(ctx, name)
	if err != nil {
		return nil, err
	}
	return pb.NewConnectionsClient(c.conn).Steer(ctx, &pb.SteerRequest{Job: job, Move: move, To: to})
}

func (c *Client) service(ctx context.Context, name string) (*pb.JobRef, error) {
	name, err := model.ParseServiceName(name)
	if err != nil {
		return nil, err
	}
	named, _, err := c.Resolve(ctx, name)
	return &pb.JobRef{Id: named.GetJob()}, err
}

// StopService puts a service to sleep. On the node where it was added, it returns when what the
// service has written is delivered, with what the user should know of that.
func (c *Client) StopService(ctx context.Context, name string) (notes []string, err error) {
	named, err := c.Steer(ctx, name, false, "")
	if err != nil {
		return nil, err
	}
	st, err := c.Jobs().Status(ctx, &pb.JobRef{Id: named.GetJob()})
	if err != nil {
		return nil, err
	}
	if st.GetTrouble() != "" {
		return st.GetNotes(), fmt.Errorf("%s is stopped, but its files are not back yet: %s; then run `lull fetch %s`", name, st.GetTrouble(), named.GetJob())
	}
	if len(st.GetHeldWrites().GetPaths()) > 0 {
		return st.GetNotes(), fmt.Errorf("%s is stopped, but some of what it wrote is held", name)
	}
	return st.GetNotes(), nil
}

// RemoveService stops a service, delivers its files, and forgets it.
// It returns what the user should know of that.
func (c *Client) RemoveService(ctx context.Context, name string) (notes []string, err error) {
	job, err := c.service(ctx, name)
	if err != nil {
		return nil, err
	}
	if _, err := c.Jobs().Cancel(ctx, job); err != nil {
		return nil, err
	}
	st, err := c.Wait(ctx, job.GetId(), func(*pb.JobStatus) {})
	if err != nil {
		return nil, err
	}
	if st.GetStuck() {
		return st.GetNotes(), fmt.Errorf("%s is removed, but its state is not back yet: %s; then run `lull fetch %s`", name, st.GetTrouble(), job.GetId())
	}
	if len(st.GetHeldWrites().GetPaths()) > 0 {
		return st.GetNotes(), fmt.Errorf("%s is removed, but some of what it wrote is held; when you have that, run `lull rm %s`", name, job.GetId())
	}
	// Only the node that it was added on may forget it, and that one has to get the state first.
	if _, err := c.Jobs().Remove(ctx, job); err != nil && len(st.GetNotes()) == 0 {
		return []string{name + ": its files and any state go to the node where it was added"}, nil
	}
	return st.GetNotes(), nil
}
