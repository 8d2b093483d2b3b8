// Package jobs makes a home durable: it stores jobs before core/home sees them,
// commits what that saves, and keeps dependents waiting as core/depend says.
//
// A Queue owns the life of the stored jobs. Its Reader answers questions about
// them, its Services are the jobs that have a name in the pool, and its Contents
// are their files.
package jobs

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/cas"
	"github.com/lullpool/lull/internal/files/fixed"
	"github.com/lullpool/lull/internal/mesh"
	"github.com/lullpool/lull/internal/node/home"
	"github.com/lullpool/lull/internal/node/home/jobs/contents"
	"github.com/lullpool/lull/internal/node/nodes"
	"github.com/lullpool/lull/internal/node/scriptcall"
	"github.com/lullpool/lull/internal/node/store"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Parts is what a Queue is built from.
type Parts struct {
	Store *store.Store
	Cache *cas.Cache // durable
	Log   *slog.Logger
}

// Queue is a home's stored jobs.
type Queue struct {
	pb.UnimplementedHomeServer
	Store    *store.Store
	Contents *contents.Store
	Reader   *Reader
	Services *Services
	Relay    *Relay

	ctx      context.Context
	log      *slog.Logger
	pool     *mesh.Node
	home     *home.Service
	nodes    *nodes.Directory
	firstNew store.Key // jobs before it were stored by an earlier run of the daemon
	pending  pending
	feed     feed
	history  runHistory
	views    Views
	standbys Standbys
	arriving sync.Map // by handover, the *context.CancelFunc of its Accept

	// control orders the turns in jobs' lives. Its holder may call the home.
	control sync.Mutex

	// mu is taken under the home's lock, so its holder must not call the home.
	mu   sync.Mutex
	live map[model.JobID]*job // not yet ended on disk

	endedJobs, endedTasks tally // since the start
}

// job is one that hasn't ended.
type job struct {
	store.Job
	files *contents.Job
	calls *rate.Limiter // of its scripts
	kept  bool          // the Queue is its keeper at the home
	taken bool          // from another home, in this run of the daemon
	ended chan struct{}

	// Under control.
	stage  stage
	onHold bool        // it waits for `lull start`
	timer  *time.Timer // to advance it

	// Under mu, and set before the core has the job.
	spec    *model.Job
	items   *contents.Items
	view    *fixed.View // nil unless its files come on demand
	finally bool        // it is a closing command

	uncopied  map[int]bool // under mu: tasks whose results the standbys may lack, if it must have one home only
	endWaits  bool         // under mu: for the standbys, which its home has lost touch with
	overruled *store.End   // under mu: how it ends in place of waiting so
	cancelled int          // under mu: tasks that were, one by one
	replaced  bool         // under mu: it has another home
	stall     error        // under mu: why it can't be started, or its results can't be collected

	// Under mu, for a wait that is for more than ancestors' ends.
	awaited  []model.JobID
	watchers []*job // that wait so for this one
}

type stage uint8

const (
	waiting   stage = iota // for its ancestors, or for the pool
	preparing              // its inputs are being put together
	running                // the core has it
	ending                 // without ever having run
)

// New returns a Queue that lasts as long as ctx. It does nothing before Open.
func New(ctx context.Context, parts Parts) *Queue {
	q := &Queue{
		Store: parts.Store, Contents: contents.New(ctx, parts.Cache, parts.Store, parts.Log), ctx: ctx, log: parts.Log,
		live: map[model.JobID]*job{}, pending: pending{wake: make(chan struct{}, 1)}, feed: feed{watchers: map[*watcher]bool{}},
		history: runHistory{live: map[model.JobID]*Run{}},
	}
	q.Reader = &Reader{queue: q}
	q.Relay = &Relay{queue: q, own: scriptcall.Services{}}
	q.Services = &Services{queue: q, named: map[string]*job{}}
	q.Services.open, q.Services.close = context.WithCancel(context.Background())
	q.Register(q.Relay.own)
	return q
}

// Register serves the calls that origins and services' callers make of a home.
func (q *Queue) Register(server grpc.ServiceRegistrar) {
	pb.RegisterHomeServer(server, q)
	pb.RegisterServicesServer(server, q.Services)
	pb.RegisterJobsServer(server, struct {
		*Queue
		*Reader
	}{q, q.Reader})
}

// ServeViews must come before Open.
func (q *Queue) ServeViews(v Views) { q.views = v }

// Open takes up the stored jobs.
func (q *Queue) Open(directory *nodes.Directory, tree NameTree) error {
	q.pool, q.home, q.nodes = directory.Pool, directory.Home, directory
	q.Services.tree = tree
	q.Contents.Connect(directory)
	go q.commitLoop()
	if err := q.Store.KeyOldJobs(); err != nil {
		q.log.Warn("the jobs of an earlier version can't be taken over until the next start", "error", err)
	}
	jobs, err := q.Store.Jobs()
	if err != nil {
		return err
	}
	q.control.Lock()
	defer q.control.Unlock()
	if len(jobs) > 0 {
		q.firstNew = jobs[len(jobs)-1].Key + 1
	}
	for _, stored := range jobs {
		if !stored.State.Final() {
			q.admit(stored, false)
		}
	}
	q.removeOldViews()
	return nil
}

// Idle reports whether all jobs but services have ended.
func (q *Queue) Idle() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.live) == len(q.Services.named)
}

func (q *Queue) find(id model.JobID) *job {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.live[id]
}

// Has reports whether a job is stored and hasn't ended.
func (q *Queue) Has(id model.JobID) bool { return q.find(id) != nil }
