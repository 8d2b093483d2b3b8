package manager

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	coremanager "github.com/lullpool/lull/internal/core/manager"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/rule"
	"github.com/lullpool/lull/internal/mesh"
	"github.com/lullpool/lull/internal/node/monitor"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Diagnose says what the node's part is, and what that costs beside its bounds.
func (s *Service) Diagnose(ctx context.Context) []mesh.Finding {
	s.measure()
	s.siblings(ctx) // so that it knows them all
	findings := s.diagnoseOwn()
	_, missing := s.FarNodes(ctx, &pb.ListNodesRequest{Name: nobody}, nil)
	for _, what := range missing {
		findings = append(findings, mesh.Finding{Topic: "cluster", Text: what, Bad: strings.HasSuffix(what, coremanager.ErrSilent.Error()),
			Remedy: "run `lull doctor` on one of its nodes; if they are gone for good, `lull revoke` them"})
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	clusters := slices.Sorted(maps.Keys(s.core.Parts()))
	for _, scope := range s.core.Terms.Order {
		if !slices.ContainsFunc(clusters, func(cluster string) bool { return model.Within(cluster, scope) }) {
			findings = append(findings, mesh.Finding{Topic: "cluster", Text: fmt.Sprintf("`clusters` in config.toml has %s, and no node is in that", scope), Bad: true,
				Remedy: "did you mean " + cmp.Or(rule.Nearest(scope, clusters), "one that `lull nodes` lists") + "?"})
		}
	}
	return findings
}

// Others returns how many other clusters the node knows of.
func (s *Service) Others() int {
	s.survey()
	return len(read(s, (*coremanager.Node).Parts)) - 1
}

func (s *Service) diagnoseOwn() []mesh.Finding {
	self, others := s.pool.Self(), s.Others()
	s.mu.Lock()
	defer s.mu.Unlock()
	leader := "no member can manage it"
	if id := s.core.Cluster.Manager(); id == self.ID {
		leader = "this node manages it"
	} else if id != "" {
		leader = s.core.Cluster.Member(id).Name + " manages it"
	}
	use, bounds, size := s.core.Budget.Use(), s.core.Budget.Bounds, s.core.Cluster.Size()
	overhead := mesh.Finding{Topic: "overhead", Text: fmt.Sprintf("over the last %s: %.4f of %g cores, and %d of %d bytes a second",
		model.Brief(coremanager.Window), use.CPU, bounds.CPU, use.Network, bounds.Network)}
	if bounds.Network < s.core.Terms.Bounds.Network {
		overhead.Text += fmt.Sprintf(", its part of the cluster's %s", s.core.Terms.LAN)
	}
	if s.core.Budget.Strained() {
		overhead.Text += "; it keeps reaching a bound, so it has withdrawn from managing for a while"
		overhead.Remedy = "if that lasts, raise overhead_cpu or overhead_network"
	} else if s.core.Budget.Near() {
		overhead.Text += "; that is near a bound, so it publishes less often and has callers wait"
	}
	largest := s.core.Terms.Bounds.Largest()
	limit := mesh.Finding{Topic: "overhead", Text: fmt.Sprintf("the bounds allow a cluster of %s, beyond which it splits", model.Count(largest, "node"))}
	if lan := s.core.Terms.LAN; lan > 0 && size > coremanager.Holds(lan) { // which splitting doesn't help
		limit.Text = fmt.Sprintf("the cluster's bound allows for %s, and it has at least %d", model.Count(coremanager.Holds(lan), "node"), size)
		limit.Bad, limit.Remedy = true, "raise it with `lull cluster set --overhead-network`"
	}
	group := self.Cluster
	if count := s.core.Parts()[self.Cluster]; count > 1 {
		group = fmt.Sprintf("%s is in %d parts; this node's", self.Cluster, count)
	}
	return []mesh.Finding{
		{Topic: "cluster", Text: fmt.Sprintf("%s has %s up, in %s mode; %s; this node knows of %s",
			group, model.Count(size, "node"), s.core.Terms.Mode, leader, model.Count(others, "other cluster"))},
		{Topic: "manager", Text: fmt.Sprintf("since the start, requests served: %d, turned away: %d, polls of its load: %d", s.core.Served, s.core.TurnedAway, s.polled.Load())},
		overhead, limit,
	}
}

// Measure adds the same as metrics.
func (s *Service) Measure(p *monitor.Page) {
	s.measure()
	sent, received := s.pool.Traffic()
	cluster := s.pool.Self().Cluster
	p.Gauge("lull_pool_clusters", "Clusters that this node knows of, with its own.", float64(s.Others()+1))
	p.Gauge("lull_manager", "1 if this node manages its cluster.", map[bool]float64{true: 1}[s.Manager() == s.pool.Self().ID])
	s.mu.Lock()
	defer s.mu.Unlock()
	p.Gauge("lull_cluster_parts", "Parts of this node's cluster that it knows of.", float64(s.core.Parts()[cluster]))
	p.Counters("lull_manager_requests_total", "answer", "Requests for hosts.").With("served", float64(s.core.Served)).With("turned_away", float64(s.core.TurnedAway))
	p.Counters("lull_overhead_bytes_total", "direction", "Traffic for membership, ads and searches.").With("sent", float64(sent)).With("received", float64(received))
	use, bounds := s.core.Budget.Use(), s.core.Budget.Bounds
	p.Gauges("lull_overhead_ratio", "bound", "The share of each bound on overhead that was used lately.").
		With("cpu", use.CPU/bounds.CPU).With("network", float64(use.Network)/float64(bounds.Network))
}
