// Package launch owns what the daemon tells a parallel job's task or a Slurm script: its
// variables, and the Plan by which it starts its ranks.
//
// The packages below it run inside the sandbox. launcher is the entry point, and picks
// ranks, mpi or srun; those share gang, proc and environ.
package launch

import (
	"encoding/json"
	"errors"
	"path/filepath"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/model"
)

// The kinds of --mpi.
const (
	Auto    = "auto"
	OpenMPI = "openmpi"
	MPICH   = "mpich"
	Manual  = "manual" // the command calls mpirun itself
)

// ParseMPI refuses any other kind.
func ParseMPI(kind string) (string, error) {
	if !slices.Contains(model.MPIs, kind) {
		return "", errors.New("give auto, openmpi, mpich or manual")
	}
	return kind, nil
}

// The names under which the binary runs in a sandbox. Each role needs a name of its own,
// since mpirun passes no arguments to a helper.
const (
	LauncherName = "lull-launcher" // a host's task
	RshName      = "lull-rsh"      // lull rsh
	RankName     = "lull-rank"     // between mpirun and a rank
	StarterName  = "lull-starter"  // around a task of an HTCondor file
	StepName     = "lull-step"     // between srun and a task
)

// Names are those that the binary must have in a sandbox, in one directory.
var Names = []string{LauncherName, RshName, RankName}

// StandIns are the commands of a cluster that the binary answers for.
var StandIns = []string{"srun", "scontrol", "sbcast", "sbatch", "salloc", "scancel", "squeue", "sacct", "sstat", "sinfo", "module", "ml"}

// ScriptNames are the Names for a Slurm script.
func ScriptNames() []string { return slices.Concat(Names, []string{StepName}, StandIns) }

// Covered lists the host's programs that a script must not reach.
func Covered() (paths []string) {
	for _, name := range StandIns {
		if name != "module" && name != "ml" {
			paths = append(paths, "/usr/bin/"+name, "/usr/local/bin/"+name)
		}
	}
	return paths
}

// Batch is what a task must know to run a Slurm script.
type Batch struct {
	model.Script     // less its text
	Ordinal      int // of the task in its array
	Time         time.Duration
	Apart        []string // paths that are not the task's own copy, so no step carries them
}

// NewBatch describes one task of a command that has a script.
func NewBatch(job *model.Job, as model.Assignment) *Batch {
	command := &job.Command
	b := &Batch{Script: *command.Script, Time: command.Time, Apart: slices.Concat(job.Workspace.Caches, job.Workspace.Needs)}
	for _, path := range job.Workspace.Append { // what is added to a copy would be added again at home
		if rest, err := filepath.Rel(job.Workspace.Dir, path); err == nil {
			b.Apart = append(b.Apart, rest)
		}
	}
	for _, m := range job.Workspace.Mounts {
		b.Apart = append(b.Apart, m.Path)
	}
	b.Text = ""
	if command.HasItems() {
		b.Ordinal = as.Task
	}
	return b
}

// Plan says how one host's task starts its ranks.
type Plan struct {
	Task, Ranks int
	MPI         string
	Threads     []string // the variables that follow LULL_CPUS
	Batch       *Batch   `json:",omitempty"`
}

// Direct reports whether the command itself can be the task.
func (p *Plan) Direct() bool { return p.Ranks == 1 && p.MPI == "" }

// Command returns what runs argv by this plan. dir holds the binary under its Names.
func (p *Plan) Command(dir string, argv []string) []string {
	plan, _ := json.Marshal(p) // of numbers and strings
	return append([]string{dir + "/" + LauncherName, string(plan)}, argv...)
}
