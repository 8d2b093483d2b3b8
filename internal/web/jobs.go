package web

import (
	"cmp"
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

// job adds to a job the state that a table shows.
type job struct {
	describe.Job
	Standing string `json:"standing"`
}

func jobOf(s *pb.JobStatus) job {
	j := describe.JobOf(s)
	return job{j, j.Standing()}
}

// states returns those under which it is listed. A held job is still queued or running.
func (j job) states() []string {
	if j.Standing == "held" {
		return []string{j.Standing, j.State}
	}
	return []string{j.Standing}
}

func (j job) matches(words []string) bool {
	text := strings.ToLower(strings.Join([]string{j.ID, j.Name, j.Command, j.User}, " "))
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
}

type jobList struct {
	Jobs     []job          `json:"jobs"` // newest first
	Next     *int64         `json:"next"` // the start of that page
	Previous *int64         `json:"previous"`
	Kinds    map[string]int `json:"kinds"`  // how many of the jobs that match q are of each
	States   map[string]int `json:"states"` // and how many of the chosen kind are in each
}

// Runs are listed apart from batches, since one build can leave a thousand of them.
const (
	batchKind = "batch"
	runKind   = "run"
)

func (r request) kind() (string, error) { return r.choice("kind", batchKind, runKind) }

func kindOf(s *pb.JobStatus) string {
	if s.GetRun() {
		return runKind
	}
	return batchKind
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
	state, stateErr := r.choice("state", "", "queued", "running", "held", "succeeded", "failed", "cancelled", "unknown")
	kind, kindErr := r.kind()
	from, fromErr := r.number("start", 0, model.MaxTasks)
	if err := cmp.Or(stateErr, kindErr, fromErr); err != nil {
		return jobList{}, err
	}
	all, err := newestFirst(ctx, c)
	list := jobList{Jobs: []job{}, Kinds: map[string]int{}, States: map[string]int{}}
	words := strings.Fields(strings.ToLower(r.get("q")))
	for _, s := range all {
		j := jobOf(s)
		if !j.matches(words) {
			continue
		}
		list.Kinds[kindOf(s)]++
		if kindOf(s) != kind {
			continue
		}
		for _, in := range j.states() {
			list.States[in]++
		}
		if state == "" || slices.Contains(j.states(), state) {
			list.Jobs = append(list.Jobs, j)
		}
	}
	first := min(or(from, 0), int64(len(list.Jobs)))
	list.Jobs = list.Jobs[first:]
	if len(list.Jobs) > jobsPerPage {
		list.Jobs, list.Next = list.Jobs[:jobsPerPage], new(first+jobsPerPage)
	}
	if first > 0 {
		list.Previous = new(max(first-jobsPerPage, 0))
	}
	return list, err
}

type jobPage struct {
	Job     job               `json:"job"`
	Summary string            `json:"summary"`
	Reasons []describe.Reason `json:"reasons"`
	Service bool              `json:"service"`
}

func why(ctx context.Context, c *client.Client, r request) (jobPage, error) {
	reply, err := c.Jobs().Why(ctx, r.job())
	w := describe.WhyOf(reply)
	return jobPage{jobOf(reply.GetStatus()), w.Summary, w.Reasons, reply.GetStatus().GetService()}, err
}

func hold(ctx context.Context, c *client.Client, r request) (done, error) {
	_, err := c.Jobs().Hold(ctx, r.job())
	return done{"the job is held; its running tasks go on, and no more start"}, err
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
