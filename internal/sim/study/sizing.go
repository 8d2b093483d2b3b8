package study

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/manager"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/sim"
	"github.com/lullpool/lull/internal/sim/report"
)

const (
	lansABuilding, buildingsASite = 5, 10
	// Nodes join one every joinGap, from lansAtOnce LANs.
	joinGap, lansAtOnce = 40 * time.Millisecond, 8
	// One node in staysOn is left on at night.
	staysOn = 10
)

// growing is a campus that is all one cluster.
type growing struct {
	*sim.World
	random *rand.Rand
	off    map[*sim.Node]bool
	jobs   []*sim.Job
	before sim.Counts // at the last row
}

func sizing(ctx context.Context, o Options) (*report.Report, error) {
	nodes, stage := cmp.Or(o.Nodes, 10_000), cmp.Or(o.Duration, 2*time.Minute)
	if o.Runs > 1 {
		return nil, errors.New("this study is one run; give --seed in place of --runs")
	}
	g := &growing{World: sim.New(seedOf(o.Seed, 0)), random: rand.New(rand.NewPCG(o.Seed, 1)), off: map[*sim.Node]bool{}}
	g.Sizes, g.Lean, g.Cluster, g.Network = true, true, "/campus", sim.Network{Loss: 0.001, Delay: 2 * time.Millisecond}
	table := report.Table{Title: "The parts, at the end of each stage", Columns: []report.Column{
		{Key: "stage", Title: "Stage"}, {Key: "up", Title: "Nodes up"}, {Key: "parts", Title: "Parts"}, {Key: "smallest", Title: "Smallest"}, {Key: "largest", Title: "Largest"},
		{Key: "splits", Title: "Splits"}, {Key: "merges", Title: "Merges"}, {Key: "moves", Title: "Single moves"}, {Key: "with_lan", Title: "With most of their LAN", Unit: "%"},
		{Key: "round_trip", Title: "Round trip in a part", Unit: "ms"}, {Key: "peak", Title: "Most used of a bound", Unit: "%"},
	}}
	var work report.Table
	for _, s := range []struct {
		name  string
		lasts time.Duration
		begin func()
	}{
		{"joining", time.Duration(nodes)*joinGap + stage/2, func() { g.rollOut(g.locations(nodes)) }},
		{"at rest", stage, func() {}},
		{"night", stage, func() { work = g.work(); g.switchOff() }},
		{"morning", stage, func() { g.switchOn(stage / 4) }},
	} {
		s.begin()
		if err := pass(ctx, g.World, s.lasts, func() { o.Progress(fmt.Sprintf("%s, at %s", s.name, model.Brief(g.Now()))) }); err != nil {
			return nil, err
		}
		table.Rows = append(table.Rows, g.row(s.name))
	}
	return &report.Report{Title: "A cluster that sizes itself", Tables: []report.Table{table, work}, Notes: []string{
		fmt.Sprintf("All are invited to one cluster by one node, and %d join each second, from %d LANs at a time. A LAN has 20 to 80 nodes, a building %d LANs, and a site %d buildings. "+
			"At night one node in %d stays on.", time.Second/joinGap, lansAtOnce, lansABuilding, buildingsASite, staysOn),
		fmt.Sprintf("Round trips are 0.2 ms in a LAN, 0.4 in a building, 1 in a site and 10 between sites, and are measured with noise. Between any two nodes the mean is %.2f ms.",
			meanTrip([][]*sim.Node{g.Nodes()})),
		"Overhead is the greatest average over any 10 s, at a modelled cost for each message. It leaves out the exchanges in which members meet. One message in a thousand is lost.",
	}}, nil
}

// locations returns those of the nodes, in the order in which they join.
func (g *growing) locations(nodes int) (order []sim.Location) {
	var lans [][]sim.Location
	for left := nodes; left > 0; left -= len(lans[len(lans)-1]) {
		building := len(lans) / lansABuilding
		at := sim.Location{Site: fmt.Sprint("s", building/buildingsASite), Building: fmt.Sprint("b", building), LAN: fmt.Sprint("l", len(lans))}
		lans = append(lans, slices.Repeat([]sim.Location{at}, min(20+g.random.IntN(61), left)))
	}
	g.random.Shuffle(len(lans), func(i, j int) { lans[i], lans[j] = lans[j], lans[i] })
	for len(lans) > 0 {
		i := g.random.IntN(min(len(lans), lansAtOnce))
		order, lans[i] = append(order, lans[i][0]), lans[i][1:]
		if len(lans[i]) == 0 {
			lans = slices.Delete(lans, i, i+1)
		}
	}
	return order
}

// rollOut has the nodes join. With each tenth, some node submits a batch that is too large for it alone.
func (g *growing) rollOut(locations []sim.Location) {
	for i, at := range locations {
		g.After(time.Duration(i)*joinGap, func() {
			name := fmt.Sprintf("%08x-%d", g.random.Uint32(), i) // as with keys, the order of IDs says nothing
			g.Location = at
			if i == 0 {
				g.AddNode(name, 4, 100, model.LendAlways)
				return
			}
			g.Join(g.Nodes()[0], name, 4, 100, model.LendAlways)
			if i%10 == 0 {
				g.jobs = append(g.jobs, g.Nodes()[g.random.IntN(i)].Submit(&sim.Job{Job: model.Job{Tasks: 8}, Length: time.Minute}))
			}
		})
	}
}

func (g *growing) switchOff() {
	for _, n := range g.Nodes() {
		if g.random.IntN(staysOn) > 0 {
			g.off[n] = true
			n.Crash()
		}
	}
}

func (g *growing) switchOn(within time.Duration) {
	for _, n := range g.Nodes() {
		if g.off[n] {
			g.After(time.Duration(g.random.Int64N(int64(within)+1)), n.Boot)
		}
	}
	clear(g.off)
}

func (g *growing) work() report.Table {
	var tasks, starts, succeeded int
	for _, j := range g.jobs {
		tasks += j.Tasks
		for _, count := range j.Starts() {
			starts += count
		}
		if j.State == model.Succeeded {
			succeeded++
		}
	}
	return report.Table{
		Title:   "Batches that ran while it grew",
		Columns: []report.Column{{Key: "batches", Title: "Batches"}, {Key: "succeeded", Title: "Succeeded"}, {Key: "tasks", Title: "Tasks"}, {Key: "starts", Title: "Starts"}},
		Rows:    [][]report.Cell{numbers(len(g.jobs), succeeded, tasks, starts)},
	}
}

func numbers(values ...int) (cells []report.Cell) {
	for _, value := range values {
		cells = append(cells, report.Number(float64(value)))
	}
	return cells
}

func (g *growing) row(stage string) []report.Cell {
	var (
		parts   [][]*sim.Node // their members that are up
		sizes   []int
		up      int
		peak    float64
		largest = map[sim.Location]int{} // of each LAN, how many are in one part at most
	)
	for _, path := range slices.Sorted(maps.Keys(g.Parts())) {
		members := slices.DeleteFunc(slices.Clone(g.Parts()[path]), func(n *sim.Node) bool { return g.off[n] })
		if len(members) > 0 {
			parts, sizes, up = append(parts, members), append(sizes, len(members)), up+len(members)
		}
		for at, count := range byLocation(members) {
			largest[at] = max(largest[at], count)
		}
	}
	for _, n := range g.Nodes() {
		used := n.Peak()
		peak = max(peak, used.CPU/manager.Default.CPU, float64(used.Network)/float64(manager.Default.Network))
	}
	together := 0
	for _, count := range largest {
		together += count
	}
	if up == 0 {
		sizes = []int{0}
	}
	before := g.before
	g.before = g.Counts
	return slices.Concat([]report.Cell{report.Text(stage)},
		numbers(up, len(parts), slices.Min(sizes), slices.Max(sizes), g.Splits-before.Splits, g.Merges-before.Merges, g.Relocations-before.Relocations),
		[]report.Cell{report.Number(100 * float64(together) / float64(max(up, 1))), report.Number(meanTrip(parts)), report.Number(100 * peak)})
}

func byLocation(nodes []*sim.Node) map[sim.Location]int {
	count := map[sim.Location]int{}
	for _, n := range nodes {
		count[n.Location()]++
	}
	return count
}

// meanTrip returns that between two nodes of one group, in milliseconds.
func meanTrip(groups [][]*sim.Node) float64 {
	var sum time.Duration
	pairs := 0
	for _, nodes := range groups {
		count := byLocation(nodes)
		for from, senders := range count {
			for to, receivers := range count {
				sum += from.RoundTrip(to) * time.Duration(senders*receivers)
			}
		}
		pairs += len(nodes) * len(nodes)
	}
	return 1000 * sum.Seconds() / float64(max(pairs, 1))
}
