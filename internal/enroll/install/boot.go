package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// What starts a node after a reboot, as a Report names it.
const (
	bySystemUnit = "system unit"
	byUserUnit   = "user unit"
	byCron       = "cron"
	byNothing    = "none"
)

// cronMark ends the line that Lull keeps in a crontab.
const cronMark = " # written by lull add"

// cronPidFiles are where the cron daemons of Debian, Red Hat, SUSE and BusyBox say that they run.
var cronPidFiles = []string{"/run/crond.pid", "/run/cron.pid"}

// startAtBoot uses the best means that the host has, and says so if it has none. noUnit is why there is no unit.
func (i *installer) startAtBoot(ctx context.Context, u *unit, noUnit error) string {
	if u != nil {
		if noUnit = u.keep(ctx); noUnit == nil {
			_ = editCrontab(ctx, "") // an earlier line would only find the node up
			return u.kind
		}
	}
	noCron := i.addToCrontab(ctx)
	if noCron == nil {
		return byCron
	}
	i.say("its node will not start after a reboot, since %v, and %v; have `%s` run at boot", noUnit, noCron, i.upLine())
	return byNothing
}

// upLine is the shell line that starts the node.
func (i *installer) upLine() string {
	quote := func(path string) string {
		if strings.ContainsAny(path, " \t;&|<>()*?[#~") {
			return "'" + path + "'"
		}
		return path
	}
	return "LULL_DIR=" + quote(string(i.node.dir)) + " " + quote(i.program) + " up"
}

// checkPaths refuses the characters that units or crontabs would read as their own.
func (i *installer) checkPaths() error {
	for _, path := range []string{i.program, string(i.node.dir)} {
		if at := strings.IndexAny(path, "\"'`\\$%\n"); at >= 0 {
			return fmt.Errorf("the path %s has a %q", path, path[at])
		}
	}
	return nil
}

func (i *installer) addToCrontab(ctx context.Context) error {
	if _, err := exec.LookPath("crontab"); err != nil || !slices.ContainsFunc(cronPidFiles, exists) {
		return errors.New("no cron daemon runs there")
	}
	if err := i.checkPaths(); err != nil {
		return err
	}
	// Cron may start before the network, or before a home is mounted.
	return editCrontab(ctx, fmt.Sprintf("@reboot for try in 1 2 3 4 5 6 7 8 9 10; do %s >/dev/null 2>&1 && break; sleep 15; done%s\n", i.upLine(), cronMark))
}

// editCrontab makes line the only one of Lull's in the user's crontab.
func editCrontab(ctx context.Context, line string) error {
	before, err := output(ctx, "", "crontab", "-l")
	if err != nil && !strings.Contains(err.Error(), "no crontab for") && !strings.Contains(err.Error(), "No such file") {
		return err // to write now would lose the user's own lines
	}
	var after string
	for old := range strings.Lines(before) {
		if old = strings.TrimSuffix(old, "\n"); !strings.HasSuffix(old, cronMark) {
			after += old + "\n"
		}
	}
	if after += line; after == before {
		return nil
	}
	_, err = output(ctx, after, "crontab", "-")
	return err
}

// output runs one of the host's own programs. An error holds what that said.
func output(ctx context.Context, input string, argv ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, askPatience)
	defer cancel()
	var complaint strings.Builder
	command := exec.CommandContext(ctx, argv[0], argv[1:]...)
	command.Env = append(os.Environ(), "LC_ALL=C")
	command.Stdin, command.Stderr = strings.NewReader(input), &complaint
	said, err := command.Output()
	if err != nil {
		return string(said), fmt.Errorf("`%s` failed (%s)", strings.Join(argv, " "), cmp.Or(strings.Join(strings.Fields(complaint.String()), " "), err.Error()))
	}
	return string(said), nil
}
