package cli

import (
	"cmp"
	"strings"
	"sync"

	"github.com/spf13/pflag"

	"github.com/lullpool/lull/internal/shellsyntax"
	"github.com/lullpool/lull/internal/spec/jobfile"
	"github.com/lullpool/lull/internal/spec/slurm"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// typed is a job as it was given to submit, with what a job.toml said turned into flags. It is stored with the job.
type typed struct {
	dir   string
	flags []jobfile.Setting
	args  []string

	// Of a Slurm script, as in layers.
	script   string
	defaults []jobfile.Setting
	sbatch   []string

	source source
	condor bool // the source is an HTCondor file; a stored job's command tells that
}

// source is the job.toml or HTCondor file that a job came from, and what was given beside it. It has no path if there was none, or it was stdin.
type source struct {
	path, job string // job is its name, in a graph
	flags     []jobfile.Setting
	args      []string
}

func (t *typed) encode() *pb.Typed {
	encode := func(s jobfile.Setting) []byte { return []byte(s.Flag + "=" + s.Value) }
	return &pb.Typed{
		Dir: []byte(t.dir), Flags: wire.Each(t.flags, encode), Args: wire.Raw(t.args),
		Script: []byte(t.script), Defaults: wire.Each(t.defaults, encode), Sbatch: wire.Raw(t.sbatch),
		Source: &pb.Source{Path: []byte(t.source.path), Job: t.source.job, Flags: wire.Each(t.source.flags, encode), Args: wire.Raw(t.source.args)},
	}
}

func typedOf(t *pb.Typed) typed {
	decode := func(pair []byte) jobfile.Setting {
		name, value, _ := strings.Cut(string(pair), "=")
		return jobfile.Setting{Flag: name, Value: value, As: "--" + name}
	}
	from := t.GetSource()
	return typed{
		source: source{string(from.GetPath()), from.GetJob(), wire.Each(from.GetFlags(), decode), wire.Strings(from.GetArgs())},
		dir:    string(t.GetDir()), flags: wire.Each(t.GetFlags(), decode), args: wire.Strings(t.GetArgs()),
		script: string(t.GetScript()), defaults: wire.Each(t.GetDefaults(), decode), sbatch: wire.Strings(t.GetSbatch()),
	}
}

// knownFlags is only for looking up.
var knownFlags = sync.OnceValue(func() *pflag.FlagSet { return new(submitFlags).flagSet() })

// line returns a shell line that submits the job.
func (t *typed) line() string {
	words := []string{"lull", "submit"}
	if t.condor { // its flags are only a part of what the file said
		t = &typed{dir: t.dir, script: cmp.Or(t.source.path, "-"), flags: t.source.flags, args: t.source.args}
	}
	if _, wraps := slurm.Wrapped(t.sbatch); wraps {
		words = append(words, t.sbatch...)
	} else if t.script != "" {
		words = append(append(words, "-f", t.script), t.sbatch...)
	}
	known := knownFlags()
	for _, s := range jobfile.Override(t.defaults, t.flags) {
		switch flag := known.Lookup(s.Flag); {
		case s.Flag == "wait" || s.Flag == "dry-run":
		case s.Flag == "shell":
			words = append(words, "-c", s.Value)
		case flag.NoOptDefVal == "":
			words = append(words, "--"+s.Flag, s.Value)
		case s.Value == flag.NoOptDefVal || s.Value == "true":
			words = append(words, "--"+s.Flag)
		case s.Value != "false":
			words = append(words, "--"+s.Flag+"="+s.Value)
		}
	}
	if len(t.args) > 0 {
		words = append(append(words, "--"), t.args...)
	}
	return shellsyntax.Exact([]string{"cd", t.dir}) + " && " + shellsyntax.Exact(words)
}
