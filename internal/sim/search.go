package sim

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/home"
	"github.com/lullpool/lull/internal/core/manager"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/place"
	"github.com/lullpool/lull/internal/core/policy"
)

// storm is how long Search injects faults.
const storm = 2 * time.Minute

// Search makes up a pool, a workload and a storm of faults from a seed, and
// returns the first broken promise. When the storm is over, all work must end
// and no claim may be left.
func Search(seed uint64, sabotage Sabotage, trace func(line string)) error {
	w := New(seed)
	w.Sabotage, w.Trace = sabotage, trace
	w.Network = Network{Loss: 0.2 * w.random.Float64(), Repeat: 0.1 * w.random.Float64(), Delay: w.upTo(200 * time.Millisecond)}
	if w.chance(0.5) {
		w.Network.Straggle = 0.05 * w.random.Float64()
	}
	clusters := []string{"/uni/cs", "/uni/bio", "/city"}[:max(w.random.IntN(4), 1)]
	w.Mode = []manager.Mode{manager.Publish, manager.Publish, manager.ToManager, manager.Poll}[w.random.IntN(4)]
	for i := range 1 + len(clusters) + w.random.IntN(3) {
		w.Cluster = clusters[w.random.IntN(len(clusters))]
		w.AddNode(fmt.Sprint("node", i), 2+w.random.IntN(2), 50+100*w.random.Float64(), model.LendSpare).AddGPUs("one", "two")
	}
	for range 2 + w.random.IntN(6) {
		w.After(w.upTo(storm/2), w.submitSomething)
	}
	for range w.random.IntN(3) {
		w.After(w.upTo(storm/2), w.submitPipeline)
	}
	for range w.random.IntN(12) {
		w.After(w.upTo(storm), w.breakSomething)
	}
	return w.weather(seed, storm+time.Minute)
}

// SearchTakeOvers is Search for a small pool whose homes have standbys, with the faults that lead to take-overs. It counts those.
func SearchTakeOvers(seed uint64, sabotage Sabotage, trace func(line string)) (takeOvers int, err error) {
	w := New(seed)
	w.Sabotage, w.Trace, w.Standbys, w.Lean = sabotage, trace, true, seed%8 != 0
	w.Network = Network{Loss: 0.1 * w.random.Float64(), Repeat: 0.05 * w.random.Float64(), Delay: w.upTo(200 * time.Millisecond), Straggle: 0.02 * float64(w.random.IntN(2))}
	for i := range 2 + w.random.IntN(3) + w.random.IntN(2) {
		w.AddNode(fmt.Sprint("node", i), 2, 100, model.LendSpare).AddGPUs("one")
	}
	for range 2 + w.random.IntN(3) {
		w.After(w.upTo(20*time.Second), w.submitSomething)
	}
	for range 2 + w.random.IntN(6) {
		w.After(w.upTo(50*time.Second), w.breakAHome)
	}
	err = w.weather(seed, 85*time.Second) // by then all are mended
	return w.TakeOvers, err
}

// breakAHome also breaks other nodes, since those are its standbys and hosts.
func (w *World) breakAHome() {
	n := w.someNode()
	if len(w.jobs) > 0 && w.chance(0.6) {
		n = w.jobs[w.random.IntN(len(w.jobs))].home
	}
	if w.chance(0.2) {
		n.HandOver()
	}
	w.After(w.upTo(time.Second), func() { w.inflict(n, w.upTo(33*time.Second), []int{0, 2, 3, 11, 13, 13}[w.random.IntN(6)]) })
}

// weather runs the storm, and then wants all work to end.
func (w *World) weather(seed uint64, lasts time.Duration) error {
	err := w.Run(lasts, nil)
	if err == nil {
		w.Network = Network{Delay: time.Millisecond, Straggle: min(w.Network.Straggle, 1e-12)}
		for _, n := range w.nodes {
			n.doom = 0
		}
		var left string
		var look func()
		look = func() { left = w.Unfinished(); w.After(time.Second, look) }
		look()
		if err = w.Run(time.Hour, func() bool { return left == "" }); err == nil && left != "" {
			err = errors.New("an hour after the storm, " + left)
		}
	}
	if err != nil {
		return fmt.Errorf("seed %d: %w", seed, err)
	}
	return nil
}

func (w *World) someNode() *Node { return w.nodes[w.random.IntN(len(w.nodes))] }

func (w *World) submitSomething() {
	n := w.someNode()
	if !n.up || n.asleep() {
		return
	}
	j := &Job{Length: []time.Duration{2 * time.Millisecond, time.Second, 10 * time.Second, time.Minute}[w.random.IntN(4)], Outputs: w.chance(0.3)}
	j.Tasks, j.Needs.CPUs, j.Priority = 1+w.random.IntN(8), 1+w.random.IntN(2), w.random.IntN(2)
	if j.Length < time.Second && !w.Standbys {
		j.Tasks *= 20
	} else if w.Standbys { // so that a million seeds take under an hour
		j.Length = min(j.Length, 20*time.Second)
	}
	if j.Length >= 10*time.Second && w.chance(0.5) {
		j.Command.Checkpoint = model.Checkpointing{Path: "/state", Signal: []string{"", "SIGUSR1"}[w.random.IntN(2)], Every: w.upTo(2) * 4 * time.Second}
	}
	if w.chance(0.4) {
		j.Steering.Mapper = place.Names[w.random.IntN(len(place.Names))]
	}
	if i := slices.IndexFunc(w.jobs, func(other *Job) bool { return other.home == n && other.Home.ID == n.ID }); i >= 0 && w.chance(0.4) {
		j.Needs.Apart = []model.JobID{w.jobs[i].ID}
	}
	if w.chance(0.15) {
		j.Needs.GPUs = 1
	}
	switch w.random.IntN(7) {
	case 5:
		j.Uses = func(task int) model.Bytes { return model.Bytes(1+task%5/2) * 3 * model.GiB / 2 }
	case 0:
		j.Attached, j.Tasks, j.Command.Checkpoint = true, 1, model.Checkpointing{}
	case 1:
		j.Once = true
	case 2:
		j.Workspace.Mounts = []model.Mount{{Path: "/data", Writable: true}}
	case 3:
		broken := w.someNode().ID
		j.Retries, j.MaxFailures = w.random.IntN(3), w.random.IntN(4)
		j.Fails = func(task int, on model.NodeID) bool { return on == broken || task%7 == 3 }
	case 4:
		j.Limit = 1 + w.random.IntN(3)
	}
	j.Needs.Exclusive = w.chance(0.1)
	if !j.AtMostOnce() && j.Uses == nil && w.chance(0.2) {
		w.serve(n, j)
		return
	} else if w.chance(0.35) && j.Uses == nil && j.Limit == 0 {
		w.makeParallel(j)
	}
	n.Submit(j)
	if j.Gang.Vacant {
		n.after(w.upTo(20*time.Second), func() {
			if len(j.Slots) > 0 {
				_, _ = j.Spawn(&Job{Length: j.Length}, j.Slots[w.random.IntN(len(j.Slots)):]) // it may be over
			}
		})
	}
	if w.chance(0.1) {
		w.After(w.upTo(30*time.Second), j.Cancel)
	}
}

// serve makes a job a service that is called and steered, and removed after the storm.
func (w *World) serve(n *Node, j *Job) {
	j.Tasks, j.Limit, j.Length, j.Boots, j.Lingers = 1, 0, 20*j.Length, w.upTo(12*time.Second), w.upTo(35*time.Second)
	j.Command.Checkpoint = model.Checkpointing{Path: "/state"}
	j.Service = model.Service{Idle: time.Second + w.upTo(20*time.Second), Patience: 10 * time.Second, Always: w.chance(0.2), Wanted: model.Resources{CPUs: 3 * w.random.IntN(2)}}
	n.Submit(j)
	lasts := storm
	if w.Standbys {
		lasts = time.Minute
	}
	for range 12 {
		w.After(w.upTo(lasts), func() {
			if w.chance(0.7) {
				j.Connect(model.Caller{}, w.upTo(20*time.Second))
			} else {
				j.Steer(home.Course(w.random.IntN(3)), "")
			}
		})
	}
	var remove func()
	remove = func() {
		j.Steer(home.Away, "")
		if !j.State.Final() {
			w.After(time.Minute, remove)
		}
	}
	w.After(lasts, remove)
}

func (w *World) makeParallel(j *Job) {
	hosts := 1 + w.random.IntN(len(w.nodes))
	j.Tasks, j.Command.Checkpoint, j.Gang = 0, model.Checkpointing{}, model.Gang{Least: hosts, Most: hosts}
	switch {
	case j.Attached && w.chance(0.5):
		j.Gang = model.Gang{Least: 1, Most: hosts, Vacant: true, Power: 400 * float64(w.random.IntN(2)), TTL: 15 * time.Second}
	case !j.AtMostOnce() && w.chance(0.4):
		j.Gang.Elastic, j.Gang.Most, j.Lingers = true, hosts+w.random.IntN(4), w.upTo(40*time.Second)
	}
}

func (w *World) breakSomething() {
	w.inflict(w.someNode(), w.upTo(45*time.Second), w.random.IntN(15))
}

func (w *World) inflict(n *Node, while time.Duration, fault int) {
	switch fault {
	case 11, 12:
		n.doom = 1 + w.random.IntN(30)
	case 13:
		for _, n := range w.nodes {
			n.Side = w.random.IntN(2)
		}
		w.After(while, func() {
			for _, n := range w.nodes {
				n.Side = 0
			}
		})
	case 14:
		n.skew = w.upTo(96*time.Hour) - 48*time.Hour
	case 7, 8:
		n.after(0, func() {
			n.Configure(func(p *policy.Policy) { p.EvictAfter = w.upTo(time.Minute) })
			n.Pause(true)
			w.After(while, func() { n.Pause(false) })
		})
	case 9:
		n.OwnerGPUs = []string{"one"}
		w.After(while, func() { n.OwnerGPUs = nil })
	case 10:
		n.Others = n.offer.Lent.Memory
		w.After(while, func() { n.Others = 0 })
	case 0, 1:
		n.Crash()
		w.After(while/time.Duration(1+w.random.IntN(20)), n.Boot)
	case 2:
		n.Sleep(while)
	case 3:
		n.Cut = true
		w.After(while, func() { n.Cut = false })
	case 4:
		n.Evict()
	case 5:
		n.Owner = float64(n.offer.Lent.CPUs)
		w.After(while, func() { n.Owner = 0 })
	case 6:
		if !n.asleep() {
			n.SetLend(model.LendNever)
			w.After(while, func() { n.SetLend(model.LendSpare) })
		}
	}
}
