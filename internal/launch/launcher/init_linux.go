package launcher

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/launch"
	"github.com/lullpool/lull/internal/launch/gang"
	"github.com/lullpool/lull/internal/launch/mpi"
	"github.com/lullpool/lull/internal/launch/proc"
	"github.com/lullpool/lull/internal/launch/ranks"
	"github.com/lullpool/lull/internal/launch/srun"
	"github.com/lullpool/lull/internal/launch/starter"
	"github.com/lullpool/lull/internal/spec/slurm"
)

// Init must be called early in main. If this process was started by one of its
// Names, it never returns. One of Slurm's commands for jobs is only made ready for main to run.
func Init() {
	var role func(args []string) (code int, err error)
	switch name := filepath.Base(os.Args[0]); name {
	case launch.LauncherName:
		role = beTask
	case launch.RshName:
		role = beRsh
	case launch.RankName:
		role = mpi.Rank
	case launch.StarterName:
		role = starter.Run
	case launch.StepName:
		role = srun.StepTask
	case "srun":
		role = srun.Srun
	case "sbatch", "squeue", "sacct", "scancel", "scontrol", "sinfo":
		err := srun.UseHostAsNode(name)
		if err == nil {
			return
		}
		role = func([]string) (int, error) { return 1, err }
	case "sbcast":
		role = srun.Sbcast
	case "module", "ml": // submit has warned of it
		os.Exit(0)
	default:
		remedy := slurm.Instead(name)
		if remedy == "" {
			return
		}
		role = func([]string) (int, error) { return 1, fmt.Errorf("%s does not work inside a job; %s", name, remedy) }
	}
	code, err := role(os.Args[1:])
	if err != nil {
		proc.Warn("%v", err)
		if code == 0 {
			code = model.CodeLull
		}
	}
	os.Exit(code)
}

func beTask(args []string) (int, error) {
	var plan launch.Plan
	if len(args) < 2 || json.Unmarshal([]byte(args[0]), &plan) != nil || plan.Ranks < 1 {
		return 0, fmt.Errorf("%s is started by the daemon; use `lull run --nodes`", launch.LauncherName)
	}
	if plan.MPI != "" || plan.Batch != nil {
		return runGang(&plan, args[1:])
	}
	return ranks.Run(&plan, args[1:])
}

func beRsh(args []string) (int, error) {
	call, err := gang.ParseCall(args)
	if err != nil {
		return 0, err
	}
	g, err := gang.Load()
	if err != nil {
		return 0, err
	}
	if member, err := g.Find(call.Host); err == nil { // this is how a script's mpirun reaches a host
		g.Share(false, member.Task)
		defer g.Share(true, member.Task)
	}
	return call.RunIn(g)
}
