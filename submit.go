package lull

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/spec"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// draft is a job on its way to the node.
type draft struct {
	job     Job // as it was given
	spec    spec.Job
	earlier []model.JobID // the jobs before it in its graph
}

func (d *draft) id() string { return string(d.spec.ID) }

// Submit queues a job, and returns its ID once it is on disk with a copy of its
// inputs. Its outputs come back to its Dir as its tasks finish.
func (c *Client) Submit(ctx context.Context, job Job) (id string, err error) {
	d, err := c.prepare(ctx, job)
	if err == nil {
		err = c.submit(ctx, []*draft{d}, false)
	}
	if err != nil {
		return "", err
	}
	return d.id(), nil
}

// prepare describes a job that is in no graph, and asks its Mapper.
func (c *Client) prepare(ctx context.Context, job Job) (*draft, error) {
	s, err := job.parse()
	if err != nil {
		return nil, err
	}
	d := &draft{job: job, spec: s}
	return d, c.consult(ctx, job.Mapper, []*draft{d})
}

// Graph is jobs that are submitted together.
type Graph struct {
	// Jobs name earlier ones by their Name, in After, AfterAny, Together and Apart. Any
	// other word there is a job that was submitted before.
	Jobs []Job
	// MapperName or Mapper places all the jobs, which then can't have their own.
	// Mapper is asked once, about them all.
	MapperName string
	Mapper     Mapper
}

// maxGraph is as many jobs as a home shows a mapper.
const maxGraph = 200

// SubmitGraph queues up to 200 jobs, and returns their IDs in order. None starts
// until all are accepted, and after an error those that were are removed.
func (c *Client) SubmitGraph(ctx context.Context, graph Graph) (ids []string, err error) {
	drafts, err := graph.drafts()
	if err != nil {
		return nil, err
	}
	if err := c.consult(ctx, graph.Mapper, drafts); err != nil {
		return nil, err
	}
	for i, d := range drafts {
		if err := c.consult(ctx, d.job.Mapper, drafts[i:i+1]); err != nil {
			return nil, about(drafts, i, err)
		}
		ids = append(ids, d.id())
	}
	if err := c.submit(ctx, drafts, true); err != nil {
		return nil, err
	}
	return ids, nil
}

func (g *Graph) drafts() (drafts []*draft, err error) {
	if len(g.Jobs) == 0 || len(g.Jobs) > maxGraph {
		return nil, fmt.Errorf("the graph has %d jobs; give from 1 to %d, and use Array or Items for many of one shape", len(g.Jobs), maxGraph)
	}
	if g.Mapper != nil && g.MapperName != "" {
		return nil, errors.New("give the graph only one of Mapper and MapperName")
	}
	named := map[string]model.JobID{}
	for i := range g.Jobs {
		d, err := g.draft(i, named)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", label(&g.Jobs[i], i), err)
		}
		drafts = append(drafts, d)
		if d.job.Name != "" {
			named[d.job.Name] = d.spec.ID
		}
	}
	return drafts, nil
}

// draft describes the job at i. earlier gives the IDs of the jobs before it, by name.
func (g *Graph) draft(i int, earlier map[string]model.JobID) (*draft, error) {
	job := g.Jobs[i]
	if _, taken := earlier[job.Name]; taken {
		return nil, errors.New("another job of the graph has that Name; give each its own")
	}
	for _, word := range slices.Concat(job.After, job.AfterAny, job.Together, job.Apart) {
		if word != "" && slices.ContainsFunc(g.Jobs[i:], func(other Job) bool { return other.Name == word }) {
			return nil, fmt.Errorf("it names %s, which doesn't come before it; list each job after those that it names", word)
		}
	}
	if g.Mapper != nil || g.MapperName != "" {
		if job.Mapper != nil || job.MapperName != "" {
			return nil, errors.New("it has a mapper, and so has its graph; give only one")
		}
		job.MapperName = g.MapperName
	}
	// The node would take a name for any job that has it, so it gets IDs.
	byID := job
	for _, words := range []*[]string{&byID.After, &byID.AfterAny, &byID.Together, &byID.Apart} {
		*words = wire.Each(*words, func(word string) string { return cmp.Or(string(earlier[word]), word) })
	}
	s, err := byID.parse()
	return &draft{job: job, spec: s, earlier: slices.Collect(maps.Values(earlier))}, err
}

func label(job *Job, i int) string {
	if job.Name != "" {
		return fmt.Sprintf("job %q", job.Name)
	}
	return fmt.Sprintf("Jobs[%d]", i)
}

// about says which job an error is of, if there are several.
func about(drafts []*draft, i int, err error) error {
	if len(drafts) == 1 {
		return err
	}
	return fmt.Errorf("%s: %w", label(&drafts[i].job, i), err)
}

// submit hands over all the jobs or none. No job of a graph starts until the last is accepted.
func (c *Client) submit(ctx context.Context, drafts []*draft, graph bool) (err error) {
	submissions := make([]*spec.Submission, len(drafts))
	for i, d := range drafts {
		d.spec.Pull = puller(ctx, true)
		if submissions[i], err = d.spec.Submission(); err != nil {
			return about(drafts, i, inFields(err))
		}
	}
	var held []int
	if graph {
		held = spec.HoldGraph(submissions)
	}
	for i, s := range submissions {
		for _, line := range s.Warnings {
			c.notice(line)
		}
		err := c.call(ctx, func(ctx context.Context, node *client.Client) error {
			_, err := node.Submit(ctx, s, client.Notices(c.notice))
			return err
		})
		if err != nil {
			return errors.Join(about(drafts, i, err), c.withdraw(drafts[:i], drafts[i]))
		}
	}
	// From the end, so that little has run if this fails part way.
	for _, i := range slices.Backward(held) {
		if err := c.Start(ctx, drafts[i].id()); err != nil {
			return errors.Join(about(drafts, i, err), c.withdraw(drafts, nil))
		}
	}
	return nil
}

// Start lets a job run that was submitted with Hold.
func (c *Client) Start(ctx context.Context, job string) error {
	return c.callAbout(ctx, job, func(ctx context.Context, node *client.Client, ref *pb.JobRef) error {
		_, err := node.Jobs().Start(ctx, ref)
		return err
	})
}

// withdraw removes jobs, even if the call's context has ended or the client is
// closed. doubtful is one that failed, though perhaps only its answer was lost.
func (c *Client) withdraw(accepted []*draft, doubtful *draft) error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	remove := func(d *draft) error {
		node, err := client.Dial(c.dir)
		if err == nil {
			defer node.Close()
			_, err = node.Jobs().Remove(ctx, &pb.JobRef{Id: d.id(), Force: true})
		}
		return err
	}
	if doubtful != nil {
		_ = remove(doubtful) // most likely there is no such job
	}
	var left []error
	for _, d := range slices.Backward(accepted) {
		if err := remove(d); err != nil {
			left = append(left, fmt.Errorf("job %s is left behind, so run `lull rm -f %[1]s`: %w", d.id(), client.Explain(err)))
		}
	}
	return errors.Join(left...)
}
