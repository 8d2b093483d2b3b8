// Package manager drives core/manager, which holds the protocol. It encodes that protocol's
// messages, checks their signatures, makes its calls, and measures what they cost. It also
// lists the nodes of other clusters, and searches peer pools after the last cluster.
package manager

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	corehome "github.com/lullpool/lull/internal/core/home"
	coremanager "github.com/lullpool/lull/internal/core/manager"
	"github.com/lullpool/lull/internal/core/model"
	corenames "github.com/lullpool/lull/internal/core/names"
	"github.com/lullpool/lull/internal/mesh"
	"github.com/lullpool/lull/internal/sensor"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Host is the node's side that runs guests.
type Host interface {
	Ad() model.Ad
	Claims() int
}

// Home is the node's side that places jobs.
type Home interface {
	Step(corehome.Event)
	Idle() bool
}

// Names is the node's part in the tree of names.
type Names interface {
	// Summary returns what the node's ad should say of its names.
	Summary() corenames.Summary
	// Holders returns the members that may hold a name, or names under it.
	Holders(ctx context.Context, name string) []model.NodeID
	// HoldersOfAny returns those that may hold one of these very names.
	HoldersOfAny(names []string) []model.NodeID
}

// Service is a node's part in its cluster, and in the pool of clusters.
type Service struct {
	pb.UnimplementedManagerServer
	ctx context.Context
	log *slog.Logger
	// None of these is called with mu held.
	pool  *mesh.Node
	names Names
	host  Host
	home  Home

	began       time.Time
	tendSoon    chan struct{}
	lastRequest atomic.Uint64
	grew        atomic.Bool   // it has new members since the last tend
	polled      atomic.Uint64 // how often its own load was asked for

	advertising sync.Mutex // keeps ads in order; taken before mu
	hostAd      *model.Ad  // the latest

	surveying sync.Mutex // keeps surveys in order; taken before mu
	surveyed  model.Peer // this node, at the last
	known     int        // and its members

	anchor    atomic.Pointer[model.NodeID] // the node that this one works for, if it is a pilot
	measuring sync.Mutex                   // one call of Trips at a time

	meter  meter
	sought sync.Map // the IDs that Seek is looking for

	mu       sync.Mutex
	core     *coremanager.Node
	timer    *time.Timer
	tickAt   model.Time // when that fires
	requests map[coremanager.Request]chan<- coremanager.Done
	calls    map[coremanager.WaitID]context.CancelFunc
}

// New returns a Service that lasts as long as ctx. It only listens until Open.
func New(ctx context.Context, log *slog.Logger) *Service {
	return &Service{
		ctx: ctx, log: log, began: time.Now(), tendSoon: make(chan struct{}, 1), meter: meter{cpuPerByte: guessedCPUPerByte},
		core: coremanager.New(sensor.Now(), rand.New(rand.NewPCG(rand.Uint64(), 0))), tickAt: model.Never,
		requests: map[coremanager.Request]chan<- coremanager.Done{}, calls: map[coremanager.WaitID]context.CancelFunc{},
	}
}

// Open gives it what it needs to advertise.
func (s *Service) Open(pool *mesh.Node, names Names) { s.pool, s.names = pool, names }

// Attach gives it what it needs to search and serve. Both are built on it, so they come later.
func (s *Service) Attach(host Host, home Home) { s.host, s.home = host, home }

// Start begins its own work.
func (s *Service) Start() {
	go func() {
		for tick := time.Tick(time.Second); ; {
			s.tend()
			select {
			case <-s.ctx.Done():
				return
			case <-tick:
			case <-s.tendSoon:
			}
		}
	}()
}

// Register serves other nodes.
func (s *Service) Register(server grpc.ServiceRegistrar) { pb.RegisterManagerServer(server, s) }

// Configure puts terms in force.
func (s *Service) Configure(terms coremanager.Terms) { s.step(coremanager.Configured{Terms: terms}) }

// Gone says that a member is down, or has left.
func (s *Service) Gone(id model.NodeID, forGood bool) {
	s.step(coremanager.Gone{Node: id, ForGood: forGood})
}

// Revoked forgets what a node has said for its cluster, which may have had no other.
func (s *Service) Revoked(id model.NodeID) { s.step(coremanager.Revoked{Node: id}) }

// Horizon says whether a search can find more than the home is told by ads.
func (s *Service) Horizon() corehome.Horizon {
	s.survey()
	return read(s, (*coremanager.Node).Horizon)
}

// Manager returns the node that manages this one's cluster.
func (s *Service) Manager() model.NodeID {
	return read(s, func(n *coremanager.Node) model.NodeID { return n.Cluster.Manager() })
}

// clusters returns the others that this node knows of.
func (s *Service) clusters() []string {
	s.survey()
	return read(s, (*coremanager.Node).Others)
}

// read asks the core a question.
func read[T any](s *Service, question func(*coremanager.Node) T) T {
	s.mu.Lock()
	defer s.mu.Unlock()
	return question(s.core)
}

func (s *Service) tend() {
	s.measure()
	s.Advertise(nil)
	s.survey()
	if s.grew.Swap(false) && s.pool.Moved() { // a merge brings members that are down, of which no event tells
		s.NoteAbsent()
	}
	s.follow(s.ctx)
	s.step(coremanager.Tend{})
	s.spread()
}

// survey tells the core what membership knows.
func (s *Service) survey() {
	s.surveying.Lock()
	defer s.surveying.Unlock()
	before, knew := s.surveyed, s.known
	s.surveyed, s.known = s.pool.Self(), s.pool.Size()
	if s.known > knew || s.surveyed.Part != before.Part {
		s.grew.Store(true)
	}
	s.step(coremanager.Surveyed{Self: s.surveyed, Known: s.known, Contacts: s.pool.Contacts(), Borrows: len(s.pool.Lenders()) > 0})
}

// moved reports whether the node has joined another part, cluster or pool since the last survey.
func (s *Service) moved() bool {
	self := s.pool.Self()
	s.surveying.Lock()
	defer s.surveying.Unlock()
	return self.ID != s.surveyed.ID || self.Path() != s.surveyed.Path() || self.Pool != s.surveyed.Pool
}

// step gives the core an event, and carries out the effects.
func (s *Service) step(event coremanager.Event) {
	for _, effect := range s.apply(event) {
		switch e := effect.(type) {
		case coremanager.Gossip:
			s.publish(e.Ad)
		case coremanager.Sign:
			s.step(coremanager.Answered{ID: e.ID, Reply: s.sign(e.Summary)})
		case coremanager.Rejoin:
			if _, err := s.pool.Introduce(signedForm(e.Summary).records[0]); err != nil {
				s.log.Debug("could not meet the manager of this cluster's other part", "error", err)
			}
		case coremanager.HorizonChanged:
			s.home.Step(e.Horizon)
		case coremanager.TookOver:
			s.log.Info("this node manages its cluster", "cluster", s.pool.Self().Path())
		}
	}
}

// apply is the part of step that holds mu, so that no call is cancelled before it has begun. It returns all the effects.
func (s *Service) apply(event coremanager.Event) []coremanager.Effect {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := sensor.Now()
	effects := s.core.Step(now, time.Now(), event)
	for _, effect := range effects {
		switch e := effect.(type) {
		case coremanager.Call:
			ctx, cancel := context.WithTimeout(s.ctx, e.Patience)
			s.calls[e.ID] = cancel
			go func() { s.answered(s.call(ctx, e)) }()
		case coremanager.Reconcile:
			ctx, cancel := context.WithCancel(s.ctx)
			s.calls[e.ID] = cancel
			go func() { s.answered(s.reconcile(ctx, e)) }()
		case coremanager.Regroup:
			go func() { s.step(s.regroup(s.ctx, e)) }()
		case coremanager.Cancel:
			s.endCall(e.ID)
		case coremanager.Done:
			if done := s.requests[e.Request]; done != nil {
				done <- e
				delete(s.requests, e.Request)
			}
		case coremanager.TendSoon:
			select {
			case s.tendSoon <- struct{}{}:
			default:
			}
		}
	}
	if _, ticked := event.(coremanager.Tick); ticked {
		s.tickAt = model.Never
	}
	if wake := s.core.Wake(); wake < s.tickAt {
		s.tickAt = wake
		if s.timer == nil {
			s.timer = time.AfterFunc(wake.Sub(now), func() { s.step(coremanager.Tick{}) })
		} else {
			s.timer.Reset(wake.Sub(now))
		}
	}
	return effects
}
