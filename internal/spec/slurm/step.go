package slurm

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lullpool/lull/internal/core/model"
)

// Step is what srun is asked to do. A number is 0 if it wasn't given.
type Step struct {
	Surroundings
	Argv                             []string
	Tasks, TasksPerNode, CPUsPerTask int
	Nodes, MostNodes, Relative       int
	GPUs, GPUsPerNode, GPUsPerTask   int
	On, NotOn                        []string
	Dir                              string
	Time                             time.Duration
	Label, Cyclic, KillOnBad, Quiet  bool
	Overlap                          bool // it waits for no other step
	Overcommit                       bool // and may have more tasks than CPUs
	MPI                              string

	jobTasksPerNode int
}

// stepIdle are the options that srun accepts and has no use for.
var stepIdle = []string{
	"accel-bind", "cpu-bind", "cpu_bind", "cpus-per-gpu", "disable-status", "exact", "exclusive", "immediate", "job-name", "mem", "mem-per-cpu", "mem-per-gpu",
	"mincpus", "msg-timeout", "nice", "preserve-env", "quit-on-interrupt", "resv-ports", "slurmd-debug", "threads", "unbuffered", "verbose", "wait", "jobid",
}

// ParseStep reads srun's arguments.
func ParseStep(args []string, getenv func(string) string) (*Step, error) {
	options, argv, err := getopt(args, table(srunOptions))
	if err != nil {
		return nil, err
	}
	for _, v := range [][2]string{
		{"SLURM_DISTRIBUTION", "distribution"}, {"SLURM_GPUS_PER_TASK", "gpus-per-task"}, {"SRUN_CPUS_PER_TASK", "cpus-per-task"},
		{"SLURM_KILL_BAD_EXIT", "kill-on-bad-exit"}, {"SLURM_MPI_TYPE", "mpi"}, {"SLURM_OPEN_MODE", "open-mode"},
	} {
		if value := getenv(v[0]); value != "" {
			options = slices.Insert(options, 0, given{v[1], value, "$" + v[0]})
		}
	}
	s := &Step{Argv: argv, Overlap: getenv("SLURM_STEP_ID") != "" || getenv("SLURM_OVERLAP") != ""}
	s.jobTasksPerNode, _ = count(getenv("SLURM_NTASKS_PER_NODE"), 1, model.MaxRanks) // it may not be set
	for _, o := range options {
		if err := s.take(o); err != nil {
			return nil, fmt.Errorf("%s: %w", o.as, err)
		}
	}
	if len(argv) == 0 {
		return nil, errors.New("there is no command to run")
	} else if slices.Contains(argv, ":") && strings.HasPrefix(argv[min(slices.Index(argv, ":")+1, len(argv)-1)], "-") {
		return nil, fmt.Errorf("a step of several parts: %w", unsupported("start each with its own srun"))
	}
	return s, nil
}

func (s *Step) take(o given) (err error) {
	switch o.name {
	case "ntasks":
		s.Tasks, err = count(o.value, 1, maxTasks)
	case "ntasks-per-node", "tasks-per-node":
		s.TasksPerNode, err = count(o.value, 1, model.MaxRanks)
	case "cpus-per-task":
		s.CPUsPerTask, err = count(o.value, 1, model.MaxCPUs)
	case "nodes":
		var sizes []int
		if sizes, err = parseNodes(o.value); err == nil {
			s.Nodes, s.MostNodes = sizes[0], sizes[len(sizes)-1]
		}
	case "tres-per-task":
		options, wrong := perTask(o)
		for _, each := range options {
			wrong = cmp.Or(wrong, s.take(each))
		}
		err = wrong
	case "relative":
		s.Relative, err = count(o.value, 0, model.MaxHosts)
	case "nodelist":
		s.On, err = Hosts(o.value)
	case "exclude":
		s.NotOn, err = Hosts(o.value)
	case "gpus":
		s.GPUs, _, err = parseGPUs(o.value)
	case "gpus-per-node":
		s.GPUsPerNode, _, err = parseGPUs(o.value)
	case "gres":
		s.GPUsPerNode, _, err = parseGres(o.value)
	case "gpus-per-task":
		s.GPUsPerTask, _, err = parseGPUs(o.value)
	case "chdir":
		s.Dir = o.value
	case "input", "output", "error", "open-mode", "export":
		err = s.Surroundings.take(o)
	case "time":
		s.Time, err = parseTime(o.value)
	case "distribution":
		s.Cyclic, err = parseDistribution(o.value)
	case "mpi":
		s.MPI = o.value
	case "label":
		s.Label = true
	case "quiet":
		s.Quiet = true
	case "kill-on-bad-exit":
		s.KillOnBad = o.value != "0"
	case "overlap", "oversubscribe":
		s.Overlap = true
	case "overcommit":
		s.Overlap, s.Overcommit = true, true
	default:
		if !isIdle(o.name) && !slices.Contains(stepIdle, o.name) {
			return unsupported("take it out if the step can do without")
		}
	}
	return err
}

// Room is what a step may have of one host.
type Room struct{ CPUs, GPUs int }

// Settle fills in what wasn't given, from the job's: tasks is $SLURM_NTASKS, or 0. It refuses a step that could never start.
func (s *Step) Settle(hosts []Room, tasks, cpusPerTask int) error {
	if s.Nodes > len(hosts) || len(hosts) == 0 {
		return fmt.Errorf("it asks for %s, and %d of the job's can be used", model.Count(max(s.Nodes, 1), "host"), len(hosts))
	}
	nodes := min(cmp.Or(s.MostNodes, len(hosts)), len(hosts))
	if s.jobTasksPerNode > 0 { // a step on some of the hosts has their share
		tasks = min(tasks, nodes*s.jobTasksPerNode)
	}
	s.Tasks = cmp.Or(s.Tasks, nodes*s.TasksPerNode, tasks, nodes)
	if s.Nodes == 0 && s.TasksPerNode > 0 {
		nodes = min(nodes, divideUp(s.Tasks, s.TasksPerNode))
	}
	s.Nodes = min(nodes, s.Tasks)
	s.GPUsPerNode = cmp.Or(s.GPUsPerNode, divideUp(s.GPUs, s.Nodes))
	if s.CPUsPerTask == 0 { // the job's, unless that leaves no room for so many
		for s.CPUsPerTask = cpusPerTask; s.CPUsPerTask > 1 && s.Place(hosts) == nil; {
			s.CPUsPerTask--
		}
	}
	if s.Place(hosts) == nil {
		return fmt.Errorf("%s of %s on %s need more CPUs or GPUs than the job has; ask for them with #SBATCH, or give --overcommit",
			model.Count(s.Tasks, "task"), model.Count(s.CPUsPerTask, "CPU"), model.Count(s.Nodes, "host"))
	}
	return nil
}

// Place returns how many tasks go to each host, or nil if they don't fit in what is free.
func (s *Step) Place(free []Room) []int {
	fits, order := make([]int, len(free)), make([]int, len(free))
	for i, room := range free {
		order[i], fits[i] = i, cmp.Or(s.TasksPerNode, model.MaxRanks)
		if !s.Overcommit {
			fits[i] = min(fits[i], room.CPUs/s.CPUsPerTask)
		}
		if room.GPUs < s.GPUsPerNode {
			fits[i] = 0
		} else if s.GPUsPerTask > 0 {
			fits[i] = min(fits[i], room.GPUs/s.GPUsPerTask)
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return fits[b] - fits[a] })
	order = order[:s.Nodes]
	if fits[order[s.Nodes-1]] == 0 {
		return nil
	}
	slices.Sort(order)
	counts := make([]int, len(free))
	for left := s.Tasks; left > 0; {
		before := left
		for _, i := range order {
			if left > 0 && counts[i] < fits[i] {
				counts[i], left = counts[i]+1, left-1
			}
		}
		if left == before {
			return nil
		}
	}
	return counts
}
