package web

import (
	"context"
	"slices"
	"strings"

	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/describe"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

const jobsPerPage = 100

type jobList struct {
	Jobs     []describe.Job `json:"jobs"` // newest first
	Next     *int64         `json:"next"` // the start of that page
	Previous *int64         `json:"previous"`
	States   map[string]int `json:"states"` // how many of the jobs that match q are in each
}

// newestFirst returns all of the user's jobs.
func newestFirst(ctx context.Context, c *client.Client) (all []*pb.JobStatus, err error) {
	stream, err := c.Jobs().List(ctx, &pb.JobRef{})
	err = wire.Receive(stream, err, func(s *pb.JobStatus) error {
		all = append(all, s)
		return nil
	})
	slices.Reverse(all)
	return all, err
}

func jobs(ctx context.Context, c *client.Client, r request) (jobList, error) {
	state, err := r.state()
	if err != nil {
		return jobList{}, err
	}
	from, err := r.number("start", 0, model.MaxTasks)
	if err != nil {
		return jobList{}, err
	}
	all, err := newestFirst(ctx, c)
	list, words := jobList{States: map[string]int{}}, strings.Fields(strings.ToLower(r.get("q")))
	all = slices.DeleteFunc(all, func(s *pb.JobStatus) bool {
		text := strings.ToLower(strings.Join([]string{s.GetId(), s.GetName(), s.GetTitle(), s.GetUser()}, " "))
		if slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) }) {
			return true
		}
		list.States[model.State(s.GetState()).String()]++
		return state != nil && s.GetState() != *state
	})
	first := min(or(from, 0), int64(len(all)))
	all = all[first:]
	if len(all) > jobsPerPage {
		all, list.Next = all[:jobsPerPage], new(first+jobsPerPage)
	}
	if first > 0 {
		list.Previous = new(max(first-jobsPerPage, 0))
	}
	list.Jobs = describe.All(all, describe.JobOf)
	return list, err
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

type jobPage struct {
	describe.Why
	Service bool `json:"service"`
}

func why(ctx context.Context, c *client.Client, r request) (jobPage, error) {
	reply, err := c.Jobs().Why(ctx, r.job())
	return jobPage{describe.WhyOf(reply), reply.GetStatus().GetService()}, err
}

func start(ctx context.Context, c *client.Client, r request) (done, error) {
	_, err := c.Jobs().Start(ctx, r.job())
	return done{"the job is no longer held"}, err
}

func cancel(ctx context.Context, c *client.Client, r request) (done, error) {
	s, err := c.Jobs().Cancel(ctx, r.job())
	if state := model.State(s.GetState()); state != model.Cancelled {
		return done{"the job had already " + state.String()}, err
	}
	return done{"the job is cancelled"}, err
}

func retry(ctx context.Context, c *client.Client, r request) (done, error) {
	retried, err := c.Work.Retry(ctx, &pb.RetryRequest{Job: r.job()})
	if len(retried.GetJobs()) == 0 {
		return done{"every task has succeeded, so there is nothing to retry"}, err
	}
	return done{"queued " + model.Count(int(retried.GetTasks()), "task") + " again"}, err
}
