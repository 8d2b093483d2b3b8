package home

import (
	"slices"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/place"
)

// Mapping is one choice of hosts for a job. A mapper may want a wider scope, or
// fresh answers from the hosts, before it decides, so it can take several rounds:
// the driver calls Ask, runs the mapper, and does what Answered returns.
type Mapping struct {
	Job     *model.Job
	Stages  []Stage // the job's graph, if its mapper wants that
	Explain bool    // the plan is for a person to read

	// Request is the latest that was asked. The first may be given, from a Place effect.
	Request *place.Request
	// Refusals are the hosts' answers. The driver sets them once it has probed.
	Refusals map[model.NodeID]model.Refusal
	// Plan is the mapper's latest.
	Plan place.Plan

	wider int
}

// Stage is one job of a graph.
type Stage struct {
	Spec  *model.Job
	After []model.JobID
	Left  int            // tasks
	RanOn []model.NodeID // if none is left
}

// Next is what a Mapping needs of its driver.
type Next uint8

// What may come next.
const (
	Decided    Next = iota // Plan stands
	AskAgain               // for a wider scope
	ProbeFirst             // set Refusals, and then ask again
)

// Ask returns the request for a mapping's next round.
func (h *Home) Ask(m *Mapping, seed uint64) *place.Request {
	if m.Request == nil {
		m.Request = h.Request(m.Job, m.wider)
	}
	r := m.Request
	r.Seed, r.Fresh, r.Explain = seed, m.Refusals != nil, m.Explain
	if len(m.Refusals) > 0 {
		r.Wants[0].Hosts = slices.DeleteFunc(r.Wants[0].Hosts, func(host place.Host) bool { return m.Refusals[host.Node].Reason != model.Accepted })
	}
	if len(m.Stages) > 0 {
		h.addGraph(r, m.Job.ID, m.Stages)
	}
	return r
}

// addGraph adds to a request the other jobs of a graph, and the data that flows between them.
func (h *Home) addGraph(r *place.Request, job model.JobID, stages []Stage) {
	index := map[model.JobID]int{job: 0}
	for _, stage := range stages {
		if stage.Spec.ID == job {
			continue
		}
		want := h.Want(stage.Spec)
		want.Tasks = min(want.Tasks, stage.Left)
		if stage.Left == 0 {
			want.Claims, want.On = 0, stage.RanOn
		} else {
			want.Claims = max(min(want.Claims, want.Tasks-len(want.On)), 0)
		}
		index[want.ID] = len(r.Wants)
		r.Wants = append(r.Wants, want)
	}
	for _, to := range stages {
		for _, from := range stages {
			if slices.Contains(to.After, from.Spec.ID) {
				bytes, _ := model.ParseBytes(from.Spec.Facts["output"]) // 0 if it doesn't say
				r.Edges = append(r.Edges, place.Edge{From: index[from.Spec.ID], To: index[to.Spec.ID], Bytes: int64(bytes)})
			}
		}
	}
}

// Answered takes the mapper's plan for the latest request.
func (m *Mapping) Answered(plan place.Plan) Next {
	m.Plan = plan
	switch {
	case plan.Query && m.Refusals == nil:
		m.Request = nil
		return ProbeFirst
	case plan.Wider && !m.Request.Widest:
		m.Request = nil
		m.wider++
		return AskAgain
	}
	return Decided
}

// Placed is the event that tells the core of a decided mapping.
func (m *Mapping) Placed() Placed {
	return Placed{Job: m.Job.ID, Hosts: m.Plan.Hosts[0], After: m.Plan.After}
}

// Fruitless reports whether no host that a mapper chose has room.
func (m *Mapping) Fruitless() bool {
	return !slices.ContainsFunc(m.Request.Wants[0].Hosts, func(h place.Host) bool {
		return h.Room > 0 && slices.ContainsFunc(m.Plan.Hosts[0], func(c place.Choice) bool { return c.Node == h.Node })
	})
}
