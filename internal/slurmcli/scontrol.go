package slurmcli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/wire/pb"
)

const scontrolCommands = "hold, release, requeue, requeuehold, ping, and show with job, node, partition, config, hostnames or hostlist"

func scontrol(c *call) error {
	if len(c.operands) == 0 {
		return errors.New("give a command: " + scontrolCommands)
	}
	command, words := strings.ToLower(c.operands[0]), c.operands[1:]
	switch command {
	case "show":
		return c.show(words)
	case "hold", "uhold", "release", "requeue", "requeuehold":
		return c.steer(command, words)
	case "ping":
		return c.withQueue(func(*queue) error {
			host, _ := os.Hostname() // it may be empty
			fmt.Fprintf(c.stdout, "Slurmctld(primary) at %s is UP\n", host)
			return nil
		})
	case "version":
		fmt.Fprintln(c.stdout, "slurm", version)
		return nil
	}
	return fmt.Errorf("`scontrol %s` is not supported in a Lull pool, which has %s", c.operands[0], scontrolCommands)
}

// steer holds, releases or requeues jobs, and goes on past a failure.
func (c *call) steer(command string, words []string) error {
	for i, word := range words {
		if key, value, has := strings.Cut(word, "="); has && (strings.EqualFold(key, "jobid") || strings.EqualFold(key, "job")) {
			words[i] = value
		}
	}
	ids, err := parseJobIDs(words)
	if err != nil {
		return err
	} else if len(ids) == 0 {
		return fmt.Errorf("give the jobs to %s", command)
	}
	return c.withQueue(func(q *queue) error {
		for _, id := range ids {
			if err := q.steer(command, id); err != nil {
				c.fail(verbatim(fmt.Sprintf("%v for job %s", client.Explain(err), id.text)))
			}
		}
		return nil
	})
}

func (q *queue) steer(command string, id jobID) error {
	if own, is := ownTask(id); is && command == "requeue" {
		_, err := q.node.Requeue(q.ctx, own.id, own.indexes)
		return err
	} else if task := os.Getenv("SLURM_ARRAY_TASK_ID"); is && command == "requeuehold" && task != "" {
		id, _ = parseJobID(os.Getenv("SLURM_ARRAY_JOB_ID") + "_" + task) // so that it is refused as one task
	}
	rows, err := q.rows(&filter{ids: []jobID{id}}, anyJob)
	if err != nil {
		return err
	} else if len(rows) == 0 || id.step != "" {
		return verbatim("Invalid job id specified")
	}
	s := byJob(rows)[0]
	ref := &pb.JobRef{Id: s.id}
	switch {
	case command == "requeue":
	case s.indexes != nil:
		return fmt.Errorf("a Lull pool holds and releases only whole arrays, so name %s in its place", s.id)
	case command == "requeuehold" && rows[0].GetEnded() != 0:
		return errors.New("a Lull pool can't hold a job that has ended, so use requeue")
	case command != "requeuehold" && !slices.ContainsFunc(rows, (*row).isActive):
		return verbatim("Job has already finished")
	case command == "release":
		_, err = q.node.Jobs().Start(q.ctx, ref)
	default:
		_, err = q.node.Jobs().Hold(q.ctx, ref)
	}
	if err != nil || !strings.HasPrefix(command, "requeue") {
		return err
	}
	n, err := q.node.Requeue(q.ctx, s.id, s.indexes)
	if err == nil && n == 0 {
		return verbatim("Job is pending execution")
	}
	return err
}
