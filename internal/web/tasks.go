package web

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/describe"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

const (
	tasksPerPage = 50
	logTail      = 64 << 10
	// olderPages is how many messages are read from a node that can only send all tasks.
	olderPages = 5
	olderNode  = "this node or the job's home runs an older Lull"
)

type taskList struct {
	Tasks    []describe.Task `json:"tasks"`
	Next     *uint32         `json:"next"` // the start of that page
	Previous *uint32         `json:"previous"`
	Unread   uint32          `json:"unread"` // results that the home has yet to look through
	Notice   string          `json:"notice,omitempty"`
}

func (r request) task() (*int64, error) { return r.number("task", math.MinInt64, math.MaxInt64) }

func tasks(ctx context.Context, c *client.Client, r request) (taskList, error) {
	state, stateErr := r.state()
	from, fromErr := r.number("start", 0, model.MaxTasks)
	index, indexErr := r.task()
	if err := cmp.Or(stateErr, fromErr, indexErr); err != nil {
		return taskList{}, err
	}
	page, err := c.Jobs().Browse(ctx, &pb.BrowseRequest{Job: r.job(), State: state, Start: uint32(or(from, 0)), Index: index, Limit: tasksPerPage})
	if status.Code(err) == codes.Unimplemented {
		return firstTasks(ctx, c, &pb.TasksRequest{Job: r.job(), State: state})
	} else if err != nil {
		return taskList{}, err
	}
	return taskList{Tasks: describe.All(page.GetTasks(), describe.TaskOf), Next: page.Next, Previous: page.Previous, Unread: page.GetUnread()}, nil
}

func firstTasks(ctx context.Context, c *client.Client, r *pb.TasksRequest) (taskList, error) {
	var found []*pb.TaskInfo
	stream, err := c.Jobs().Tasks(ctx, r)
	for pages := 0; err == nil && pages < olderPages && len(found) <= tasksPerPage; pages++ {
		var page *pb.TaskPage
		page, err = stream.Recv()
		found = append(found, page.GetTasks()...)
	}
	list := taskList{Tasks: describe.All(found[:min(len(found), tasksPerPage)], describe.TaskOf)}
	if errors.Is(err, io.EOF) {
		return list, nil
	}
	list.Notice = "these are only from the job's first tasks, as " + olderNode + "; `lull tasks` lists all"
	return list, err
}

type logEnd struct {
	Text    string `json:"text"`
	Skipped int64  `json:"skipped"` // bytes before it
}

func tail(ctx context.Context, c *client.Client, r request) (logEnd, error) {
	index, err := r.task()
	if err != nil {
		return logEnd{}, err
	}
	name := cmp.Or(r.get("stream"), "stdout")
	if index == nil || name != "stdout" && name != "stderr" {
		return logEnd{}, badRequest{errors.New("give task=INDEX, and as the stream stdout or stderr")}
	}
	var (
		data    []byte
		skipped int64
	)
	stream, err := c.Jobs().Logs(ctx, &pb.LogsRequest{Job: r.job(), Index: index, Stderr: name == "stderr", Tail: logTail})
	err = wire.Receive(stream, err, func(text *pb.Text) error {
		data = append(data, text.GetData()...)
		extra := max(len(data)-logTail, 0)
		data, skipped = data[extra:], skipped+text.GetSkipped()+int64(extra)
		return nil
	})
	return logEnd{string(data), skipped}, err
}
