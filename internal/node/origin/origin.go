// Package origin is the submitter's side of a job. An Origin takes a request from a
// local user, hands the job to its home, and joins a run's streams to its client.
// Its Forwarder passes the user's later questions and commands on to the home, and
// package delivery brings back the outputs.
package origin

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/cas"
	"github.com/lullpool/lull/internal/files/export"
	"github.com/lullpool/lull/internal/files/view"
	"github.com/lullpool/lull/internal/mesh"
	"github.com/lullpool/lull/internal/node/home"
	"github.com/lullpool/lull/internal/node/home/jobs"
	"github.com/lullpool/lull/internal/node/local"
	"github.com/lullpool/lull/internal/node/names"
	"github.com/lullpool/lull/internal/node/nodes"
	"github.com/lullpool/lull/internal/node/origin/consent"
	"github.com/lullpool/lull/internal/node/origin/delivery"
	"github.com/lullpool/lull/internal/node/origin/prepare"
	"github.com/lullpool/lull/internal/node/store"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Parts is what an Origin is built from.
type Parts struct {
	Store    *store.Store
	Cache    *cas.Cache // bounded: a job's list, and a run's outputs
	Preparer *prepare.Preparer
	Pool     *mesh.Node
	Nodes    *nodes.Directory
	Home     *home.Service // this node's own
	Jobs     *jobs.Queue   // and those that it stores
	Names    *names.Service
	Consent  *consent.Store
	Private  []string // never written to
	Log      *slog.Logger
}

// Origin takes local users' runs and submissions.
type Origin struct {
	Parts
	Forwarder  *Forwarder
	Deliveries *delivery.Tracker
	ctx        context.Context
	exporter   *export.Exporter
	plumbing   plumbing
	singletons sync.Map // by namesake, a channel that is closed when its submission ends

	mu      sync.Mutex
	runs    map[model.JobID]*run
	offers  map[model.JobID]*offer
	exports map[model.JobID]*exported
}

// New returns an Origin that lasts as long as ctx. Its Deliveries must then be opened.
func New(ctx context.Context, parts Parts) *Origin {
	var s *Origin
	deliveries := delivery.New(ctx, delivery.Parts{
		Store: parts.Store, Contents: parts.Jobs.Contents, Pool: parts.Pool, Nodes: parts.Nodes, Consent: parts.Consent, Private: parts.Private, Log: parts.Log,
		Shown: func(id model.JobID) []model.Entry { return s.shownTo(id) },
	})
	s = &Origin{
		Parts: parts, Deliveries: deliveries, ctx: ctx, runs: map[model.JobID]*run{}, offers: map[model.JobID]*offer{},
		exporter: export.NewExporter(parts.Private), exports: map[model.JobID]*exported{},
		Forwarder: &Forwarder{store: parts.Store, jobs: parts.Jobs, pool: parts.Pool, names: parts.Names, deliveries: deliveries},
	}
	return s
}

// Idle reports whether no run, submission or delivery is under way.
func (s *Origin) Idle() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.offers) == 0 && len(s.exports) == 0 && len(s.runs) == 0 && s.Deliveries.Idle()
}

// capture prepares a job, once the other jobs that its request names have been found.
func (s *Origin) capture(ctx context.Context, user local.User, r *pb.Request, in prepare.Inputs, progress cas.Progress) (*model.Job, *view.Snapshot, error) {
	if err := s.resolveNeighbours(ctx, r); err != nil {
		return nil, nil, err
	}
	return s.Preparer.Capture(ctx, user, r, in, progress)
}

// resolveNeighbours replaces the words after --apart-from and --together-with by job IDs.
func (s *Origin) resolveNeighbours(ctx context.Context, r *pb.Request) error {
	apart, with := r.GetNeeds().GetApart(), r.GetSteering().GetWith()
	for _, words := range [][]string{apart, with} {
		for i, word := range words {
			t, err := s.Forwarder.findHere(ctx, &pb.JobRef{Id: word})
			if err != nil {
				return fmt.Errorf("--together-with or --apart-from: %w", err)
			}
			words[i] = t.ref.GetId()
			if slices.Contains(apart, words[i]) && slices.Contains(with, words[i]) {
				return fmt.Errorf("the job can't be both together with %s and apart from it", word)
			}
		}
	}
	return nil
}
