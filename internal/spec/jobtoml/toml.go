// Package jobtoml reads a job.toml: one job, or a graph of them.
package jobtoml

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/lullpool/lull/internal/core/rule"
	"github.com/lullpool/lull/internal/spec/jobfile"
	"github.com/lullpool/lull/internal/tomlfile"
)

// Job is one job of a job.toml.
type Job struct {
	Name     string // in a graph
	Line     int
	Command  []string
	Settings []jobfile.Setting
}

// Document is a job.toml: one job, or a graph of them and what they share.
type Document struct {
	Job
	Jobs  []*Job
	named map[string]*Job
}

// Named returns one of a graph's jobs, or nil.
func (d *Document) Named(name string) *Job {
	if len(d.named) < len(d.Jobs) {
		d.named = map[string]*Job{}
		for _, job := range d.Jobs {
			d.named[job.Name] = job
		}
	}
	return d.named[name]
}

const commandKey = "command"

// graphKeys hold a graph's jobs.
var graphKeys = []string{"jobs", "job"}

// Flags names submit's flags, and says of each whether it takes a list.
type Flags map[string]bool

// Parse reads a job.toml. It checks the keys, and leaves the values to the flags.
func Parse(text string, flags Flags) (*Document, error) {
	if err := tomlfile.CheckSize([]byte(text)); err != nil {
		return nil, err
	}
	if err := toml.Unmarshal([]byte(text), new(map[string]any)); err != nil {
		return nil, explainTOML(text, err)
	}
	r := reader{flags: flags, tables: map[string]*Job{}, line: 1}
	job, table := &r.Job, []string(nil)
	for r.Reset([]byte(text)); r.NextExpression(); {
		var err error
		switch node := r.Expression(); node.Kind {
		case unstable.KeyValue:
			err = r.assign(job, slices.Concat(table, r.key(node)), node.Value())
		case unstable.Table:
			job, table = &r.Job, r.key(node)
			if len(table) > 1 && slices.Contains(graphKeys, table[0]) {
				job, table = r.listed, table[1:]
				if job == nil {
					job, table = r.job(table[0]), table[1:]
				}
			}
		case unstable.ArrayTable:
			if key := r.key(node); len(key) > 1 || !slices.Contains(graphKeys, key[0]) {
				return nil, fmt.Errorf("line %d: there is no [[%s]]; begin each job of a graph with [jobs.NAME]", r.line, strings.Join(key, "."))
			}
			r.listed = &Job{Line: r.line}
			job, table, r.Jobs = r.listed, nil, append(r.Jobs, r.listed)
		}
		if err != nil {
			return nil, err
		}
	}
	return &r.Document, cmp.Or(r.Error(), r.nameJobs())
}

func explainTOML(text string, err error) error {
	bad, ok := errors.AsType[*toml.DecodeError](err)
	why := strings.TrimPrefix(err.Error(), "toml: ")
	if !ok {
		return errors.New(why)
	}
	line, _ := bad.Position()
	why = tomlfile.Explain(text, line, why)
	return fmt.Errorf("line %d: %s", line, why)
}

// reader walks the syntax, since decoding would lose the lines and the order.
type reader struct {
	unstable.Parser
	Document
	flags  Flags
	tables map[string]*Job // each [jobs.NAME]
	listed *Job            // the latest [[jobs]]
	line   int             // of the latest key,
	offset int             // which begins here
}

func (r *reader) key(node *unstable.Node) (path []string) {
	for parts := node.Key(); parts.Next(); {
		part := parts.Node()
		at := max(int(part.Raw.Offset), r.offset)
		r.line, r.offset = r.line+strings.Count(string(r.Data()[r.offset:at]), "\n"), at
		path = append(path, string(part.Data))
	}
	return path
}

func (r *reader) job(name string) *Job {
	if r.tables[name] == nil {
		r.tables[name] = &Job{Name: name, Line: r.line}
		r.Jobs = append(r.Jobs, r.tables[name])
	}
	return r.tables[name]
}

func (r *reader) assign(job *Job, path []string, value *unstable.Node) error {
	if value.Kind == unstable.InlineTable {
		for pairs := value.Children(); pairs.Next(); {
			if err := r.assign(job, slices.Concat(path, r.key(pairs.Node())), pairs.Node().Value()); err != nil {
				return err
			}
		}
		return nil
	}
	if job == &r.Job && slices.Contains(graphKeys, path[0]) {
		if len(path) < 3 {
			return fmt.Errorf("line %d: %s is in no job; put one job's keys at the top of the file, or begin each job of a graph with [jobs.NAME]", r.line, path[len(path)-1])
		}
		job, path = r.job(path[1]), path[2:]
	}
	s := jobfile.Setting{Flag: strings.ReplaceAll(path[0], "_", "-"), Line: r.line, As: path[0]}
	list, known := r.flags[s.Flag]
	values, err := texts(value)
	switch pairs := s.Flag == "env" || s.Flag == "fact"; {
	case !known && s.Flag != commandKey:
		return fmt.Errorf("line %d: there is no key %q; %s", r.line, path[0], r.flags.suggest(s.Flag, len(path) > 1))
	case err != nil:
		return s.Fault(err)
	case len(path) == 2 && pairs && path[1] == commandKey:
		return fmt.Errorf("line %d: command is in the table %s, as is all that follows [%[2]s]; move it above that line", r.line, path[0])
	case len(path) == 2 && pairs && value.Kind != unstable.Array:
		values[0] = path[1] + "=" + values[0]
	case len(path) > 1:
		return s.Fault(errors.New("give it a value, not a table"))
	case s.Flag == commandKey && strings.TrimSpace(strings.Join(values, "")) == "":
		return s.Fault(errors.New("it is empty; give a program and its arguments, or a shell line"))
	case s.Flag == commandKey && value.Kind == unstable.Array:
		job.Command = values
		return nil
	case s.Flag == commandKey:
		s.Flag = "shell"
	case s.Flag == "array" || s.Flag == "speedup":
		values = []string{strings.Join(values, ",")}
	case value.Kind == unstable.Array && !list:
		return s.Fault(errors.New("give one value, not a list"))
	}
	if len(job.Settings)+len(values) > jobfile.MaxValues {
		return s.Fault(jobfile.ErrValues)
	}
	for _, s.Value = range values {
		job.Settings = append(job.Settings, s)
	}
	return nil
}

func (f Flags) suggest(key string, table bool) string {
	switch key { // what other tools call them
	case "cmd", "run", "exec":
		return `did you mean "command"?`
	case "script":
		return `did you mean "command", or "file" for a Slurm script?`
	case "args", "arguments":
		return `put them in the command, as in command = ["program", "argument"]`
	case "depends-on", "depends", "dependencies", "deps":
		return `did you mean "after"?`
	case "workdir", "cwd", "dir":
		return `did you mean "chdir"?`
	case "input", "inputs":
		return `did you mean "in"?`
	case "output", "outputs":
		return "did you mean \"out\"? That names files to bring back; `lull logs` has what the job prints"
	case "resources":
		return "put cpus, memory, gpus and time beside the command, in no table of their own"
	}
	keys := append([]string{commandKey}, graphKeys...)
	for name := range f {
		keys = append(keys, name)
	}
	if near := rule.Nearest(key, keys); near != "" {
		return fmt.Sprintf("did you mean %q?", near)
	} else if table {
		return "begin each job of a graph with [jobs.NAME]"
	}
	return "the keys are command and the flags of submit"
}

// texts returns a value, or each of a list, as it would be typed after a flag.
func texts(value *unstable.Node) (all []string, err error) {
	switch value.Kind {
	case unstable.Integer, unstable.Float:
		return []string{strings.ReplaceAll(string(value.Data), "_", "")}, nil
	case unstable.Array:
		for items := value.Children(); items.Next(); {
			if kind := items.Node().Kind; kind == unstable.Array || kind == unstable.InlineTable {
				return nil, errors.New("its list may hold only text and numbers")
			}
			one, _ := texts(items.Node()) // only a list can be wrong
			all = append(all, one...)
		}
		return all, nil
	}
	return []string{string(value.Data)}, nil
}

// nameJobs gives each [[jobs]] its name key as a name.
func (d *Document) nameJobs() error {
	seen := map[string]bool{}
	for _, job := range d.Jobs {
		if i := slices.IndexFunc(job.Settings, func(s jobfile.Setting) bool { return s.Flag == "name" }); job.Name == "" && i >= 0 {
			job.Name = job.Settings[i].Value
		}
		if job.Name == "" || seen[job.Name] {
			return fmt.Errorf("line %d: give this job a name that no other has", job.Line)
		}
		seen[job.Name] = true
	}
	return nil
}
