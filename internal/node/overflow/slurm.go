package overflow

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	core "github.com/lullpool/lull/internal/core/overflow"
	"github.com/lullpool/lull/internal/node/local"
	"github.com/lullpool/lull/internal/settings"
	"github.com/lullpool/lull/internal/wire"
)

const commandTime = time.Minute

// slurm runs Slurm's commands. What it adds to their arguments means nothing to
// a shell, since ssh would hand it to one.
type slurm struct{ *settings.Overflow }

// script is a pilot's job. The token is in it, as only the job's owner and Slurm's admins can read that.
func (s slurm) script(name, token string, home model.NodeID) string {
	quote := func(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }
	return fmt.Sprintf(`#!/bin/sh
#SBATCH --job-name=%[1]s --nodes=1 --ntasks=1 --cpus-per-task=%[2]d --mem=%[3]dM --time=%[4]d
#SBATCH --no-requeue --chdir=/ --output=/dev/null
exec %[5]s pilot --name %[1]s --time %[6]ds --idle %[7]ds --scratch %[8]s --home %[10]s <<'END OF TOKEN'
%[9]s
END OF TOKEN
`, name, s.CPUs.Value, (s.Memory.Value+model.MiB-1)/model.MiB, int64((s.Time.Value+time.Minute-1)/time.Minute),
		quote(s.Lull), int64(s.Time.Value/time.Second), int64(s.Idle.Value/time.Second), quote(s.Scratch), token, home)
}

func (s slurm) submit(ctx context.Context, name, token string, home model.NodeID) (core.Pilot, error) {
	pilot := core.Pilot{Name: name}
	said, err := s.run(ctx, "sbatch", s.script(name, token, home), s.Sbatch, "--parsable")
	if err != nil {
		return pilot, err
	}
	// A login script may have printed something first.
	found := regexp.MustCompile(`(?m)^(\d+)(?:;([\w.-]+))?\s*\z`).FindStringSubmatch(said)
	if found == nil {
		return pilot, fmt.Errorf("sbatch printed no job ID, but %q; check `sbatch` under [overflow]", brief(said))
	}
	pilot.ID, pilot.Cluster = found[1], found[2]
	return pilot, nil
}

// list asks by name, because squeue fails on an ID that Slurm has forgotten.
func (s slurm) list(ctx context.Context, pilots []core.Pilot) (map[string]core.Job, error) {
	names := map[string][]string{}
	for _, p := range pilots {
		names[p.Cluster] = append(names[p.Cluster], p.Name)
	}
	jobs, row := map[string]core.Job{}, regexp.MustCompile(`(?m)^(\d+),([\w-]+),(\w+)\s*$`)
	for cluster, names := range names {
		said, err := s.run(ctx, "squeue", "", s.Squeue, in(cluster, "--all", "--noheader", "--format=%i,%j,%T", "--name="+strings.Join(names, ","))...)
		if err != nil {
			return nil, err
		}
		for _, found := range row.FindAllStringSubmatch(said, -1) {
			id, name, state := found[1], found[2], found[3]
			// Anyone can give a job the same name.
			if slices.ContainsFunc(pilots, func(p core.Pilot) bool { return p.Name == name && (p.ID == id || p.ID == "") }) {
				jobs[name] = core.Job{ID: id, Running: state != "PENDING" && state != "CONFIGURING"}
			}
		}
	}
	return jobs, nil
}

// cancel gives the name too, as Slurm uses IDs again.
func (s slurm) cancel(ctx context.Context, c core.Cancel) error {
	args := in(c.Pilot.Cluster, "--quiet", "--name="+c.Pilot.Name)
	if c.OnlyQueued {
		args = append(args, "--state=PENDING")
	}
	_, err := s.run(ctx, "scancel", "", s.Scancel, append(args, c.Pilot.ID)...)
	return err
}

func in(cluster string, args ...string) []string {
	if cluster != "" {
		return append(args, "--clusters="+cluster)
	}
	return args
}

// identity returns who runs the commands: nil for the daemon's own user.
func (s slurm) identity() (*syscall.Credential, error) {
	root := os.Geteuid() == 0
	if s.User == "" {
		if root {
			return nil, errors.New("this node runs as root, and no user is named to submit as; set `user` under [overflow]")
		}
		return nil, nil
	}
	account, err := local.Lookup(s.User)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w; check `user` under [overflow]", err)
	case int(account.UID) == os.Geteuid():
		return nil, nil
	case !root:
		return nil, fmt.Errorf("only a root node can submit as %s; take `user` out of [overflow]", s.User)
	}
	return &syscall.Credential{Uid: account.UID, Gid: account.GID, Groups: account.Groups}, nil
}

func (s slurm) findCommands() error {
	return cmp.Or(findCommand("sbatch", s.Sbatch), findCommand("squeue", s.Squeue), findCommand("scancel", s.Scancel))
}

// findCommand checks the first word. The rest may be meant for another machine.
func findCommand(key string, argv []string) error {
	path, err := exec.LookPath(argv[0])
	if err != nil {
		return fmt.Errorf("this node can't run %q (%w); check `%s` under [overflow]", argv[0], errors.Unwrap(err), key)
	}
	if target, _ := os.Readlink(path); filepath.Base(target) == "lull" { // as `lull slurm install` leaves it
		return fmt.Errorf("%s is Lull's own, which would send pilots back to this pool; give Slurm's as `%s` under [overflow]", path, key)
	}
	return nil
}

// environment is short, because sbatch passes all of it on to the job.
func (s slurm) environment(other bool) (env []string) {
	passed := []string{"PATH", "SLURM_CONF", "SLURM_CONF_SERVER"}
	if !other {
		passed = append(passed, "HOME", "USER", "LOGNAME", "SSH_AUTH_SOCK", "KRB5CCNAME")
	} else if account, err := user.Lookup(s.User); err == nil {
		env = append(env, "HOME="+account.HomeDir, "USER="+s.User, "LOGNAME="+s.User)
	}
	for _, name := range passed {
		if value, set := os.LookupEnv(name); set {
			env = append(env, name+"="+value)
		}
	}
	return append(env, "LC_ALL=C")
}

func (s slurm) run(ctx context.Context, what, input string, argv []string, args ...string) (string, error) {
	who, err := s.identity()
	if err = cmp.Or(err, findCommand(what, argv)); err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, commandTime)
	defer cancel()
	var stdout, stderr bytes.Buffer
	command := exec.CommandContext(ctx, argv[0], slices.Concat(argv[1:], args)...)
	command.Dir, command.Env, command.WaitDelay = "/", s.environment(who != nil), time.Second
	command.Stdin, command.Stdout, command.Stderr = strings.NewReader(input), &stdout, &stderr
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Credential: who} // ssh must not ask at a terminal
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	switch err := command.Run(); {
	case err == nil, errors.Is(err, exec.ErrWaitDelay): // an ssh master may keep the pipes
		return stdout.String(), nil
	case ctx.Err() != nil:
		return "", fmt.Errorf("%s gave no answer within %s; try it by hand", what, model.Brief(commandTime))
	default:
		return "", fmt.Errorf("%s failed (%s); check `%[1]s` under [overflow]", what, cmp.Or(brief(stderr.String()), err.Error()))
	}
}

// brief puts the end of a command's output on one line.
func brief(said string) string {
	said = strings.Join(strings.Fields(said), " ")
	return wire.Text(said[max(len(said)-300, 0):])
}
