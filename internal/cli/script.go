package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/describe"
	"github.com/lullpool/lull/internal/launch"
	"github.com/lullpool/lull/internal/spec"
	"github.com/lullpool/lull/internal/spec/jobfile"
	"github.com/lullpool/lull/internal/spec/slurm"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// layers are what a script's directives lie between.
type layers struct {
	defaults []jobfile.Setting // of a graph
	sbatch   []string          // options, which replace directives
	over     []jobfile.Setting // and these replace all
	again    *pb.BatchRequest  // the job's last request, in a retry
	source   source
}

// describeWrapped describes the job of --wrap. Its script has no file to be read again, like one from stdin.
func (j *jobSet) describeWrapped(text string, args []string) error {
	if j.flags.file != "" || len(args) > 0 {
		return usage("--wrap is the job's whole script, so it goes with no file and no argument; put the command in quotes")
	}
	s, err := describeScript("-", text, layers{over: j.typed, sbatch: j.sbatch}, nil)
	j.jobs, j.written = []*submitFlags{s}, []*submitFlags{s}
	if err != nil && !errors.As(err, new(pullError)) {
		return usageError{err}
	}
	return err
}

// describeScript describes the job of a Slurm script.
func describeScript(path, text string, l layers, args []string) (*submitFlags, error) {
	parsed, err := slurm.Parse(text, lullLine, l.sbatch...)
	if err != nil {
		return nil, err
	}
	settings := jobfile.Override(parsed.Over(l.defaults), l.over)
	for _, setting := range l.defaults { // all of a graph waits for these
		if setting.Waits() && !slices.Contains(settings, setting) {
			settings = append(settings, setting)
		}
	}
	s, err := apply(settings)
	if err != nil {
		return nil, err
	}
	t := &s.Job
	t.ID, t.Script = spec.NewScriptID(), &spec.Script{Script: parsed, Path: path}
	s.typed = typed{flags: l.over, args: args, script: path, defaults: l.defaults, sbatch: l.sbatch, source: l.source}
	if parsed.Wraps != "" {
		path, t.Script.Path = "wrap", "--wrap"
	}
	if l.again != nil {
		s.repeat(l.again)
	}
	if w := &parsed.Warning; w.Signal != "" && w.Before >= t.Time {
		s.warnings = append(s.warnings, fmt.Sprintf("%s: --signal is ignored, as the job has no time limit of over %s", path, model.Brief(w.Before)))
		*w = model.Warning{}
	}
	asked := slurm.Asked{
		Nodes: t.Nodes, TasksPerNode: t.TasksPerNode, CPUsPerTask: t.Needs.CPUs, Memory: t.Needs.Memory, GPUs: t.Needs.GPUs, Exclusive: t.Needs.Exclusive, On: t.Needs.On,
	}
	if s.Array.Len() <= model.MaxElements && s.EachLine == "" && s.globs == nil && !t.Checkpoint.Enabled() {
		asked.Hosts = func() []int { return lentCPUs(&t.Needs) }
	}
	a := &s.Script.Allocation
	if *a, err = parsed.Allocate(asked); err != nil {
		return nil, err
	}
	if asked.Nodes == 0 && asked.TasksPerNode == 0 && len(asked.On) == 0 && a.Nodes > 1 {
		s.warnings = append(s.warnings, fmt.Sprintf("%s: no host has room for its %d tasks, so they go to %d hosts, which share files only between steps", path, a.Tasks, a.Nodes))
	}
	for _, setting := range settings {
		var why error
		switch setting.Flag {
		case "shell", "file", "elastic", "mpi":
			why = errors.New("a script is its job's command, and starts its ranks with srun or mpirun; leave this out")
			if _, err := strconv.Atoi(setting.Value); err == nil && setting.Flag == "shell" {
				setting.As, why = "-c", fmt.Errorf("to submit that is a shell line; write --cpus %s", setting.Value)
			}
		case "after", "after-any":
			if slices.Contains(parsed.Settings, setting) {
				s.waits = append(s.waits, setting)
			}
		case "each-line", "each-file":
			if a.Nodes > 1 {
				why = fmt.Errorf("a job on %d hosts can't have a list; use --array, and pick each item by $SLURM_ARRAY_TASK_ID", a.Nodes)
			}
		case "max-failures":
			if a.Nodes > 1 && s.Array != nil {
				why = errors.New("the elements of an array on several hosts don't stop each other; leave this out")
			}
		}
		if why != nil {
			return nil, setting.Fault(why)
		}
	}
	for _, c := range parsed.Dependency.Conditions {
		setting := parsed.Dependency.Given
		setting.Value = c.Job
		s.waits = append(s.waits, setting)
	}
	t.Needs.CPUs, t.Needs.Memory, t.Needs.GPUs, t.Nodes, t.TasksPerNode = a.CPUs, a.Memory, a.GPUs, 0, 0
	t.Needs.Whole = a.Whole
	if a.Nodes > 1 {
		t.Nodes, t.MPI = a.Nodes, launch.Manual
	}
	t.Env = slices.Concat(parsed.Export.Named, t.Env)
	if path == "-" {
		path = "sbatch"
	}
	s.Name = cmp.Or(s.Name, wire.Text(fmt.Sprintf("%.200s", filepath.Base(path))))
	if s.Script.SubmitDir, err = os.Getwd(); err != nil {
		return nil, err
	}
	if t.Dir != "" && strings.Contains(text, "SLURM_SUBMIT_DIR") { // it may go back there to work
		t.Out = append(t.Out, s.Script.SubmitDir)
	}
	return s, s.describe(slices.Concat(parsed.Interpreter, []string{path}, args))
}

// unknownJob returns the error of the first directive that names a job which can't be found, if one does.
func (s *submitFlags) unknownJob(ctx context.Context, c *client.Client) error {
	for _, setting := range s.waits {
		for _, name := range jobfile.Names(setting.Value) {
			if _, err := c.Jobs().Status(ctx, jobRef(name)); err != nil && ctx.Err() == nil {
				return fmt.Errorf("%s: %w", s.Script.Path, setting.Fault(client.Explain(err)))
			}
		}
	}
	return nil
}

// lentCPUs returns what each host that a job may use lends, if a node is running that can say.
func lentCPUs(needs *model.Needs) (cpus []int) {
	askNode(func(ctx context.Context, c *client.Client) {
		list, _ := c.Nodes(ctx, &pb.Empty{})
		for _, n := range describe.All(list.GetNodes(), describe.NodeOf) {
			if !n.Down && n.Lend != model.LendNever && !slices.Contains(needs.NotOn, n.Name) && (needs.On == nil || slices.Contains(needs.On, n.Name)) {
				cpus = append(cpus, n.CPUs)
			}
		}
	})
	return cpus
}
