package slurm

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/lullpool/lull/internal/core/model"
)

// wants are the directives that can be worked out only once every flag is known.
type wants struct {
	tasks, tasksPerGPU      int
	sizes                   []int // the numbers of hosts that -N allows
	ownShare                bool  // --exclusive only keeps others away, and gives no more than was asked for
	leastCPUs, cpusPerGPU   int
	gpus, gpusPerTask       int
	memory                  model.Bytes
	memoryBy                string // the option that gave it
	named                   []string
	cyclic                  bool
	sockets, tasksPerSocket placed
}

// placed is an option's number, and where it was given.
type placed struct {
	n, line int
	as      string
}

// Asked is what submit's flags say, each 0 if it wasn't given.
type Asked struct {
	Nodes, TasksPerNode, CPUsPerTask int
	Memory                           model.Bytes // these two are for each host
	GPUs                             int
	Exclusive                        bool
	On                               []string
	// Hosts returns the CPUs that each usable host lends. It is nil for a job that must have one host.
	Hosts func() []int
}

// Allocation is the hosts of a script, which are alike, and the tasks that srun starts on them.
type Allocation struct {
	Nodes, Tasks, CPUsPerTask int
	CPUs, GPUs                int // these three are for each host
	Memory                    model.Bytes
	Whole                     bool     // it gets all of each host's CPUs and GPUs, which must be at least those
	Env                       []string // the SLURM_ variables that tell of it
}

func divideUp(n, by int) int { return (n + by - 1) / by }

// Allocate works out what a script needs. It takes the fewest hosts that are allowed and can hold its tasks.
func (s *Script) Allocate(asked Asked) (a Allocation, err error) {
	w := &s.wants
	a.Nodes, a.Tasks = max(asked.Nodes, 1), w.tasks
	if len(w.named) > 0 && strings.Join(w.named, ",") == strings.Join(asked.On, ",") { // a job gets all that -w names
		a.Nodes = cmp.Or(asked.Nodes, len(w.named))
		if a.Nodes > len(w.named) {
			return a, fmt.Errorf("--nodelist with fewer hosts than --nodes: %w", unsupported("name all of them, or none"))
		}
	}
	if a.Tasks == 0 && w.gpusPerTask > 0 && asked.TasksPerNode == 0 {
		a.Tasks = w.gpus / w.gpusPerTask
	}
	sizes := w.allowed(asked.Nodes)
	if asked.TasksPerNode > 0 && a.Tasks > a.Nodes*asked.TasksPerNode {
		i, _ := slices.BinarySearch(sizes, divideUp(a.Tasks, asked.TasksPerNode))
		if i == len(sizes) {
			return a, fmt.Errorf("--ntasks=%d is more than --nodes=%d with --ntasks-per-node=%d can hold; make them agree", a.Tasks, sizes[i-1], asked.TasksPerNode)
		}
		a.Nodes = sizes[i]
	}
	if a.Tasks > 0 {
		a.Nodes = min(a.Nodes, a.Tasks)
	}
	sizes = slices.DeleteFunc(sizes, func(n int) bool { return n < a.Nodes || n > a.Tasks })
	if asked.Hosts != nil && asked.TasksPerNode == 0 && len(w.named) == 0 && len(sizes) > 1 {
		a.Nodes = fewest(asked.Hosts(), a.Tasks, max(asked.CPUsPerTask, 1), sizes)
	}
	a.GPUs = cmp.Or(asked.GPUs, divideUp(w.gpus, a.Nodes))
	counted := cmp.Or(a.Tasks, a.Nodes*asked.TasksPerNode, a.Nodes*a.GPUs*w.tasksPerGPU)
	a.Tasks = cmp.Or(counted, a.Nodes)
	each := divideUp(a.Tasks, a.Nodes)
	a.GPUs = cmp.Or(a.GPUs, each*w.gpusPerTask)
	if a.GPUs == 0 && w.tasksPerGPU > 0 {
		a.GPUs = divideUp(each, w.tasksPerGPU)
	}
	a.CPUsPerTask = max(cmp.Or(asked.CPUsPerTask, a.GPUs*w.cpusPerGPU/each), 1)
	a.CPUs = max(each*a.CPUsPerTask, w.leastCPUs)
	if each > model.MaxRanks || a.CPUs > model.MaxCPUs || a.GPUs > 64 {
		return a, fmt.Errorf("that is %d tasks, %d CPUs and %d GPUs on a host, and the limits are %d, %d and 64; give more --nodes", each, a.CPUs, a.GPUs, model.MaxRanks, model.MaxCPUs)
	}
	tell := func(name string, n int) {
		if n > 0 {
			a.Env = append(a.Env, "SLURM_"+name+"="+strconv.Itoa(n))
		}
	}
	by, memory, times := "NODE", cmp.Or(asked.Memory, w.memory), 1
	if asked.Memory == 0 && w.memoryBy == "mem-per-cpu" {
		by, times = "CPU", a.CPUs
	} else if asked.Memory == 0 && w.memoryBy == "mem-per-gpu" {
		by, times = "GPU", a.GPUs
	}
	if times == 0 {
		return a, errors.New("--mem-per-gpu is given, but no GPU; ask for one, or use --mem")
	}
	a.Memory = min(memory, 1<<60/model.Bytes(times)) * model.Bytes(times)
	tell("MEM_PER_"+by, int(memory/model.MiB))
	tell("NTASKS", counted)
	tell("NPROCS", counted)
	tell("NTASKS_PER_NODE", asked.TasksPerNode)
	tell("CPUS_PER_TASK", asked.CPUsPerTask)
	tell("CPUS_PER_GPU", w.cpusPerGPU)
	tell("GPUS", w.gpus)
	tell("GPUS_PER_NODE", asked.GPUs)
	tell("GPUS_PER_TASK", w.gpusPerTask)
	if w.cyclic {
		a.Env = append(a.Env, "SLURM_DISTRIBUTION=cyclic")
	}
	a.Whole = asked.Exclusive && !w.ownShare
	if asked.CPUsPerTask == model.AllCPUs {
		a.CPUs = model.AllCPUs
	}
	return a, nil
}

// allowed returns the numbers of hosts that a job may have, in rising order. nodes is its --nodes, or 0.
func (w *wants) allowed(nodes int) (sizes []int) {
	if nodes > 0 && len(w.sizes) > 0 && w.sizes[0] == nodes {
		return slices.Clone(w.sizes)
	}
	for n := max(nodes, 1); n <= cmp.Or(nodes, model.MaxHosts); n++ {
		sizes = append(sizes, n)
	}
	return sizes
}

// fewest returns the first of sizes with which the hosts can hold the tasks, or else the very first.
func fewest(cpus []int, tasks, cpusPerTask int, sizes []int) int {
	slices.SortFunc(cpus, func(a, b int) int { return b - a })
	for _, n := range sizes {
		if n <= len(cpus) && cpus[n-1] >= divideUp(tasks, n)*cpusPerTask {
			return n
		}
	}
	return sizes[0]
}

// Spread returns how many of those tasks each host has.
func Spread(tasks, hosts int) []int {
	counts := make([]int, hosts)
	for i := range counts {
		counts[i] = (tasks + hosts - 1 - i) / hosts
	}
	return counts
}

// Counts writes a number for each host, as in 2(x3),1.
func Counts(counts []int) string {
	var runs []string
	for len(counts) > 0 {
		n := 1
		for n < len(counts) && counts[n] == counts[0] {
			n++
		}
		run := strconv.Itoa(counts[0])
		if n > 1 {
			run += fmt.Sprintf("(x%d)", n)
		}
		runs, counts = append(runs, run), counts[n:]
	}
	return strings.Join(runs, ",")
}
