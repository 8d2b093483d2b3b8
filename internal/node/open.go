package node

import (
	"context"

	"github.com/lullpool/lull/internal/files/cas"
	"github.com/lullpool/lull/internal/files/view"
	"github.com/lullpool/lull/internal/mesh"
	"github.com/lullpool/lull/internal/node/admin"
	"github.com/lullpool/lull/internal/node/authz"
	"github.com/lullpool/lull/internal/node/home"
	"github.com/lullpool/lull/internal/node/home/jobs"
	"github.com/lullpool/lull/internal/node/host"
	"github.com/lullpool/lull/internal/node/host/presence"
	"github.com/lullpool/lull/internal/node/link"
	"github.com/lullpool/lull/internal/node/local"
	"github.com/lullpool/lull/internal/node/manager"
	"github.com/lullpool/lull/internal/node/monitor"
	"github.com/lullpool/lull/internal/node/names"
	"github.com/lullpool/lull/internal/node/nodes"
	"github.com/lullpool/lull/internal/node/origin"
	"github.com/lullpool/lull/internal/node/origin/consent"
	"github.com/lullpool/lull/internal/node/origin/prepare"
	"github.com/lullpool/lull/internal/node/overflow"
	"github.com/lullpool/lull/internal/node/owner"
	"github.com/lullpool/lull/internal/node/standby"
	"github.com/lullpool/lull/internal/node/upkeep"
	"github.com/lullpool/lull/internal/sandbox"
	"github.com/lullpool/lull/internal/statedir"
)

// open makes the parts and starts them. They last as long as ctx.
func (n *node) open(ctx context.Context, log *monitor.Log) error {
	readMachine := owner.MeasureMachine()
	n.dir.KeepSpares(6) // for the flags, a pause, the usage, the pilots, the trust and the standbys
	starts, err := n.upkeep.CountStart()
	if err != nil {
		return err
	}
	if err := n.upkeep.ReportLosses(); err != nil {
		return err
	}
	if n.owner, err = owner.Load(n.dir, log, n.state); err != nil {
		return err
	}
	if err := n.openGuestSpace(); err != nil {
		return err
	}
	// These come before the pool, which serves them.
	n.manager = manager.New(ctx, n.log)
	if err := n.openJobs(ctx); err != nil {
		return err
	}
	if err := n.openPool(); err != nil {
		return err
	}
	// Last, so that the work of starting is not taken for the owner's.
	machine, err := readMachine()
	if err != nil {
		return err
	}
	return n.startRoles(ctx, starts, machine)
}

// private returns the directories that no job may read or write.
func (n *node) private() []string { return []string{string(n.dir)} }

// openGuestSpace opens the sandbox and the cache of files.
func (n *node) openGuestSpace() (err error) {
	n.sandbox, err = sandbox.Open(sandbox.Config{
		Dir: n.dir.Path("sandbox"), Log: n.log, MaxTier: sandbox.Tier(n.owner.Config().Lend.Sandbox.Value), Private: n.private()})
	if err != nil {
		return err
	}
	n.cache, err = cas.Open(n.dir.Path("cache"), cas.Options{
		Limit: int64(n.owner.CacheLimit()), Evicting: func() { n.sandbox.DropTrees(nil) }, MakeRoom: n.upkeep.MakeRoom})
	return err
}

func (n *node) openJobs(ctx context.Context) error {
	if err := n.upkeep.OpenStore(); err != nil {
		return err
	}
	contents, err := cas.Open(n.dir.Path("jobs/contents"), cas.Options{Durable: true, MakeRoom: n.upkeep.MakeRoom})
	if err != nil {
		return err
	}
	n.jobs = jobs.New(ctx, jobs.Parts{Store: n.upkeep.Store, Cache: contents, Log: n.log})
	n.standbys = standby.New(ctx, n.jobs)
	n.names = names.New(ctx, names.Parts{Batches: n.jobs, Log: n.log, Manager: n.manager})
	return nil
}

func (n *node) openPool() (err error) {
	n.pool, err = mesh.Open(mesh.Config{
		Dir: n.dir.Path("pool"), Name: local.DefaultNodeName(), Owner: local.DefaultOwner(), Version: n.version, Log: n.log,
		Services: n, Events: events{n}, PeerPolicy: authz.Nodes{}, Datagrams: n.names, Seek: n.manager.Seek,
	})
	if err != nil {
		return err
	}
	n.upkeep.ExpectIdentity()
	statedir.Dir(n.dir.Path("pool")).KeepSpares(1) // for the members
	n.names.Open(n.pool)
	n.manager.Open(n.pool, n.names)
	return nil
}

// startRoles makes the home, the host and the origin, and sets all parts to work.
func (n *node) startRoles(ctx context.Context, starts uint32, machine owner.Machine) error {
	n.link = link.New(ctx, n.pool, inbox{n})
	n.home = home.New(ctx, home.Parts{Starts: starts, Dir: n.dir, Pool: n.pool, Link: n.link, Cache: n.cache, Searcher: n.manager, Log: n.log})
	n.sharing.Home = n.home
	watcher := presence.New(ctx, n.sandbox.Owns, n.owner.Reconfigure)
	n.host = host.New(ctx, host.Parts{
		Starts: starts, Pool: n.pool, Members: n.pool, Link: n.link, Cache: n.cache, Sandbox: n.sandbox, Meter: machine.Meter, Log: n.log,
		Scratch: n.dir.Path("jobs"), Presence: watcher, Node: n, Version: n.version,
	})
	n.manager.Attach(n.host, n.home)
	directory := &nodes.Directory{Pool: n.pool, Home: n.home, Manager: n.manager}
	capturer := view.NewCapturer(n.cache)
	n.origin = origin.New(ctx, origin.Parts{
		Store: n.upkeep.Store, Cache: n.cache, Pool: n.pool, Nodes: directory, Home: n.home, Jobs: n.jobs, Names: n.names,
		Preparer: &prepare.Preparer{Nodes: directory, Settings: n.owner, Capturer: capturer, Private: n.private()},
		Consent:  consent.Open(n.dir, n.pool.Self, n.log), Private: n.private(), Log: n.log,
	})
	n.jobs.ServeViews(jobs.Views{Dir: n.dir.Path("jobs/seen"), Cache: n.cache, Here: n.origin})
	pilots := overflow.New(overflow.Parts{Dir: n.dir, Pool: n.pool, Home: n.home, Log: n.log})
	n.files = authz.Files{Pool: n.pool, Home: n.home, Host: n.host, Origin: n.origin, Deliveries: n.origin.Deliveries, Jobs: n.jobs, Standbys: n.standbys}
	n.upkeep.Parts = upkeep.Parts{Cache: n.cache, Pool: n.pool, Host: n.host, Jobs: n.jobs, Origin: n.origin, Owner: n.owner}
	n.metrics.Source = metrics{node: n}

	n.owner.Start(ctx, owner.Parts{
		Machine: machine, Presence: watcher, Sandbox: n.sandbox, Cache: n.cache, Pool: n.pool,
		Host: n.host, Home: n.home, Manager: n.manager, Overflow: pilots, Metrics: &n.metrics,
	})
	n.admin = admin.New(ctx, admin.Parts{
		Dir: n.dir, Version: n.version, State: n.state, Owner: n.owner, Upkeep: n.upkeep, Cache: n.cache, Capturer: capturer, Pool: n.pool,
		Directory: directory, Manager: n.manager, Host: n.host, Home: n.home, Jobs: n.jobs, Origin: n.origin, Names: n.names, Overflow: pilots, Standbys: n.standbys,
	})
	go pilots.Run(ctx)
	if err := n.standbys.Open(standby.Parts{
		Dir: n.dir, Starts: starts, Nodes: directory, Host: n.host, Deliveries: n.origin.Deliveries, Settings: n.owner, Log: n.log,
	}); err != nil {
		return err
	}
	if err := n.upkeep.Start(ctx, directory, n.names); err != nil {
		return err
	}
	n.standbys.Start()
	n.home.ResumeGrants()
	n.manager.Start()
	return nil
}
