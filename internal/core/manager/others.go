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
		if n.Summaries.Get(contact.Cluster) == nil {
			paths = append(paths, contact.Cluster)
		}
	}
	slices.Sort(paths)
	paths = slices.Clone(slices.DeleteFunc(slices.Compact(paths), func(cluster string) bool { return !n.isOther(cluster) }))
	n.listed = &clusterList{paths: paths, tiers: Tiers(n.pool.Self.Cluster, nil, paths), dropped: n.Summaries.dropped}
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
		return Tiers(n.pool.Self.Cluster, order, n.others().paths)
	}
	for _, tier := range n.others().tiers {
		tiers = append(tiers, slices.Clone(tier))
	}
	return tiers
}

// contacts returns those of one cluster, followed by those of later clusters.
func (n *Node) contacts(cluster string) []model.Peer {
	first, _ := slices.BinarySearchFunc(n.pool.Contacts, cluster, func(contact model.Peer, cluster string) int { return strings.Compare(contact.Cluster, cluster) })
	return n.pool.Contacts[first:]
}

// knowsOthers reports whether Others would return any.
func (n *Node) knowsOthers() bool {
	if slices.ContainsFunc(n.pool.Contacts, func(contact model.Peer) bool { return n.isOther(contact.Cluster) }) {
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
	return cluster != n.pool.Self.Cluster && (summary == nil || !summary.Dissolved)
}
