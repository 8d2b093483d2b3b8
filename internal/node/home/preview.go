package home

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corehome "github.com/lullpool/lull/internal/core/home"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/place"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Preview runs a job's mapper and says what would come of it. It asks the hosts
// first, since only they know their owners' rules. graph may be nil.
func (s *Service) Preview(ctx context.Context, job *model.Job, graph Graph) (*pb.Placement, error) {
	if horizon := s.Searcher.Horizon(); horizon.Wider || horizon.Blind {
		s.Step(s.Searcher.Find(ctx, corehome.Search{Job: job, Claims: job.Tasks, Wide: true}).Sighted)
	}
	m := &corehome.Mapping{Job: job, Explain: true, Refusals: s.probeAll(ctx, job)}
	printed, err := s.decide(ctx, m, graph)
	if err != nil {
		return nil, fmt.Errorf("the mapper failed: %w", err)
	}
	name, want := cmp.Or(job.Steering.Mapper, place.Default), m.Request.Wants[0]
	p := &pb.Placement{
		Mapper: name, Scores: place.Scores(name), Scope: m.Request.Scope, Claims: uint32(want.Claims), Printed: wire.Each(printed, wire.Text),
		Job: wire.FromJob(&model.Job{ID: job.ID, Name: job.Name, Class: job.Class, User: job.User, Facts: job.Facts, Needs: job.Needs, Tasks: job.Tasks,
			Workspace: model.Workspace{InputBytes: job.Workspace.InputBytes}}),
	}
	if after := m.Plan.After; after > 0 {
		p.Printed = append(p.Printed, "it reserves its hosts from "+model.Brief(after)+" after it is first placed")
	}
	obstacles := s.versionObstacles()
	s.mu.Lock()
	defer s.mu.Unlock()
	refusals, candidates, rows := s.core.Refusals(job), s.core.Want(job).Hosts, map[model.NodeID]*pb.Candidate{}
	for _, ad := range s.core.Ads() {
		refusal := refusals[ad.Node]
		if obstacle, ok := obstacles[ad.Name]; ok && refusal.Reason == model.Down {
			refusal = obstacle
		}
		if said := m.Refusals[ad.Node]; said.Reason != model.Accepted && !refusal.Reason.Lasting() {
			refusal = said
		}
		if refusal.Reason == model.Accepted && !model.Within(ad.Cluster, m.Request.Scope) {
			refusal = model.Refusal{Reason: model.NotMapped, Text: "is outside that scope, and the mapper asked for no wider one"}
		}
		row := &pb.Candidate{Node: wire.FromNode(&ad, s.core.Learnt(ad.Node)), Refusal: wire.FromRefusal(refusal)}
		if i := slices.IndexFunc(candidates, func(h place.Host) bool { return h.Node == ad.Node }); i >= 0 && m.Refusals[ad.Node].Reason == model.Accepted {
			h := &candidates[i]
			row.Eligible, row.Room, row.Slots, row.Rank, row.Cached, row.Priority = true, uint32(h.Room), uint32(h.Capacity), h.Rank, h.Cached, h.Priority
		}
		rows[ad.Node], p.Hosts = row, append(p.Hosts, row)
	}
	list := slices.DeleteFunc(m.Plan.Hosts[0], func(c place.Choice) bool { return rows[c.Node] == nil })
	order := map[*pb.Candidate]int{}
	for i, choice := range list {
		if row := rows[choice.Node]; !row.Listed {
			row.Listed, row.Score, order[row] = true, wire.Finite(choice.Score), i-len(list)
		}
	}
	place.Walk(list, want.Claims, func(node model.NodeID) bool {
		row := rows[node]
		if reserves := m.Plan.After > 0 && row.Eligible && row.Claims == 0; row.Claims >= row.Room && !reserves {
			return false
		}
		row.Claims++
		return true
	})
	slices.SortStableFunc(p.Hosts, func(a, b *pb.Candidate) int {
		return cmp.Or(cmp.Compare(order[a], order[b]), cmp.Compare(a.GetNode().GetName(), b.GetNode().GetName()))
	})
	for i, other := range m.Request.Wants[1:] {
		hosts := slices.Concat(other.On, wire.Each(m.Plan.Hosts[1+i], func(c place.Choice) model.NodeID { return c.Node }))
		p.Others = append(p.Others, &pb.Planned{Job: string(other.ID), Name: other.Facts.Name, Hosts: slices.Compact(wire.Each(hosts, s.core.Name))})
	}
	return p, nil
}
