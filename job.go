package lull

import (
	"syscall"
	"time"
)

// AllCPUs as a job's CPUs asks for every CPU that a host lends.
const AllCPUs = -1

// Job describes some tasks of one shape. It needs Command or Shell. Every other
// field is the flag of that name, and its zero value leaves the flag out.
type Job struct {
	// Command is a program and its arguments. {} stands for a task's item.
	Command []string
	// Shell is a line for /bin/sh, in place of Command. {} is one word, whatever the item contains.
	Shell string
	// Dir is the working directory, by default the process's. It goes with the
	// job, and what the job changes in it comes back.
	Dir string
	// Env adds to the process's environment. Each is NAME=VALUE, or the NAME of
	// a variable that would be left out for looking like a secret.
	Env []string
	// In lists paths that any host may have, even secret ones; Submit fixes them as they are now.
	// Out lists paths that any host may write.
	In, Out []string
	// Only sends just a copy of what the command and In name.
	Only bool
	// System is whose programs and libraries a task sees: "mine" or "host". By default
	// it is "mine", unless the job has Needs or GPUs, or its program isn't here.
	System string
	// Live fixes nothing at submission: each attempt sees the files as they are then.
	Live bool
	// Image is an OCI image to take programs and libraries from: a reference, or the path
	// of a saved tar from the process's directory. The lull on PATH pulls it, the first time.
	Image string
	// Mounts are network file systems that the host's owner lists, each as PATH or PATH:rw.
	Mounts  []string
	Caches  []string // directories that each host keeps for the user between jobs
	Needs   []string // paths that the host must have
	Offline bool     // a task has no network but a private loopback
	Verbose bool     // Options.Notice is also told where and why

	CPUs   int           // for each task; 1 by default
	Memory int64         // the most that a task may use
	GPUs   int           // for each task
	Time   time.Duration // after which a task is stopped

	// Nodes makes the job a gang: it runs on that many hosts at once, and starts
	// and fails as one. CPUs, Memory and GPUs are then for each rank.
	Nodes int
	// TasksPerNode is the ranks on each host, 1 by default. Without Nodes, it and MPI take one host.
	TasksPerNode int
	// MPI starts the ranks with mpirun: "auto", "openmpi" or "mpich". With "manual", the command does.
	MPI       string
	Exclusive bool // no other guest shares its hosts
	// Overflow lets its tasks run on Slurm pilots, if its home is set up for them.
	Overflow bool

	Class    string            // takes defaults from this class in config.toml
	Facts    map[string]string // describe the job to expressions and mappers
	Priority int               // among the user's jobs, the highest goes first

	On, NotOn             []string // hosts to use, and to avoid
	Clusters, NotClusters []string // likewise
	Peers                 []string // the peer pools that it and its files may go to, or "all"
	Together, Apart       []string // jobs whose hosts it must share, and never share
	Require               string   // must hold of a host, as in "host.memory >= 16G"
	Rank                  string   // is highest for the hosts to prefer

	// MapperName is a built-in mapper, or the path of a Starlark file from the
	// process's directory. The job's home asks it whenever the job needs a host.
	MapperName string
	// Mapper is asked once, before the job is submitted, in place of MapperName.
	Mapper Mapper

	// Run refuses the rest.

	Name       string   // can be used in place of the ID
	Array      string   // a task for each number, as in "1-100" or "0-90:10"
	Items      []string // or one for each of these; without {}, it is the last argument
	Limit      int      // the most tasks at once
	After      []string // jobs that must succeed first, and whose outputs it sees
	Retries    int      // further attempts at a task that fails
	Checkpoint Checkpoint
	Elastic    Elastic // in place of Nodes

	AfterAny    []string  // like After, but they may also fail or be cancelled
	Hold        bool      // it waits for Client.Start
	Begin       time.Time // no task starts before it
	Home        string    // a node that stays on, to hand the job to
	Append      []string  // files in which what each task that succeeds adds is merged
	MaxFailures int       // stops the job when this many tasks have failed
	Once        bool      // a task never starts again if its host is lost
	NoMigrate   bool      // a running task is never moved, unless its host evicts it
	// Finally is a shell line to run when all tasks have ended, well or not. It is a job of its own: see Status.Finally.
	Finally string
}

// Elastic makes a job a group of workers, one on each host. It grows into free
// hosts, and gives some back when others need them: a worker then gets SIGTERM.
type Elastic struct {
	Min, Max int // workers; it starts when it can have Min, which is at least 1
	// Speedup is what more workers gain: the parallel share, as in "95%", or the
	// speeds with 1, 2, 3... workers, as in "1,1.9,2.7". By default it is linear.
	Speedup string
}

// Checkpoint is how a job's tasks save their state, to go on from it on any host.
type Checkpoint struct {
	Path   string         // where a task saves it
	Signal syscall.Signal // asks a task to save; by default SIGTERM, when it has to leave
	Every  time.Duration  // also take one this often
}
