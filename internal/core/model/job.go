package model

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// JobID names a job everywhere. Clients make them, so submitting is idempotent.
type JobID string

// FinallyOf returns the ID of the job that runs at the end of another.
func FinallyOf(id JobID) JobID { return id + "-end" }

// Job is some tasks of one shape, and how to run them.
type Job struct {
	ID          JobID
	Name, Class string
	Facts       map[string]string // never changed, only replaced
	User        User
	Command     Command
	Workspace   Workspace
	Needs       Needs
	Priority    int  // among its user's jobs; the highest goes first
	Attached    bool // one task, with a client waiting on its streams
	Once        bool // never start a task that may have started before

	// HandedBy is the owner of the node where it was submitted, if that is not its home.
	HandedBy     string
	HandedGroups []string // that node's
	// Home is the node that vouches for all this.
	Home Peer
	// Key is a public key, by which its next home proves itself. A run has none.
	Key string
	// Succession is how its home came by it, if not from its origin. Relays are then its earlier homes.
	Succession *Succession
	Relays     []Relay

	Tasks   int
	Gang    Gang
	Service Service

	// Only the home reads the rest.

	Limit       int  // most tasks at once; 0 for no limit
	Retries     int  // further attempts after a task fails
	MaxFailures int  // failed tasks that stop the job; 0 for no limit
	Pinned      bool // a running task is never moved
	Held        bool // it starts no task until it is let go
	Steering    Steering
	Bulk        []Blob // of its inputs
}

// MaxCommand bounds a command's arguments and environment together, as Linux
// does by default.
const MaxCommand = 2 * MiB

const maxRelated = 100

// Check refuses a job that is past a limit.
func (j *Job) Check() error {
	size := Bytes(len(j.Command.Condor))
	for _, word := range slices.Concat(j.Command.Argv, j.Command.Env) {
		size += Bytes(len(word) + 1)
	}
	script := j.Command.Script
	if script != nil {
		size += Bytes(len(script.Text))
	}
	switch {
	case script != nil && (script.Word < 1 || script.Word >= len(j.Command.Argv) || script.Tasks < 1 || script.CPUs < 1 || j.Gang.Elastic):
		return errors.New("a script needs an interpreter, a task, a CPU and a fixed number of hosts")
	case j.ID == "" || len(j.ID) > 64 || strings.Trim(string(j.ID), "abcdefghijklmnopqrstuvwxyz0123456789-") != "":
		return fmt.Errorf("%q is not a job ID; use up to 64 lower-case letters, digits and dashes", j.ID)
	case len(j.Command.Argv) == 0 && !j.Gang.Vacant:
		return errors.New("there is no command to run")
	case len(j.Facts) > MaxFacts:
		return fmt.Errorf("the job has %d facts, and the limit is %d", len(j.Facts), MaxFacts)
	case len(j.Needs.Apart)+len(j.Steering.With) > maxRelated:
		return fmt.Errorf("a job may be together with, or apart from, at most %d others", maxRelated)
	case size > MaxCommand:
		return fmt.Errorf("the arguments and environment take %s, and the limit is %s; put long lists in a file", size, MaxCommand)
	case j.Gang.Enabled() && (j.Command.HasItems() || j.Limit > 0):
		return errors.New("a parallel job has one task on each host, so it can't have --array, --each-line, --each-file or --limit; submit a job for each item")
	case j.Gang.Enabled() && j.Command.Checkpoint.Enabled():
		return errors.New("a parallel job can't have --checkpoint, as its tasks' checkpoints would be of different moments; save its state to a --mount")
	case j.Needs.Overflow && (j.Gang.Enabled() || j.Service.Enabled()):
		return errors.New("a parallel job or a service can't have --overflow, as pilots come and go one by one; leave it out")
	case j.Gang.Enabled() && j.Command.Streams.Rows > 0:
		return errors.New("a parallel job can't have a terminal; leave -t out")
	}
	return cmp.Or(j.Gang.Check(), j.checkService(), j.checkPeers())
}

// Avoids reports whether two jobs must never share a host. Either may ask for
// that, but only of its own user's jobs.
func (j *Job) Avoids(other *Job) bool {
	return (slices.Contains(j.Needs.Apart, other.ID) || slices.Contains(other.Needs.Apart, j.ID)) && j.User.Name == other.User.Name &&
		cmp.Or(j.HandedBy, j.User.Owner) == cmp.Or(other.HandedBy, other.User.Owner)
}

// AtMostOnce reports whether a task is sent again only when its host says
// that it never started.
func (j *Job) AtMostOnce() bool { return j.Attached || j.Once }

// Awaited reports whether someone is waiting for the job to start.
func (j *Job) Awaited() bool { return j.Attached || j.Service.Enabled() }

// Own reports whether the job, with that home, is the work of host's own users.
func (j *Job) Own(home, host NodeID) bool { return home == host && j.HandedBy == "" }

// Fenced reports whether a task must stop when its lease lapses, because a
// second copy would corrupt shared files or a service's state.
func (j *Job) Fenced() bool {
	return j.Service.Enabled() || slices.ContainsFunc(j.Workspace.Mounts, func(m Mount) bool { return m.Writable })
}

// Outlasts returns how long a task that is running goes on after its lease has lapsed.
func (j *Job) Outlasts() time.Duration {
	switch {
	case j.Fenced():
		return 0
	case j.Attached:
		return Absence
	}
	return Orphaned
}

// Command is what each task of a job runs.
type Command struct {
	Argv    []string
	Env     []string
	Time    time.Duration // limit on a task's run time; 0 for none
	Streams Streams
	Ulimits map[string]uint64 // the submitter's soft limits, by the names in ulimit.Resources
	Ports   []int             // of an attached task, that its client forwards to
	// With either of these each task has an item, which stands in for Placeholder.
	Array  Array
	Listed bool

	Checkpoint Checkpointing
	Script     *Script // nil for a plain command
	// Condor is set for a job from an HTCondor file. The starter runs in place of Argv, and reads this and the task's item.
	Condor string
}

// Script is a Slurm batch script. It runs once, on its job's first host, and starts tasks of its own with srun.
type Script struct {
	Text string
	Word int // of Argv, which gives way to the path of a copy of Text
	// Patterns of files' names. With no Stderr, Stdout has both streams.
	Stdin, Stdout, Stderr string
	Append                bool
	Tasks                 int // that srun may start at once, on all hosts
	CPUs                  int // for each
	Warning               Warning
}

// Warning is a signal that a script's steps get before its time limit.
type Warning struct {
	Signal string // as SIGUSR1; "" for none
	Before time.Duration
	Script bool // it goes to the script instead
}

// Getenv returns the value of one of the command's variables.
func (c *Command) Getenv(name string) string {
	for _, pair := range slices.Backward(c.Env) {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			return value
		}
	}
	return ""
}

// Streams says how an attached task's standard streams are connected.
type Streams struct {
	NoInput bool // stdin is the null device
	Merged  bool // stdout and stderr are one file, so their order must hold
	// With Rows set the task gets a terminal, which stands in for the streams
	// that Terminal marks.
	Rows, Cols uint16
	Terminal   [3]bool
	// The inodes of the client's stdin and stdout, if they are pipes.
	InPipe, OutPipe uint64
}

// Feeds reports whether a task's output is piped into the other's input.
func (s *Streams) Feeds(other *Streams) bool { return s.OutPipe != 0 && s.OutPipe == other.InPipe }

// AllCPUs in Needs asks for every CPU that a host lends.
const AllCPUs = -1

// Needs is what each task asks of its host.
type Needs struct {
	CPUs     int
	Memory   Bytes  // 0 for the CPUs' share of what the host lends
	Platform string // as linux/amd64; empty for any
	On       []string
	NotOn    []string
	GPUs     int
	Apart    []JobID // that it never shares a host with

	Exclusive bool // no other guest shares the host
	Whole     bool // it gets all the CPUs and GPUs that the host lends, which must be at least those above
	Role      Role
	Overflow  bool // it may run on a temporary host
}

// TakesGPUs reports whether a task gets a GPU, on a host that lends some.
func (n *Needs) TakesGPUs() bool { return n.GPUs > 0 || n.Whole }

// Role is what a claim is to its job.
type Role uint8

// The roles. Their numbers are sent.
const (
	Ordinary Role = iota
	Rank          // of a gang
	Worker        // of an elastic group
)

// State is how far a job or a task has come.
type State uint8

// The states. Their numbers are stored and sent.
const (
	Queued State = iota
	Running
	Succeeded
	Failed
	Cancelled
)

// Final reports whether nothing more will happen.
func (s State) Final() bool { return s >= Succeeded }

func (s State) String() string {
	return [...]string{"queued", "running", "succeeded", "failed", "cancelled"}[min(s, Cancelled)]
}

// ScriptFile names the copy of a script that its hosts run, as Slurm does.
const ScriptFile = "slurm_script"
