package lull

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/spec"
	"github.com/lullpool/lull/internal/spec/jobfile"
	"github.com/lullpool/lull/internal/text"
	"github.com/lullpool/lull/internal/wire"
)

// parse reads a job's fields as the command line reads its flags. Package spec checks how they combine.
func (j *Job) parse() (spec.Job, error) {
	if err := j.checkValues(); err != nil {
		return spec.Job{}, err
	}
	s, err := j.parseNeeds("job")
	if err != nil {
		return s, err
	}
	s.ID, s.Command, s.Time, s.Verbose = spec.NewID(), j.Command, j.Time, j.Verbose
	s.Dir, s.Env, s.In, s.Out, s.Only = j.Dir, j.Env, j.In, j.Out, j.Only
	s.Caches, s.HostPaths, s.Offline = j.Caches, j.Needs, j.Offline
	s.Live = j.Live
	s.Image = j.Image
	s.MPI, s.Elastic.Min, s.Elastic.Max = j.MPI, j.Elastic.Min, j.Elastic.Max
	s.Batch = spec.Batch{
		Name: j.Name, Home: j.Home, Limit: j.Limit, After: j.After, AfterAny: j.AfterAny, Hold: j.Hold, Begin: j.Begin, Finally: j.Finally,
		Retries: j.Retries, MaxFailures: j.MaxFailures, Once: j.Once, NoMigrate: j.NoMigrate, Append: j.Append,
		Checkpoint: model.Checkpointing{Path: j.Checkpoint.Path, Every: j.Checkpoint.Every},
	}
	if j.Shell != "" {
		s.Shell = new(j.Shell)
	}
	if s.Items, err = listOf(j.Items); err != nil {
		return s, err
	}
	if j.System != "" {
		if s.System, err = spec.ParseSystem(j.System); err != nil {
			return s, fmt.Errorf("the job's System is %.70q; %w", j.System, err)
		}
	}
	if j.Array != "" {
		if s.Array, s.ArrayLimit, err = model.ParseArray(j.Array); err != nil {
			return s, fmt.Errorf("the job's Array: %w", err)
		}
	}
	for _, path := range j.Mounts {
		mount, err := model.ParseMount(path)
		if err != nil {
			return s, fmt.Errorf("the job's Mounts: %w", err)
		}
		s.Mounts = append(s.Mounts, mount)
	}
	if j.Elastic.Speedup != "" {
		if s.Elastic.Speedup, err = model.ParseSpeedup(j.Elastic.Speedup); err != nil {
			return s, fmt.Errorf("the job's Elastic.Speedup: %w", err)
		}
	}
	if signal := j.Checkpoint.Signal; signal != 0 {
		if s.Checkpoint.Signal, err = spec.ParseSignal(strconv.Itoa(int(signal))); err != nil {
			return s, fmt.Errorf("the job's Checkpoint: %w", err)
		}
	}
	if s.Umask, err = umask(); err != nil {
		return s, fmt.Errorf("read the umask: %w", err)
	}
	return s, nil
}

// checkValues refuses values that no flag could be given.
func (j *Job) checkValues() error {
	_, badName := spec.ParseName(j.Name)
	switch group := j.Elastic; {
	case (len(j.Command) == 0) == (j.Shell == ""):
		return errors.New("give the job either a Command or a Shell line")
	case j.Array != "" && j.Items != nil:
		return errors.New("give the job only one of Array and Items")
	case j.Items != nil && len(j.Items) == 0:
		return errors.New("the job's Items are empty, so it has no task; leave them nil for a job of one")
	case j.Mapper != nil && j.MapperName != "":
		return errors.New("give the job only one of Mapper and MapperName")
	case j.Name != "" && badName != nil:
		return errors.New("the job's Name must be at most 200 printable characters")
	case slices.ContainsFunc(j.Env, func(v string) bool { _, err := spec.ParseEnv(v); return err != nil }):
		return errors.New("write each of the job's Env as NAME or NAME=VALUE")
	case slices.ContainsFunc(slices.Concat(j.Command, j.Env, []string{j.Shell, j.Finally}), func(word string) bool { return strings.ContainsRune(word, 0) }):
		return errors.New("the job's command or Env has a NUL byte, which no program can be given; put such data in a file")
	case j.Time < 0 || j.Checkpoint.Every < 0:
		return errors.New("the job's Time and Checkpoint.Every can't be negative; 0 is the default")
	case group != Elastic{} && (group.Min < 1 || group.Min > group.Max || group.Max > model.MaxHosts):
		return fmt.Errorf("the job's Elastic is from %d to %d workers; give a Min of at least 1, and a Max from that to %d", group.Min, group.Max, model.MaxHosts)
	case j.MPI != "" && !slices.Contains(model.MPIs, j.MPI):
		return fmt.Errorf("the job's MPI is %.70q; choose auto, openmpi, mpich or manual", j.MPI)
	}
	return cmp.Or(within("job", "Limit", j.Limit, 0, model.MaxTasks), within("job", "Retries", j.Retries, 0, model.MaxRetries),
		within("job", "MaxFailures", j.MaxFailures, 0, model.MaxTasks))
}

// parseNeeds reads the fields that a GrantRequest has too. whose says which of the two it is.
func (j *Job) parseNeeds(whose string) (s spec.Job, err error) {
	words := slices.Concat(j.In, j.Out, j.Caches, j.Needs, j.Append, j.On, j.NotOn, j.Clusters, j.NotClusters, j.Peers, j.Together, j.Apart, j.After, j.AfterAny)
	switch {
	case slices.Contains(words, ""):
		return s, fmt.Errorf("one of the %s's paths, hosts, clusters or jobs is empty; leave it out", whose)
	case j.Memory != 0 && j.Memory < int64(model.MiB):
		return s, fmt.Errorf("the %s's Memory is %d bytes; give at least 1<<20", whose, j.Memory)
	}
	if err := cmp.Or(within(whose, "CPUs", j.CPUs, AllCPUs, model.MaxCPUs), within(whose, "GPUs", j.GPUs, 0, spec.MaxGPUs),
		within(whose, "Priority", j.Priority, math.MinInt32, math.MaxInt32),
		within(whose, "Nodes", j.Nodes, 0, model.MaxHosts), within(whose, "TasksPerNode", j.TasksPerNode, 0, model.MaxRanks)); err != nil {
		return s, err
	}
	s = spec.Job{
		Class: j.Class, Facts: j.Facts, Priority: int32(j.Priority), Nodes: j.Nodes, TasksPerNode: j.TasksPerNode,
		Needs: model.Needs{CPUs: j.CPUs, Memory: model.Bytes(j.Memory), GPUs: j.GPUs, On: j.On, NotOn: j.NotOn, Apart: wire.IDs(j.Apart), Exclusive: j.Exclusive, Overflow: j.Overflow},
		Steering: model.Steering{
			Require: j.Require, Rank: j.Rank, Mapper: wire.Text(j.MapperName), With: wire.IDs(j.Together), Peers: wire.Each(j.Peers, wire.Text),
			Clusters: wire.Each(j.Clusters, spec.ClusterPath), NotClusters: wire.Each(j.NotClusters, spec.ClusterPath),
		},
	}
	if strings.HasSuffix(j.MapperName, ".star") || strings.Contains(j.MapperName, "/") {
		if s.Steering.Script, err = readScript(j.MapperName); err != nil {
			return s, fmt.Errorf("read the mapper: %w", err)
		}
	}
	return s, nil
}

func within(whose, field string, n, least, most int) error {
	if n < least || n > most {
		return fmt.Errorf("the %s's %s is %d; give from %d to %d", whose, field, n, least, most)
	}
	return nil
}

// given lists those of the named fields that the job has, or returns "".
func (j *Job) given(fields ...string) string {
	return strings.Join(slices.DeleteFunc(fields, func(name string) bool {
		field := reflect.ValueOf(j).Elem().FieldByName(name)
		return field.IsZero() || field.Kind() == reflect.Slice && field.Len() == 0
	}), ", ")
}

// inFields words a mistake in terms of a Job's fields, not of flags.
func inFields(err error) error {
	if mistake, ok := errors.AsType[*spec.Mistake](err); ok && mistake.Fields != "" {
		return errors.New(mistake.Fields)
	}
	return err
}

// readScript leaves all checks to the node, so that programs need not link Starlark.
func readScript(name string) (string, error) {
	const enough = 1 << 20 // for the node to refuse it as too long
	f, err := os.Open(name)
	if err != nil {
		return "", err
	}
	defer f.Close()
	return text.ReadUTF8(io.LimitReader(f, enough), 3*enough)
}

func listOf(items []string) (list jobfile.Items, err error) {
	if len(items) > model.MaxTasks {
		return list, errors.New("the job has more than 10 million Items, the limit for one; split it")
	}
	for i, item := range items {
		if len(item) > int(model.MaxItem) || strings.ContainsRune(item, 0) {
			return list, fmt.Errorf("item %d has a NUL byte or is longer than %s; put such data in a file", i, model.MaxItem)
		}
		if err := list.Add([]byte(item)); err != nil {
			return list, fmt.Errorf("the job's Items: %w", err)
		}
	}
	return list, nil
}

// umask avoids the system call, which can't read the mask without changing it for every thread.
func umask() (int, error) {
	status, _ := os.ReadFile("/proc/self/status") // a Mac has none
	_, text, found := strings.Cut(string(status), "\nUmask:")
	if !found {
		said, err := exec.Command("/bin/sh", "-c", "umask").Output()
		if err != nil {
			return 0, err
		}
		text = string(said)
	}
	var mask int
	_, err := fmt.Sscanf(text, "%o", &mask)
	return mask, err
}
