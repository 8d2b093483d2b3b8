// Package standby drives core/standby, so that jobs outlive their home.
//
// As a home, a node chooses its term's members (choice.go), keeps the term (term.go), decides which jobs have copies where
// (families.go), sends those (copies.go), and gives its jobs away before it stops (handover.go). As a standby, it has a seat
// for each home (seats.go), keeps each copy as a log (shelf.go), and takes over (takeover.go). Origins hear of that in origins.go.
package standby

import (
	"context"
	"log/slog"
	"maps"
	"os"
	"sync"
	"time"

	corehome "github.com/lullpool/lull/internal/core/home"
	"github.com/lullpool/lull/internal/core/model"
	core "github.com/lullpool/lull/internal/core/standby"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/node/home/jobs"
	"github.com/lullpool/lull/internal/node/host"
	"github.com/lullpool/lull/internal/node/nodes"
	"github.com/lullpool/lull/internal/node/origin/delivery"
	"github.com/lullpool/lull/internal/node/store"
	"github.com/lullpool/lull/internal/sensor"
	"github.com/lullpool/lull/internal/settings/stored"
	"github.com/lullpool/lull/internal/statedir"
	"github.com/lullpool/lull/internal/wire/pb"
)

// tick is how often a node looks at its deadlines, while it has any.
const tick = 500 * time.Millisecond

// Parts is what a Service is opened with.
type Parts struct {
	Dir        statedir.Dir
	Starts     uint32
	Nodes      *nodes.Directory
	Host       *host.Service
	Deliveries *delivery.Tracker
	Settings   interface {
		StandbyDisk() model.Bytes
		MostStandbys() int
	}
	Log *slog.Logger
}

// Service is a node's part in keeping jobs on several.
type Service struct {
	pb.UnimplementedStandbyServer
	Parts
	ctx     context.Context
	queue   *jobs.Queue
	wake    chan struct{}
	dumping chan struct{} // each dump holds one of the store's few readers
	shelf   shelf
	sleep   sync.Once

	storing sync.Mutex
	stored  stored.Standbys

	telling sync.Mutex // orders what the home hears; before mu
	tenure  corehome.Tenure

	// mu is taken under the store's lock and the views', so its holder calls neither them nor the home.
	mu       sync.Mutex
	changed  chan struct{} // closed when a waiter should look again
	serial   model.Serial
	term     *term // nil between two
	news     []corehome.Copied
	altered  map[store.Key]bool // jobs that the loop has yet to look at
	jobs     map[store.Key]*job
	byID     map[model.JobID]*job
	dirty    map[*family][]*job          // to be placed, because of those jobs alone, or else nil
	resting  map[model.NodeID]model.Time // those that failed as members, and until when they are passed over
	leaving  bool                        // the node is about to stop or sleep
	retiring bool
	seats    map[model.NodeID]*seat
	untold   map[model.NodeID]*untold
}

// New returns a Service that lasts as long as ctx.
func New(ctx context.Context, queue *jobs.Queue) *Service {
	s := &Service{
		ctx: ctx, queue: queue, wake: make(chan struct{}, 1), dumping: make(chan struct{}, 2), changed: make(chan struct{}),
		altered: map[store.Key]bool{}, jobs: map[store.Key]*job{}, byID: map[model.JobID]*job{}, dirty: map[*family][]*job{},
		resting: map[model.NodeID]model.Time{}, seats: map[model.NodeID]*seat{}, untold: map[model.NodeID]*untold{},
	}
	queue.CopyWith(s)
	return s
}

// Open comes before the Queue's, since a job must not be run that may have been taken over.
func (s *Service) Open(parts Parts) (err error) {
	s.Parts, s.serial = parts, model.FirstSerial(parts.Starts)
	s.shelf = shelf{dir: s.Dir.Path("jobs/copies"), contents: s.queue.Contents, pins: map[model.Hash]*pin{}}
	if s.stored, err = stored.ReadStandbys(s.Dir); err != nil {
		return err
	}
	for home, vote := range s.stored.Votes {
		s.seats[home] = &seat{Seat: core.Restore(vote)}
	}
	if _, err := os.Stat(s.shelf.dir); err == nil { // they were never flushed, and their homes have gone on without them
		os.RemoveAll(s.shelf.dir)
		s.queue.Contents.SweepSoon()
	}
	all, _ := s.queue.Store.Jobs() // the Queue tells of damage
	if s.stored.Term.N != 0 {
		s.term = s.newTerm(core.Resume(s.stored.Term, sensor.Now()))
	}
	for _, j := range all {
		if s.altered[j.Key] = true; s.term != nil && !j.Run {
			s.expose(j.ID, true)
		}
		s.owe(j)
	}
	s.queue.Store.Follow(s.committed, s.alter)
	s.tell()
	return nil
}

// Start sets the Service to work.
func (s *Service) Start() { go s.run() }

func (s *Service) run() {
	var beatAt, last model.Time
	for s.ctx.Err() == nil {
		now := sensor.Now()
		beat := now >= beatAt
		if beat {
			beatAt = now.Add(core.Beat - tick/2)
			go s.retire()
		}
		s.tendTerm(now)
		s.tendFamilies(beat)
		s.tell()
		var due <-chan time.Time
		if busy := s.tendSeats(now, last != 0 && now.Sub(last) > core.Patience); s.tendOrigins() || busy || s.busy() {
			due, last = time.After(tick), now
		} else {
			last = 0
		}
		select {
		case <-s.ctx.Done():
		case <-s.wake:
		case <-due:
		}
	}
}

func (s *Service) busy() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.jobs) > 0 || s.term != nil && s.term.Closing()
}

func (s *Service) nudge() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// broadcast needs mu.
func (s *Service) broadcast() {
	close(s.changed)
	s.changed = make(chan struct{})
}

// await needs mu, and lets go of it between changes.
func (s *Service) await(ctx context.Context, done func() bool) {
	for !done() && ctx.Err() == nil {
		changed := s.changed
		s.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		s.mu.Lock()
	}
}

// store changes what is on disk, or fails and changes nothing.
func (s *Service) store(change func(*stored.Standbys)) error {
	s.storing.Lock()
	defer s.storing.Unlock()
	next := stored.Standbys{Term: s.stored.Term, Votes: map[model.NodeID]core.Vote{}}
	maps.Copy(next.Votes, s.stored.Votes)
	change(&next)
	err := next.Write(s.Dir)
	if err == nil {
		s.stored = next
	}
	return err
}

func (s *Service) self() model.Peer { return s.Nodes.Pool.Self() }

func (s *Service) on(node model.NodeID, lane rpc.Lane) pb.StandbyClient {
	return pb.NewStandbyClient(s.Nodes.Pool.Conn(node, lane))
}

// out reports whether this node has left its pool, or was revoked.
func (s *Service) out() bool { return !s.Nodes.Pool.IsMember() || s.Nodes.Pool.Revoked() }

// parted reports whether this node and another are no longer of one pool.
func (s *Service) parted(node model.NodeID) bool {
	_, member := s.Nodes.Pool.Member(node)
	return !member || s.out()
}
