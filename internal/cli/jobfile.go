package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/lullpool/lull/internal/core/rule"
	"github.com/lullpool/lull/internal/spec/condor"
	"github.com/lullpool/lull/internal/spec/jobfile"
	"github.com/lullpool/lull/internal/spec/jobtoml"
	"github.com/lullpool/lull/internal/spec/slurm"
	"github.com/lullpool/lull/internal/wire/pb"
)

// A job file is read as values for submit's flags, so the same parsers fill in a spec.Job for each of its jobs.

func (s *submitFlags) bindAll(f *pflag.FlagSet) *pflag.FlagSet {
	f.SortFlags = false
	f.VarP(parsed{"FILE", func(text string) (err error) {
		s.file, err = nonEmpty(text)
		return err
	}}, "file", "f", "a job.toml, a Slurm script, or an HTCondor submit file or DAG; - is stdin")
	f.BoolVar(&s.dryRun, "dry-run", false, "print the job as JSON, and submit nothing")
	s.bind(f)
	return f
}

func (s *submitFlags) flagSet() *pflag.FlagSet {
	f := s.bindAll(pflag.NewFlagSet("submit", pflag.ContinueOnError))
	f.SetOutput(io.Discard)
	return f
}

// noted is a flag that also says what it was given.
type noted struct {
	pflag.Value
	note func(string)
}

func (n noted) Set(text string) error {
	n.note(text)
	return n.Value.Set(text)
}

// noteSettings makes a flag add what it is given to a list.
func noteSettings(flag *pflag.Flag, to *[]jobfile.Setting) {
	flag.Value = noted{flag.Value, func(text string) {
		*to = append(*to, jobfile.Setting{Flag: flag.Name, Value: text, As: "--" + flag.Name})
	}}
}

func (j *jobSet) bind(f *pflag.FlagSet) {
	j.flags.bindAll(f).VisitAll(func(flag *pflag.Flag) {
		if flag.Name != "file" {
			noteSettings(flag, &j.typed)
		}
	})
	j.bindSbatch(f)
}

func fileKeys() jobtoml.Flags {
	keys := jobtoml.Flags{}
	new(submitFlags).flagSet().VisitAll(func(flag *pflag.Flag) { _, keys[flag.Name] = flag.Value.(repeated) })
	return keys
}

// lullLine reads the flags of a #LULL line.
func lullLine(words []string) (settings []jobfile.Setting, err error) {
	f := new(submitFlags).flagSet()
	err = f.ParseAll(words, func(flag *pflag.Flag, value string) error {
		settings = append(settings, jobfile.Setting{Flag: flag.Name, Value: value, As: "--" + flag.Name})
		return nil
	})
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		var names []string
		f.VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
		if near := rule.Nearest(unknown.GetSpecifiedName(), names); near != "" {
			err = fmt.Errorf("%w; did you mean --%s?", err, near)
		}
	} else if err == nil && f.NArg() > 0 {
		err = fmt.Errorf("%q is not a flag; quote a value that has spaces", f.Arg(0))
	}
	return settings, err
}

// apply returns the flags that those settings fill.
func apply(settings []jobfile.Setting) (*submitFlags, error) {
	s := &submitFlags{typed: typed{flags: settings}}
	f := s.flagSet()
	for _, setting := range settings {
		flag := f.Lookup(setting.Flag)
		if on, err := strconv.ParseBool(setting.Value); flag.Value.Type() == "bool" && err != nil {
			return nil, setting.Fault(errors.New("give true or false"))
		} else if flag.NoOptDefVal != "" && err == nil && flag.Value.Type() != "bool" { // as in mpi = true
			if !on {
				continue
			}
			setting.Value = flag.NoOptDefVal
		}
		if err := flag.Value.Set(setting.Value); err != nil {
			return nil, setting.Fault(err)
		}
	}
	return s, nil
}

func readJobFile(name string) (text string, err error) {
	from := os.Stdin
	if name != "-" {
		if from, err = os.Open(name); err != nil {
			return "", fmt.Errorf("%w; give -f a job.toml, a Slurm script or an HTCondor file", errors.Unwrap(err))
		}
		defer from.Close()
	}
	if filepath.Ext(name) == ".toml" {
		return jobfile.ReadGraph(from)
	}
	return jobfile.Read(from)
}

// describe turns the command line, and any file, into requests.
func (j *jobSet) describe(args []string) error {
	name := j.flags.file
	if text, wraps := slurm.Wrapped(j.sbatch); wraps {
		return j.describeWrapped(text, args)
	} else if name == "" && j.sbatch != nil {
		return j.notForScript()
	} else if name == "" {
		j.jobs, j.written = []*submitFlags{&j.flags}, []*submitFlags{&j.flags}
		if hint := forgotFile(args); hint != "" && j.flags.Shell == nil {
			j.flags.warnings = append(j.flags.warnings, hint)
		}
		j.flags.typed.flags = j.typed
		return j.flags.describe(args)
	}
	text, err := readJobFile(name)
	switch kind := filepath.Ext(name); {
	case err != nil:
	case j.sbatch == nil && condorKind(name, text) != condor.Neither:
		err = j.describeCondor(text, args)
	case kind != ".toml" && slurm.Is(text) || slices.Contains([]string{".sh", ".sbatch", ".slurm"}, kind):
		var s *submitFlags
		s, err = describeScript(name, text, layers{over: j.typed, sbatch: j.sbatch}, args)
		j.jobs, j.written = []*submitFlags{s}, []*submitFlags{s}
	case j.sbatch != nil:
		return j.notForScript()
	default:
		err = j.describeTOML(text, args)
	}
	if errors.As(err, new(pullError)) {
		return fmt.Errorf("%s: %w", name, err)
	} else if err != nil {
		return usageError{fmt.Errorf("%s: %w", name, err)}
	}
	return nil
}

// notForScript refuses sbatch's options where there is no script.
func (j *jobSet) notForScript() error {
	var names []string
	new(submitFlags).flagSet().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	text := fmt.Sprintf("unknown flag: %s is sbatch's, and goes only with -f and a Slurm script, or with --wrap", j.firstSbatch)
	if near := rule.Nearest(strings.TrimPrefix(j.firstSbatch, "--"), names); near != "" {
		text += "; did you mean --" + near + "?"
	}
	return usageError{errors.New(text)}
}

func (j *jobSet) source(args []string) source {
	from := source{flags: j.typed, args: args}
	if j.flags.file != "-" {
		from.path = j.flags.file
	}
	return from
}

func (j *jobSet) describeTOML(text string, args []string) error {
	file, err := jobtoml.Parse(text, fileKeys())
	if err != nil {
		return err
	}
	from := j.source(args)
	j.graph = len(file.Jobs) > 0
	if !j.graph {
		s, err := describeFrom(file, from, nil, nil)
		j.jobs, j.written = []*submitFlags{s}, []*submitFlags{s}
		return err
	}
	if len(args) > 0 || j.flags.Name != "" {
		return errors.New("it is a graph, whose jobs have their own names and commands; give no argument and no --name")
	}
	return j.describeGraph(file, func(name string, edges []jobfile.Setting) (*submitFlags, error) {
		from.job = name
		return describeFrom(file, from, edges, nil)
	})
}

// describeGraph describes each job of a file after those that it names, whose IDs it gives describe as edges.
func (j *jobSet) describeGraph(file *jobtoml.Document, describe func(name string, edges []jobfile.Setting) (*submitFlags, error)) error {
	order, err := file.Order()
	if err != nil {
		return err
	}
	described := map[string]*submitFlags{}
	for _, job := range order {
		var edges []jobfile.Setting // these stay, whatever the whole graph waits for
		for _, setting := range job.Settings {
			if !setting.Refers() {
				continue
			}
			for _, setting.Value = range jobfile.Names(setting.Value) {
				if other := described[setting.Value]; other != nil {
					setting.Value = other.id()
				}
				edges = append(edges, setting)
			}
		}
		s, err := describe(job.Name, edges)
		if err != nil && j.graph {
			return fmt.Errorf("job %s: %w", job.Name, err)
		} else if err != nil {
			return err
		}
		described[job.Name], j.jobs = s, append(j.jobs, s)
	}
	for _, job := range file.Jobs {
		j.written = append(j.written, described[job.Name])
	}
	return nil
}

// describeFrom describes the job of a job.toml that from names. again is its last request, in a retry.
func describeFrom(file *jobtoml.Document, from source, edges []jobfile.Setting, again *pb.BatchRequest) (*submitFlags, error) {
	l := layers{source: from, again: again}
	if from.job == "" && len(file.Jobs) == 0 {
		return describeEntry(l, jobfile.Override(file.Settings, from.flags), nil, slices.Concat(file.Command, from.args), file.Command != nil)
	}
	if job := file.Named(from.job); job != nil {
		own := slices.DeleteFunc(slices.Clone(job.Settings), jobfile.Setting.Refers)
		own = slices.Insert(own, 0, jobfile.Setting{Flag: "name", Value: job.Name, Line: job.Line, As: "its name"})
		command, shared := job.Command, file.Settings
		if command != nil {
			shared = slices.DeleteFunc(slices.Clone(shared), func(s jobfile.Setting) bool { return s.Flag == "shell" })
		} else if !slices.ContainsFunc(own, func(s jobfile.Setting) bool { return s.Flag == "shell" }) {
			command = file.Command
		}
		return describeEntry(l, append(jobfile.Override(jobfile.Override(shared, own), from.flags), edges...), shared, command, command != nil)
	}
	return nil, errors.New("it no longer has this job; submit it again, or add --same")
}

// describeEntry describes one job of a job.toml. Beside a file key, its command is the script's arguments.
// Those of its settings that are also in shared are a graph's defaults.
func describeEntry(l layers, settings, shared []jobfile.Setting, args []string, hasCommand bool) (s *submitFlags, err error) {
	isShared := make(map[jobfile.Setting]bool, len(shared))
	for _, setting := range shared {
		isShared[setting] = true
	}
	for _, setting := range settings {
		switch {
		case setting.Flag == "file":
		case isShared[setting]:
			l.defaults = append(l.defaults, setting)
		default:
			l.over = append(l.over, setting)
		}
	}
	defer func() {
		for _, setting := range settings {
			if n, _ := strconv.Atoi(setting.Value); err == nil && setting.Flag == "array" && setting.Line > 0 && n > 1 && s.Array.Len() == 1 {
				s.warnings = append(s.warnings, fmt.Sprintf(`line %d: array = %d is one task, with that number; for %[2]d tasks, write "1-%[2]d"`, setting.Line, n))
			}
		}
	}()
	s, err = apply(settings)
	switch {
	case err != nil:
		return nil, err
	case s.file != "":
		text, err := readJobFile(s.file)
		name := s.file
		if err == nil {
			s, err = describeScript(name, text, l, args)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		return s, nil
	case s.Shell != nil && hasCommand:
		return nil, errors.New("it has both a command and a shell line; keep one")
	case s.Shell != nil && len(args) > 0:
		args = append([]string{"sh"}, args...) // they begin at $1
	case s.Shell == nil && len(args) == 0 && s.EachLine == "":
		return nil, errors.New(`there is no command to run; add command = ["program", "argument"], or command = "a shell line"`)
	case len(args) == 1 && strings.Contains(args[0], " ") && isShellLine(args):
		return nil, fmt.Errorf("%q is not a program; for a shell line, leave the brackets out", args[0])
	}
	if s.typed.source = l.source; l.again != nil {
		s.repeat(l.again)
	}
	return s, s.describe(args)
}
