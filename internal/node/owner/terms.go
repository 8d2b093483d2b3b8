package owner

import (
	"cmp"
	"math"
	"os"

	corehome "github.com/lullpool/lull/internal/core/home"
	corehost "github.com/lullpool/lull/internal/core/host"
	coremanager "github.com/lullpool/lull/internal/core/manager"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/policy"
	"github.com/lullpool/lull/internal/node/host"
	"github.com/lullpool/lull/internal/node/local"
	"github.com/lullpool/lull/internal/node/signed"
	"github.com/lullpool/lull/internal/sandbox"
	"github.com/lullpool/lull/internal/sensor"
	"github.com/lullpool/lull/internal/settings"
	"github.com/lullpool/lull/internal/settings/stored"
	"github.com/lullpool/lull/internal/wire"
)

// reserve is the memory that guests leave free whatever the owner says.
func reserve(machine model.Bytes) model.Bytes { return min(machine/20, model.GiB) }

// configure works out the terms, and gives each part of the node its share of them. It needs mu.
func (s *Service) configure() {
	config, info := s.config.Load(), s.Sandbox.Info()
	lend := &config.Lend
	terms := host.Terms{
		Configured: corehost.Configured{Offer: s.offer(config), Policy: lend.Policy(), IdleCgroup: info.IdleCgroup},
		Scratch:    lend.Scratch.Value, KeepDisk: lend.KeepDisk.Value, Pids: lend.Pids.Value, KeepCPUs: lend.KeepCPUs.Value, TransferRate: lend.TransferRate.Value,
		OwnerKnown: s.Pool.Self().OwnerKnown, OwnUser: local.UserName(uint32(os.Geteuid())),
		Mounts: wire.Each(lend.Mounts, func(m settings.Mount) model.Mount { return m.Value }),
	}
	cluster := signed.Cluster(s.Pool, s.Pool.Self().Cluster)
	for _, accept := range cluster.GetAccept() {
		terms.Policy.Clusters = append(terms.Policy.Clusters, policy.Impose(accept.GetCluster(), accept.GetRule()))
	}
	terms.Policy.Peers = signed.Lendings(s.Pool)
	if info.Tier == sandbox.System {
		terms.RealUsers = config.accounts
	}
	gpus := s.Presence.GPUs()
	gpus = gpus[min(lend.KeepGPUs.Value, len(gpus)):]
	terms.Offer.Profile = s.profile(terms.Offer.Labels, gpus, lend.Devices)
	terms.GPUs = wire.Each(gpus, func(gpu sensor.GPU) string { return gpu.UUID })
	terms.Offer.Lent.GPUs = len(terms.GPUs)
	terms.Policy.Reserve = reserve(s.Machine.Meter.Memory)
	s.markPilot(&terms)
	s.Manager.Configure(coremanager.Terms{
		Bounds: lend.Bounds(), Order: config.Jobs.Order(), Rules: terms.Policy.Rules(), Peers: terms.Policy.Peers,
		Mode: cmp.Or(coremanager.Mode(cluster.GetMode()), coremanager.Publish), LAN: model.Bytes(cluster.GetOverheadNetwork()),
	})
	s.Pool.SetPublicAddr(config.PublicAddress.Value)
	s.Pool.Relays().SetBound(lend.RelayRate.Bound(), lend.RelayRate.Off)
	s.Host.Configure(terms)
	s.Home.Step(corehome.Configured{Send: config.Jobs.Send.Value, Weights: config.Jobs.Weights, Order: config.Jobs.Order()})
	s.Overflow.Configure(config.Overflow)
	s.serveMetrics()
	s.Cache.SetLimit(int64(s.CacheLimit()))
}

func (s *Service) offer(config *loadedConfig) model.Offer {
	self, lend, tier := s.Pool.Self(), &config.Lend, s.Sandbox.Info().Tier
	cores := int(math.Ceil(s.Machine.Meter.Quota))
	offer := model.Offer{
		Node: self.ID, Name: self.Name, Cluster: self.Cluster, Platform: sensor.Platform, Power: s.Machine.lentSpeed().Power(), Tier: string(tier),
		CopyOnly: s.Sandbox.Info().NoView != "", Network: lend.Network.Value, NoPrivate: s.Sandbox.Info().NoPrivate != "",
		Lend:   s.flags.Lend.Or(lend.Mode.Value, model.LendSpare),
		Lent:   model.Resources{CPUs: s.flags.CPUs.Or(lend.CPUs.Value, cores), Memory: s.flags.Memory.Or(lend.Memory.Value, s.Machine.Meter.Memory)},
		Labels: stored.MergeLabels(config.Labels, s.flags.Labels),
	}
	if s.State.IsUp() && config.good && s.StandbyDisk() > 0 {
		if offer.Standby = model.StaysOn; sensor.HasBattery() {
			offer.Standby = model.MaySleep
		}
	}
	_, offer.OutboundOnly = s.Pool.OutboundOnly()
	offer.OwnOnly = !s.State.IsUp() && s.Pool.IsMember()
	// keep_cpus and keep_memory are subtracted from the machine's size, or from the amount lent if that is larger.
	offer.Lent.CPUs = max(min(offer.Lent.CPUs, max(cores, offer.Lent.CPUs)-lend.KeepCPUs.Value), 0)
	offer.Lent.Memory = max(min(offer.Lent.Memory, max(s.Machine.Meter.Memory, offer.Lent.Memory)-lend.KeepMemory.Value), 0)
	switch {
	case tier == sandbox.None, offer.Lent.CPUs == 0, offer.Lent.Memory == 0:
		offer.Lend = model.LendNever
	case !config.good && s.State.IsUp(): // a private node's guests are its own users
		offer.Lend = model.LendNever
	}
	return offer
}

// serveMetrics follows config.toml. A node that is not up opens no port.
func (s *Service) serveMetrics() {
	address := ""
	if s.State.IsUp() {
		address = s.Config().Metrics.Listen.Value
	}
	if err := s.Metrics.Listen(address); err != nil {
		s.Log.Error("no metrics", "error", err)
	}
}
