package study

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lullpool/lull/internal/core/manager"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/place"
	"github.com/lullpool/lull/internal/settings"
	"github.com/lullpool/lull/internal/tomlfile"
)

// The limits of a scenario.
const (
	maxNodes, maxMembers = 100_000, 1000
	maxRuns, maxPolicies = 1000, 100
	maxDuration          = 30 * 24 * time.Hour
	maxJobs, maxTasks    = 2_000_000, 20_000_000 // expected in one run
	maxFile              = model.MiB
)

// Scenario is a pool, its work, and the policies to compare. A zero field means the default.
type Scenario struct {
	Title    string
	Duration settings.Duration
	Warmup   settings.Duration
	Runs     int
	Network  Network
	Owner    map[string]Habit
	Cluster  []Cluster
	Workload []Workload
	Policy   []Policy

	hurried bool // work arrives faster during the warm-up, so that even a short one fills the pool
}

// Network is the [network] table.
type Network struct {
	Loss         float64
	Delay        settings.Duration
	MessageCPU   settings.Duration `toml:"message_cpu"`
	MessageBytes settings.Count    `toml:"message_bytes"`
}

// Habit is a synthetic owner, who comes and goes at random.
type Habit struct {
	Present, Away settings.Duration // on average
	Cores         float64           // that they use while there
}

// Cluster is one, or with Copies that many below Path.
type Cluster struct {
	Path   settings.Cluster
	Copies int
	Hosts  []Hosts
}

// Hosts is some that are alike.
type Hosts struct {
	Count int
	CPUs  settings.CPUs
	Power float64
	Owner string
	Lending
}

// Lending is the part of [lend] that is simulated.
type Lending struct {
	Lend            settings.Mode
	Accept          settings.Condition
	Priority        settings.Number
	IdleAfter       settings.Duration     `toml:"idle_after"`
	EvictAfter      settings.Duration     `toml:"evict_after"`
	OverheadCPU     settings.CPUBound     `toml:"overhead_cpu"`
	OverheadNetwork settings.NetworkBound `toml:"overhead_network"`
}

// Workload is a stream of jobs, which arrive at random at the nodes of some clusters.
type Workload struct {
	From       settings.Cluster
	Load       float64           // the share of those clusters' power that it asks for
	Every      settings.Duration // or the mean time between its jobs
	Tasks      int
	Length     settings.Duration // of a task at power 100, on average
	Fixed      bool              // all have that length
	CPUs       settings.CPUs
	Nodes      int // makes each job a gang
	Attached   bool
	Checkpoint settings.Duration // how often
}

// Policy is one row of the comparison. What it sets of Lending replaces every host's own.
type Policy struct {
	Name      string
	Mapper    string
	Send      settings.Send
	Mode      manager.Mode
	Threshold float64
	Lending
}

func readScenario(path string) (*Scenario, error) {
	if strings.HasSuffix(strings.TrimSuffix(path, ".gz"), ".swf") {
		return nil, fmt.Errorf("%s is a trace, not a scenario; run `lull sim replay` on it", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("%w; docs/simulator.md shows how to write a scenario", err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, int64(maxFile)+1))
	if err != nil {
		return nil, err
	} else if len(data) > int(maxFile) {
		return nil, fmt.Errorf("%s is larger than %s, so it is hardly a scenario", path, maxFile)
	}
	s, err := tomlfile.Decode[Scenario](data, "docs/reference/simulator.md", func(key []string) string {
		return fmt.Sprintf("a scenario has no %q; docs/reference/simulator.md lists its keys", strings.Join(key, "."))
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return &s, nil
}

// within also refuses NaN.
func within(what string, value, least, most float64) error {
	if value >= least && value <= most {
		return nil
	}
	return fmt.Errorf("%s is %g; give one from %s to %s", what, value, strconv.FormatFloat(least, 'f', -1, 64), strconv.FormatFloat(most, 'f', -1, 64))
}

func (s *Scenario) duration() time.Duration { return s.Duration.Or(time.Hour) }

// complete fills in the defaults, and refuses what can't be run.
func (s *Scenario) complete() error {
	if len(s.Policy) == 0 {
		s.Policy = []Policy{{Name: "default"}}
	}
	s.Runs, s.Warmup.Value = cmp.Or(s.Runs, 5), s.Warmup.Or(s.duration()/10)
	errs := []error{
		within("runs", float64(s.Runs), 1, maxRuns), within("the number of policies", float64(len(s.Policy)), 1, maxPolicies),
		within("loss", s.Network.Loss, 0, 0.9), within("duration, in seconds,", s.duration().Seconds(), 1, maxDuration.Seconds()),
		within("warmup, in seconds,", s.Warmup.Value.Seconds(), 0, maxDuration.Seconds()), s.completeClusters(),
	}
	for i := range s.Policy {
		p := &s.Policy[i]
		p.Name, p.Mapper, p.Mode = cmp.Or(p.Name, p.Mapper, fmt.Sprint("policy ", i+1)), cmp.Or(p.Mapper, place.Default), cmp.Or(p.Mode, manager.Publish)
		if !slices.Contains([]manager.Mode{manager.Publish, manager.ToManager, manager.Poll}, p.Mode) {
			errs = append(errs, fmt.Errorf("%q is not a mode; choose publish, manager or poll", p.Mode))
		}
		if !slices.Contains(place.Names, p.Mapper) {
			errs = append(errs, fmt.Errorf("%q is not a built-in mapper; choose from %s", p.Mapper, strings.Join(place.Names, ", ")))
		}
		if slices.ContainsFunc(s.Policy[:i], func(other Policy) bool { return other.Name == p.Name }) {
			errs = append(errs, fmt.Errorf("two policies are named %q; give each its own name", p.Name))
		}
		errs = append(errs, within("threshold", p.Threshold, 0, 1))
	}
	if err := cmp.Or(errs...); err != nil {
		return err
	}
	return s.completeWorkloads()
}

func (s *Scenario) completeClusters() error {
	nodes, paths := 0, map[string]bool{}
	for i := range s.Cluster {
		c := &s.Cluster[i]
		if c.Path.Value = cmp.Or(c.Path.Value, "/"); paths[c.Path.Value] {
			return fmt.Errorf("two clusters have the path %s; give each its own", c.Path.Value)
		}
		members := 0
		paths[c.Path.Value] = true
		for k := range c.Hosts {
			h := &c.Hosts[k]
			h.Count, h.CPUs.Value, h.Power = cmp.Or(h.Count, 1), cmp.Or(h.CPUs.Value, 4), cmp.Or(h.Power, 100)
			habit, known := s.Owner[h.Owner]
			if h.Owner != "" && !known {
				return fmt.Errorf("there is no [owner.%s]; add one with present, away and cores", h.Owner)
			} else if known && min(habit.Present.Value, habit.Away.Value) < time.Second {
				return fmt.Errorf(`[owner.%s] needs present and away of a second or more, as in present = "30m"`, h.Owner)
			}
			if err := cmp.Or(within("count", float64(h.Count), 1, maxMembers), within("power", h.Power, 1, 1e5),
				within("cpus", float64(h.CPUs.Value), 1, 1024), within("cores", habit.Cores, 0, 1024)); err != nil {
				return err
			}
			members += h.Count
		}
		if err := cmp.Or(within("the number of hosts in "+c.Path.Value, float64(members), 1, maxMembers), within("copies", float64(c.Copies), 0, manager.MaxClusters)); err != nil {
			return err
		}
		nodes += members * max(c.Copies, 1)
	}
	if nodes == 0 {
		return errors.New("it has no hosts; add a [[cluster]] with [[cluster.hosts]], as in docs/simulator.md")
	}
	return within("the number of nodes", float64(nodes), 1, maxNodes)
}

func (s *Scenario) completeWorkloads() error {
	if len(s.Workload) == 0 {
		return errors.New("it has no work; add a [[workload]], as in docs/simulator.md")
	}
	var jobs, tasks float64
	for i := range s.Workload {
		w := &s.Workload[i]
		w.From.Value, w.Tasks, w.CPUs.Value, w.Length.Value = cmp.Or(w.From.Value, "/"), cmp.Or(w.Tasks, w.Nodes, 1), cmp.Or(w.CPUs.Value, 1), w.Length.Or(time.Minute)
		power := s.power(w.From.Value)
		switch {
		case power == 0:
			return fmt.Errorf("no host is in %s, where a workload is from; name the path of a [[cluster]]", w.From.Value)
		case (w.Load == 0) == (w.Every.Value == 0):
			return errors.New(`a workload needs either load, as in load = 0.5, or every, as in every = "10s"`)
		case w.Nodes > 0 && w.Tasks != w.Nodes, w.Attached && w.Nodes == 0 && w.Tasks > 1:
			return errors.New("a workload with nodes, or an attached one, can't have tasks too; take one of them out")
		case w.Checkpoint.Set && w.Checkpoint.Value < time.Second:
			return errors.New(`a workload's checkpoint is more often than each second; give one like "5m"`)
		case !s.fits(w):
			return fmt.Errorf("a workload needs %s of %s, and the pool has fewer; lower its cpus or nodes", model.Count(max(w.Nodes, 1), "host"), model.Count(w.CPUs.Value, "CPU"))
		case w.Checkpoint.Value > 0 && (w.Attached || w.Nodes > 0):
			return errors.New("a workload with nodes, or an attached one, can't have a checkpoint; take one of them out")
		}
		if err := cmp.Or(within("load", w.Load, 0, 10), within("tasks", float64(w.Tasks), 1, 100_000), within("nodes", float64(w.Nodes), 0, manager.MaxHosts),
			within("cpus", float64(w.CPUs.Value), 1, 1024), within("length, in seconds,", w.Length.Value.Seconds(), 0.001, maxDuration.Seconds())); err != nil {
			return err
		}
		if w.Load > 0 {
			w.Every.Value = time.Duration(min(float64(w.Length.Value)*float64(w.Tasks*w.CPUs.Value)*100/(w.Load*power), float64(10*maxDuration)))
		}
		arrivals := float64(s.duration()+s.Warmup.Value) / float64(max(w.Every.Value, 1))
		jobs, tasks = jobs+arrivals, tasks+arrivals*float64(w.Tasks)
	}
	if jobs > maxJobs || tasks > maxTasks {
		return fmt.Errorf("a run would have about %.0f jobs and %.0f tasks, and the limits are %d and %d; shorten it, or lengthen its tasks", jobs, tasks, maxJobs, maxTasks)
	}
	return nil
}

// paths returns those of a cluster's copies.
func (c *Cluster) paths() (paths []string) {
	if c.Copies == 0 {
		return []string{c.Path.Value}
	}
	for i := range c.Copies {
		paths = append(paths, fmt.Sprint(strings.TrimSuffix(c.Path.Value, "/"), "/", i+1))
	}
	return paths
}

// power returns that of all the cores under a path.
func (s *Scenario) power(scope string) (power float64) {
	for _, c := range s.Cluster {
		for _, path := range c.paths() {
			for _, h := range c.Hosts {
				if model.Within(path, scope) {
					power += float64(h.Count*h.CPUs.Value) * h.Power
				}
			}
		}
	}
	return power
}

// fits reports whether the pool has hosts enough for one of a workload's jobs.
func (s *Scenario) fits(w *Workload) bool {
	hosts := 0
	for _, c := range s.Cluster {
		for _, h := range c.Hosts {
			if h.CPUs.Value >= w.CPUs.Value {
				hosts += h.Count * max(c.Copies, 1)
			}
		}
	}
	return hosts >= max(w.Nodes, 1)
}
