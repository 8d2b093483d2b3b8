// Package srun runs a Slurm script, and stands in for the srun and sbcast that it calls.
package srun

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/launch"
	"github.com/lullpool/lull/internal/launch/environ"
	"github.com/lullpool/lull/internal/launch/gang"
	"github.com/lullpool/lull/internal/launch/proc"
	"github.com/lullpool/lull/internal/spec/slurm"
)

// WithSlurm adds the SLURM_ variables that depend on where and when a script runs.
func WithSlurm(p *launch.Plan, env []string, g *gang.Gang) []string {
	var names []string
	var tasks []int
	for _, m := range g.Members {
		names, tasks = append(names, m.Node), append(tasks, m.Ranks)
	}
	tell := func(value string, variables ...string) {
		for _, name := range variables {
			env = environ.Set(env, "SLURM_"+name+"="+value)
		}
	}
	cpus := environ.Int(env, "LULL_CPUS")
	if model.ArrayOf(model.JobID(environ.Get(env, "LULL_JOB"))) == "" { // an element that is a gang comes with these
		tell(strconv.Itoa(environ.Int(env, "LULL_JOB")+p.Batch.Ordinal), "JOB_ID", "JOBID") // each task of an array has its own
		if environ.Get(env, "SLURM_ARRAY_JOB_ID") != "" {
			tell(environ.Get(env, "LULL_TASK"), "ARRAY_TASK_ID")
		}
	}
	tell(strings.Join(names, ","), "JOB_NODELIST", "NODELIST")
	tell(strconv.Itoa(len(names)), "JOB_NUM_NODES", "NNODES")
	tell(slurm.Counts(tasks), "TASKS_PER_NODE")
	tell(strconv.Itoa(cpus), "CPUS_ON_NODE")
	tell(slurm.Counts(slices.Repeat([]int{cpus}, len(names))), "JOB_CPUS_PER_NODE")
	tell(strconv.Itoa(p.Task), "NODEID")
	tell("0", "PROCID", "LOCALID", "GTIDS")
	if attempt := environ.Int(env, "LULL_ATTEMPT"); attempt > 1 {
		tell(strconv.Itoa(attempt-1), "RESTART_COUNT")
	}
	if gpus := environ.Get(env, "LULL_GPUS"); gpus != "" {
		tell(gpus, "JOB_GPUS")
		tell(strconv.Itoa(strings.Count(gpus, ",")+1), "GPUS_ON_NODE")
	}
	for _, name := range p.Threads {
		if p.Batch.Tasks > 1 {
			env = environ.Set(env, name+"="+strconv.Itoa(p.Batch.CPUs))
		}
	}
	// bash -l and many scripts set PATH anew, so bash gets the stand-ins as functions too.
	for _, name := range launch.StandIns {
		env = environ.Set(env, fmt.Sprintf(`BASH_FUNC_%s%%%%=() { %s/%[1]s "$@"; }`, name, proc.Quote(g.Tools)))
	}
	return environ.Set(environ.Suggest(env, "TMPDIR=/tmp"), "SLURMD_NODENAME="+names[p.Task])
}

// RunScript runs a Slurm script with its streams in their files, and copies those to the task's logs.
func RunScript(g *gang.Gang, shared *gang.Sharing) (int, error) {
	b, symbols := g.Batch, g.Symbols()
	files := outputFiles{appending: b.Append}
	stdout, err := files.open(b.Stdout, symbols)
	if err != nil {
		return 1, err
	}
	stderr, err := files.open(cmp.Or(b.Stderr, b.Stdout), symbols)
	if err != nil {
		return 1, err
	}
	signals, err := listen(g, describeOutputs(stdout, stderr))
	if err != nil {
		return 0, err
	}
	defer follow(stdout, os.Stdout)()
	// The script gets pipes, since opening /dev/stdout would empty a file.
	to := []*os.File{stdout}
	if stderr != stdout {
		defer follow(stderr, os.Stderr)()
		to = append(to, stderr)
	}
	out := proc.OutputsTo(to...)
	ends, err := out.Pipes()
	if err != nil {
		return 1, err
	}
	out.Relay()
	tellLimit := watchLimit(g, stderr)
	input, _ := symbols.Expand(cmp.Or(b.Stdin, os.DevNull))
	stdin, err := os.Open(input)
	code := 1
	if err == nil {
		code, err = g.RunFirst(g.Argv, signals, stdin, ends[0], ends[len(ends)-1])
	}
	out.Finish()
	if err != nil {
		fmt.Fprintf(stderr, "lull: %v\n", err)
	} else if code == 128+int(syscall.SIGTERM) { // it may have had the signal before this process
		tellLimit()
	}
	shared.Finish(stderr)
	return code, nil
}

// watchLimit says so when the time limit's TERM comes, since a script that catches it may be killed with this process.
func watchLimit(g *gang.Gang, to io.Writer) (tell func()) {
	var once sync.Once
	tell = func() {
		const slack = time.Second // the runner's clock began before this process
		if limit := g.Batch.Time; limit > 0 && time.Since(g.Began) > limit-slack {
			once.Do(func() { fmt.Fprintf(to, "lull: the script was stopped at its time limit of %s\n", model.Brief(limit)) })
		}
	}
	terms := make(chan os.Signal, 1)
	signal.Notify(terms, syscall.SIGTERM)
	go func() {
		for range terms {
			tell()
		}
	}()
	return tell
}
