package web

import (
	"cmp"
	"context"
	"math"

	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/describe"
	"github.com/lullpool/lull/internal/wire/pb"
)

const tasksPerPage = 50

type taskList struct {
	Tasks []describe.Task `json:"tasks"`
	paging
}

type paging struct {
	Next     *uint32 `json:"next"` // the start of that page
	Previous *uint32 `json:"previous"`
	Unread   uint32  `json:"unread"` // results that the home has yet to look through
}

// state returns nil if none is given.
func (r request) state() (*uint32, error) {
	if r.get("state") == "" {
		return nil, nil
	}
	state, err := describe.ParseState(r.get("state"))
	if err != nil {
		return nil, badRequest{err}
	}
	return state, nil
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
	if err != nil {
		return taskList{}, err
	}
	return taskList{describe.All(page.GetTasks(), describe.TaskOf), paging{page.Next, page.Previous, page.GetUnread()}}, nil
}
