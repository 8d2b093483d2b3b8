package cli

import (
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/lullpool/lull/internal/attach"
	"github.com/lullpool/lull/internal/wire/pb"
)

// plainFlags are those of `lull run` that mean the same in any process. The others read a file, or need the command's own help.
var plainFlags = []string{
	"shell", "time", "on", "not-on", "cpus", "memory", "gpus", "exclusive", "priority", "require", "rank", "fact", "class", "cluster", "not-cluster", "peers",
	"together-with", "apart-from", "overflow", "nodes", "tasks-per-node", "in", "only", "out", "system", "live", "mount", "cache", "needs", "env", "offline", "verbose",
}

var errNotPlain = errors.New("only the command itself can read that line")

// Interpret makes the request of a `lull run` in the node, which spares the command its own start: see package early.
// The command reads any line that this refuses, and so it is the one to explain a mistake.
func Interpret(line *attach.CommandLine) (*pb.Request, error) {
	var task taskFlags
	flags := pflag.NewFlagSet("run", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.Usage = func() {}
	task.bind(flags)
	err := flags.ParseAll(line.Args, func(f *pflag.Flag, value string) error {
		if !slices.Contains(plainFlags, f.Name) {
			return errNotPlain
		}
		return flags.Set(f.Name, value)
	})
	if err != nil {
		return nil, err
	}
	args := flags.Args()
	// Each of these depends on what the command's own process finds.
	if task.Shell == nil && (looksLikeShell(args) || len(args) > 0 && strings.HasPrefix(args[0], "@")) ||
		line.Streams.Interactive && wantsTerminal(args) ||
		slices.ContainsFunc(args, func(arg string) bool { return strings.Contains(arg, "/fd/") }) {
		return nil, errNotPlain
	}
	task.Command, task.Dir, task.Umask, task.Environ = args, line.Dir, line.Umask, line.Env
	task.HomeDir = new("")
	for _, pair := range slices.Backward(line.Env) {
		if home, is := strings.CutPrefix(pair, "HOME="); is {
			task.HomeDir = &home
		}
	}
	request, err := task.Request()
	if err == nil && string(request.GetDir()) != line.Dir { // the command has other mounts than the node
		return nil, errNotPlain
	}
	return request, err
}
