package slurmcli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/spec/jobfile"
	"github.com/lullpool/lull/internal/spec/slurm"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Batch is a script that is ready to be submitted.
type Batch struct {
	ID           string
	Options      map[string]string // sbatch's, also from directives
	Warnings     []string
	Wait, DryRun bool
	Submit       func(context.Context, *client.Client) error
}

// sbatchVariables are the SBATCH_ variables that can change a job here, each with its option. As in
// slurm.Getopt, = marks those that have a value. They replace directives, and the command line replaces them.
const sbatchVariables = `ACCOUNT:account= ARRAY_INX:array= CONSTRAINT:constraint= CONTAINER:container= CPUS_PER_GPU:cpus-per-gpu= DISTRIBUTION:distribution=
	ERROR:error= EXCLUSIVE:exclusive EXPORT:export= GPUS:gpus= GPUS_PER_NODE:gpus-per-node= GPUS_PER_TASK:gpus-per-task= GRES:gres= INPUT:input=
	JOB_NAME:job-name= MEM_PER_CPU:mem-per-cpu= MEM_PER_GPU:mem-per-gpu= MEM_PER_NODE:mem= NO_REQUEUE:no-requeue OPEN_MODE:open-mode= OUTPUT:output=
	OVERCOMMIT:overcommit PARTITION:partition= QOS:qos= REQUEUE:requeue SIGNAL:signal= TIMELIMIT:time= WAIT:wait`

// sbatchOptions spells out the options of the environment and then of the command line, a word for each.
func sbatchOptions(getenv func(string) string, given []slurm.Given) (words []string) {
	for entry := range strings.FieldsSeq(sbatchVariables) {
		variable, option, _ := strings.Cut(entry, ":")
		switch value := getenv("SBATCH_" + variable); {
		case value == "":
		case strings.HasSuffix(option, "="):
			words = append(words, "--"+option+value)
		case value != "0" && !strings.EqualFold(value, "no"):
			words = append(words, "--"+option)
		}
	}
	needsValue := map[string]bool{}
	slurm.EachOption(func(name, _ string, needs bool) { needsValue[name] = needs })
	for _, o := range given {
		if o.Value != "" || needsValue[o.Name] {
			o.Name += "=" + o.Value
		}
		words = append(words, "--"+o.Name)
	}
	return words
}

func sbatch(c *call) error {
	b, err := c.describe()
	if err != nil {
		return err
	}
	_, quiet := b.Options["quiet"]
	_, parsable := b.Options["parsable"]
	for _, line := range b.Warnings {
		if !quiet {
			c.notice("%s", line)
		}
	}
	if b.DryRun {
		c.notice("the script is valid, and was not submitted")
		return nil
	}
	return c.lull.Connect(func(ctx context.Context, node *client.Client) error {
		switch err := b.Submit(ctx, node); {
		case err != nil:
			return fmt.Errorf("Batch job submission failed: %w", client.Explain(err))
		case parsable:
			fmt.Fprintln(c.stdout, b.ID)
		case !quiet:
			fmt.Fprintln(c.stdout, "Submitted batch job", b.ID)
		}
		if b.Wait {
			return c.await(ctx, node, b.ID)
		}
		return nil
	})
}

func (c *call) describe() (*Batch, error) {
	options := sbatchOptions(os.Getenv, c.given)
	if text, wraps := slurm.Wrapped(options); wraps && len(c.operands) > 0 {
		return nil, errors.New("--wrap is the job's whole script, so it goes with no file and no argument; put the command in quotes")
	} else if wraps {
		return c.lull.Describe("-", text, options, nil)
	}
	path, args, from := "-", c.operands, os.Stdin
	if len(args) > 0 {
		path, args = args[0], args[1:]
	}
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, fmt.Errorf("Unable to open file %s: %w", path, errors.Unwrap(err)) //nolint:staticcheck // Slurm's words
		}
		defer file.Close()
		from = file
	}
	text, err := jobfile.Read(from)
	if err == nil && strings.TrimSpace(text) == "" {
		return nil, errors.New("Batch script is empty!") //nolint:staticcheck // Slurm's words
	}
	var b *Batch
	if err == nil {
		b, err = c.lull.Describe(path, text, options, args)
	}
	if err != nil && path != "-" {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return b, err
}

// await returns when a job's files are back, with the highest of its exit codes. A failure that has none counts as 1.
func (c *call) await(ctx context.Context, node *client.Client, id string) error {
	st, err := node.Wait(ctx, id, func(*pb.JobStatus) {})
	if err != nil {
		return err
	}
	q := queue{ctx: ctx, node: node}
	rows, err := q.rowsOf(st)
	if err != nil {
		return err
	}
	for _, line := range notesOf(st) {
		c.notice("job %s: %s", id, line)
	}
	highest := 0
	for _, r := range rows {
		if r.state != completed {
			code, _ := r.exit()
			highest = max(highest, code, 1)
		}
	}
	return exit(highest)
}
