package launch

import (
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/launch/environ"
)

// MembersVariable names the file that lists a parallel job's members.
const MembersVariable = "LULL_MEMBERS"

// longestVariable is what Linux lets a program start with, less room for the name.
const longestVariable = 128<<10 - 64

// Env adds the variables of a task's first rank to env. members is the path of the list.
func Env(env []string, hostList *model.HostList, task int, elastic bool, members string) []string {
	self := hostList.Members[hostList.Find(task)]
	env = environ.Set(env, MembersVariable+"="+members, "LULL_PORT="+strconv.Itoa(self.Port),
		"LULL_POWER="+strconv.FormatFloat(self.Power/float64(self.Ranks), 'f', 1, 64))
	if elastic { // all else would soon be out of date
		return environ.Set(env, "LULL_RANK="+strconv.Itoa(task))
	}
	var total float64
	for _, m := range hostList.Members {
		total += m.Power
	}
	var names, addresses, shares []string
	var rank int
	for _, m := range hostList.Members {
		if m.Task == task {
			rank = len(shares)
		}
		names, addresses = append(names, m.Name), append(addresses, m.Address)
		share := strconv.FormatFloat(m.Power/float64(m.Ranks)/max(total, 1e-9), 'f', 6, 64)
		shares = append(shares, slices.Repeat([]string{share}, m.Ranks)...)
	}
	if all := strings.Join(shares, ","); len(all) <= longestVariable {
		env = environ.Set(env, "LULL_SHARES="+all)
	}
	first := hostList.Members[0]
	return environ.Set(env, "LULL_RANK="+strconv.Itoa(rank), "LULL_SIZE="+strconv.Itoa(len(shares)),
		"LULL_LOCAL_RANK=0", "LULL_LOCAL_SIZE="+strconv.Itoa(self.Ranks), "LULL_SHARE="+shares[rank],
		"LULL_HOSTS="+strings.Join(names, ","), "LULL_ADDRESSES="+strings.Join(addresses, ","),
		"LULL_FIRST="+net.JoinHostPort(first.Address, strconv.Itoa(first.Port)))
}

// PrivateEnv returns what tells PyTorch's transports of a gang's private network. They would go by the host's name.
func PrivateEnv() []string {
	return []string{"GLOO_SOCKET_IFNAME=" + model.GuestInterface, "NCCL_SOCKET_IFNAME=" + model.GuestInterface, "TP_SOCKET_IFNAME=" + model.GuestInterface}
}

// ThreadCounts names the variables that keep libraries from starting a thread
// for each of the host's cores, less those that a command sets itself.
func ThreadCounts(command *model.Command) []string {
	return slices.DeleteFunc([]string{
		"OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMEXPR_NUM_THREADS", "NUMBA_NUM_THREADS",
		"VECLIB_MAXIMUM_THREADS", "JULIA_NUM_THREADS", "RAYON_NUM_THREADS",
	}, func(name string) bool { return command.Getenv(name) != "" })
}

// part returns the range of n things that falls to one of a host's ranks.
func part(n, local, ranks int) (from, to int) {
	start := func(i int) int { return i*(n/ranks) + min(i, n%ranks) }
	return start(local), start(local + 1)
}

// WithCPUs turns the host's count of CPUs in env into that of one rank.
func (p *Plan) WithCPUs(env []string, local int) []string {
	from, to := part(environ.Int(env, "LULL_CPUS"), local, p.Ranks)
	for _, name := range append([]string{"LULL_CPUS"}, p.Threads...) {
		env = environ.Set(env, name+"="+strconv.Itoa(max(to-from, 1)))
	}
	return env
}

// GPUEnv returns the variables for some cards, in the order of their bus. Programs such as vLLM take only numbers for CUDA's.
func GPUEnv(uuids, numbers []string) []string {
	return []string{"LULL_GPUS=" + strings.Join(uuids, ","), "CUDA_VISIBLE_DEVICES=" + strings.Join(numbers, ","), "CUDA_DEVICE_ORDER=PCI_BUS_ID"}
}

// SomeGPUs returns the variables for the cards at these positions in the lists that env has.
func SomeGPUs(env []string, positions []int) (vars []string) {
	for _, name := range []string{"LULL_GPUS", "CUDA_VISIBLE_DEVICES"} {
		all := strings.Split(environ.Get(env, name), ",")
		var some []string
		for _, k := range positions {
			some = append(some, all[k%len(all)])
		}
		vars = append(vars, name+"="+strings.Join(some, ","))
	}
	return vars
}

// WithGPUs turns the host's GPUs in env into those of one rank. Too few are shared.
func WithGPUs(env []string, local, ranks int) []string {
	all := environ.Get(env, "LULL_GPUS")
	if all == "" {
		return env
	}
	from, to := part(strings.Count(all, ",")+1, local, ranks)
	if from == to {
		from, to = local, local+1
	}
	var positions []int
	for k := from; k < to; k++ {
		positions = append(positions, k)
	}
	return environ.Set(env, SomeGPUs(env, positions)...)
}

// ShellVariable is for a command that has no $SHELL. After a login there is one, and GNU parallel counts on it.
const ShellVariable = "SHELL=/bin/sh"

// Submitted returns a task's variables without those that describe its host, or its place in the job.
func (p *Plan) Submitted(env []string) []string {
	env = environ.Unset(env, slices.Concat(p.Threads, GPUEnv(nil, nil))...)
	return slices.DeleteFunc(env, func(pair string) bool { return strings.HasPrefix(pair, "LULL_") || slices.Contains(PrivateEnv(), pair) })
}
