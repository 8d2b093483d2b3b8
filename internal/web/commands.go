package web

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/wire/pb"
)

// RetryFlags makes a new set of the flags that `lull retry` takes.
type RetryFlags func() *pflag.FlagSet

// parse returns each flag of a line as one word, --NAME=VALUE, so that none can be taken for a job.
func (known RetryFlags) parse(line string) (flags []string, err error) {
	words, err := splitWords(line)
	if err != nil {
		return nil, err
	}
	set := known()
	set.Usage = func() {} // or --help would print to the terminal of `lull web`
	err = set.ParseAll(words, func(flag *pflag.Flag, value string) error {
		if flag.Name == "wait" {
			return errors.New("leave out --wait; the job's page shows how the retry goes")
		}
		flags = append(flags, "--"+flag.Name+"="+value)
		return nil
	})
	switch {
	case errors.Is(err, pflag.ErrHelp):
		return nil, errors.New("run `lull retry --help` in a terminal to list the flags")
	case err == nil && set.NArg() > 0:
		return nil, fmt.Errorf("%q is not a flag; give only flags, such as --memory 8G, and quote a value that has spaces", set.Arg(0))
	}
	return flags, err
}

func (known RetryFlags) retry(ctx context.Context, c *client.Client, r request) (done, error) {
	flags, err := known.parse(r.get("flags"))
	if err != nil {
		return done{}, badRequest{err}
	}
	same, err := r.choice("same", "false", "true")
	if err != nil {
		return done{}, err
	}
	job, err := c.Jobs().Status(ctx, r.job())
	if err != nil {
		return done{}, err
	}
	return runLull(ctx, c, job, append([]string{"retry", "--same=" + same}, flags...))
}

func fetch(ctx context.Context, c *client.Client, r request) (done, error) {
	to := r.get("to")
	if strings.TrimSpace(to) == "" || strings.ContainsRune(to, 0) {
		return done{}, badRequest{errors.New("give the directory to copy the outputs to")}
	}
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(to+"/", "~/") {
		to = home + to[1:]
	}
	job, err := c.Jobs().Status(ctx, r.job())
	if err != nil {
		return done{}, err
	}
	if !filepath.IsAbs(to) && !isDir(job.GetDir()) {
		return done{}, badRequest{fmt.Errorf("the job's directory, %s, is not on this machine; give a path that begins with /", job.GetDir())}
	}
	return runLull(ctx, c, job, []string{"fetch", "--to=" + to})
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// runLull runs a command of this binary on a job, in the job's directory, and returns what it says.
// It takes a process of its own because paths start from the working directory, which a retry also changes.
func runLull(ctx context.Context, c *client.Client, job *pb.JobStatus, args []string) (done, error) {
	self, err := os.Executable()
	if err != nil {
		return done{}, err
	}
	state, err := filepath.Abs(string(c.Dir))
	if err != nil {
		return done{}, err
	}
	command := exec.CommandContext(ctx, self, slices.Concat(args, []string{"--", job.GetId()})...)
	if isDir(job.GetDir()) {
		command.Dir = job.GetDir()
	}
	command.Env = append(command.Environ(), "LULL_DIR="+state)
	output, err := command.CombinedOutput()
	said := strings.TrimSpace(strings.ReplaceAll("\n"+string(output), "\nlull: ", "\n"))
	const codeUsage = 2
	switch {
	case err == nil:
		return done{said}, nil
	case said == "":
		return done{}, fmt.Errorf("`lull %s` failed: %w", args[0], err)
	case command.ProcessState.ExitCode() == codeUsage:
		return done{}, badRequest{errors.New(said)}
	}
	return done{}, errors.New(said)
}
