package wire

import (
	"slices"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire/pb"
)

// FromAd encodes a.
func FromAd(a *model.Ad) *pb.Ad {
	var yields *pb.Resources
	if a.Yields.Workers > 0 {
		yields = FromResources(a.Yields)
	}
	return &pb.Ad{
		Platform: a.Platform, Power: float32(a.Power), Lend: string(a.Lend), Lent: FromResources(a.Lent),
		Tier: a.Tier, CopyOnly: a.CopyOnly, Network: uint32(a.Network), NoPrivate: a.NoPrivate, Labels: a.Labels, Draining: a.Draining, Terms: a.Terms,
		OwnerGpus: uint32(a.OwnerGPUs), Closed: FromRefusal(a.Closed), Profile: fromProfile(a.Profile), Disk: int64(a.Disk), Averages: a.Averages[:],
		Owner: float32(a.Owner), Spare: int64(a.Spare), Claimed: FromResources(a.Claimed),
		Worth: float32(a.Worth), Yields: yields, Ticket: a.Ticket, Outlook: fromOutlook(a.Outlook),
		Temporary: a.Temporary, Left: int64(a.Left), Standby: uint32(a.Standby), OutboundOnly: a.OutboundOnly,
		Holdings: Each(a.Holdings, func(h model.Holding) *pb.Holding {
			return &pb.Holding{Home: string(h.Home), Resources: FromResources(h.Resources)}
		}),
	}
}

// Ad decodes the ad of that node.
func Ad(from model.Peer, a *pb.Ad) model.Ad {
	ad := model.Ad{
		Offer: model.Offer{
			Node: from.ID, Name: from.Name, Cluster: from.Cluster, Profile: profile(from, a.GetProfile()), Labels: Texts(a.GetLabels()),
			Platform: Text(a.GetPlatform()), Power: amount(float64(a.GetPower())),
			Lend: model.Lend(Text(a.GetLend())), Lent: Resources(a.GetLent()), Tier: Text(a.GetTier()), CopyOnly: a.GetCopyOnly(), Draining: a.GetDraining(),
			Terms: a.GetTerms(), Network: model.Network(min(a.GetNetwork(), uint32(model.NoNetwork))), NoPrivate: a.GetNoPrivate(), OutboundOnly: a.GetOutboundOnly(),
			Temporary: a.GetTemporary(), Left: duration(a.GetLeft()), Standby: model.Standby(min(a.GetStandby(), uint32(model.StaysOn))),
		},
		Load: model.Load{
			Owner: amount(float64(a.GetOwner())), Spare: size(a.GetSpare()), Claimed: Resources(a.GetClaimed()),
			OwnerGPUs: count(a.GetOwnerGpus()), Closed: Refusal(a.GetClosed()), Disk: size(a.GetDisk()),
			Worth: worth(float64(a.GetWorth())), Yields: Resources(a.GetYields()), Ticket: ticket(a.GetTicket()), Outlook: outlook(a.GetOutlook()),
		},
		Holdings: Each(a.GetHoldings(), func(h *pb.Holding) model.Holding {
			return model.Holding{Home: model.NodeID(h.GetHome()), Resources: Resources(h.GetResources())}
		}),
	}
	copy(ad.Averages[:], Each(a.GetAverages(), func(f float32) float32 { return float32(amount(float64(f))) }))
	return ad
}

func fromProfile(p *model.Profile) *pb.Profile {
	if p == nil {
		return nil
	}
	out := &pb.Profile{
		Os: p.OS, OsVersion: p.OSVersion, Kernel: p.Kernel, Cpu: p.CPU, Devices: p.Devices, GpuMemory: int64(p.GPUMemory), Facts: p.Facts,
		ScalarPower: float32(p.Speed.Scalar), Gflops: float32(p.Speed.GFLOPS), MemoryBandwidth: int64(p.Speed.MemoryBandwidth),
	}
	for i, name := range model.Features {
		if slices.Contains(p.Features, name) {
			out.Features |= 1 << i
		}
	}
	return out
}

func profile(from model.Peer, p *pb.Profile) *model.Profile {
	out := &model.Profile{
		Owner: from.Owner, Groups: from.Groups, OS: Text(p.GetOs()), OSVersion: Text(p.GetOsVersion()), Kernel: Text(p.GetKernel()), CPU: Text(p.GetCpu()),
		Devices: Each(p.GetDevices(), Text), GPUMemory: size(p.GetGpuMemory()), Facts: Texts(p.GetFacts()),
		Speed: model.Speed{Scalar: amount(float64(p.GetScalarPower())), GFLOPS: amount(float64(p.GetGflops())), MemoryBandwidth: size(p.GetMemoryBandwidth())},
	}
	for i, name := range model.Features {
		if p.GetFeatures()&(1<<i) != 0 {
			out.Features = append(out.Features, name)
		}
	}
	return out
}

// FromNode encodes a node as a home knows it.
func FromNode(ad *model.Ad, l model.Learnt) *pb.NodeInfo {
	info := &pb.NodeInfo{Id: string(ad.Node), Name: ad.Name, Cluster: ad.Cluster, Down: ad.Down, Ad: FromAd(ad), Rtt: int64(l.RTT), Bandwidth: int64(l.Bandwidth)}
	if ad.Profile != nil {
		info.Owner, info.Groups = ad.Profile.Owner, ad.Profile.Groups
	}
	return info
}

// Node decodes info.
func Node(info *pb.NodeInfo) (model.Ad, model.Learnt) {
	ad := Ad(model.Peer{
		ID: model.NodeID(Text(info.GetId())), Name: Text(info.GetName()), Cluster: Text(info.GetCluster()), Owner: Text(info.GetOwner()), Groups: Each(info.GetGroups(), Text),
	}, info.GetAd())
	ad.Down = info.GetDown()
	return ad, model.Learnt{RTT: duration(info.GetRtt()), Bandwidth: size(info.GetBandwidth())}
}

// FromResources encodes r.
func FromResources(r model.Resources) *pb.Resources {
	return &pb.Resources{Cpus: int32(r.CPUs), Memory: int64(r.Memory), Gpus: int32(r.GPUs), Exclusive: int32(r.Exclusive), Workers: int32(r.Workers)}
}

// Resources decodes r.
func Resources(r *pb.Resources) model.Resources {
	return model.Resources{
		CPUs: count(r.GetCpus()), Memory: size(r.GetMemory()), GPUs: count(r.GetGpus()), Exclusive: count(r.GetExclusive()), Workers: count(r.GetWorkers())}
}
