package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/spec"
	"github.com/lullpool/lull/internal/spec/condor"
	"github.com/lullpool/lull/internal/spec/jobfile"
	"github.com/lullpool/lull/internal/spec/jobtoml"
	"github.com/lullpool/lull/internal/spec/slurm"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// condorKind says which of HTCondor's files this is, if any. Its text counts first, as Slurm scripts are called .sub too.
func condorKind(path, text string) condor.Kind {
	if filepath.Ext(path) == ".toml" {
		return condor.Neither
	} else if kind := condor.KindOf(text); kind != condor.Neither || slurm.Is(text) {
		return kind
	}
	return condor.KindByName(path)
}

func parseCondor(text string, from source, again *condor.Task) (*condor.File, error) {
	o, path := condor.Options{Args: from.args, Now: time.Now(), Again: again}, cmp.Or(from.path, "-")
	kind := condorKind(path, text)
	for _, s := range from.flags {
		switch o.Waits = o.Waits || s.Waits(); s.Flag {
		case "chdir":
			o.Dir = s.Value
		case "array", "each-line", "each-file":
			return nil, s.Fault(errors.New("the queue statement says what the tasks are; to vary it, write queue $(n) and give n=10 after the flags"))
		case "shell", "nodes", "tasks-per-node", "elastic", "mpi":
			return nil, s.Fault(errors.New("the file's executable is the command, and runs on one host; leave this out"))
		}
	}
	var err error
	if o.Dir != "" && from.path != "" {
		path, err = filepath.Abs(path)
	}
	if err == nil {
		o.Dir, err = filepath.Abs(o.Dir)
	}
	if err != nil {
		return nil, fmt.Errorf("find the working directory: %w; cd to one that exists", err)
	}
	return condor.Parse(kind, path, text, o)
}

// describeCondor describes the jobs of a submit file or a DAG.
func (j *jobSet) describeCondor(text string, args []string) error {
	from := j.source(args)
	isDAG := condorKind(j.flags.file, text) == condor.DAG
	if isDAG && j.flags.Name != "" {
		return errors.New("it is a DAG, whose jobs have the names of its nodes; give no --name")
	}
	file, err := parseCondor(text, from, nil)
	if err != nil {
		return err
	}
	j.graph, j.condor = isDAG || len(file.Jobs) > 1, file
	graph, jobs := &jobtoml.Document{}, map[string]*condor.Job{}
	for _, job := range file.Jobs {
		graph.Jobs, jobs[job.Name] = append(graph.Jobs, &jobtoml.Job{Name: job.Name, Settings: job.Settings}), job
	}
	err = j.describeGraph(graph, func(name string, edges []jobfile.Setting) (*submitFlags, error) {
		from.job = name
		return describeCondorJob(jobs[name], from, edges, nil)
	})
	for _, line := range file.Warnings {
		if err == nil {
			j.jobs[0].warnings = append(j.jobs[0].warnings, j.flags.file+": "+line)
		}
	}
	return err
}

// describeCondorJob describes one of them. again is its last request, in a retry.
func describeCondorJob(job *condor.Job, from source, edges []jobfile.Setting, again *pb.BatchRequest) (*submitFlags, error) {
	own := slices.DeleteFunc(slices.Clone(job.Settings), jobfile.Setting.Refers)
	if !slices.ContainsFunc(own, func(s jobfile.Setting) bool { return s.Flag == "name" }) {
		own = append(own, jobfile.Setting{Flag: "name", Value: wire.Text(fmt.Sprintf("%.200s", job.Name)), As: "its name"})
	}
	s, err := apply(slices.Concat(jobfile.Override(own, from.flags), dagFacts(job, from.path), edges))
	if err != nil {
		return nil, err
	}
	s.ID, s.Items, s.forgiven = model.JobID(strconv.Itoa(job.ID)), job.Items, job.Forgiven
	s.Condor = &spec.Condor{Shared: job.Shared, Title: job.Command, Sample: []string{"/bin/sh", "-c", job.Programs}, Named: job.Named}
	// As in HTCondor, a job has only the variables that it asks for.
	s.Environ = slices.DeleteFunc(os.Environ(), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return !condor.Passes(job.Getenv, name) && !slices.Contains(s.Env, name) && !slices.Contains([]string{"HOME", "USER", "LOGNAME"}, name)
	})
	if s.typed.source, s.typed.condor = from, true; again != nil {
		s.repeat(again)
	}
	if err := s.describe(job.Command[:1]); err != nil {
		return nil, err
	}
	s.described.Job.Batch.Finally = job.Closing
	return s, nil
}

// condorAgain describes a job for a retry. Unless same is set, its file is read again.
func condorAgain(t typed, old *pb.BatchRequest, settings []jobfile.Setting, same bool) (*submitFlags, error) {
	shared := string(old.GetRequest().GetCommand().GetCondor())
	was, err := condor.ParseTask(shared)
	if err != nil {
		return nil, err
	}
	var unused []string
	if !same && t.source.path != "" {
		var s *submitFlags
		if s, unused, err = readCondorAgain(t, old, was); s != nil || err != nil {
			return s, err
		}
	}
	s, err := apply(settings)
	if err != nil {
		return nil, err
	}
	s.unused = unused
	s.Condor = &spec.Condor{Shared: shared, Sample: wire.Strings(old.GetSample()), Named: wire.Strings(old.GetNamed())}
	s.typed.source, s.typed.condor = t.source, true
	s.repeat(old)
	if err := s.describe(t.args); err != nil {
		return nil, err
	}
	s.described.Job.Batch.Title = old.GetBatch().GetTitle()
	return s, nil
}

// readCondorAgain returns nil if the file is as it was but now gives other tasks, as when its pattern matches more files. The job then keeps its own,
// and has no use for the lists that it names.
func readCondorAgain(t typed, old *pb.BatchRequest, was *condor.Task) (s *submitFlags, unused []string, err error) {
	text, err := readJobFile(t.source.path)
	if err != nil {
		return nil, nil, fmt.Errorf("%s can't be read; put it back, or add --same", t.source.path)
	}
	file, err := parseCondor(text, t.source, was)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", t.source.path, err)
	}
	i := slices.IndexFunc(file.Jobs, func(job *condor.Job) bool { return job.Name == t.source.job })
	if i < 0 {
		return nil, nil, fmt.Errorf("%s no longer has this job; submit it again, or add --same", t.source.path)
	}
	job := file.Jobs[i]
	switch now, err := condor.ParseTask(job.Shared); {
	case err != nil:
		return nil, nil, err
	case now.ListDigest != was.ListDigest && now.TextDigest == was.TextDigest:
		notice("%s now queues other jobs, but a job keeps its tasks; submit it again for the new list", wire.Text(t.source.path))
		return nil, file.Sources, nil
	case now.ListDigest != was.ListDigest:
		return nil, nil, fmt.Errorf("%s: a retry can't change what differs from task to task; submit it again, or add --same", t.source.path)
	}
	// It keeps the jobs that it waits for, and the logs that it adds to.
	stays := func(s jobfile.Setting) bool { return s.Refers() || s.Flag == "append" }
	job.Settings = slices.DeleteFunc(job.Settings, stays)
	kept := slices.DeleteFunc(slices.Clone(t.flags), func(s jobfile.Setting) bool { return !stays(s) || slices.Contains(t.source.flags, s) })
	s, err = describeCondorJob(job, t.source, kept, old)
	return s, nil, err
}
