package manager

import (
	"maps"
	"slices"
	"strings"

	"github.com/lullpool/lull/internal/core/model"
)

// clusterList is the other clusters. It is kept between steps, since a pool may have
// thousands, and a manager goes through them each second and for each search.
type clusterList struct {
	paths   []string   // in order
	tiers   [][]string // for a home with no order of its own
	dropped int        // of the Summaries, when the list was made

	news      greeting
	ungreeted []string // in the order of greeting; all before these have had the news
}

func (n *Node) others() *clusterList {
	if n.listed != nil && n.listed.dropped == n.Summaries.dropped {
		return n.listed
	}
	paths := slices.Collect(maps.Keys(n.Summaries.byCluster))
	for _, contact := range n.pool.Contacts {
		if n.Summaries.Get(contact.Path()) == nil {
			paths = append(paths, contact.Path())
		}
	}
	slices.Sort(paths)
	paths = slices.Clone(slices.DeleteFunc(slices.Compact(paths), func(cluster string) bool { return !n.isOther(cluster) }))
	n.listed = &clusterList{paths: paths, tiers: Tiers(n.pool.Self.Path(), nil, paths), dropped: n.Summaries.dropped}
	return n.listed
}

// relist drops the list if a cluster's new summary adds it, or takes it out.
func (n *Node) relist(cluster string) {
	if n.listed == nil {
		return
	}
	if _, listed := slices.BinarySearch(n.listed.paths, cluster); listed != n.isOther(cluster) {
		n.listed = nil
	}
}

// Others returns the other clusters that the node knows of, in the order of their paths.
func (n *Node) Others() []string { return slices.Clone(n.others().paths) }

// tiers returns the other clusters by their distance from a home with that order. The caller may change them.
func (n *Node) tiers(order []string) (tiers [][]string) {
	if len(order) > 0 {
		return Tiers(n.pool.Self.Path(), order, n.others().paths)
	}
	for _, tier := range n.others().tiers {
		tiers = append(tiers, slices.Clone(tier))
	}
	return tiers
}

// contacts returns those of one cluster, followed by those of later clusters.
func (n *Node) contacts(cluster string) []model.Peer {
	first, _ := slices.BinarySearchFunc(n.pool.Contacts, cluster, func(contact model.Peer, cluster string) int { return strings.Compare(contact.Path(), cluster) })
	return n.pool.Contacts[first:]
}

// knowsOthers reports whether Others would return any.
func (n *Node) knowsOthers() bool {
	if slices.ContainsFunc(n.pool.Contacts, func(contact model.Peer) bool { return n.isOther(contact.Path()) }) {
		return true
	}
	for cluster := range n.Summaries.byCluster {
		if n.isOther(cluster) {
			return true
		}
	}
	return false
}

func (n *Node) isOther(cluster string) bool {
	summary := n.Summaries.Get(cluster)
	if r := n.routes[cluster]; summary != nil && (summary.Dissolved || r != nil && r.outdated == summary) {
		return false
	}
	return cluster != n.pool.Self.Path()
}

// Parts counts the known parts of each cluster.
func (n *Node) Parts() map[string]int {
	count := map[string]int{n.pool.Self.Cluster: 1}
	for _, path := range n.others().paths {
		cluster, _ := model.SplitPath(path)
		count[cluster]++
	}
	return count
}

// Title names a cluster or a part for people, who know only the paths that they gave.
func (n *Node) Title(path string) string {
	cluster, _ := model.SplitPath(path)
	paths := n.others().paths
	first, _ := slices.BinarySearch(paths, cluster)
	divided := cluster == n.pool.Self.Cluster && path != n.pool.Self.Path()
	for _, other := range paths[first:min(first+2, len(paths))] { // its parts sort right after it
		of, _ := model.SplitPath(other)
		divided = divided || of == cluster && other != path
	}
	if divided {
		return partOf + cluster
	}
	return whole + cluster
}

// The beginnings of titles.
const whole, partOf = "cluster ", "part of cluster "

// retitle words a search's reasons for people. What all the parts of a cluster say is said once, of the cluster.
func (n *Node) retitle(reasons []model.HostReason) (worded []model.HostReason) {
	alike := map[model.HostReason]int{}
	for _, r := range reasons {
		r.Host, _ = model.SplitPath(r.Host)
		alike[r]++
	}
	var parts map[string]int
	said := map[model.HostReason]bool{}
	for _, r := range reasons {
		if path, is := strings.CutPrefix(r.Host, whole); is {
			cluster, _ := model.SplitPath(path)
			r.Host = n.Title(path)
			if r.Host == partOf+cluster && parts == nil {
				parts = n.Parts()
			}
			if alike[model.HostReason{Host: whole + cluster, Refusal: r.Refusal}] == parts[cluster] {
				r.Host = whole + cluster
			}
		}
		if !said[r] {
			worded, said[r] = append(worded, r), true
		}
	}
	return worded
}
