package spec

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/spec/slurm"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Script is a Slurm script, whose job's Command is its interpreter, its path and its arguments.
type Script struct {
	*slurm.Script
	slurm.Allocation
	Path, SubmitDir string
}

// NewScriptID returns a job ID of digits, since scripts do sums with theirs, and seed generators of 32 bits.
func NewScriptID() model.JobID { return model.JobID(strconv.FormatInt(1e9+rand.Int64N(3e9), 10)) }

// IsScriptID reports whether an ID is of the kind that NewScriptID makes.
func IsScriptID(id string) bool { return len(id) == 10 && strings.Trim(id, "0123456789") == "" }

// attachScript makes a request for a script's interpreter into one for the script.
func (j *Job) attachScript(s *Submission) {
	job, id := s.Job, s.ID()
	sc, r := j.Script, job.GetRequest()
	named := map[string]bool{}
	for _, word := range j.Env {
		name, _, _ := strings.Cut(word, "=")
		named[name] = true
	}
	// If the job is submitted from inside another, that one's variables would mislead.
	env := slices.DeleteFunc(wire.Strings(r.GetCommand().GetEnv()), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return !named[name] && (!sc.Export.Passes(name) || strings.HasPrefix(name, "SLURM") || strings.HasPrefix(name, "SRUN_"))
	})
	env = slices.Concat(j.inImage(slices.Concat(env, sc.Env)), j.slurmVariables(id))
	r.Command.Env = wire.Raw(env)

	b := job.GetBatch()
	b.Either, b.Singleton = sc.Dependency.Either, sc.Dependency.Singleton
	for _, c := range sc.Dependency.Conditions {
		b.Conditions = append(b.Conditions, &pb.Condition{Ancestor: uint32(len(b.After)), On: uint32(c.On), Index: c.Index})
		b.After, b.AfterAny = append(b.After, c.Job), b.AfterAny+1
	}

	many := j.hasItems()
	if sc.Stdout == "" && many {
		sc.Stdout = "slurm-%A_%a.out"
	}
	sc.Stdout = cmp.Or(sc.Stdout, "slurm-%j.out")
	word := len(sc.Interpreter)
	r.Command.Script = wire.FromScript(&model.Script{
		Text: sc.Text, Word: word, Stdin: sc.Stdin, Stdout: sc.Stdout, Stderr: sc.Stderr, Append: sc.Append, Tasks: sc.Tasks, CPUs: sc.CPUsPerTask, Warning: sc.Warning,
	})
	argv := wire.Strings(r.GetCommand().GetArgv())
	job.Batch.Title = cmp.Or(wire.Text(sc.Wraps), titleOf(argv[word:]))
	if sc.IsShell() { // its files are chosen as a shell line's are
		shell := strings.Fields(strings.Join(sc.Interpreter, " "))
		shell = slices.DeleteFunc(shell, func(word string) bool { return strings.HasPrefix(word, "-") })
		job.Sample = wire.Raw(slices.Concat(shell, []string{"-c", sc.Text, model.ScriptFile}, argv[word+1:]))
	}

	symbols := slurm.SymbolsOf((&model.Command{Env: env}).Getenv)
	symbols['j'], symbols['J'], symbols['A'] = id, id, id
	if many {
		symbols['j'], symbols['J'], symbols['a'], symbols['b'] = "", "", "", ""
	}
	sc.routeStreams(job, symbols, many)
	sc.Inspect(func(path string, whole bool) bool { return willBeThere(r, path, whole) })
	for _, line := range sc.Warnings {
		s.Warnings = append(s.Warnings, sc.Path+": "+line)
	}
}

// slurmVariables are those that are known before a host is.
func (j *Job) slurmVariables(id string) []string {
	host, _ := os.Hostname() // it may be empty
	name := os.Getenv("USER")
	if u, err := user.Current(); err == nil {
		name = u.Username
	}
	env := []string{"SLURM_JOB_NAME=" + j.Name, "SLURM_SUBMIT_DIR=" + j.Script.SubmitDir, "SLURM_SUBMIT_HOST=" + host, "SLURM_JOB_USER=" + name, "SLURM_CLUSTER_NAME=lull"}
	if j.Script.Append { // for its steps
		env = append(env, "SLURM_OPEN_MODE=a")
	}
	if !j.hasItems() {
		return env
	}
	count, step := j.Tasks(), int64(1)
	first, _ := j.Array.At(0)
	last, _ := j.Array.At(count - 1)
	if len(j.Array) == 1 {
		step = j.Array[0].Step
	}
	return append(env, "SLURM_ARRAY_JOB_ID="+id, fmt.Sprint("SLURM_ARRAY_TASK_COUNT=", count),
		fmt.Sprint("SLURM_ARRAY_TASK_MIN=", first), fmt.Sprint("SLURM_ARRAY_TASK_MAX=", last), fmt.Sprint("SLURM_ARRAY_TASK_STEP=", step))
}

// routeStreams ships a script's input file, and has its output files come back wherever they are.
func (sc *Script) routeStreams(job *pb.BatchRequest, symbols slurm.Symbols, many bool) {
	r := job.GetRequest()
	dir := string(r.GetDir())
	for i, pattern := range []string{sc.Stdin, sc.Stdout, sc.Stderr} {
		name, whole := symbols.Expand(pattern)
		if !whole {
			name, _ = filepath.Split(name)
		}
		name = absolute(dir, name)
		switch {
		case pattern == "" || name == dir || model.Within(name, "/dev") || mounted(r, name):
		case i == 0:
			job.Named = append(job.Named, []byte(name))
		case whole && many && sc.Append:
			job.Append = append(job.Append, []byte(name))
			fallthrough
		case whole || !model.Within(name, dir):
			r.Out = append(r.Out, []byte(name))
		}
	}
}

func mounted(r *pb.Request, path string) bool {
	return slices.ContainsFunc(wire.Mounts(r.GetMounts()), func(m model.Mount) bool { return model.Within(path, m.Path) })
}

// willBeThere reports whether a task will find an absolute path, or may be about to make it.
// Unless it is whole, path is only the directory of one.
func willBeThere(r *pb.Request, path string, whole bool) bool {
	dir := string(r.GetDir())
	places := slices.Concat([]string{dir, "/dev", "/proc", "/sys"}, wire.Strings(slices.Concat(r.GetIn(), r.GetOut(), r.GetCaches(), r.GetHostPaths())))
	if mounted(r, path) || slices.ContainsFunc(places, func(place string) bool {
		return model.Within(path, absolute(dir, place))
	}) {
		return true
	}
	if _, err := os.Stat(path); err == nil {
		return true
	}
	above := filepath.Dir(path)
	_, err := os.Stat(above)
	return err == nil && above != "/" && !model.InSystemDir(above) && (whole || above == "/tmp" || above == "/var/tmp")
}
