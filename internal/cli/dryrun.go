package cli

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire"
)

// draft is `lull submit --dry-run`. It has no ID and no inherited variable, so the same job prints the same.
type draft struct {
	Name      string    `json:"name"`
	Command   []string  `json:"command"`
	Dir       string    `json:"dir"`
	Tasks     uint32    `json:"tasks"`
	Array     string    `json:"array"`
	EachLine  string    `json:"each_line,omitempty"`
	EachFile  []string  `json:"each_file,omitempty"`
	Limit     uint32    `json:"limit"`
	CPUs      cpuCount  `json:"cpus"`
	Memory    int64     `json:"memory"` // bytes
	GPUs      int       `json:"gpus"`
	Time      float64   `json:"time"` // seconds
	Nodes     int       `json:"nodes"`
	Ranks     int       `json:"tasks_per_node,omitempty"`
	Elastic   string    `json:"elastic,omitempty"`
	Serial    float64   `json:"serial_share,omitempty"`
	Speeds    []float64 `json:"speeds,omitempty"`
	MPI       string    `json:"mpi,omitempty"`
	Exclusive bool      `json:"exclusive,omitempty"`
	After     []string  `json:"after"`
	AfterAny  []string  `json:"after_any,omitempty"`

	Retries          uint32    `json:"retries,omitempty"`
	MaxFailures      uint32    `json:"max_failures,omitempty"`
	Priority         int32     `json:"priority,omitempty"`
	Once             bool      `json:"once,omitempty"`
	Hold             bool      `json:"hold,omitempty"`
	Begin            time.Time `json:"begin,omitzero"`
	Wait             bool      `json:"wait,omitempty"`
	Finally          string    `json:"finally,omitempty"`
	Home             string    `json:"home,omitempty"`
	Checkpoint       string    `json:"checkpoint,omitempty"`
	CheckpointSignal string    `json:"checkpoint_signal,omitempty"`
	CheckpointEvery  float64   `json:"checkpoint_every,omitempty"`
	NoMigrate        bool      `json:"no_migrate,omitempty"`

	On           []string          `json:"on,omitempty"`
	NotOn        []string          `json:"not_on,omitempty"`
	Require      string            `json:"require,omitempty"`
	Rank         string            `json:"rank,omitempty"`
	Mapper       string            `json:"mapper,omitempty"`
	Class        string            `json:"class,omitempty"`
	Facts        map[string]string `json:"fact,omitempty"`
	Clusters     []string          `json:"cluster,omitempty"`
	NotClusters  []string          `json:"not_cluster,omitempty"`
	Peers        []string          `json:"peers,omitempty"`
	TogetherWith []string          `json:"together_with,omitempty"`
	ApartFrom    []string          `json:"apart_from,omitempty"`
	Overflow     bool              `json:"overflow,omitempty"`

	In      []string `json:"in,omitempty"`
	Out     []string `json:"out,omitempty"`
	Append  []string `json:"append,omitempty"`
	Mounts  []string `json:"mount,omitempty"`
	Caches  []string `json:"cache,omitempty"`
	Needs   []string `json:"needs,omitempty"`
	Env     []string `json:"env,omitempty"`
	System  string   `json:"system,omitempty"`
	Image   string   `json:"image,omitempty"`
	Live    bool     `json:"live,omitempty"`
	Only    bool     `json:"only,omitempty"`
	Offline bool     `json:"offline,omitempty"`

	Slurm    *slurmDraft   `json:"slurm,omitempty"`
	Condor   []condorDraft `json:"condor,omitempty"`
	Warnings []string      `json:"warnings"`
}

type slurmDraft struct {
	Tasks       int    `json:"ntasks"`
	CPUsPerTask int    `json:"cpus_per_task"`
	Output      string `json:"output"`
	Error       string `json:"error"`
	Input       string `json:"input,omitempty"`
	Append      bool   `json:"append,omitempty"`
	ExportAll   bool   `json:"export_all"`
	Signal      string `json:"signal,omitempty"`
	Dependency  string `json:"dependency,omitempty"` // beside after and after_any

	LeastCPUs int  `json:"least_cpus,omitempty"` // where it gets all
	AllGPUs   bool `json:"all_gpus,omitempty"`
}

type cpuCount int

func (n cpuCount) MarshalJSON() ([]byte, error) {
	if n == model.AllCPUs {
		return []byte(`"all"`), nil
	}
	return fmt.Append(nil, max(int(n), 1)), nil
}

func (j *jobSet) print() error {
	names := map[string]string{}
	for _, s := range j.jobs {
		names[s.id()] = s.Name
	}
	drafts := wire.Each(j.written, func(s *submitFlags) draft { return s.draft(names) })
	if j.graph {
		return printJSON(drafts)
	}
	return printJSON(drafts[0])
}

// draft calls the other jobs of a graph by their names.
func (s *submitFlags) draft(names map[string]string) draft {
	named := func(ids []string) []string {
		return append([]string{}, wire.Each(ids, func(id string) string { return cmp.Or(names[id], id) })...)
	}
	r, t, b := s.described.Job.GetRequest(), &s.Job, s.described.Job.GetBatch()
	d := draft{
		Name: b.GetName(), Command: wire.Strings(r.GetCommand().GetArgv()), Dir: string(r.GetDir()), Tasks: b.GetTasks(),
		Array: strings.Join(wire.Each(t.Array, spellRange), ","), EachLine: t.EachLine, EachFile: s.globs, Limit: b.GetLimit(),
		CPUs: cpuCount(t.Needs.CPUs), Memory: int64(t.Needs.Memory), GPUs: t.Needs.GPUs, Time: t.Time.Seconds(),
		Nodes: max(t.Nodes, t.Elastic.Min, 1), Ranks: t.TasksPerNode, Serial: t.Elastic.Speedup.Serial, Speeds: t.Elastic.Speedup.Table, MPI: t.MPI, Exclusive: t.Needs.Exclusive,
		After: named(t.After), AfterAny: named(t.AfterAny),
		Retries: b.GetRetries(), MaxFailures: b.GetMaxFailures(), Priority: t.Priority, Once: t.Once, Hold: b.GetHold(), Begin: t.Begin, Wait: s.wait, Finally: t.Finally, Home: t.Home,
		Checkpoint: t.Checkpoint.Path, CheckpointSignal: t.Checkpoint.Signal, CheckpointEvery: t.Checkpoint.Every.Seconds(), NoMigrate: b.GetPinned(),
		On: t.Needs.On, NotOn: t.Needs.NotOn, Require: t.Steering.Require, Rank: t.Steering.Rank, Mapper: t.Steering.Mapper, Class: t.Class, Facts: t.Facts,
		Clusters: t.Steering.Clusters, NotClusters: t.Steering.NotClusters, Peers: t.Steering.Peers, Overflow: t.Needs.Overflow,
		TogetherWith: named(wire.FromIDs(t.Steering.With)), ApartFrom: named(wire.FromIDs(t.Needs.Apart)),
		In: t.In, Out: t.Out, Append: t.Append, Mounts: wire.Each(t.Mounts, spellMount), Caches: t.Caches, Needs: t.HostPaths, Env: t.Env, Only: t.Only, Offline: t.Offline,
		System: t.System, Image: t.Image, Live: t.Live,
		Warnings: append([]string{}, s.warnings...),
	}
	if t.Elastic.Max > 0 {
		d.Elastic = fmt.Sprintf("%d-%d", t.Elastic.Min, t.Elastic.Max)
	}
	if t.Condor != nil {
		d.Condor = s.condorDrafts()
	}
	if sc := t.Script; sc != nil {
		d.MPI, d.Slurm = "", &slurmDraft{
			Tasks: sc.Tasks, CPUsPerTask: sc.CPUsPerTask, Output: sc.Stdout, Error: cmp.Or(sc.Stderr, sc.Stdout), Input: sc.Stdin, Append: sc.Append,
			ExportAll: !sc.Export.Only, Signal: spellWarning(sc.Warning), Dependency: sc.Dependency.String(),
		}
		if sc.Whole {
			d.CPUs, d.Slurm.LeastCPUs, d.Slurm.AllGPUs = model.AllCPUs, max(t.Needs.CPUs, 1), true
		}
	}
	return d
}

func spellWarning(w model.Warning) (text string) {
	if w.Signal == "" {
		return ""
	} else if w.Script {
		text = "B:"
	}
	return fmt.Sprintf("%s%s@%.0f", text, w.Signal, w.Before.Seconds())
}

func spellRange(r model.Range) string {
	text := fmt.Sprintf("%0*d", r.Width, r.First)
	if r.Count > 1 {
		text += fmt.Sprintf("-%0*d", r.Width, r.First+r.Step*int64(r.Count-1))
	}
	if r.Count > 1 && r.Step > 1 {
		text += fmt.Sprint(":", r.Step)
	}
	return text
}

func spellMount(m model.Mount) string {
	if m.Writable {
		return m.Path + ":rw"
	}
	return m.Path
}
