package client

import (
	"context"

	"github.com/lullpool/lull/internal/wire/pb"
)

// These calls take the indexes of some of a job's tasks, or none for all. Each returns
// how many of those it acted on, and passes over the rest.

// CancelTasks cancels queued and running tasks, and lets the job's others go on. It returns when they have ended.
func (c *Client) CancelTasks(ctx context.Context, job string, indexes []int64) (int, error) {
	return c.control(ctx, job, &pb.TaskControl{Indexes: indexes, Action: &pb.TaskControl_Cancel{Cancel: &pb.Empty{}}})
}

// Requeue starts a Slurm script's running and ended tasks again, with what they have written.
func (c *Client) Requeue(ctx context.Context, job string, indexes []int64) (int, error) {
	return c.control(ctx, job, &pb.TaskControl{Indexes: indexes, Action: &pb.TaskControl_Requeue{Requeue: &pb.Empty{}}})
}

// Signal sends a signal to running tasks.
func (c *Client) Signal(ctx context.Context, job string, indexes []int64, signal *pb.Signal) (int, error) {
	return c.control(ctx, job, &pb.TaskControl{Indexes: indexes, Action: &pb.TaskControl_Signal{Signal: signal}})
}

func (c *Client) control(ctx context.Context, job string, r *pb.TaskControl) (int, error) {
	r.Job = &pb.JobRef{Id: job}
	done, err := c.Jobs().Control(ctx, r)
	return int(done.GetTasks()), err
}
