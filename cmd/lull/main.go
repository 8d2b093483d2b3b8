// Command lull pools the computers that people already own. The one binary is
// the command line, the daemon, the runner, the starter of ranks and the worker for mappers.
package main

import (
	"os"
	"path/filepath"

	_ "github.com/lullpool/lull/internal/attach/early" // may make the whole run before main
	"github.com/lullpool/lull/internal/cli"
	"github.com/lullpool/lull/internal/enroll"
	"github.com/lullpool/lull/internal/launch/gang"
	"github.com/lullpool/lull/internal/launch/launcher"
	"github.com/lullpool/lull/internal/node"
	"github.com/lullpool/lull/internal/sandbox"
	"github.com/lullpool/lull/internal/simcli"
	"github.com/lullpool/lull/internal/slurmcli"
	"github.com/lullpool/lull/internal/starmap"
)

func main() {
	sandbox.Init()
	args := os.Args[1:]
	name := filepath.Base(os.Args[0])
	if name == enroll.AskpassName {
		os.Exit(enroll.Askpass(os.Args[0], args))
	}
	if !slurmcli.Has(name) || gang.InGang() {
		launcher.Init()
	}
	if slurmcli.Has(name) { // a link that `lull slurm install` made, or a script's
		args = append([]string{"slurm", name}, args...)
	}
	starmap.Init()
	os.Exit(cli.Main(args, node.Interpreter(cli.Interpret).Serve, simcli.Command))
}
