package model

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

// Farthest is the Distance of a peer pool's clusters.
const Farthest = 1 << 20

// Distance orders clusters as a home in own prefers them: 0 for own, then those under
// each entry of order, then the rest by how far up the path they part from own.
func Distance(own string, order []string, cluster string) int {
	if cluster == own || cluster == "" || own == "" {
		return 0
	} else if Via(cluster) != "" {
		return Farthest
	}
	entry := slices.IndexFunc(order, func(scope string) bool { return Within(cluster, scope) })
	if entry < 0 {
		entry = len(order)
	}
	const perEntry = 256 // more than a path has parts
	distance := 1 + entry*perEntry
	for scope := own; scope != "/" && !Within(cluster, scope); scope = path.Dir(scope) {
		distance++
	}
	return distance
}

// Excludes says why a job's choice of clusters or its programs rule out a kind of host.
func (s *Steering) Excludes(cluster, platform string) Refusal {
	within := func(scope string) bool { return Within(cluster, scope) }
	if len(s.Clusters) > 0 && !slices.ContainsFunc(s.Clusters, within) || slices.ContainsFunc(s.NotClusters, within) {
		return Refusal{Excluded, fmt.Sprintf("is in %s, which --cluster or --not-cluster rules out", cluster)}
	}
	if len(s.Programs) > 0 && platform != "" && s.Programs[platform] == "" {
		return Refusal{Excluded, fmt.Sprintf("is %s, and there are programs only for %s (add one with `lull build`, or to the class)",
			platform, strings.Join(slices.Sorted(maps.Keys(s.Programs)), ", "))}
	}
	return Refusal{}
}

// PartMark stands between a cluster and the label of one of its parts. No cluster's path has it.
const PartMark = "#"

// Path names the node's gossip group: its cluster, or a part of that.
func (p Peer) Path() string {
	if p.Part == "" {
		return p.Cluster
	}
	return p.Cluster + PartMark + p.Part
}

// SplitPath undoes Peer.Path.
func SplitPath(path string) (cluster, part string) {
	cluster, part, _ = strings.Cut(path, PartMark)
	return cluster, part
}
