package crew

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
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

// The binary knows its part by its name, since mpirun takes no helper with arguments.
const (
	crewName = "lull-crew" // a host's task
	rshName  = "lull-rsh"  // lull rsh
	rankName = "lull-rank" // between mpirun and a rank
	stepName = "lull-step" // between srun and a task
)

// Names are those that the binary must have in a sandbox, in one directory.
var Names = []string{crewName, rshName, rankName}

// ScriptNames are those for a Slurm script, and Covered are the host's programs that it must not reach.
var (
	ScriptNames = []string{crewName, rshName, rankName, stepName, "srun", "scontrol", "sbatch", "module", "ml"}
	Covered     = []string{"/usr/bin/srun", "/usr/local/bin/srun"}
)

// ScriptFile names a script's copy, as Slurm does.
const ScriptFile = "slurm_script"

// Batch is what a task must know to run a Slurm script.
type Batch struct {
	model.Script     // less its text
	Ordinal      int // of the task in its array
	Time         time.Duration
}

// NewBatch describes one task of a command that has a script.
func NewBatch(command *model.Command, as model.Assignment) *Batch {
	b := &Batch{Script: *command.Script, Time: command.Time}
	if b.Text = ""; command.HasItems() {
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
	return append([]string{dir + "/" + crewName, string(plan)}, argv...)
}

func complain(format string, args ...any) { fmt.Fprintf(os.Stderr, "lull: "+format+"\n", args...) }
