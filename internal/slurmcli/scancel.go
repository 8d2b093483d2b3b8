package slurmcli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/spec/slurm"
	"github.com/lullpool/lull/internal/wire/pb"
)

func scancel(c *call) error {
	f, err := c.filter(c.operands)
	if err != nil {
		return err
	} else if f.isEmpty() && !c.has("state") {
		return errors.New("No job identification provided") //nolint:staticcheck // Slurm's words
	}
	signal, err := c.signal(f.ids)
	if err != nil {
		return err
	}
	return c.withQueue(func(q *queue) error {
		if len(f.ids) == 1 && len(c.given) == 0 {
			if own, is := ownTask(f.ids[0]); is {
				_, err := q.node.CancelTasks(q.ctx, own.id, own.indexes)
				return err
			}
		}
		rows, err := q.rows(f, undelivered)
		if err != nil {
			return err
		}
		rows = slices.DeleteFunc(rows, func(r *row) bool { return !r.isActive() || signal != nil && r.state != running })
		c.reportMissed(f, rows, signal != nil)
		// The latest go first, so that no job starts because one that it waits for has been cancelled.
		for _, s := range slices.Backward(byJob(rows)) {
			if c.has("verbose") {
				c.notice("Signal %s to job %s", cmp.Or(signal.GetName(), "SIGKILL"), s.id)
			}
			switch {
			case signal != nil:
				_, err = q.node.Signal(q.ctx, s.id, s.indexes, signal)
			case f.takesAllOf(s.id):
				_, err = q.node.CancelTasks(q.ctx, s.id, nil)
			default:
				_, err = q.node.CancelTasks(q.ctx, s.id, s.indexes)
			}
			if err != nil {
				c.fail(fmt.Errorf("Kill job error on job id %s: %w", s.id, client.Explain(err))) //nolint:staticcheck // Slurm's words
			}
		}
		return nil
	})
}

// signal returns nil if the jobs are to be cancelled, as they are by KILL.
func (c *call) signal(ids []jobID) (*pb.Signal, error) {
	batch := c.has("batch") || len(ids) > 0 && !slices.ContainsFunc(ids, func(id jobID) bool { return id.step != "batch" })
	for _, id := range ids {
		if id.step != "" && (id.step != "batch" || !batch) {
			return nil, fmt.Errorf("%s names a step, which is not supported in a Lull pool; name its job, or kill that srun from the script", id.text)
		}
	}
	if !c.has("signal") {
		return nil, nil
	}
	name, ok := slurm.ParseSignal(c.value("signal"))
	if !ok {
		return nil, verbatim("Unknown job signal: " + c.value("signal"))
	} else if name == "SIGKILL" {
		return nil, nil
	}
	return &pb.Signal{Name: name, Steps: !batch || c.has("full"), Shell: batch || c.has("full")}, nil
}

// reportMissed tells of the IDs that led to no row. As in Slurm, to cancel a job that is not there is no failure.
func (c *call) reportMissed(f *filter, rows []*row, signalling bool) {
	for _, id := range f.ids {
		switch {
		case slices.ContainsFunc(rows, id.names) || c.has("quiet"):
		case signalling && f.states == nil:
			c.fail(fmt.Errorf("Kill job error on job id %s: it is not running, so it got no signal", id.text)) //nolint:staticcheck // Slurm's words
		case c.has("verbose"):
			c.notice("error: Kill job error on job id %s: Job/step already completing or completed", id.text)
		}
	}
}

// selection is some of a job's tasks.
type selection struct {
	id      string
	indexes []int64 // nil for all
}

// byJob gathers rows that are in the order of their jobs.
func byJob(rows []*row) (all []selection) {
	for len(rows) > 0 {
		j, s := rows[0].job, selection{id: rows[0].GetId()}
		for ; len(rows) > 0 && rows[0].job == j; rows = rows[1:] {
			s.indexes = append(s.indexes, rows[0].task.GetIndex())
		}
		if len(s.indexes) == j.size {
			s.indexes = nil
		}
		all = append(all, s)
	}
	return all
}
