// Package names drives core/names: it finds the homes of names for this node's
// users, and answers for the names that this home holds.
package names

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/lullpool/lull/internal/core/model"
	corenames "github.com/lullpool/lull/internal/core/names"
	"github.com/lullpool/lull/internal/mesh"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/node/home/jobs"
	"github.com/lullpool/lull/internal/node/manager"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Parts is what a Service is built from.
type Parts struct {
	Batches *jobs.Queue
	Log     *slog.Logger
	Manager *manager.Service // advertises the names, and finds their homes in other clusters
}

// Service is a node's part in the tree of names.
type Service struct {
	pb.UnimplementedNamesServer
	Parts
	ctx  context.Context
	pool *mesh.Node

	queries   chan query
	contested chan struct{}
	renamed   chan struct{}

	lookups, hits, answered atomic.Uint64

	mu     sync.Mutex // its holder calls nothing but Batches.Services.Names
	tree   *corenames.Tree
	sought map[string]*search
}

// New returns a Service that lasts as long as ctx. It can't be asked before Open.
func New(ctx context.Context, parts Parts) *Service {
	return &Service{
		Parts: parts, ctx: ctx, queries: make(chan query, 256), contested: make(chan struct{}, 1), renamed: make(chan struct{}, 1),
		tree: corenames.New(), sought: map[string]*search{},
	}
}

// Open starts to answer queries and settle conflicts.
func (s *Service) Open(pool *mesh.Node) {
	s.pool = pool
	go s.answer()
	go s.settle()
	go s.settleWithSiblings()
}

// Renamed says that this home's names have changed.
func (s *Service) Renamed() {
	s.mu.Lock()
	s.tree.Hold(s.Batches.Services.Names())
	s.mu.Unlock()
	s.Manager.Advertise(nil)
	s.compareSoon()
	select {
	case s.renamed <- struct{}{}:
	default:
	}
}

// Summary returns what this node's ad should say of its names.
func (s *Service) Summary() corenames.Summary {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tree.Summary()
}

// Heard takes what another node's ad says of its names.
func (s *Service) Heard(node model.NodeID, summary corenames.Summary) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tree.Heard(node, summary) {
		s.compareSoon()
	}
}

// Gone says that a node is down, or has left.
func (s *Service) Gone(node model.NodeID, forGood bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if forGood {
		s.tree.Forget(node)
	} else {
		s.tree.Down(node)
	}
}

// Stats counts, since the start, the lookups of names that were not this node's own,
// those of them that the cache got right, and the others' queries that it answered.
func (s *Service) Stats() (lookups, hits, answered uint64) {
	return s.lookups.Load(), s.hits.Load(), s.answered.Load()
}

func (s *Service) directoryOn(home model.NodeID) pb.DirectoryClient {
	return pb.NewDirectoryClient(s.pool.Conn(home, rpc.Control))
}

// member describes a node, by its ID alone if it has left.
func (s *Service) member(id model.NodeID) mesh.Member {
	if m, known := s.pool.Member(id); known {
		return m
	}
	return mesh.Member{Peer: model.Peer{ID: id, Name: string(id)}}
}
