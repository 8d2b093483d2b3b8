package srun

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/lullpool/lull/internal/launch/environ"
	"github.com/lullpool/lull/internal/launch/gang"
	"github.com/lullpool/lull/internal/launch/proc"
)

// UseHostAsNode readies this process to be sbatch or another of Slurm's commands for jobs. Its node is the socket that the script's host
// serves. The variables that this host and the launcher have set are taken back, so that they don't go with a job that it submits.
func UseHostAsNode(command string) error {
	g, err := gang.Load()
	if err != nil {
		return err
	}
	if command == "scontrol" || command == "scancel" { // it must still exit with 0 when it has stopped its own job
		signal.Ignore(syscall.SIGTERM)
	}
	env := environ.Set(os.Environ(), "PATH="+strings.Join(slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool { return dir == g.Tools }), ":"))
	env = slices.DeleteFunc(env, func(pair string) bool { return slices.Contains(g.Env, pair) && !strings.HasPrefix(pair, "SLURM") })
	for _, pair := range g.Submitted {
		if value, set := os.LookupEnv(environ.Name(pair)); set && slices.Contains(g.Env, environ.Name(pair)+"="+value) {
			env = environ.Set(env, pair)
		}
	}
	env = environ.Set(env, "LULL_DIR="+g.Tools, "LULL_JOB="+environ.Get(g.Env, "LULL_JOB"), "LULL_TASK="+environ.Get(g.Env, "LULL_TASK"))
	os.Clearenv()
	for _, pair := range env {
		name, value, _ := strings.Cut(pair, "=")
		_ = os.Setenv(name, value) // it fails only for a pair with no name
	}
	return nil
}

// Sbcast copies a file to every host. Its options are about speed, or say to do as this does.
func Sbcast(args []string) (int, error) {
	g, err := gang.Load()
	if err != nil {
		return 1, err
	} else if len(args) < 2 || strings.HasPrefix(args[len(args)-2], "-") {
		return 1, errors.New("sbcast: give a file, and the path of its copy")
	}
	source := args[len(args)-2]
	target, err := filepath.Abs(args[len(args)-1])
	info, missing := os.Stat(source)
	if err = cmp.Or(missing, err); err != nil {
		return 1, fmt.Errorf("sbcast: %w", err)
	}
	place := proc.Quote(target)
	for variable, dir := range map[string]string{"TMPDIR": environ.Get(g.Env, "TMPDIR"), "PWD": g.Dir} { // in the basic tier each host has others
		if rest, err := filepath.Rel(dir, target); err == nil && filepath.IsLocal(rest) {
			place = `"$` + variable + `"/` + proc.Quote(rest)
		}
	}
	script := fmt.Sprintf(`set -e; to=%s; test ! -d "$to" || to=$to/%s; mkdir -p "${to%%/*}/"; cat >"$to.$$"; chmod %o "$to.$$"; mv -f "$to.$$" "$to"`,
		place, proc.Quote(filepath.Base(source)), info.Mode().Perm())
	for _, m := range g.Members {
		file, err := os.Open(source)
		code := 1
		if err == nil {
			code, err = runOn(g, m.Node, script, file)
			file.Close()
		}
		if err != nil || code != 0 {
			return 1, fmt.Errorf("sbcast: copy %s to %s: %w", source, m.Node, cmp.Or(err, fmt.Errorf("exit code %d", code)))
		}
	}
	return 0, nil
}

// runOn runs a shell line in a host's working directory. A job on one host has no agent.
func runOn(g *gang.Gang, host, script string, stdin *os.File) (int, error) {
	if len(g.Members) > 1 {
		return g.Call(gang.Call{Host: host, Line: script}, stdin, os.Stdout, os.Stderr)
	}
	return proc.Run([]string{"/bin/sh", "-c", "cd " + proc.Quote(g.Dir) + " || exit; " + script}, g.Env, stdin, os.Stdout, os.Stderr)
}
