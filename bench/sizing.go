package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// sizing grows one cluster past 200 nodes, with the default bounds, and shrinks it again. The nodes
// are at two sites, 5 ms apart but in one subnet, so that only the round trips tell them apart.
func sizing(p *pool) {
	const nodes, remain = 250, 30
	var delay atomic.Int64
	delay.Store(int64(5 * time.Millisecond))
	enter, cut := p.slowLink(&delay)
	defer cut()
	var all []*node
	defer func() { stopAll(all) }()
	start := func(flags ...string) {
		site := len(all) % 2
		n := p.node(fmt.Sprint("ew"[site:site+1], len(all)), nil)
		n.wrap = enter[site]
		all = append(all, n.up(append(flags, "--lend", "always", "--cpus", "1", "--listen", fmt.Sprintf("10.9.0.%d:0", site+1))...))
	}
	start("--cluster", "/campus")
	founder := all[0]
	token := founder.lull("invite", "--mine", "--uses", strconv.Itoa(nodes))
	grow := func(size int) {
		for len(all) < size {
			start("--join", token)
		}
	}
	began := time.Now()
	grow(20)
	job := founder.lull("submit", "--array", "1-10", "sleep", "1000")
	grow(200)
	report("200 nodes have joined", "after %.0f s: %s", time.Since(began).Seconds(), founder.parts())
	grow(201)
	took := seconds(func() { slowly("it has split", func() bool { return strings.Contains(founder.parts(), "; ") }) })
	report("the 201st has split it", "after %.1f s: %s", took, founder.parts())
	joining := seconds(func() { grow(nodes) })
	report("250 nodes have joined", "%.2f s each: %s", joining/(nodes-201), founder.parts())

	time.Sleep(12 * time.Second) // past the window of the joins
	var cores, bytes []float64
	for i := 0; i < nodes; i += 11 {
		page := all[i].lull("metrics")
		ratio := func(bound string) float64 {
			return must(strconv.ParseFloat(regexp.MustCompile(`lull_overhead_ratio{bound="` + bound + `"} (\S+)`).FindStringSubmatch(page)[1], 64))
		}
		cores, bytes = append(cores, ratio("cpu")), append(bytes, ratio("network"))
	}
	report("of its bounds, an idle node uses", "%.1f%% of CPU and %.1f%% of network; the most of %d: %.1f%% and %.1f%%",
		100*median(cores), 100*median(bytes), len(cores), 100*slices.Max(cores), 100*slices.Max(bytes))
	report("`lull nodes`", "%.0f ms: %s", 1000*seconds(func() { all[1].lull("nodes") }), all[1].parts())
	report("a first run on a node of the other part", "%.0f ms", 1000*seconds(func() { founder.lull("run", "--on", all[nodes-1].name(), "true") }))

	stopAll(all[remain:])
	all = all[:remain]
	took = seconds(func() { slowly("it has merged", func() bool { return !strings.Contains(founder.parts(), "; ") }) })
	report(fmt.Sprintf("with %d left up, it has merged", remain), "after %.0f s: %s", took, founder.parts())
	var tasks []struct {
		State    string
		Attempts int
	}
	check(json.Unmarshal([]byte(founder.lull("tasks", "--json", job)), &tasks))
	undisturbed := 0
	for _, task := range tasks {
		if task.State == "running" && task.Attempts == 1 {
			undisturbed++
		}
	}
	report("tasks that ran throughout, in one attempt", "%d of %d", undisturbed, len(tasks))
	founder.lull("cancel", job)
}

// slowly is until, for a question that is costly to ask.
func slowly(what string, holds func() bool) {
	until(what, func() bool {
		time.Sleep(500 * time.Millisecond)
		return holds()
	})
}

func stopAll(nodes []*node) {
	var stopping sync.WaitGroup
	for some := range slices.Chunk(nodes, 8) {
		for _, n := range some {
			stopping.Go(n.down)
		}
		stopping.Wait()
	}
}

// parts counts the nodes of each part by their sites, as the node lists them.
func (n *node) parts() string {
	var listed []struct{ Name, Part, State string }
	check(json.Unmarshal([]byte(n.lull("nodes", "--json")), &listed))
	count := map[string]map[string]int{}
	for _, l := range listed {
		if count[l.Part] == nil {
			count[l.Part] = map[string]int{}
		}
		if l.State == "down" {
			count[l.Part]["down"]++
		} else {
			count[l.Part][l.Name[:1]]++
		}
	}
	var parts []string
	for _, part := range slices.Sorted(maps.Keys(count)) {
		parts = append(parts, fmt.Sprintf("%d east, %d west, %d down", count[part]["e"], count[part]["w"], count[part]["down"]))
	}
	return strings.Join(parts, "; ")
}
