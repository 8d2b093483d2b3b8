// Package owner is the side of a node that its machine's owner controls: config.toml
// and the flags of `lull up`, the terms that follow from them, the machine's facts,
// pausing and evicting, and the end of a pilot. It serves the Owner service.
package owner

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/lullpool/lull/internal/files/cas"
	"github.com/lullpool/lull/internal/mesh"
	"github.com/lullpool/lull/internal/node/home"
	"github.com/lullpool/lull/internal/node/host"
	"github.com/lullpool/lull/internal/node/host/presence"
	"github.com/lullpool/lull/internal/node/lifecycle"
	"github.com/lullpool/lull/internal/node/manager"
	"github.com/lullpool/lull/internal/node/monitor"
	"github.com/lullpool/lull/internal/node/overflow"
	"github.com/lullpool/lull/internal/sandbox"
	"github.com/lullpool/lull/internal/sensor"
	"github.com/lullpool/lull/internal/settings/stored"
	"github.com/lullpool/lull/internal/statedir"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Parts is what the owner's terms are applied to, and what they are worked out from.
type Parts struct {
	Machine  Machine
	Presence *presence.Watcher
	Sandbox  *sandbox.Sandbox
	Cache    *cas.Cache
	Pool     *mesh.Node
	Host     *host.Service
	Home     *home.Service
	Manager  *manager.Service
	Overflow *overflow.Service
	Metrics  *monitor.Endpoint
}

// Service keeps a node to its owner's settings.
type Service struct {
	pb.UnimplementedOwnerServer
	Parts
	Dir   statedir.Dir
	Log   *monitor.Log
	State *lifecycle.State

	config    atomic.Pointer[loadedConfig] // replaced under mu
	factsDue  chan struct{}
	pilotEnds atomic.Int64 // the model.Time at which a pilot stops lending; 0 on any other node

	pausing sync.Mutex // apart from mu, so that a pause waits for nothing

	mu      sync.Mutex // applies one change at a time
	started bool
	flags   stored.Flags
	facts   scriptFacts
}

// Load reads the flags and config.toml, which the node needs before it has any other part.
func Load(dir statedir.Dir, log *monitor.Log, state *lifecycle.State) (*Service, error) {
	flags, err := stored.ReadFlags(dir)
	if err != nil {
		return nil, err
	}
	s := &Service{Dir: dir, Log: log, State: state, flags: flags, factsDue: make(chan struct{}, 1)}
	s.config.Store(new(loadedConfig))
	s.readConfig()
	return s, nil
}

// Start applies the settings, and follows their changes until ctx ends.
func (s *Service) Start(ctx context.Context, parts Parts) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.Parts, s.started = parts, true
	s.restorePause()
	s.restoreUsage()
	s.configure()
	go s.watchConfig(ctx)
	go s.watchFacts(ctx)
	go watchSpeed(ctx, s.Machine.speed, sensor.Speed, s.setSpeed)
}

// Reconfigure works out the terms afresh, and applies them. Before Start it does nothing.
func (s *Service) Reconfigure() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.started {
		s.configure()
	}
}
