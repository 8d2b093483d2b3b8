// Command lull pools the computers that people already own. The one binary is
// the command line, the daemon and the runner.
package main

import (
	"os"

	"github.com/lullpool/lull/internal/cli"
	"github.com/lullpool/lull/internal/daemon"
	"github.com/lullpool/lull/internal/sandbox"
)

func main() {
	sandbox.Init()
	os.Exit(cli.Main(os.Args[1:], daemon.Serve))
}
