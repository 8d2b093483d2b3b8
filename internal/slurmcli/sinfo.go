package slurmcli

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/describe"
	"github.com/lullpool/lull/internal/spec/slurm"
	"github.com/lullpool/lull/internal/wire/pb"
)

// host is a node that lends, at least at times.
type host describe.Node

// state returns Slurm's long and short words. A host that takes no guest for now, as while its owner is there, is drained.
func (h host) state() (long, short string) {
	switch {
	case h.Down:
		return "down", "down"
	case h.Exclusive || h.GuestCPUs > 0 && h.GuestCPUs >= h.CPUs:
		return "allocated", "alloc"
	case h.Reason != "" && h.GuestCPUs > 0:
		return "draining", "drng"
	case h.Reason != "":
		return "drained", "drain"
	case h.GuestCPUs > 0:
		return "mixed", "mix"
	}
	return "idle", "idle"
}

func (h host) features() string {
	var all []string
	for _, name := range slices.Sorted(maps.Keys(h.Labels)) {
		all = append(all, name+"="+h.Labels[name])
	}
	return orNull(strings.Join(all, ","))
}

// hosts returns those with the names in a list, or with "" all.
func (q *queue) hosts(list string) (hosts []host, err error) {
	var names []string
	if list != "" {
		if names, err = slurm.Hosts(list); err != nil {
			return nil, err
		}
	}
	nodes, err := q.node.Nodes(q.ctx, &pb.Empty{})
	for _, n := range describe.All(nodes.GetNodes(), describe.NodeOf) {
		if n.Lend != model.LendNever && (names == nil || slices.Contains(names, n.Name)) {
			hosts = append(hosts, host(n))
		}
	}
	slices.SortFunc(hosts, func(a, b host) int { return cmp.Compare(a.Name, b.Name) })
	return hosts, err
}

// group is the hosts of one line, which are alike in all that it shows.
type group []host

func (g group) names() string {
	var names []string
	for _, h := range g {
		names = append(names, h.Name)
	}
	return strings.Join(names, ",")
}

// tally counts what is allocated, idle, neither, and there in all. share gives a host's allocated part and its whole.
func (g group) tally(share func(host) (allocated, all int)) string {
	var allocated, idle, total int
	for _, h := range g {
		some, all := share(h)
		allocated, total = allocated+some, total+all
		if !h.Down && h.Reason == "" {
			idle += all - some
		}
	}
	return fmt.Sprintf("%d/%d/%d/%d", allocated, idle, total-allocated-idle, total)
}

func (g group) nodeTally() string {
	return g.tally(func(h host) (int, int) { return min(h.GuestCPUs, 1), 1 })
}

func (g group) cpuTally() string {
	return g.tally(func(h host) (int, int) { return min(h.GuestCPUs, h.CPUs), h.CPUs })
}

// sums are the letters of the fields that are about all of a group, and so don't divide it.
const sums = "NDFAC"

func sinfoFields(partition string) []field[group] {
	first := func(value func(host) any) func(group) string {
		return func(g group) string { return fmt.Sprint(value(g[0])) }
	}
	return []field[group]{
		{"P", "Partition", "PARTITION", always[group](partition + "*")},
		{"R", "PartitionName", "PARTITION", always[group](partition)},
		{"V", "Cluster", "CLUSTER", always[group](pool)},
		{"a", "Available", "AVAIL", always[group]("up")},
		{"l", "Time", "TIMELIMIT", always[group]("infinite")},
		{"L", "DefaultTime", "DEFAULTTIME", always[group]("n/a")},
		{"s", "Size", "JOB_SIZE", always[group]("1-infinite")},
		{"r", "Root", "ROOT", always[group]("no")},
		{"h", "OverSubscribe", "OVERSUBSCRIBE", always[group]("NO")},
		{"g", "Groups", "GROUPS", always[group]("all")},
		{"w", "Weight", "WEIGHT", always[group]("1")},
		{"N", "NodeList", "NODELIST", group.names},
		{"D", "Nodes", "NODES", func(g group) string { return fmt.Sprint(len(g)) }},
		{"F", "NodeAIOT", "NODES(A/I/O/T)", group.nodeTally},
		{"A", "NodeAI", "NODES(A/I)", func(g group) string { return strings.Join(strings.Split(g.nodeTally(), "/")[:2], "/") }},
		{"C", "CPUsState", "CPUS(A/I/O/T)", group.cpuTally},
		{"n", "NodeHost", "HOSTNAMES", first(func(h host) any { return h.Name })},
		{"o", "NodeAddr", "NODE_ADDR", first(func(h host) any { return h.address() })},
		{"T", "StateLong", "STATE", first(func(h host) any { long, _ := h.state(); return long })},
		{"t", "StateCompact", "STATE", first(func(h host) any { _, short := h.state(); return short })},
		{"E", "Reason", "REASON", first(func(h host) any { return cmp.Or(h.Reason, "none") })},
		{"c", "CPUs", "CPUS", first(func(h host) any { return h.CPUs })},
		{"z", "SocketCoreThread", "S:C:T", first(func(h host) any { return fmt.Sprintf("1:%d:1", h.CPUs) })},
		{"O", "CPUsLoad", "CPU_LOAD", first(func(h host) any { return fmt.Sprintf("%.2f", h.Load[0]) })},
		{"m", "Memory", "MEMORY", first(func(h host) any { return int64(h.Memory / model.MiB) })},
		{"e", "FreeMem", "FREE_MEM", first(func(h host) any { return int64(h.FreeMemory / model.MiB) })},
		{"d", "Disk", "TMP_DISK", first(func(h host) any { return int64(h.Disk / model.MiB) })},
		{"G", "Gres", "GRES", first(func(h host) any { return gres(h.GPUs, "(null)") })},
		{"", "GresUsed", "GRES_USED", first(func(h host) any { return gres(h.GPUs-h.FreeGPUs, "gpu:0") })},
		{"f", "Features", "AVAIL_FEATURES", first(func(h host) any { return h.features() })},
		{"b", "Features_act", "ACTIVE_FEATURES", first(func(h host) any { return h.features() })},
	}
}

func (h host) address() string {
	address, _, _ := net.SplitHostPort(h.Address) // it may have none
	return cmp.Or(address, h.Name)
}

func sinfo(c *call) error {
	standard := "%#P %.5a %.10l %.6D %.6t %N"
	switch {
	case c.has("summarize"):
		standard = "%#P %.5a %.10l %.16F %N"
	case c.has("Node") && c.has("long"):
		standard = "%#N %.6D %#P %.11T %.4c %.8z %.6m %.8d %.6w %.8f %20E"
	case c.has("Node"):
		standard = "%#N %.6D %#P %6t"
	case c.has("long"):
		standard = "%#P %.5a %.10l %.10s %.4r %.8h %.10g %.6D %.11T %N"
	}
	// sbatch takes any partition for the whole pool, so this does too.
	fields := sinfoFields(append(c.list("partition"), pool)[0])
	columns, err := columnsOf(c, os.Getenv, standard, fields)
	if err = cmp.Or(err, c.noOperands()); err != nil {
		return err
	}
	return c.withQueue(func(q *queue) error {
		hosts, err := q.hosts(c.value("nodes"))
		if err != nil {
			return err
		}
		groups := groupHosts(slices.DeleteFunc(hosts, func(h host) bool { return !c.wants(h) }), columns, c.has("Node"))
		if err := sortRows(groups, c.value("sort"), fields); err != nil {
			return err
		}
		if c.has("long") && !c.has("noheader") {
			fmt.Fprintln(c.stdout, time.Now().Format(time.ANSIC))
		}
		return printTable(c.stdout, columns, groups, !c.has("noheader"))
	})
}

func (c *call) wants(h host) bool {
	long, short := h.state()
	if h.Down && c.has("responding") || !h.Down && c.has("dead") {
		return false
	}
	return !c.has("states") || slices.ContainsFunc(c.list("states"), func(word string) bool {
		word = strings.ToLower(word)
		return word == "all" || word == short || strings.HasPrefix(long, word)
	})
}

func groupHosts(hosts []host, columns []column[group], apart bool) (groups []group) {
	places := map[string]int{}
	for _, h := range hosts {
		key := ""
		for _, c := range columns {
			if c.value != nil && (c.letter == "" || !strings.Contains(sums, c.letter)) {
				key += c.value(group{h}) + "\x00"
			}
		}
		if at, has := places[key]; has && !apart {
			groups[at] = append(groups[at], h)
		} else {
			places[key], groups = len(groups), append(groups, group{h})
		}
	}
	return groups
}
