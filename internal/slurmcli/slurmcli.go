// Package slurmcli is Slurm's commands at the user's machine: their flags, formats and exit
// codes over a node's ordinary calls. They know the jobs that Slurm scripts became, whose IDs are numbers.
//
// Inside a script, their node is a socket that its host serves, and srun is launch/srun's.
package slurmcli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/spec/slurm"
	"github.com/lullpool/lull/internal/wire"
)

const (
	// version is the release of Slurm whose formats these are. Tools choose their flags by it.
	version = "22.05.0"
	// pool is the name of the cluster, and of its one partition.
	pool = "lull"
)

// Lull is what the commands need of Lull's own command line.
type Lull struct {
	// Connect runs do with the user's node, which it starts if need be.
	Connect func(do func(context.Context, *client.Client) error) error
	// Describe makes a job of a script, sbatch's options and the script's arguments.
	Describe func(path, text string, options, args []string) (*Batch, error)
}

// Command is one of Slurm's.
type Command struct {
	Name, Usage, Short, Example string

	options string // as slurm.Getopt takes them
	refused string // likewise: those that Slurm has, and that can't be honoured
	more    string // for its help
	run     func(*call) error
}

// Has reports whether there is a command of that name.
func Has(name string) bool {
	return slices.ContainsFunc(Commands(), func(c Command) bool { return c.Name == name })
}

// Commands lists them.
func Commands() []Command {
	return []Command{{
		Name: "sbatch", Usage: "[OPTION]... [SCRIPT [ARG]...]", Short: "Submit a Slurm script, which sees your files as they are when it runs",
		Example: "--array 1-10 -t 30 job.sbatch", run: sbatch,
		more: "It takes the options that a script's #SBATCH lines do, and --wrap. With no SCRIPT it reads stdin.",
	}, {
		Name: "squeue", Usage: "[OPTION]...", Short: "List the scripts that wait or run", Example: "--me -h -o '%i %t'", run: squeue,
		options: `jobs?/j name=/n states=/t user=/u users= me partition=/p account=/A qos=/q nodelist=/w format=/o Format=/O sort=/S noheader/h long/l array/r
			start all/a hide local noconvert clusters=/M verbose/v`,
		refused: "iterate=/i steps?/s json yaml licenses=/L priority/P reservation=/R federation sibling array-unique only-job-state",
	}, {
		Name: "sacct", Usage: "[OPTION]...", Short: "List scripts with their states and exit codes, also those that have ended", Example: "-X -S now-2days -o JobID,State,ExitCode", run: sacct,
		options: `jobs=/j name= state=/s user=/u uid= allusers/a partition=/r accounts=/A qos=/q nodelist=/N starttime=/S endtime=/E format=/o fields= brief/b long/l
			helpformat/e allocations/X noheader/n parsable/p parsable2/P delimiter= units= noconvert array duplicates/D clusters=/M allclusters/L local verbose/v help/h`,
		refused: `json yaml batch-script/B env-vars completion/c constraints=/C file=/f flags=/F gid=/g group= nnodes=/i ncpus=/I timelimit-min=/k timelimit-max=/K
			reason=/R truncate/T wckeys=/W associations=/x federation whole-hetjob?`,
	}, {
		Name: "scancel", Usage: "[OPTION]... [JOB[_INDEX]]...", Short: "Cancel or signal scripts, or single tasks of an array", Example: "--signal USR1 --batch 2718281828_4", run: scancel,
		options: "name=/n jobname= state=/t user=/u me partition=/p account=/A qos=/q nodelist=/w signal=/s batch/b full/f quiet/Q verbose/v clusters=/M ctld hurry/H",
		refused: "interactive/i reservation=/R sibling= wckey= cron/c",
	}, {
		Name: "scontrol", Usage: "[OPTION]... COMMAND", Short: "Show, hold, release or requeue a script", Example: "requeue 2718281828", run: scontrol,
		options: "oneliner/o details/d all/a hide local quiet/Q verbose/v clusters=/M help/h",
		refused: "json yaml federation future/F sibling uid=/u",
		more:    "Commands: " + scontrolCommands,
	}, {
		Name: "sinfo", Usage: "[OPTION]...", Short: "List the pool's hosts, as one partition", Example: "-N -o '%N %c %m %T'", run: sinfo,
		options: "nodes=/n states=/t partition=/p format=/o Format=/O sort=/S noheader/h long/l Node/N summarize/s responding/r dead/d exact/e all/a hide local noconvert clusters=/M verbose/v",
		refused: "iterate=/i json yaml list-reasons/R reservation/T federation",
	}, {
		Name: "srun", Usage: "[OPTION]... COMMAND [ARG]...", Short: "Start a step, which works only inside a script", Example: "--version", run: srun,
	}}
}

// Help is what --help prints below the usage.
func (c Command) Help() string {
	text, width := c.Short+".", 0
	if c.options != "" {
		text += "\n\nIt takes these of Slurm's options:\n"
	}
	for word := range strings.FieldsSeq(c.options) {
		word, letter, has := strings.Cut(word, "/")
		if word = "--" + strings.TrimRight(word, "?"); has {
			word = "-" + letter + "|" + word
		}
		if width += len(word) + 2; width > 80 {
			text, width = text+"\n", len(word)+2
		}
		text += "  " + word
	}
	return strings.TrimSpace(text + "\n\n" + c.more)
}

// call is one use of a command.
type call struct {
	Command
	lull     Lull
	args     []string
	given    []slurm.Given
	operands []string
	stdout   io.Writer
	failed   bool // it has told of an error, and gone on
}

// exit ends a command with a code, and says nothing more.
type exit int

func (e exit) Error() string { return fmt.Sprint("exit ", int(e)) }

// verbatim is an error in the very words that Slurm has for it, since tools look for those.
type verbatim string

func (v verbatim) Error() string { return string(v) }

// Main runs the command, and returns its exit code. As in Slurm, that is 1 for every kind of failure.
func (c Command) Main(lull Lull, args []string) int {
	this := &call{Command: c, lull: lull, args: args, stdout: os.Stdout}
	err := this.parse()
	switch {
	case err != nil:
	case this.has("help", "usage"):
		fmt.Printf("Usage: %s %s\n\n%s\n\nThis is Lull's %[1]s, which works on a pool. docs/reference/slurm.md in Lull's manual says where it differs.\n", c.Name, c.Usage, c.Help())
	case this.has("version"):
		fmt.Println("slurm", version)
	default:
		err = c.run(this)
	}
	if code, ok := errors.AsType[exit](err); ok {
		return int(code)
	} else if err != nil {
		this.fail(err)
	}
	if this.failed {
		return 1
	}
	return 0
}

func (c *call) parse() (err error) {
	switch c.Name {
	case "sbatch":
		c.given, c.operands, err = slurm.SbatchArguments(c.args)
	case "srun":
		c.given, _, _ = slurm.SbatchArguments(c.args[:min(len(c.args), 1)]) // only for --help and --version
	default:
		c.given, c.operands, err = slurm.Getopt(c.options+" "+c.refused+" help usage version/V", c.args)
	}
	for word := range strings.FieldsSeq(c.refused) {
		if name := word[:strings.IndexAny(word+"/", "=?/")]; c.has(name) {
			return fmt.Errorf("--%s is not supported in a Lull pool; `%s --help` lists what is", name, c.Name)
		}
	}
	return err
}

func (c *call) has(names ...string) bool {
	return slices.ContainsFunc(c.given, func(o slurm.Given) bool { return slices.Contains(names, o.Name) })
}

// value returns the last that was given to any of those options.
func (c *call) value(names ...string) (value string) {
	for _, o := range c.given {
		if slices.Contains(names, o.Name) {
			value = o.Value
		}
	}
	return value
}

// list joins the lists that were given to any of those options.
func (c *call) list(names ...string) (all []string) {
	for _, o := range c.given {
		if slices.Contains(names, o.Name) {
			all = append(all, splitList(o.Value)...)
		}
	}
	return all
}

// splitList splits at the commas that are outside brackets.
func splitList(text string) (words []string) {
	inside := false
	for _, word := range strings.FieldsFunc(text, func(r rune) bool {
		inside = r == '[' || inside && r != ']'
		return r == ',' && !inside
	}) {
		words = append(words, strings.TrimSpace(word))
	}
	return words
}

func (c *call) noOperands() error {
	if len(c.operands) > 0 {
		return fmt.Errorf("%q is not an option; see `%s --help`", c.operands[0], c.Name)
	}
	return nil
}

func (c *call) notice(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "%s: %s\n", c.Name, wire.Text(fmt.Sprintf(format, args...)))
}

// fail tells of an error. The command may go on, but will exit with 1.
func (c *call) fail(err error) {
	c.failed = true
	if errors.As(err, new(verbatim)) {
		fmt.Fprintln(os.Stderr, err)
	} else {
		c.notice("error: %v", client.Explain(err))
	}
}

func srun(*call) error {
	return errors.New("outside a script, srun is not supported in a Lull pool; use `lull run COMMAND`, with -t for a terminal, or `sbatch --wait --wrap 'srun COMMAND'`")
}
