// Package home drives core/home with the real world: it carries orders and
// reports, runs mappers, and passes what the core decides to each job's Keeper.
// It knows no difference between a run and a batch.
package home

import (
	"context"
	"log/slog"
	"sync"

	corehome "github.com/lullpool/lull/internal/core/home"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/cas"
	"github.com/lullpool/lull/internal/mesh"
	"github.com/lullpool/lull/internal/node/alarm"
	"github.com/lullpool/lull/internal/node/link"
	"github.com/lullpool/lull/internal/sensor"
	"github.com/lullpool/lull/internal/starmap"
	"github.com/lullpool/lull/internal/statedir"
)

// Parts is what a Service is built from.
type Parts struct {
	Starts   uint32
	Dir      statedir.Dir
	Pool     *mesh.Node
	Link     *link.Link
	Cache    *cas.Cache
	Searcher Searcher
	Log      *slog.Logger
}

// Searcher reaches the hosts that don't publish their ads to this node.
type Searcher interface {
	// Horizon must not block, nor call the Service.
	Horizon() corehome.Horizon
	Find(context.Context, corehome.Search) corehome.Found
}

// Service is a node's home.
type Service struct {
	Parts
	ctx     context.Context
	alarm   *alarm.Alarm
	scripts starmap.Pool
	storing sync.Mutex // of grants; before mu

	mu      sync.Mutex
	core    *corehome.Home
	jobs    map[model.JobID]*kept
	grants  map[model.JobID]*grant
	changed chan struct{}   // closed by the next step, for whoever waits
	located *model.HostList // the latest that was given addresses
}

// New returns a home that lasts as long as ctx.
func New(ctx context.Context, parts Parts) *Service {
	s := &Service{
		Parts: parts, ctx: ctx, core: corehome.New(parts.Pool.Self().ID, parts.Starts),
		jobs: map[model.JobID]*kept{}, grants: map[model.JobID]*grant{},
	}
	s.alarm = alarm.New(func() { s.Step(corehome.Tick{}) })
	context.AfterFunc(ctx, s.scripts.Close)
	return s
}

// Step tells the core of an event, and does what follows.
func (s *Service) Step(event corehome.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.apply(event)
}

// Report takes a report from a host.
func (s *Service) Report(from model.Peer, report model.Report) {
	s.mu.Lock()
	defer s.mu.Unlock()
	k := s.jobs[report.Job]
	if k != nil && k.job == nil {
		return // the core would disown the claim of a job that it is about to be given
	}
	s.core.Met(from.ID, from.Name)
	if k == nil {
		report.Outcomes = nil // no job wants them
	}
	if k == nil || k.job.Attached {
		report.Checkpoint = nil
	}
	reach := s.reach(from.ID, report.Job)
	if save := report.Checkpoint; save != nil {
		*save = s.vet(*save, reach)
	}
	for i := range report.Outcomes {
		report.Outcomes[i] = s.vet(report.Outcomes[i], reach)
	}
	s.apply(corehome.Reported{Host: from.ID, Via: from.Via(), Report: report})
}

// Inputs returns what a host may fetch of a job, or nil.
func (s *Service) Inputs(host model.NodeID, job model.JobID) (cas.Source, cas.Progress) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if k := s.jobs[job]; k != nil && s.core.Serves(host, job) {
		return k.Inputs(s.core.Name(host))
	}
	return nil, nil
}

// apply holds mu, so no effect may block.
func (s *Service) apply(first corehome.Event) {
	events := []corehome.Event{first}
	if _, is := first.(corehome.Submitted); is { // a cluster may have joined just now
		events = []corehome.Event{s.Searcher.Horizon(), first}
	}
	for ; len(events) > 0; events = events[1:] {
		for _, effect := range s.core.Step(sensor.Now(), events[0]) {
			switch e := effect.(type) {
			case corehome.Send:
				for i := range e.Order.Add {
					e.Order.Add[i].Item = s.jobs[e.Job].Item(e.Order.Add[i].Task)
				}
				e.Order.HostList = s.locate(e.Order.HostList)
				s.Link.Order(e.Host, &e.Order)
			case corehome.Place:
				events = append(events, s.place(e))
			case corehome.Search:
				go func() { s.Step(s.Searcher.Find(s.ctx, e)) }()
			case corehome.JobEffect:
				if k := s.jobs[e.JobID()]; k != nil {
					k.Apply(e)
				}
			}
		}
	}
	s.alarm.Set(s.core.Wake())
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}
