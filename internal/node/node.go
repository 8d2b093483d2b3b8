// Package node wires a daemon together: it opens the parts, registers them on the
// socket and the port, passes messages between them, and shuts them down in order.
// What the daemon does is in the packages below this one.
package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/lullpool/lull/internal/files/cas"
	"github.com/lullpool/lull/internal/mesh"
	"github.com/lullpool/lull/internal/node/admin"
	"github.com/lullpool/lull/internal/node/authz"
	"github.com/lullpool/lull/internal/node/home"
	"github.com/lullpool/lull/internal/node/home/jobs"
	"github.com/lullpool/lull/internal/node/host"
	"github.com/lullpool/lull/internal/node/lifecycle"
	"github.com/lullpool/lull/internal/node/link"
	"github.com/lullpool/lull/internal/node/local"
	"github.com/lullpool/lull/internal/node/manager"
	"github.com/lullpool/lull/internal/node/monitor"
	"github.com/lullpool/lull/internal/node/names"
	"github.com/lullpool/lull/internal/node/origin"
	"github.com/lullpool/lull/internal/node/owner"
	"github.com/lullpool/lull/internal/node/standby"
	"github.com/lullpool/lull/internal/node/upkeep"
	"github.com/lullpool/lull/internal/sandbox"
	"github.com/lullpool/lull/internal/statedir"
)

// node holds the parts of a daemon.
type node struct {
	dir     statedir.Dir
	version string
	started time.Time
	log     *slog.Logger
	state   *lifecycle.State
	metrics monitor.Endpoint
	files   authz.Files

	early earlyRuns

	cache   *cas.Cache
	sandbox *sandbox.Sandbox
	pool    *mesh.Node
	link    *link.Link

	origin   *origin.Origin
	home     *home.Service
	sharing  *home.Sharing
	jobs     *jobs.Queue
	standbys *standby.Service
	host     *host.Service
	manager  *manager.Service
	names    *names.Service
	owner    *owner.Service
	admin    *admin.Service
	upkeep   *upkeep.Service

	sent atomic.Int64 // bytes of files, to other nodes
}

// Serve runs a node until ctx ends or it is told to go down. The node is
// on demand until `lull up`. ready is called once its socket answers.
func (interpret Interpreter) Serve(ctx context.Context, dir statedir.Dir, version string, ready func()) error {
	if err := dir.Make(); err != nil {
		return err
	}
	lock, err := dir.Lock(statedir.DaemonLock, false)
	if errors.Is(err, statedir.ErrLocked) {
		return lifecycle.ErrRunning(dir)
	} else if err != nil {
		return fmt.Errorf("lock the node's state: %w; choose a LULL_DIR that is yours", err)
	}
	defer lock.Close()
	defer dir.Keep()()

	log := monitor.NewLog()
	n := &node{dir: dir, version: version, started: time.Now(), log: log.Logger, state: lifecycle.New(ctx), upkeep: upkeep.New(dir, log.Logger), sharing: home.NewSharing()}
	n.early.interpret = interpret
	n.early.life, n.early.hangUp = context.WithCancel(context.Background())
	defer n.early.hangUp()
	defer n.state.Stop()
	// The parts outlive ctx for a moment, to tell other nodes what became of their tasks.
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	defer n.close()
	defer end()
	if err := n.open(life, log); err != nil {
		return err
	}
	n.upkeep.PurgeIfOut()
	listener, err := local.Listen(dir)
	if err != nil {
		return err
	}
	server := n.socketServer()
	go func() { _ = server.Serve(listener) }() // ends with Stop
	n.log.Info("started", "version", version, "tier", n.sandbox.Info().Tier)
	ready()

	n.awaitStop()
	_ = os.Remove(dir.Socket())                // gone already if the directory is
	if ctx.Err() != nil || n.owner.IsPilot() { // `lull down` has seen to it
		for _, line := range n.admin.Vacate() {
			n.log.Info(line)
		}
	}
	n.stopGuests()
	n.standbys.Stop()
	n.upkeep.PurgeIfOut()
	if n.owner.IsPilot() {
		if err := n.pool.LeaveAnyway(context.Background()); err != nil {
			n.log.Warn("could not leave the pool", "error", err)
		}
	}
	timer := time.AfterFunc(200*time.Millisecond, func() { // time enough for the reply to `lull down`
		n.early.hangUp()
		server.Stop()
	})
	defer timer.Stop()
	server.GracefulStop()
	n.early.open.Lock() // for good
	n.log.Info("stopped")
	return nil
}
