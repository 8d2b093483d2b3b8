// Package admin serves the commands that look after a node and its pool: up, down
// and leave, invitations, the settings of clusters and peer pools, nodes and doctor.
// Package authz has checked the caller before any of them runs.
package admin

import (
	"context"
	"sync"

	"github.com/lullpool/lull/internal/files/cas"
	"github.com/lullpool/lull/internal/files/view"
	"github.com/lullpool/lull/internal/mesh"
	"github.com/lullpool/lull/internal/node/home"
	"github.com/lullpool/lull/internal/node/home/jobs"
	"github.com/lullpool/lull/internal/node/host"
	"github.com/lullpool/lull/internal/node/lifecycle"
	"github.com/lullpool/lull/internal/node/manager"
	"github.com/lullpool/lull/internal/node/names"
	"github.com/lullpool/lull/internal/node/nodes"
	"github.com/lullpool/lull/internal/node/origin"
	"github.com/lullpool/lull/internal/node/overflow"
	"github.com/lullpool/lull/internal/node/owner"
	"github.com/lullpool/lull/internal/node/standby"
	"github.com/lullpool/lull/internal/node/upkeep"
	"github.com/lullpool/lull/internal/statedir"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Parts is what a Service is built from.
type Parts struct {
	Dir       statedir.Dir
	Version   string
	State     *lifecycle.State
	Owner     *owner.Service
	Upkeep    *upkeep.Service
	Cache     *cas.Cache
	Capturer  *view.Capturer
	Pool      *mesh.Node
	Directory *nodes.Directory
	Manager   *manager.Service
	Host      *host.Service
	Standbys  *standby.Service
	Home      *home.Service
	Jobs      *jobs.Queue
	Origin    *origin.Origin
	Names     *names.Service
	Overflow  *overflow.Service
}

// Service serves a node's admin.
type Service struct {
	pb.UnimplementedAdminServer
	pb.UnimplementedPoolSettingsServer
	Parts

	// mu is held while the node goes up, rejoins, leaves, or stops for being idle.
	mu sync.Mutex
}

// New returns a Service that applies changes to the signed settings until ctx ends.
func New(ctx context.Context, parts Parts) *Service {
	s := &Service{Parts: parts}
	go s.watchSettings(ctx)
	return s
}
