package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// campus is one cluster, whose nodes are named by a letter for where they are and a number.
//
// They share a machine, so each takes the others' work for its owner's, and in publish mode
// all would keep telling all of that. The cluster is in poll mode.
type campus struct {
	*pool
	nodes []*node
	place func(i int) (letter byte, wrap []string, address string)
	token string
}

// frugal reports whether a node has the least bound on traffic, which allows parts of 25.
func frugal(i int) bool { return i >= 20 && i%3 == 0 }

func (c *campus) start(i int, flags ...string) {
	letter, wrap, address := c.place(i)
	n, lend := c.node(fmt.Sprintf("%c%d", letter, i), nil), "always"
	if frugal(i) {
		lend = "never"
		check(os.WriteFile(filepath.Join(n.state, "config.toml"), []byte("[lend]\noverhead_network = \"2K\"\n"), 0o644))
	}
	n.wrap = append(slices.Clone(wrap), "env", "GOMAXPROCS=1") // so that hundreds don't spin for work on a few cores
	c.nodes[i] = n.up(append(flags, "--lend", lend, "--cpus", "1", "--listen", address+":0")...)
}

func (c *campus) found() (founder *node) {
	c.start(0, "--cluster", "/campus")
	c.nodes[0].lull("cluster", "set", "--mode", "poll")
	c.token = c.nodes[0].lull("invite", "--mine", "--uses", strconv.Itoa(len(c.nodes)))
	return c.nodes[0]
}

func (c *campus) join(i int) { c.start(i, "--join", c.token) }

func (c *campus) stop() {
	inTurns(0, len(c.nodes), 16, func(i int) {
		if c.nodes[i] != nil {
			c.nodes[i].down()
		}
	})
}

// sites splits a cluster that is at two sites, 5 ms apart but in one subnet, so that only the round trips tell them apart.
func sites(p *pool) {
	var delay atomic.Int64
	delay.Store(int64(5 * time.Millisecond))
	enter, cut := p.slowLink(&delay)
	defer cut()
	c := &campus{pool: p, nodes: make([]*node, 32), place: func(i int) (byte, []string, string) {
		return "ew"[i%2], enter[i%2], fmt.Sprint("10.9.0.", 1+i%2)
	}}
	defer c.stop()
	founder := c.found()
	inTurns(1, 26, 1, c.join)
	took := seconds(func() {
		until("it has split", func() bool { return strings.Contains(founder.lull("metrics"), "lull_cluster_parts 2") })
	})
	time.Sleep(time.Second) // until all have heard
	report("the 26th node splits it", "after %.1f s: %s", took, founder.parts())
	inTurns(26, len(c.nodes), 1, c.join)
	report("six more have joined", "%s", founder.parts())
}

// sizing grows one cluster, a subnet of 20 after another, by one invitation.
func sizing(p *pool) {
	const perSubnet, atOnce = 20, 2
	nodes, namespace := min(max(*grown, 2*perSubnet), 26*perSubnet), filepath.Join(p.root, "net")
	p.home.sh(fmt.Sprintf(`PATH=$PATH:/usr/sbin; touch %[1]s; unshare --net=%[1]s ip link set lo up
		for i in $(seq 0 %[2]d); do nsenter --net=%[1]s ip address add 10.9.$i.1/24 dev lo; done`, namespace, nodes/perSubnet))
	defer p.home.sh("umount " + namespace)
	c := &campus{pool: p, nodes: make([]*node, nodes), place: func(i int) (byte, []string, string) {
		return 'a' + byte(i/perSubnet), []string{"nsenter", "--net=" + namespace}, fmt.Sprintf("10.9.%d.1", i/perSubnet)
	}}
	defer c.stop()
	founder, began := c.found(), time.Now()
	inTurns(1, perSubnet, atOnce, c.join)
	job := founder.lull("submit", "--array", "1-10", "sleep", "1000")
	for from := perSubnet; from < nodes; from += perSubnet {
		to := min(from+perSubnet, nodes)
		inTurns(from, to, atOnce, c.join)
		report(fmt.Sprintf("%d nodes have joined", to), "after %.0f s", time.Since(began).Seconds())
	}
	// So many joins on one machine use up the managers' bounds, and a listing then says that it lacks their parts.
	var listed string
	settled := seconds(func() {
		until("all are listed", func() bool {
			time.Sleep(10 * time.Second) // the window in which overhead is averaged
			before := listed
			listed = founder.parts()
			return listed == before && strings.HasPrefix(listed, fmt.Sprintf("%d nodes, 0 down", nodes))
		})
	})
	report("its parts", "the same in two listings after %.0f s: %s", settled, listed)

	used := map[bool][]float64{}
	ratio := regexp.MustCompile(`lull_overhead_ratio{bound="network"} (\S+)`)
	for i := perSubnet; i < nodes; i += 7 {
		used[frugal(i)] = append(used[frugal(i)], 100*must(strconv.ParseFloat(ratio.FindStringSubmatch(c.nodes[i].lull("metrics"))[1], 64)))
	}
	for _, bound := range []string{"256K", "2K"} {
		shares := used[bound == "2K"]
		report("traffic of the nodes with a bound of "+bound, "median %.1f%% of it, most %.1f%%, of %d sampled", median(shares), slices.Max(shares), len(shares))
	}
	report("`lull nodes`", "%.0f ms", 1000*seconds(func() { c.nodes[1].lull("nodes") }))
	far := c.nodes[nodes/3*3-1] // which isn't frugal
	report("a first run on one of the last to join", "%.0f ms", 1000*seconds(func() { founder.lull("run", "--on", far.name(), "true") }))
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

// inTurns does something for the numbers from one up to another, a few at once.
func inTurns(from, to, atOnce int, do func(i int)) {
	var next atomic.Int64
	var workers sync.WaitGroup
	for range atOnce {
		workers.Go(func() {
			for i := from + int(next.Add(1)) - 1; i < to; i = from + int(next.Add(1)) - 1 {
				do(i)
			}
		})
	}
	workers.Wait()
}

// parts counts the nodes of each part by their letters, as the node lists them.
func (n *node) parts() string {
	var listed []struct{ Name, Part, State string }
	var notices strings.Builder
	command := n.command(*binary, "nodes", "--json")
	command.Stderr = &notices
	check(json.Unmarshal(must(command.Output()), &listed))
	count, down := map[string]map[string]int{}, 0
	for _, l := range listed {
		if count[l.Part] == nil {
			count[l.Part] = map[string]int{}
		}
		count[l.Part][l.Name[:1]]++
		if l.State == "down" {
			down++
		}
	}
	var parts []string
	for letters := range maps.Values(count) {
		parts = append(parts, strings.TrimPrefix(fmt.Sprint(letters), "map"))
	}
	slices.Sort(parts)
	return fmt.Sprintf("%d nodes, %d down, in %d parts: %s %s", len(listed), down, len(parts), strings.Join(parts, " "), strings.TrimSpace(notices.String()))
}
