package lull

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/spec"
)

// Streams are a run's standard streams. A nil one is the null device. If Stdout
// and Stderr are the same writer, it gets one write at a time, in the task's order.
type Streams struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// Result is how a run ended.
type Result struct {
	// Code is the task's exit code, as a shell gives it: 126 or 127 for a program
	// that can't be run or found, 128+N for signal N, and 124 at the job's Time.
	Code int
	// Notices are what Lull had to say, such as why it stopped the task, or
	// which of its writes were not kept.
	Notices []string
}

// Run runs a job of one task or one gang, and returns when its files are back. A
// task that fails is a Result. An error is a failure of Lull or of a stream, or
// ctx.Err(): the end of ctx, or of the program, kills the task.
//
// Of a gang, the first rank gets Stdin, all write to the other streams a line at
// a time, and the first to fail stops the rest and gives the Code.
//
// Run waits for a Write in progress, but not for a Read.
func (c *Client) Run(ctx context.Context, job Job, streams Streams) (result Result, err error) {
	if err := job.checkAttached(); err != nil {
		return result, err
	}
	d, err := c.prepare(ctx, job)
	if err != nil {
		return result, err
	}
	return c.attach(ctx, &d.spec, streams)
}

func (j *Job) checkAttached() error {
	if fields := j.given("Name", "Array", "Items", "Limit", "After", "Retries", "Checkpoint", "Elastic",
		"AfterAny", "Hold", "Begin", "Home", "Append", "MaxFailures", "Once", "NoMigrate", "Finally"); fields != "" {
		return fmt.Errorf("a run can't have %s; use Submit", fields)
	}
	return nil
}

func (c *Client) attach(ctx context.Context, job *spec.Job, streams Streams) (result Result, err error) {
	job.Pull = puller(ctx, false)
	request, err := job.Request()
	if err != nil {
		return result, inFields(err)
	}
	run := client.Piped{Stdin: streams.Stdin, Stdout: streams.Stdout, Stderr: streams.Stderr, Notice: func(line string) {
		result.Notices = append(result.Notices, line)
		c.notice(line)
	}}
	err = c.call(ctx, func(ctx context.Context, node *client.Client) (err error) {
		result.Code, err = run.Run(ctx, node, request)
		return err
	})
	return result, cmp.Or(err, run.Err())
}
